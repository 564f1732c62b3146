//! Forebay's datasets, their storage, and the sampler that orders them.

mod arrays;
mod cache;
mod class_guard;
mod classes;
mod coco;
mod combine;
mod files;
mod folder;
mod listing;
mod lookup;
mod manifest;
#[cfg(feature = "parquet")]
mod parquet;
mod paths;
mod pattern;
mod per_process;
mod progress;
mod sampler;
mod shards;
mod storage;
mod strings;
mod table;
mod text;
mod with_file;

pub use crate::arrays::{Array, Arrays};
pub use crate::class_guard::ClassGuard;
pub use crate::coco::{Coco, CocoOptions};
pub use crate::combine::{Concat, Subset};
pub use crate::files::Files;
pub use crate::folder::{Folder, ImageFolder, ImageFolderOptions, VideoFolder, VideoFolderOptions};
pub use crate::lookup::Lookup;
pub use crate::manifest::{FileList, FileListOptions};
#[cfg(feature = "parquet")]
pub use crate::parquet::{Parquet, ParquetOptions};
pub use crate::sampler::{
    EpochOrder, Groups, LastBatch, Order, Resumed, Sampler, Sharding, Stretch, Weights,
};
pub use crate::shards::{WebDataset, WebDatasetOptions};
pub use crate::storage::Storage;
pub use crate::table::{Column, Table};
pub use crate::with_file::WithFile;
