//! A finished batch of samples.

use std::ops::Range;
use std::sync::Arc;

use super::{Shapes, Tensor, TensorListMut};
use crate::{Buffer, Element, Error, FileHandle, Memory, MemoryKind, Result, Spec};

/// Where a sample starts: which of its list's buffers, and at which byte.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub(crate) buffer: usize,
    pub(crate) offset: usize,
}

/// A batch whose samples share a [`Spec`] and may differ in shape. It is immutable, and clones
/// share its memory.
///
/// Each sample is dense, but the samples may lie apart and in several buffers. That is what lets
/// conditionals split and merge a batch without copying.
#[derive(Clone, Debug)]
pub struct TensorList {
    pub(super) spec: Spec,
    pub(super) shapes: Arc<Shapes>,
    /// There is at least one buffer. The buffers are either all on the host or all on the device.
    pub(super) buffers: Vec<Arc<Buffer>>,
    pub(super) places: Arc<[Place]>,
    /// Empty, or one for each sample. A sample with a handle has no bytes.
    pub(super) handles: Vec<Option<Arc<dyn FileHandle>>>,
}

impl TensorList {
    pub(crate) fn from_places(
        spec: Spec,
        shapes: Shapes,
        buffers: Vec<Arc<Buffer>>,
        places: Vec<Place>,
    ) -> Self {
        Self { spec, shapes: Arc::new(shapes), buffers, places: places.into(), handles: Vec::new() }
    }

    pub(crate) fn with_handles(self, handles: impl IntoIterator<Item = Option<Arc<dyn FileHandle>>>) -> Self {
        Self { handles: handles.into_iter().collect(), ..self }
    }

    /// The file of sample `row`, if it was left in storage. Only an operator that
    /// [reads in parts](crate::Schema::reads_in_parts) gets such samples.
    #[doc(hidden)]
    pub fn handle(&self, row: usize) -> Option<&Arc<dyn FileHandle>> {
        self.handles.get(row)?.as_ref()
    }

    /// Copies encoded files into a new host batch.
    pub fn from_files(files: &[impl AsRef<[u8]>]) -> Result<Self> {
        TensorListMut::from_strings(&Memory::unpooled(), MemoryKind::Pageable, Spec::bytes(), files)
    }

    /// Copies arrays, each given as its shape and its elements, into a new host batch.
    pub fn from_arrays<T: Element>(arrays: &[(&[usize], &[T])]) -> Result<Self> {
        let ndim = arrays.first().map_or(0, |(shape, _)| shape.len());
        let samples: Vec<_> =
            arrays.iter().map(|(shape, data)| (*shape, bytemuck::cast_slice(data))).collect();
        Self::from_samples(Spec::new(T::DTYPE, ndim), &samples)
    }

    /// Copies samples of any type, each given as its shape and its bytes, into a new host batch.
    pub fn from_samples(spec: Spec, samples: &[(&[usize], &[u8])]) -> Result<Self> {
        TensorListMut::from_samples(&Memory::unpooled(), MemoryKind::Pageable, spec, samples)
    }

    /// What the samples share.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The shape of each sample.
    pub fn shapes(&self) -> &Arc<Shapes> {
        &self.shapes
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Where the samples live. A host batch counts as pinned only when all of it is.
    pub fn memory_kind(&self) -> MemoryKind {
        let pageable = self.buffers.iter().any(|buffer| buffer.kind() == MemoryKind::Pageable);
        if pageable { MemoryKind::Pageable } else { self.buffers[0].kind() }
    }

    /// The buffers that hold the samples.
    pub fn buffers(&self) -> &[Arc<Buffer>] {
        &self.buffers
    }

    /// The index in [`buffers`](Self::buffers) of the buffer that holds sample `row`, and the sample's byte
    /// range there.
    pub fn place(&self, row: usize) -> (usize, Range<usize>) {
        let Place { buffer, offset } = self.places[row];
        (buffer, offset..offset + self.shapes.volume(row) * self.spec.dtype.size())
    }

    /// Sleeps until queued writes to the samples have finished.
    pub fn wait(&self) -> Result<()> {
        self.buffers.iter().try_for_each(|buffer| buffer.wait())
    }

    /// The bytes of a host batch, once queued writes have finished.
    pub fn host(&self) -> Result<HostSamples<'_>> {
        let buffers = self.buffers.iter().map(|buffer| buffer.bytes()).collect::<Result<_>>()?;
        Ok(HostSamples { list: self, buffers })
    }

    /// Sample `row`, without a copy.
    pub fn sample(&self, row: usize) -> Tensor {
        let shape = self.shapes[row].to_vec();
        let Place { buffer, offset } = self.places[row];
        let buffer = self.buffers[buffer].clone();
        Tensor { dtype: self.spec.dtype, strides: self.spec.strides(&shape), shape, buffer, offset }
    }

