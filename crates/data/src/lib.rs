//! Forebay's datasets, and the sampler that orders them.

mod arrays;
mod files;
mod folder;
mod listing;
mod permutation;
mod sampler;

pub use crate::arrays::{Array, Arrays};
pub use crate::folder::ImageFolder;
pub use crate::sampler::{LastBatch, Sampler};
