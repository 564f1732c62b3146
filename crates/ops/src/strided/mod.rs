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

use forebay_core::{Context, Result, Stream, TensorListMut};

use crate::gpu::{Chunk, Footprint, chunks};

static PTX: &str = include_str!("strided.ptx");
/// What the WGSL of both kernels starts with.
static WGSL: &str = concat!(
    include_str!("wide.wgsl"),
    include_str!("real.wgsl"),
    include_str!("lanes.wgsl"),
    include_str!("sweep.wgsl")
);

/// The most bytes that a sample may have. Descriptors count in 32 bits, on the CPU too.
const MAX_SAMPLE: usize = (1 << 31) - 256;

/// Where a general operator runs: on a stream, or on the CPU.
pub(crate) struct On<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) stream: Option<&'a mut Stream>,
}

impl On<'_> {
    /// Allocates the operator's output.
    pub(crate) fn output(&self, shapes: forebay_core::Shapes) -> Result<TensorListMut> {
        let size = self.context.output_spec(0).dtype.size();
        if let Some(row) = (0..shapes.len()).find(|&row| shapes.volume(row).saturating_mul(size) > MAX_SAMPLE)
        {
            return Err(self
                .context
                .sample_error(row, format!("the result of shape {:?} would exceed 2 GiB", &shapes[row])));
        }
        match &self.stream {
            Some(stream) => self.context.gpu_output(0, shapes, stream),
            None => self.context.host_output(0, shapes),
        }
    }

    /// Groups the samples into launches. It also refuses, on the CPU too, those that are too large.
    fn chunks<const N: usize>(&self, footprints: &[Footprint<N>]) -> Result<Vec<Chunk<N>>> {
        let limit = self.stream.as_ref().map_or(1 << 31, |stream| stream.memory().backend().max_binding());
        chunks(footprints, limit)
            .map_err(|row| self.context.sample_error(row, format!("the sample is larger than {limit} bytes")))
    }

    /// Runs `work` on each sample of a host output, on the workers if that is worth it. Gives the
    /// first sample for which it gave false.
    pub(crate) fn for_each_sample(
        &self,
        output: &mut TensorListMut,
        elements: usize,
        work: impl Fn(usize, &mut [u8]) -> bool + Sync,
    ) -> Result<Option<usize>> {
        use rayon::prelude::*;
        let samples = output.samples_mut()?;
        Ok(if elements < 1 << 16 {
            samples.into_iter().enumerate().position(|(row, bytes)| !work(row, bytes))
        } else {
            self.context.parallel(|| {
                samples.into_par_iter().enumerate().position_first(|(row, bytes)| !work(row, bytes))
            })
        })
    }
}
