//! Splitting a batch so that each launch fits the device's bindings and a scratch budget.

use std::ops::Range;

use forebay_core::backend::ALIGNMENT;

/// The scratch memory after which a batch is split. A sample that needs more goes alone.
const SCRATCH_BUDGET: usize = 512 << 20;

/// The memory that one sample touches.
pub(crate) struct Footprint {
    /// Which input buffer holds it. A launch binds only one.
    pub(crate) buffer: usize,
    pub(crate) input: Range<usize>,
    pub(crate) output: Range<usize>,
    /// The sum of its scratch needs.
    pub(crate) scratch: usize,
    /// A bound on its part of any one scratch buffer.
    pub(crate) largest_scratch: usize,
}

/// Samples that go through the kernels together, and the ranges to bind for them.
#[derive(Debug, PartialEq)]
pub(crate) struct Chunk {
    pub(crate) rows: Vec<usize>,
    pub(crate) buffer: usize,
    pub(crate) input: Range<usize>,
    pub(crate) output: Range<usize>,
}

fn bindable(range: &Range<usize>) -> Range<usize> {
    range.start - range.start % ALIGNMENT..range.end
}

fn union(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// Groups the samples, or gives the row of one that no binding of `max_binding` bytes can hold.
pub(crate) fn chunks(samples: &[Footprint], max_binding: usize) -> Result<Vec<Chunk>, usize> {
    let mut rows: Vec<usize> = (0..samples.len()).collect();
    rows.sort_by_key(|&row| samples[row].buffer);
    let mut chunks: Vec<Chunk> = Vec::new();
    let mut scratch = 0;
    for row in rows {
        let sample = &samples[row];
        let (input, output) = (bindable(&sample.input), bindable(&sample.output));
        if input.len().max(output.len()).max(sample.largest_scratch) > max_binding {
            return Err(row);
        }
        scratch += sample.scratch;
        if let Some(chunk) = chunks.last_mut().filter(|chunk| chunk.buffer == sample.buffer) {
            let (input, output) = (union(&chunk.input, &input), union(&chunk.output, &output));
            if input.len().max(output.len()) <= max_binding && scratch <= SCRATCH_BUDGET.min(max_binding) {
                (chunk.input, chunk.output) = (input, output);
                chunk.rows.push(row);
                continue;
            }
        }
        scratch = sample.scratch;
        chunks.push(Chunk { rows: vec![row], buffer: sample.buffer, input, output });
    }
    Ok(chunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(samples: &[(usize, usize)], max_binding: usize) -> Result<Vec<Vec<usize>>, usize> {
        let footprint = |(row, &(buffer, scratch)): (usize, &(usize, usize))| {
            let bytes = row * 1000..(row + 1) * 1000;
            Footprint { buffer, input: bytes.clone(), output: bytes, scratch, largest_scratch: scratch }
        };
        let samples: Vec<_> = samples.iter().enumerate().map(footprint).collect();
        Ok(chunks(&samples, max_binding)?.into_iter().map(|chunk| chunk.rows).collect())
    }

    #[test]
    fn splits_by_buffer_binding_and_scratch() {
        assert_eq!(rows(&[(0, 0), (1, 0), (0, 0)], 1 << 31), Ok(vec![vec![0, 2], vec![1]]));
        assert_eq!(rows(&[(0, 0); 3], 2500), Ok(vec![vec![0, 1], vec![2]]));
        assert_eq!(rows(&[(0, 1), (0, 1 << 30), (0, 1)], 1 << 31), Ok(vec![vec![0], vec![1], vec![2]]));
        assert_eq!(rows(&[(0, 0), (0, 3000)], 2500), Err(1));
    }
}
