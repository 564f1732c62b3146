//! A batch that is still being written.

use std::ops::Range;
use std::sync::Arc;

use super::{Place, Shapes, TensorList};
use crate::{Buffer, Element, Error, Memory, MemoryKind, Result, Spec};

/// A packed batch of unspecified content, to be filled and then finished.
pub struct TensorListMut {
    spec: Spec,
    shapes: Arc<Shapes>,
    /// Each sample's byte range in the buffer, in ascending order.
    ranges: Vec<Range<usize>>,
    buffer: Buffer,
}

impl TensorListMut {
    /// Lays the samples out end to end, and calls `allocate` with their total size in bytes.
    pub fn new(
        spec: Spec,
        shapes: impl Into<Arc<Shapes>>,
        allocate: impl FnOnce(usize) -> Result<Buffer>,
    ) -> Result<Self> {
        Self::with_alignment(spec, shapes.into(), 1, allocate)
    }

    /// As [`new`](Self::new), with gaps so that each sample starts at a multiple of `alignment` bytes.
    pub(super) fn with_alignment(
        spec: Spec,
        shapes: Arc<Shapes>,
        alignment: usize,
        allocate: impl FnOnce(usize) -> Result<Buffer>,
    ) -> Result<Self> {
        if shapes.ndim() != spec.ndim {
            return Err(Error::Internal(format!(
                "shapes with {} axes were given for a {spec}",
                shapes.ndim()
            )));
        }
        let mut ranges = Vec::with_capacity(shapes.len());
        let mut end = 0usize;
        for row in 0..shapes.len() {
            let start = end.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
            end = start.saturating_add(shapes.volume(row).saturating_mul(spec.dtype.size()));
            ranges.push(start..end);
        }
        let buffer = allocate(end)?;
        if buffer.len() != end {
            return Err(Error::Internal(format!("{buffer:?} was given for a batch of {end} bytes")));
        }
        Ok(Self { spec, shapes, ranges, buffer })
    }

    /// Copies samples, each given as its shape and its bytes, into host memory of `kind`.
    pub fn from_samples(
        memory: &Memory,
        kind: MemoryKind,
        spec: Spec,
        samples: &[(&[usize], &[u8])],
    ) -> Result<TensorList> {
        for (row, (shape, bytes)) in samples.iter().enumerate() {
            let size = shape.iter().try_fold(spec.dtype.size(), |size, &dim| size.checked_mul(dim));
            if shape.len() != spec.ndim || size != Some(bytes.len()) {
                let len = bytes.len();
                return Err(Error::Argument(format!(
                    "sample {row} has shape {shape:?} and {len} bytes, which is no {spec}"
                )));
            }
        }
        let shapes = Shapes::new(spec.ndim, samples.iter().map(|(shape, _)| shape));
        let mut list = Self::new(spec, shapes, |len| memory.allocate(kind, len))?;
        for (to, (_, bytes)) in list.samples_mut()?.into_iter().zip(samples) {
            to.copy_from_slice(bytes);
        }
        Ok(list.finish())
    }

    /// Puts one number for each sample into host memory of `kind`.
    pub fn from_scalars<T: Element>(
        memory: &Memory,
        kind: MemoryKind,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<TensorList> {
        let shapes = Shapes::uniform(values.len(), &[]);
        Self::new(Spec::new(T::DTYPE, 0), shapes, |len| memory.allocate(kind, len))?.fill(values)
    }

    /// Writes a host batch's elements, sample after sample, and finishes it.
    pub fn fill<T: Element>(mut self, elements: impl IntoIterator<Item = T>) -> Result<TensorList> {
        let (slots, mut elements) =
            (bytemuck::cast_slice_mut::<u8, T>(self.buffer.bytes_mut()?), elements.into_iter());
        let written = slots.iter_mut().zip(&mut elements).map(|(slot, element)| *slot = element).count();
        if written < slots.len() || elements.next().is_some() {
            return Err(Error::Internal("the elements do not fill the batch exactly".into()));
        }
        Ok(self.finish())
    }

    /// Copies text or encoded files into host memory of `kind`.
    pub fn from_strings(
        memory: &Memory,
        kind: MemoryKind,
        spec: Spec,
        strings: &[impl AsRef<[u8]>],
    ) -> Result<TensorList> {
        let lens: Vec<[usize; 1]> = strings.iter().map(|string| [string.as_ref().len()]).collect();
        let samples: Vec<_> =
            lens.iter().zip(strings).map(|(len, string)| (&len[..], string.as_ref())).collect();
        Self::from_samples(memory, kind, spec, &samples)
    }

    /// The shape of each sample.
    pub fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// The bytes of the buffer that sample `row` takes.
    pub fn range(&self, row: usize) -> Range<usize> {
        self.ranges[row].clone()
    }

    /// The buffer that holds all samples.
    pub fn buffer_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }

    /// The bytes of each sample of a host batch.
    pub fn samples_mut(&mut self) -> Result<Vec<&mut [u8]>> {
        let (mut rest, mut end) = (self.buffer.bytes_mut()?, 0);
        let samples = self.ranges.iter().map(|range| {
            let (sample, after) = std::mem::take(&mut rest)[range.start - end..].split_at_mut(range.len());
            (rest, end) = (after, range.end);
            sample
        });
        Ok(samples.collect())
    }

    /// Freezes the batch. Writes that are queued on a stream need not have finished.
    pub fn finish(self) -> TensorList {
        let end = self.ranges.last().map_or(0, |range| range.end);
        assert_eq!(self.buffer.len(), end, "the batch's buffer was replaced");
        let places = self.ranges.iter().map(|range| Place { buffer: 0, offset: range.start }).collect();
        let buffers = vec![Arc::new(self.buffer)];
        TensorList { spec: self.spec, shapes: self.shapes, buffers, places, handles: Vec::new() }
    }
}
