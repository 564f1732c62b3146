//! Plans a graph for a device, and runs batches of it on overlapping lanes.
//!
//! This crate knows no backend, operator or dataset: only the traits of `forebay-core`.

mod batch;
mod executor;
mod pending;
mod plan;
mod prefetch;
mod profile;
mod replace;
mod run;
mod transfer;

pub use crate::batch::{Batch, Failures, Outcome};
pub use crate::executor::{Executor, Job, Pace, Threads};
pub use crate::pending::Pending;
pub use crate::plan::{Plan, Target};
pub use crate::prefetch::Prefetch;
pub use crate::profile::{OperatorStats, Profile};
pub use crate::replace::{BadSamples, StandIns};
pub use crate::transfer::{MapTensors, Transfer};
