//! Where one operator runs on one batch.

use forebay_core::{Context, Result, Shapes, Spec, Stream, TensorListMut};
use rayon::prelude::*;

/// The most bytes that an array may have. Descriptors count in 32 bits, on the CPU too.
pub(crate) const MAX_SAMPLE: usize = (1 << 31) - 256;

/// An operator's batch, and the stream to queue its work on. Without a stream it runs on the CPU.
pub(crate) struct Exec<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) stream: Option<&'a mut Stream>,
}

impl Exec<'_> {
    /// The type of the operator's output.
    pub(crate) fn spec(&self) -> &Spec {
        self.context.output_spec(0)
    }

    /// Calls `compute` with each sample's row. A failure becomes that sample's error.
    pub(crate) fn each<T>(&self, mut compute: impl FnMut(usize) -> Result<T, String>) -> Result<Vec<T>> {
        (0..self.context.rows())
            .map(|row| compute(row).map_err(|why| self.context.sample_error(row, why)))
            .collect()
    }

    /// Refuses an output with a sample that the array kernels cannot address.
    pub(crate) fn within_limit(&self, shapes: Shapes) -> Result<Shapes> {
        let size = self.spec().dtype.size();
        if let Some(row) = (0..shapes.len()).find(|&row| shapes.volume(row).saturating_mul(size) > MAX_SAMPLE)
        {
            let reason = format!("the result of shape {:?} would exceed 2 GiB", &shapes[row]);
            return Err(self.context.sample_error(row, reason));
        }
        Ok(shapes)
    }

    /// Allocates the operator's output, if it is [within the limit](Self::within_limit).
    pub(crate) fn output(&self, shapes: Shapes) -> Result<TensorListMut> {
        let shapes = self.within_limit(shapes)?;
        match &self.stream {
            Some(stream) => self.context.gpu_output(0, shapes, stream),
            None => self.context.host_output(0, shapes),
        }
    }

    /// Calls `write` with the row and the bytes of each sample of a host output, and gives the first row for
    /// which it returned false. It uses the workers if the batch has enough `elements` to be worth it.
    pub(crate) fn for_each_sample(
        &self,
        output: &mut TensorListMut,
        elements: usize,
        write: impl Fn(usize, &mut [u8]) -> bool + Sync,
    ) -> Result<Option<usize>> {
        let samples = output.samples_mut()?;
        Ok(if elements < 1 << 16 {
            samples.into_iter().enumerate().position(|(row, bytes)| !write(row, bytes))
        } else {
            self.context.parallel(|| {
                samples.into_par_iter().enumerate().position_first(|(row, bytes)| !write(row, bytes))
            })
        })
    }
}
