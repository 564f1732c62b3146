//! An image's work as a value, and the runner that executes it.
//!
//! 1. Operators append [`ImageOp`]s to a [`Program`], one program for each sample.
//! 2. [`Task::new`] cuts a program into stages, each of which is one or two passes of a kernel.
//! 3. [`run`] executes the tasks of a batch. The CPU takes each image through all its stages. The GPU works in
//!    rounds: the first stage of every image, then the second, with one launch for each kind of stage.

mod cpu;
mod definition;
mod gpu;
mod image_op;
mod stages;
mod task;

use forebay_core::{Result, Shapes, TensorList, TensorListMut};

pub(crate) use self::definition::{Program, Unfit};
pub(crate) use self::image_op::{Enhancement, ImageOp, MAX_TAPS, Resize};
pub(crate) use self::task::{OutputTable, Task, TaskSource};
use crate::kernels::resample::OutputFormat;
use crate::op::Exec;

/// Runs `tasks` on the samples of `input`. Their results fill an output of `shapes`, one after the other.
///
/// Either all tasks decode a file or none does. Unless `format` is plain levels, each has an [`OutputTable`].
pub(crate) fn run(
    exec: &mut Exec<'_>,
    input: &TensorList,
    tasks: &[Task<'_>],
    format: OutputFormat,
    shapes: Shapes,
) -> Result<TensorList> {
    let context = exec.context;
    let Some(stream) = &mut exec.stream else {
        let mut output = context.host_output(0, shapes)?;
        cpu::run(context, input, tasks, format, output.buffer_mut().bytes_mut()?)?;
        return Ok(output.finish());
    };
    let output = gpu::run(context, stream, input, tasks, format)?;
    Ok(TensorListMut::new(context.output_spec(0).clone(), shapes, |_| Ok(output))?.finish())
}
