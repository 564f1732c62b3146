//! Forebay's datasets, and the sampler that orders them.

mod files;
mod folder;
mod listing;
mod permutation;
mod sampler;

pub use crate::folder::ImageFolder;
pub use crate::sampler::{LastBatch, Sampler};
