//! Splitting a batch so that each launch fits the device's bindings and a scratch budget.

use std::ops::Range;

use forebay_core::backend::ALIGNMENT;

/// The most scratch memory that a chunk may need. A sample that needs more gets a chunk of its own.
const SCRATCH_BUDGET: usize = 512 << 20;

/// The memory that one sample touches, in `N` inputs and the output.
pub(crate) struct Footprint<const N: usize> {
    /// For each input, the index of the buffer that holds the sample, and the sample's bytes in that buffer.
    /// A launch binds only one buffer of each input.
    pub(crate) inputs: [(usize, Range<usize>); N],
    pub(crate) output: Range<usize>,
    /// The most scratch bytes that the sample needs at one time.
    scratch: usize,
    /// The most bytes that the sample needs of any one scratch buffer.
    largest_scratch: usize,
}

/// Samples that go through the kernels together, and the buffers and ranges to bind for them.
pub(crate) struct Chunk<const N: usize> {
    pub(crate) rows: Vec<usize>,
    pub(crate) inputs: [(usize, Range<usize>); N],
    pub(crate) output: Range<usize>,
}

impl<const N: usize> Footprint<N> {
    pub(crate) fn new(inputs: [(usize, Range<usize>); N], output: Range<usize>) -> Self {
        Self { inputs, output, scratch: 0, largest_scratch: 0 }
    }

    /// Adds a phase of the work, in which the sample needs scratch buffers of these sizes at the same time.
    pub(crate) fn with_scratch(self, parts: &[usize]) -> Self {
        Self {
            scratch: self.scratch.max(parts.iter().sum()),
            largest_scratch: parts.iter().copied().fold(self.largest_scratch, usize::max),
            ..self
        }
    }

    fn buffers(&self) -> [usize; N] {
        self.inputs.each_ref().map(|(buffer, _)| *buffer)
    }

    /// The ranges to bind for this sample, together with those of `chunk` if there is one.
    fn added_to(&self, chunk: Option<&Chunk<N>>) -> Chunk<N> {
        let cover = |own: &Range<usize>, other: Option<&Range<usize>>| {
            let own = own.start - own.start % ALIGNMENT..own.end;
            other.map_or(own.clone(), |other| own.start.min(other.start)..own.end.max(other.end))
        };
        let inputs = std::array::from_fn(|at| {
            (self.inputs[at].0, cover(&self.inputs[at].1, chunk.map(|chunk| &chunk.inputs[at].1)))
        });
        Chunk { rows: Vec::new(), inputs, output: cover(&self.output, chunk.map(|chunk| &chunk.output)) }
    }
}

/// Has neighbouring samples that bind no input go into one chunk if they fit one, by charging all to the
/// first.
pub(crate) fn keep_together<const N: usize>(samples: &mut [Footprint<N>], max_binding: usize) {
    let [first, others @ ..] = samples else { return };
    let scratch = first.scratch + others.iter().map(|sample| sample.scratch).sum::<usize>();
    let output = first.output.start..others.last().unwrap_or(first).output.end;
    if scratch <= SCRATCH_BUDGET.min(max_binding) && output.len() + ALIGNMENT <= max_binding {
        (first.scratch, first.output) = (scratch, output);
        others.iter_mut().for_each(|sample| sample.scratch = 0);
    }
}

/// Groups the samples into chunks. The error is the row of a sample that exceeds `max_binding` bytes alone.
pub(crate) fn chunks<const N: usize>(
    samples: &[Footprint<N>],
    max_binding: usize,
) -> Result<Vec<Chunk<N>>, usize> {
    let fits = |chunk: &Chunk<N>| {
        chunk
            .inputs
            .iter()
            .map(|(_, range)| range)
            .chain([&chunk.output])
            .all(|range| range.len() <= max_binding)
    };
    let mut rows: Vec<usize> = (0..samples.len()).collect();
    rows.sort_by_key(|&row| samples[row].buffers());
    let mut chunks: Vec<Chunk<N>> = Vec::new();
    let mut scratch = 0;
    for row in rows {
        let (sample, alone) = (&samples[row], samples[row].added_to(None));
        if !fits(&alone) || sample.largest_scratch > max_binding {
            return Err(row);
        }
        scratch += sample.scratch;
        if let Some(chunk) =
            chunks.last_mut().filter(|chunk| samples[chunk.rows[0]].buffers() == sample.buffers())
        {
            let grown = sample.added_to(Some(chunk));
            if fits(&grown) && scratch <= SCRATCH_BUDGET.min(max_binding) {
                (chunk.inputs, chunk.output) = (grown.inputs, grown.output);
                chunk.rows.push(row);
                continue;
            }
        }
        scratch = sample.scratch;
        chunks.push(Chunk { rows: vec![row], ..alone });
    }
    Ok(chunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(samples: &[(usize, usize)], max_binding: usize) -> Result<Vec<Vec<usize>>, usize> {
        let footprint = |(row, &(buffer, scratch)): (usize, &(usize, usize))| {
            let bytes = row * 1000..(row + 1) * 1000;
            Footprint::new([(buffer, bytes.clone())], bytes).with_scratch(&[scratch])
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
