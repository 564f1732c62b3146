//! The limit on the size of a sample.

use forebay_core::Result;

use crate::kernels::launch::{Chunk, Footprint, chunks};
use crate::op::Exec;

/// Groups the samples into launches. A sample that is too large is an error, on the CPU too.
pub(in crate::kernels) fn checked_chunks<const N: usize>(
    exec: &Exec<'_>,
    footprints: &[Footprint<N>],
) -> Result<Vec<Chunk<N>>> {
    let limit = exec.stream.as_ref().map_or(1 << 31, |stream| stream.memory().backend().max_binding());
    chunks(footprints, limit)
        .map_err(|row| exec.context.sample_error(row, format!("the sample is larger than {limit} bytes")))
}
