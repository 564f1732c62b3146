//! Keeps what is known of the files that were used last.

use std::sync::Arc;

use forebay_core::sync::Mutex;
use lru::LruCache;

/// The most bytes of indexes that a loader keeps, which is enough for about 6 million frames.
const MAX_BYTES: usize = 256 << 20;
/// Roughly the bytes of an empty slot, such as a bad file leaves.
const SLOT_BYTES: usize = 256;

type Slot<T> = Arc<Mutex<Option<Arc<T>>>>;

/// Values by their files' identities.
pub(super) struct FileCache<T>(Mutex<Slots<T>>);

struct Slots<T> {
    /// With the bytes that each takes.
    by_identity: LruCache<Vec<u8>, (Slot<T>, usize)>,
    bytes: usize,
}

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(Mutex::new(Slots { by_identity: LruCache::unbounded(), bytes: 0 }))
    }
}

impl<T> FileCache<T> {
    /// The file's value. If there is none, `make` gives it with its bytes, while other threads that want it
    /// wait.
    pub(super) fn get<E>(
        &self,
        identity: &[u8],
        make: impl FnOnce() -> Result<(T, usize), E>,
    ) -> Result<Arc<T>, E> {
        let slot = self.slot(identity);
        let slot = &mut *slot.lock();
        if let Some(value) = slot {
            return Ok(value.clone());
        }
        let (value, bytes) = make()?;
        self.0.lock().charge(identity, bytes);
        Ok(slot.insert(Arc::new(value)).clone())
    }

    fn slot(&self, identity: &[u8]) -> Slot<T> {
        let slots = &mut *self.0.lock();
        if let Some((slot, _)) = slots.by_identity.get(identity) {
            return slot.clone();
        }
        let slot = Slot::default();
        slots.by_identity.put(identity.to_vec(), (slot.clone(), 0));
        slots.charge(identity, SLOT_BYTES + identity.len());
        slot
    }
}

impl<T> Slots<T> {
    /// Adds to the bytes of a slot, and drops the slots that were used longest ago until all fit.
    fn charge(&mut self, identity: &[u8], more: usize) {
        if let Some((_, charged)) = self.by_identity.get_mut(identity) {
            (*charged, self.bytes) = (*charged + more, self.bytes + more);
        }
        while self.bytes > MAX_BYTES
            && let Some((_, (_, freed))) = self.by_identity.pop_lru()
        {
            self.bytes -= freed;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let cache = FileCache::default();
        let get =
            |name: u8, fresh: u8| *cache.get(&[name], || Ok::<_, ()>((fresh, MAX_BYTES * 2 / 5))).unwrap();
        assert_eq!(
            [get(1, 10), get(2, 20), get(1, 11), get(3, 30), get(1, 12), get(2, 21)],
            [10, 20, 10, 30, 10, 21]
        );
    }
}
