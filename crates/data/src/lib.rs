//! Forebay's datasets, their storage, and the sampler that orders them.

mod arrays;
mod class_guard;
mod classes;
mod coco;
mod combine;
mod folder;
mod listing;
mod manifest;
mod per_process;
mod permutation;
mod sampler;
mod shards;
mod storage;
mod strings;
mod text;
mod weights;

pub use crate::arrays::{Array, Arrays};
pub use crate::class_guard::ClassGuard;
pub use crate::coco::{Coco, CocoOptions};
pub use crate::combine::{Concat, Subset};
pub use crate::folder::{ImageFolder, ImageFolderOptions};
pub use crate::manifest::{FileList, FileListOptions};
pub use crate::sampler::{LastBatch, Order, Sampler, Sharding};
pub use crate::shards::{WebDataset, WebDatasetOptions};
pub use crate::storage::Storage;
pub use crate::weights::Weights;
