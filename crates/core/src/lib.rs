//! The vocabulary that Forebay's crates share: tensors, memory, graphs, and the traits that
//! backends, operators and datasets implement. It knows no particular device or operator.

pub mod backend;
mod blocks;
mod caches;
mod context;
mod dtype;
mod error;
mod file_handle;
mod fingerprint;
mod graph;
mod host;
mod kernel;
mod maintenance;
mod memory;
mod operator;
pub mod random;
mod receipt;
mod source;
#[doc(hidden)]
pub mod spans;
mod spec;
mod stream;
pub mod sync;
mod tensor;
#[doc(hidden)]
pub mod video;
mod waiters;
mod waits;

pub use crate::backend::{DeviceInfo, DeviceKind, MemoryKind};
pub use crate::blocks::{Blocked, Blocks};
pub use crate::caches::Caches;
pub use crate::context::{BatchState, Context};
pub use crate::dtype::{DType, Element};
pub use crate::error::{Error, Result, SampleError, Shortage, catch_panic, printable, unknown_name};
pub use crate::file_handle::FileHandle;
pub use crate::fingerprint::Fingerprint;
pub use crate::graph::{Action, Arm, Call, Graph, Node, Origin, Output, Side, ValueId};
pub use crate::host::{HostAllocation, HostBackend, available_cores};
pub use crate::kernel::{Access, Kernel, Twin, TwinBinding};
pub use crate::maintenance::DeferredMaintenance;
pub use crate::memory::{Arena, Buffer, Memory, Usage, free_orphans};
pub use crate::operator::{Input, Operator, Placement, Rewrite, Role, Schema};
pub use crate::random::Rng;
pub use crate::receipt::Receipt;
pub use crate::source::{CategoryNames, ClassNames, Dataset, Field, Rejections, Request, SampleId, Source};
pub use crate::spec::{Content, Pixels, Spec};
pub use crate::stream::{Binding, Stream};
pub use crate::tensor::{HostSamples, Shapes, Spacing, Tensor, TensorList, TensorListMut};
pub use crate::waiters::Waiters;
pub use crate::waits::Waits;
