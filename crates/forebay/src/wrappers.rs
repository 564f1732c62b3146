//! Adaptors for any iterator of batches.

use std::sync::Once;

use forebay_core::sync::Mutex;
use forebay_core::{Error, Result, TensorList};
use forebay_exec::{MapTensors, Prefetch, Transfer};

use crate::Device;

/// Fetches up to `depth` items of `source` ahead, on a thread of its own.
///
/// An iterator can be read only once, so after [`Prefetch::reset`] this gives an error. Use
/// [`Prefetch::new`] for a source that can be opened again.
pub fn prefetch<I, T, E>(source: I, depth: usize) -> Result<Prefetch<T, E>>
where
    I: IntoIterator<Item = Result<T, E>> + Send + 'static,
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let source = Mutex::new(Some(source));
    let spent = || {
        Error::Argument("the iterator was used up; give Prefetch::new a way to open it again".into()).into()
    };
    Prefetch::new(depth, move || source.lock().take().ok_or_else(spent))
}

/// Copies each item's host batches into pinned memory of `device`. Without a GPU it passes them
/// through, and warns once through `log`. Wrap it in [`prefetch`] to overlap the copies.
pub fn pin_memory<I, T, E>(
    source: I,
    device: &Device,
) -> Result<impl Iterator<Item = Result<T, E>> + use<I, T, E>>
where
    I: IntoIterator<Item = Result<T, E>>,
    T: MapTensors,
    E: From<Error>,
{
    static WARNED: Once = Once::new();
    let backend = device.open()?;
    if !backend.info().is_gpu() {
        WARNED.call_once(|| log::warn!("pin_memory found no GPU, and passes data through"));
    }
    Ok(moved(source, Transfer::new(backend), Transfer::pin))
}

/// Puts each item's numeric batches on `device`. Wrap it in [`prefetch`] to overlap the copies.
pub fn to_device<I, T, E>(
    source: I,
    device: &Device,
) -> Result<impl Iterator<Item = Result<T, E>> + use<I, T, E>>
where
    I: IntoIterator<Item = Result<T, E>>,
    T: MapTensors,
    E: From<Error>,
{
    Ok(moved(source, Transfer::new(device.open()?), Transfer::to_device))
}

fn moved<T: MapTensors, E: From<Error>>(
    source: impl IntoIterator<Item = Result<T, E>>,
    transfer: Transfer,
    each: fn(&Transfer, TensorList) -> Result<TensorList>,
) -> impl Iterator<Item = Result<T, E>> {
    source.into_iter().map(move |item| {
        transfer.memory().maintain()?;
        Ok(item?.map_tensors(&mut |list| each(&transfer, list))?)
    })
}
