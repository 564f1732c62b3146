//! Gathering the samples of one run.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use dlpark::TensorRef;
use dlpark::ffi::{DLDeviceType, DLManagedTensorVersioned};
use forebay::dlpack::{dtype_of, is_dense};
use forebay::extend::TensorListMut;
use forebay::internal::sync::Mutex;
use forebay::internal::unknown_name;
use forebay::{Content, DType, Error, MemoryKind, Pipeline, Result, Shortage, Spec, TensorList};

use crate::arguments::{argument_error, bytes, check_pointer, out, text};
use crate::errors::{ForebayStatus, guarded};
use crate::handles;

/// The samples of one batch, by input. They are copied as they are added.
pub struct ForebayInputs {
    samples: Mutex<BTreeMap<String, Vec<Sample>>>,
}

struct Sample {
    /// `None` for an encoded file or text.
    dtype: Option<DType>,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Sample {
    fn new(dtype: Option<DType>, shape: Vec<usize>, given: &[u8]) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(given.len()).map_err(|_| Shortage::of(MemoryKind::Pageable, given.len()))?;
        bytes.extend_from_slice(given);
        Ok(Self { dtype, shape, bytes })
    }

    /// Describes the sample for an error message, if it does not match `spec`.
    fn mismatch(&self, spec: &Spec) -> Option<String> {
        match (self.dtype, spec.content) {
            (None, Content::Numbers) => Some("bytes; use forebay_inputs_add_tensor".into()),
            (None, Content::Text) => str::from_utf8(&self.bytes).is_err().then(|| "not UTF-8".into()),
            (None, _) => None,
            (Some(_), Content::Numbers) if spec.channels_last => Some("in C order".into()),
            (Some(dtype), Content::Numbers) => ((dtype, self.shape.len()) != (spec.dtype, spec.ndim))
                .then(|| format!("{dtype} with shape {:?}", self.shape)),
            (Some(_), _) => Some("a tensor; use forebay_inputs_add_bytes".into()),
        }
    }
}

impl ForebayInputs {
    fn add(&self, name: &str, sample: Sample) {
        self.samples.lock().entry(name.into()).or_default().push(sample);
    }

    /// The samples in the pipeline's own memory.
    pub(crate) fn lists(&self, pipeline: &Pipeline) -> Result<Vec<(String, TensorList)>> {
        if pipeline.memory().is_inherited() {
            return Err(Error::Forked);
        }
        let kind = if pipeline.device().is_gpu() { MemoryKind::Pinned } else { MemoryKind::Pageable };
        let known = || pipeline.inputs().iter();
        let list = |(name, samples): (&String, &Vec<Sample>)| {
            let unknown =
                || Error::Argument(unknown_name("input", name, known().map(|input| &input.name[..])));
            let spec = &known().find(|input| input.name == *name).ok_or_else(unknown)?.spec;
            if let Some((row, what)) =
                samples.iter().enumerate().find_map(|(row, sample)| Some((row, sample.mismatch(spec)?)))
            {
                return Err(Error::Argument(format!(
                    "the input {name:?} must be {spec}, but its sample {row} is {what}"
                )));
            }
            let samples = Vec::from_iter(samples.iter().map(|sample| (&sample.shape[..], &sample.bytes[..])));
            Ok((
                name.clone(),
                TensorListMut::from_samples(pipeline.memory(), kind, Spec::clone(spec), &samples)?,
            ))
        };
        self.samples.lock().iter().map(list).collect()
    }
}

/// Makes inputs that have no samples yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_inputs_create(inputs: *mut *mut ForebayInputs) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for the pointer.
        let created = unsafe { out("inputs", inputs, null_mut()) }?;
        *created = handles::create(ForebayInputs { samples: Mutex::default() });
        Ok(())
    })
}

/// Frees the samples. `inputs` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn forebay_inputs_destroy(inputs: *mut ForebayInputs) -> ForebayStatus {
    handles::destroy("inputs", inputs)
}

/// Appends a sample to the input `name`: an encoded file, or UTF-8 text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_inputs_add_bytes(
    inputs: *mut ForebayInputs,
    name: *const c_char,
    data: *const c_void,
    length: usize,
) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for the pointers.
        let (name, data) = unsafe { (text("name", name)?, bytes("data", data.cast(), length)?) };
        handles::get("inputs", inputs)?.add(name, Sample::new(None, vec![length], data)?);
        Ok(())
    })
}

/// Appends a sample to the input `name`: a contiguous tensor in host memory, without a batch axis. The
/// tensor stays yours, and its deleter is not called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forebay_inputs_add_tensor(
    inputs: *mut ForebayInputs,
    name: *const c_char,
    tensor: *const DLManagedTensorVersioned,
) -> ForebayStatus {
    guarded(|| {
        // SAFETY: the caller vouches for the pointers.
        let (name, sample) = unsafe { (text("name", name)?, copy_of(check_pointer("tensor", tensor)?)?) };
        handles::get("inputs", inputs)?.add(name, sample);
        Ok(())
    })
}

/// `tensor` is valid, and so is what it points to unless that is null.
unsafe fn copy_of(tensor: *const DLManagedTensorVersioned) -> Result<Sample> {
    // SAFETY: every version of DLPack starts with its number.
    let major = unsafe { (*tensor).version.major };
    if major != 1 {
        return Err(argument_error(
            "tensor",
            format_args!("is of DLPack {major}; set its version.major to 1"),
        ));
    }
    // SAFETY: the layout is that of version 1.
    let tensor = unsafe { TensorRef::from_raw(&(*tensor).dl_tensor) };
    let tensor = tensor.map_err(|error| argument_error("tensor", format_args!("is malformed: {error}")))?;
    let dtype =
        dtype_of(&tensor).ok_or_else(|| argument_error("tensor", "has a dtype that Forebay lacks"))?;
    if ![DLDeviceType::CPU, DLDeviceType::CUDAHOST].contains(&tensor.device().device_type) {
        return Err(argument_error("tensor", "is not in host memory; copy it there"));
    }
    if !is_dense(&tensor) {
        return Err(argument_error("tensor", "is not contiguous; copy it in C order"));
    }
    let start = tensor.data_ptr().cast::<u8>();
    let start = if start.is_null() { start } else { start.wrapping_add(tensor.byte_offset() as usize) };
    // SAFETY: the tensor describes that many dense bytes on the host.
    let given = unsafe { bytes("tensor.dl_tensor.data", start, tensor.num_bytes()) }?;
    Sample::new(Some(dtype), tensor.shape().iter().map(|&len| len as usize).collect(), given)
}
