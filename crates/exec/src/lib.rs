//! Plans a graph for a device, and runs batches of it on overlapping lanes.
//!
//! This crate knows no backend, operator or dataset: only the traits of `forebay-core`.

mod batch;
mod executor;
mod plan;
mod run;

pub use crate::batch::Batch;
pub use crate::executor::{Executor, Job, Pending, Threads};
pub use crate::plan::{Plan, Target};
