//! Datasets in which reading a sample may cost its whole block.

use crate::Result;

/// How a dataset's samples are divided into blocks. It does not depend on where the dataset is stored.
#[derive(Default)]
pub struct Blocks {
    /// For each block, the number of samples in it and in all blocks before it.
    pub ends: Vec<u64>,
    /// The samples' indices, block after block. `None` if that is the dataset's own order.
    pub members: Option<Vec<u64>>,
    /// The most samples of one stream that are shuffled together, which bounds the blocks in use at a time.
    pub window: u64,
    /// The size of a stream's first window. It is smaller, so that an epoch starts after little reading.
    pub first_window: u64,
}

/// A dataset whose samples are stored in blocks, such as a Parquet file's pages or a shard.
pub trait Blocked: Send + Sync {
    /// The blocks. This may take a pass over the list of samples.
    fn blocks(&self) -> Blocks;

    /// Whether a sample costs its block where the dataset is stored now. If so, it is shuffled by blocks.
    fn is_costly(&self) -> bool;

    /// As [`Dataset::fingerprint`](crate::Dataset::fingerprint), from what is known without reading a block.
    fn outline(&self) -> u64;

    /// Starts to fetch these fields of samples that will be read soon. Unknown fields are ignored.
    fn read_ahead(&self, indices: &[u64], fields: &[&str]);

    /// Prepares for reading in any order and for a full fingerprint, if the dataset can. This may read all of
    /// it.
    fn index_all(&self) -> Result<()> {
        Ok(())
    }
}
