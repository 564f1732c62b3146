//! Taking a run's outputs.

use std::ffi::c_char;
use std::ptr::null_mut;

use dlpark::ffi::DLManagedTensorVersioned;
use forebay::{Batch, Error, Result, Tensor, TensorList, dlpack};

use crate::arguments::{argument_error, out, text};
use crate::errors::{ForebayStatus, guarded};
use crate::handles;

/// The finished outputs of one run.
pub struct ForebayBatch {
    batch: Batch,
}

impl ForebayBatch {
    pub(crate) fn new(batch: Batch) -> Self {
        Self { batch }
    }
}

/// Releases the outputs. Tensors that were taken stay valid. `batch` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_batch_destroy(batch: *mut ForebayBatch) -> ForebayStatus {
    handles::destroy("batch", batch)
}

/// `name` and `tensor` are null or valid.
unsafe fn export_output(
    batch: *const ForebayBatch,
    name: *const c_char,
    tensor: *mut *mut DLManagedTensorVersioned,
    view: impl FnOnce(&TensorList) -> Result<Tensor>,
) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for them.
        let (tensor, name) = unsafe { (out("tensor", tensor, null_mut())?, text("name", name)?) };
        *tensor = dlpack::export(view(handles::get("batch", batch)?.batch.get(name)?)?, false)?.into_raw();
        Ok(())
    })
}

/// Gives the output `name` with its samples stacked, without a copy. The tensor is finished, so any stream
/// may use it at once. It lasts until you call its deleter, which any thread may do at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_batch_output(
    batch: *const ForebayBatch,
    name: *const c_char,
    tensor: *mut *mut DLManagedTensorVersioned,
) -> ForebayStatus {
    let stack = |list: &TensorList| {
        list.stacked()
            .map_err(|why| Error::Graph(format!("{why}; take each sample with forebay_batch_sample")))
    };
    // SAFETY: the caller vouches for the pointers.
    unsafe { export_output(batch, name, tensor, stack) }
}

/// As `forebay_batch_output`, but gives one sample, which also works for a ragged output. Text comes as
/// `uint8`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_batch_sample(
    batch: *const ForebayBatch,
    name: *const c_char,
    row: usize,
    tensor: *mut *mut DLManagedTensorVersioned,
) -> ForebayStatus {
    let pick = |list: &TensorList| {
        let outside =
            || argument_error("row", format_args!("is {row}, but the batch has {} samples", list.len()));
        (row < list.len()).then(|| list.sample(row)).ok_or_else(outside)
    };
    // SAFETY: the caller vouches for the pointers.
    unsafe { export_output(batch, name, tensor, pick) }
}
