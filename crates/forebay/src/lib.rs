//! Forebay keeps a GPU fed with training data: it reads samples, decodes and augments them on the
//! GPU, and hands over finished batches without a copy.
//!
//! ```no_run
//! use forebay::ops::{DecodeImage, Normalize, RandomHorizontalFlip, RandomResizedCrop};
//! use forebay::{ImageFolder, Loader};
//!
//! # fn main() -> forebay::Result<()> {
//! let loader = Loader::builder(ImageFolder::open("train")?, 256).shuffle(true).build(|sample| {
//!     let image = sample
//!         .field("image")?
//!         .apply(DecodeImage::default())?
//!         .apply(RandomResizedCrop::new(224))?
//!         .apply(RandomHorizontalFlip::default())?
//!         .apply(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))?;
//!     Ok([("image", image), ("label", sample.field("label")?)])
//! })?;
//! for batch in loader.epoch() {
//!     let images = batch?.get("image")?.stacked()?;
//!     println!("{:?} in {} memory", images.shape(), images.memory_kind());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The feature `cuda` adds NVIDIA GPUs, and `wgpu` all others. Both are on by default, and without
//! them this is a pure CPU library. The feature `cloud` adds datasets at `s3://`, `hf://` and `http(s)://`
//! URLs, and `parquet` adds Parquet files.

mod device;
#[cfg(feature = "__dlpack")]
#[doc(hidden)]
pub mod dlpack;
mod engine;
mod loader;
mod pipeline;
mod queue;
mod stats;
mod stored;
mod timeline;
mod trace;
mod wrappers;

pub use forebay_core::{
    ClassNames, Content, DType, Dataset, DeviceInfo, DeviceKind, Element, Error, Field, HostSamples,
    MemoryKind, Result, SampleError, SampleId, Shapes, Shortage, Side, Spec, Tensor, TensorList, Usage,
};
pub use forebay_data::{
    Array, Arrays, Coco, CocoOptions, Column, Concat, FileList, FileListOptions, Files, Folder, ImageFolder,
    ImageFolderOptions, LastBatch, Lookup, Storage, Subset, Table, VideoFolder, VideoFolderOptions,
    WebDataset, WebDatasetOptions, WithFile,
};
#[cfg(feature = "parquet")]
pub use forebay_data::{Parquet, ParquetOptions};
pub use forebay_exec::{Batch, MapTensors, OperatorStats, Prefetch};
/// The version of wgpu that [`Device::from_wgpu`] and [`wgpu_buffer`] use.
#[cfg(feature = "wgpu")]
pub use forebay_wgpu::wgpu;

#[cfg(feature = "wgpu")]
pub use crate::device::wgpu::wgpu_buffer;
pub use crate::device::{Device, DeviceList, devices};
pub use crate::loader::{Epoch, Loader, LoaderBuilder, OnError};
pub use crate::pipeline::{Pipeline, PipelineBuilder, Running};
pub use crate::stats::Stats;
pub use crate::timeline::Timeline;
pub use crate::trace::{Sample, Value};
pub use crate::wrappers::{pin_memory, prefetch, to_device};

/// The operators, to give to [`Value::apply`].
///
/// An operator's `new` takes its required arguments, and `default` makes an operator that has none. Optional
/// arguments have setters.
pub mod ops {
    pub use forebay_ops::*;
}

/// What custom operators, datasets and backends are written against.
pub mod extend {
    pub use forebay_core::{
        Access, Arena, Binding, Buffer, Context, Fingerprint, Input, Kernel, Memory, Operator, Origin,
        Placement, Request, Rng, Role, Schema, Source, Stream, TensorListMut, Twin,
    };

    /// The traits that a device implements.
    pub mod backend {
        pub use forebay_core::backend::{ALIGNMENT, Allocation, Backend, Event, Launch, Queue, Region};
        pub use forebay_core::{HostAllocation, TwinBinding};
    }
}

/// For Forebay's own front ends and tests. Like all that is hidden, it may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use forebay_core::*;
    pub use forebay_exec::{Outcome, Plan, Transfer};

    pub use crate::device::local_rank;
    pub use crate::loader::{BatchRequest, FedLoader, Feed};
    pub use crate::stored::StoredPipeline;
}

/// Makes the Rust in the manual into tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/extending.md")]
struct Manual;
