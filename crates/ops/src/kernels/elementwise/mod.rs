//! The two kernels that all general operators lower to: a pointwise map over strided operands, and
//! a reduction. Each has one host interface, which runs it on the CPU or queues it on a stream.

mod lanes;
mod pointwise;
mod reduce;
mod sweep;

pub(crate) use self::lanes::Function;
pub use self::lanes::Scalar;
pub(crate) use self::pointwise::{Operand, Pointwise};
pub(crate) use self::reduce::{Fold, Reduction, reduce};
pub(crate) use self::sweep::{Strided, Sweep};

use forebay_core::Result;

use crate::kernels::launch::{Chunk, Footprint, chunks};
use crate::op::Exec;

static PTX: &str = include_str!("strided.ptx");
/// The WGSL that both kernels share.
static WGSL: &str = concat!(include_str!("lanes.wgsl"), include_str!("sweep.wgsl"));

/// Groups the samples into launches. It also refuses, on the CPU too, those that are too large.
fn checked_chunks<const N: usize>(exec: &Exec<'_>, footprints: &[Footprint<N>]) -> Result<Vec<Chunk<N>>> {
    let limit = exec.stream.as_ref().map_or(1 << 31, |stream| stream.memory().backend().max_binding());
    chunks(footprints, limit)
        .map_err(|row| exec.context.sample_error(row, format!("the sample is larger than {limit} bytes")))
}
