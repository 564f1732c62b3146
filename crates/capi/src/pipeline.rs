//! Pipelines.

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};

use forebay::internal::StoredPipeline;
use forebay::{Pipeline, Result};

use crate::arguments::{argument_error, bytes, out, utf8};
use crate::batch::ForebayBatch;
use crate::errors::{ForebayStatus, c_text, guarded};
use crate::handles;
use crate::inputs::ForebayInputs;
use crate::options::{self, ForebayOptions};

/// A transform on a device. Any number of threads may run it at once.
pub struct ForebayPipeline {
    pipeline: Pipeline,
    device: CString,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
}

/// Opens the `length` bytes of text that `Pipeline.serialize()` gave. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_pipeline_create(
    text: *const c_char,
    length: usize,
    options: *const ForebayOptions,
    pipeline: *mut *mut ForebayPipeline,
) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for the pointers.
        let (created, text, builder) = unsafe {
            (
                out("pipeline", pipeline, null_mut())?,
                bytes("text", text.cast(), length)?,
                options::builder(options)?,
            )
        };
        let stored = StoredPipeline::from_text(utf8("text", text)?)?;
        let pipeline = builder.build_stored(&stored)?;
        *created = handles::create(ForebayPipeline {
            device: c_text(&pipeline.device().id),
            inputs: pipeline.inputs().iter().map(|input| c_text(&input.name)).collect(),
            outputs: stored.graph.outputs().iter().map(|output| c_text(&output.name)).collect(),
            pipeline,
        });
        Ok(())
    })
}

/// Ends the pipeline's threads. It does not wait for runs on other threads: they finish, and the last of them
/// ends the pipeline. Batches and tensors stay valid. `pipeline` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_pipeline_destroy(pipeline: *mut ForebayPipeline) -> ForebayStatus {
    handles::destroy("pipeline", pipeline)
}

/// `name` is null or valid.
unsafe fn export_name(
    pipeline: *const ForebayPipeline,
    name: *mut *const c_char,
    choose: impl FnOnce(&ForebayPipeline) -> Option<&CString>,
) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for it.
        let name = unsafe { out("name", name, null()) }?;
        *name = choose(&*handles::get("pipeline", pipeline)?).map_or(null(), |chosen| chosen.as_ptr());
        Ok(())
    })
}

/// Gives the device that it runs on, such as "cuda:0". The text lasts as long as the pipeline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_pipeline_device(
    pipeline: *const ForebayPipeline,
    name: *mut *const c_char,
) -> ForebayStatus {
    // SAFETY: the caller vouches for the pointer.
    unsafe { export_name(pipeline, name, |pipeline| Some(&pipeline.device)) }
}

/// Gives the name of an input, or null after the last. The text lasts as long as the pipeline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_pipeline_input_name(
    pipeline: *const ForebayPipeline,
    index: usize,
    name: *mut *const c_char,
) -> ForebayStatus {
    // SAFETY: the caller vouches for the pointer.
    unsafe { export_name(pipeline, name, |pipeline| pipeline.inputs.get(index)) }
}

/// Gives the name of an output, or null after the last. The text lasts as long as the pipeline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_pipeline_output_name(
    pipeline: *const ForebayPipeline,
    index: usize,
    name: *mut *const c_char,
) -> ForebayStatus {
    // SAFETY: the caller vouches for the pointer.
    unsafe { export_name(pipeline, name, |pipeline| pipeline.outputs.get(index)) }
}

/// Makes one batch, and sleeps until it is finished. Every input needs the same number of samples. The inputs
/// are not changed, and may be run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_pipeline_run(
    pipeline: *const ForebayPipeline,
    inputs: *const ForebayInputs,
    batch: *mut *mut ForebayBatch,
) -> ForebayStatus {
    guarded(|| -> Result<()> {
        // SAFETY: the caller vouches for the pointer.
        let batch = unsafe { out("batch", batch, null_mut()) }?;
        let pipeline = &handles::get("pipeline", pipeline)?.pipeline;
        let lists = handles::get("inputs", inputs)?.lists(pipeline)?;
        if lists.is_empty() {
            return Err(argument_error("inputs", "has no samples; add at least one"));
        }
        *batch = handles::create(ForebayBatch::new(pipeline.run(lists)?));
        Ok(())
    })
}