    /// Whether the samples fill one buffer from its start, in order.
    pub fn is_packed(&self) -> bool {
        let mut end = 0;
        self.buffers.len() == 1
            && (0..self.len())
                .map(|row| self.place(row).1)
                .all(|range| std::mem::replace(&mut end, range.end) == range.start)
    }

    /// The whole batch as one tensor, without a copy. The samples must have one shape and be packed. A loader
    /// always packs the samples of an output that have one shape.
    pub fn stacked(&self) -> Result<Tensor> {
        let refuse = |why: String| Err(Error::Argument(format!("the samples do not form one tensor: {why}")));
        if let Some(row) = self.shapes.first_different() {
            return refuse(format!("their shapes include {:?} and {:?}", &self.shapes[0], &self.shapes[row]));
        }
        if self.is_empty() || !self.is_packed() {
            return refuse("there are none, or they lie apart in memory".into());
        }
        let mut tensor = self.sample(0);
        tensor.shape.insert(0, self.len());
        tensor.strides.insert(0, self.shapes.volume(0).max(1));
        Ok(tensor)
    }

    /// The given samples, without a copy.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        let places = rows.iter().map(|&row| self.places[row]).collect();
        Self::from_places(self.spec.clone(), self.shapes.select(rows), self.buffers.clone(), places)
            .with_handles(rows.iter().filter_map(|&row| self.handles.get(row).cloned()))
    }

    /// Interleaves lists without a copy: sample `i` is the next unused one of `lists[choices[i]]`.
    ///
    /// Panics unless the lists are all on the host or all on the device, and suit `spec`.
    #[doc(hidden)]
    pub fn merge(spec: Spec, lists: &[&Self], choices: &[usize]) -> Self {
        let mut buffers: Vec<Arc<Buffer>> = Vec::new();
        let mut renumber = |buffer: &Arc<Buffer>| {
            buffers.iter().position(|known| Arc::ptr_eq(known, buffer)).unwrap_or_else(|| {
                buffers.push(buffer.clone());
                buffers.len() - 1
            })
        };
        let numbers: Vec<Vec<usize>> =
            lists.iter().map(|list| list.buffers.iter().map(&mut renumber).collect()).collect();
        assert!(lists.iter().all(|list| spec.accepts(&list.spec)));
        assert!(buffers.iter().all(|buffer| buffer.kind().is_host() == buffers[0].kind().is_host()));

        let mut used = vec![0; lists.len()];
        let mut places = Vec::with_capacity(choices.len());
        let (has_handles, mut handles) = (lists.iter().any(|list| !list.handles.is_empty()), Vec::new());
        let shapes = choices.iter().map(|&choice| {
            let row = used[choice];
            used[choice] += 1;
            let Place { buffer, offset } = lists[choice].places[row];
            places.push(Place { buffer: numbers[choice][buffer], offset });
            handles.extend(has_handles.then(|| lists[choice].handle(row).cloned()));
            &lists[choice].shapes[row]
        });
        let shapes = Shapes::new(spec.ndim, shapes);
        Self::from_places(spec, shapes, buffers, places).with_handles(handles)
    }

    /// A view of the same bytes with other shapes and another spec. The element type must stay the same.
    pub fn view(&self, spec: Spec, shapes: Shapes) -> Result<Self> {
        let same_volumes = shapes.len() == self.len()
            && (0..self.len()).all(|row| shapes.volume(row) == self.shapes.volume(row));
        if !same_volumes || spec.dtype != self.spec.dtype || spec.ndim != shapes.ndim() {
            return Err(Error::Internal(format!(
                "a view as {spec} does not cover the bytes of this {}",
                self.spec
            )));
        }
        Ok(Self { spec, shapes: Arc::new(shapes), ..self.clone() })
    }
}

/// The readable bytes of a host batch, indexed by sample.
pub struct HostSamples<'a> {
    list: &'a TensorList,
    buffers: Vec<&'a [u8]>,
}

impl<'a> HostSamples<'a> {
    /// The bytes of sample `row`.
    pub fn get(&self, row: usize) -> &'a [u8] {
        let (buffer, range) = self.list.place(row);
        &self.buffers[buffer][range]
    }

    /// The bytes of each sample.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        (0..self.list.len()).map(|row| self.get(row))
    }

    /// The elements of sample `row`, as `f64`.
    pub fn numbers(&self, row: usize) -> impl ExactSizeIterator<Item = f64> + use<'a> {
        let dtype = self.list.spec.dtype;
        self.get(row).chunks_exact(dtype.size()).map(move |bytes| dtype.read_f64(bytes))
    }
}
