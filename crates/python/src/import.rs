//! Copying other libraries' data into batches. Nothing that is borrowed is kept.

use dlpark::TensorRef;
use dlpark::ffi::DLDevice;
use dlpark::python::from_dlpack;
use forebay::dlpack::{dtype_of, is_dense};
use forebay::extend::{Memory, Stream, TensorListMut};
use forebay::internal::sync::Mutex;
use forebay::{DType, DeviceKind, Error, MemoryKind, Shapes};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::guarded;
use crate::gil::detached;
use crate::graph::Spec;
use crate::tensor::TensorList;

/// A sample's shape and bytes.
pub(crate) type HostSample = (Vec<usize>, PyBackedBytes);

/// Makes batches in one device's pools.
#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Importer {
    memory: Memory,
    host_kind: MemoryKind,
    stream: Mutex<Option<Stream>>,
}

impl Importer {
    pub(crate) fn new(memory: Memory, host_kind: MemoryKind) -> Self {
        Self { memory, host_kind, stream: Mutex::new(None) }
    }

    /// An importer whose host batches are pinned if the device is a GPU, ready for upload.
    pub(crate) fn for_upload(memory: &Memory) -> Self {
        Self::new(
            memory.clone(),
            if memory.backend().info().is_gpu() { MemoryKind::Pinned } else { MemoryKind::Pageable },
        )
    }

    fn on_stream<T>(&self, work: impl FnOnce(&mut Stream) -> forebay::Result<T>) -> forebay::Result<T> {
        match &mut *self.stream.lock() {
            Some(stream) => work(stream),
            none => work(none.insert(Stream::new(&self.memory)?)),
        }
    }

    /// The address and the shape of a dense tensor of `spec` on this GPU.
    fn describe(
        &self,
        tensor: &TensorRef<'_>,
        spec: &forebay::Spec,
        stacked: bool,
    ) -> Result<(u64, Vec<usize>), String> {
        if Some(tensor.device()) != self.ordinal().map(|ordinal| DLDevice::cuda(ordinal as i32)) {
            return Err(format!("it is on {:?}", tensor.device()));
        }
        if dtype_of(tensor) != Some(spec.dtype) || tensor.ndim() != spec.ndim + usize::from(stacked) {
            return Err(format!("it is {} with shape {:?}", dtype_name(tensor), tensor.shape()));
        }
        if !is_dense(tensor) {
            return Err("it is not contiguous".into());
        }
        Ok((
            tensor.data_ptr().addr() as u64 + tensor.byte_offset(),
            tensor.shape().iter().map(|&len| len as usize).collect(),
        ))
    }
}

fn dtype_name(tensor: &TensorRef<'_>) -> &'static str {
    dtype_of(tensor).map_or("of an unsupported dtype", DType::name)
}

/// The dtype and the rank of the tensor in a DLPack capsule, which is used up.
#[pyfunction]
pub(crate) fn inspect_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<(&'static str, usize)> {
    let imported = from_dlpack(capsule.as_borrowed(), None, None)?;
    guarded(capsule.py(), || {
        let tensor = imported.validate().map_err(|error| Error::Argument(error.to_string()))?;
        Ok((dtype_name(&tensor), tensor.ndim()))
    })
}

#[pymethods]
impl Importer {
    /// The CUDA device that the memory belongs to, if any.
    #[getter]
    fn ordinal(&self) -> Option<usize> {
        if let DeviceKind::Cuda(ordinal) = self.memory.backend().info().kind { Some(ordinal) } else { None }
    }

    /// The stream to pass to `__dlpack__`, so that the other library orders our copy after its own work.
    fn stream(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        detached(py, || self.on_stream(|stream| Ok(stream.handle())))
    }

    fn copy_host(&self, py: Python<'_>, spec: Spec, samples: Vec<HostSample>) -> PyResult<TensorList> {
        let samples: Vec<_> = samples.iter().map(|(shape, bytes)| (&shape[..], &bytes[..])).collect();
        detached(py, || {
            TensorListMut::from_samples(&self.memory, self.host_kind, spec.0, &samples).map(TensorList)
        })
    }

    /// Joins a Python function's results into one batch. They are either all host samples, or all GPU batches
    /// of one sample each.
    fn gather(&self, py: Python<'_>, spec: Spec, samples: &Bound<'_, PyAny>) -> PyResult<TensorList> {
        if let Ok(samples) = samples.extract() {
            return self.copy_host(py, spec, samples);
        }
        let lists: Result<Vec<TensorList>, _> = samples.extract();
        guarded(py, || {
            let lists = lists.map_err(|_| {
                Error::Graph("a Python function's results must be all on the GPU or all on the host".into())
            })?;
            let lists: Vec<_> = lists.iter().map(|list| &list.0).collect();
            let scattered = forebay::TensorList::merge(spec.0, &lists, &Vec::from_iter(0..lists.len()));
            self.on_stream(|stream| scattered.packed_on(stream)).map(TensorList)
        })
    }

    /// Copies DLPack capsules on the GPU into one batch. Each capsule holds one sample, or if `stacked`,
    /// several samples along its first axis.
    #[allow(unsafe_code)]
    fn copy_gpu(
        &self,
        py: Python<'_>,
        spec: Spec,
        capsules: Vec<Bound<'_, PyAny>>,
        stacked: bool,
    ) -> PyResult<TensorList> {
        // Held until the copies have finished.
        let imported = capsules
            .iter()
            .map(|capsule| from_dlpack(capsule.as_borrowed(), None, None))
            .collect::<PyResult<Vec<_>>>()?;
        let (mut runs, mut shapes) = (Vec::new(), Vec::new());
        for tensor in &imported {
            let (address, mut shape) = guarded(py, || {
                let tensor = tensor.validate().map_err(|error| Error::Argument(error.to_string()))?;
                self.describe(&tensor, &spec.0, stacked).map_err(Error::Argument)
            })?;
            let count = if stacked { shape.remove(0) } else { 1 };
            runs.extend((count > 0).then_some((address, shapes.len()..shapes.len() + count)));
            shapes.extend(std::iter::repeat_n(shape, count));
        }
        let copy = |stream: &mut Stream| {
            let mut list = TensorListMut::new(spec.0.clone(), Shapes::new(spec.0.ndim, &shapes), |len| {
                stream.allocate(len)
            })?;
            let queued = runs.iter().try_for_each(|(address, rows)| {
                let within = list.range(rows.start).start..list.range(rows.end - 1).end;
                // SAFETY: the capsule describes that many dense bytes on this device, and outlives the copy.
                unsafe { stream.copy_foreign(*address, list.buffer_mut(), within) }
            });
            stream.synchronize().and(queued).map(|()| TensorList(list.finish()))
        };
        detached(py, || self.on_stream(copy))
    }
}
