//! Fills memory that a GPU will read next, without taking it through the processor's caches.
//!
//! When the system copies a file to memory that is not in a cache, the processor first fetches the old bytes of
//! every line. Memory's bandwidth then limits a loader. Reading into a small buffer that stays in the cache, and
//! streaming that out, copies twice and yet takes a third less time.
#![allow(unsafe_code)]

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn fill_past_cache<E>(
    to: &mut [u8],
    mut read: impl FnMut(usize, &mut [u8]) -> Result<(), E>,
) -> Result<(), E> {
    read(0, to)
}

#[cfg(target_arch = "x86_64")]
pub(super) fn fill_past_cache<E>(
    to: &mut [u8],
    mut read: impl FnMut(usize, &mut [u8]) -> Result<(), E>,
) -> Result<(), E> {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    use std::cell::RefCell;

    /// Most files take one read, and yet the buffer fits a core's own cache.
    const PIECE: usize = 512 << 10;
    thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; PIECE]));

    BUFFER.with_borrow_mut(|buffer| {
        for (number, to) in to.chunks_mut(PIECE).enumerate() {
            let from = &mut buffer[..to.len()];
            read(number * PIECE, from)?;
            let (head, body, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
            let (from_head, rest) = from.split_at(head.len());
            let (from_body, from_tail) = rest.split_at(size_of_val(body));
            head.copy_from_slice(from_head);
            tail.copy_from_slice(from_tail);
            // SAFETY: each store is to an aligned element of `body`, and the fence comes before any other access.
            unsafe {
                for (to, from) in body.iter_mut().zip(from_body.as_chunks::<16>().0) {
                    _mm_stream_si128(to, bytemuck::cast(*from));
                }
                _mm_sfence();
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_alignment_and_length_is_filled_exactly() {
        let source = Vec::from_iter((0..1_200_000u32).map(|at| (at % 251) as u8 + 1));
        for (start, len) in (0..17).flat_map(|start| [0, 1, 15, 16, 47, source.len()].map(|len| (start, len)))
        {
            let mut to = vec![0; start + len + 16];
            let read = |at: usize, piece: &mut [u8]| {
                source.get(at..at + piece.len()).map(|from| piece.copy_from_slice(from)).ok_or(at)
            };
            assert_eq!(fill_past_cache(&mut to[start..start + len], read), Ok(()));
            assert!(to == [&vec![0; start], &source[..len], &[0; 16]].concat());
        }
    }
}
