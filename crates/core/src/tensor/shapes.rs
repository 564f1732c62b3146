//! The shapes of a batch's samples.

/// One shape for each sample, all with the same number of axes. It is all that an operator sees of
/// a metadata-only input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shapes {
    ndim: usize,
    len: usize,
    dims: Vec<usize>,
}

impl Shapes {
    /// Collects shapes. Panics if one does not have `ndim` axes.
    pub fn new<S: AsRef<[usize]>>(ndim: usize, shapes: impl IntoIterator<Item = S>) -> Self {
        let (mut len, mut dims) = (0, Vec::new());
        for shape in shapes {
            assert_eq!(shape.as_ref().len(), ndim, "all samples have the same number of axes");
            dims.extend_from_slice(shape.as_ref());
            len += 1;
        }
        Self { ndim, len, dims }
    }

    /// `len` samples of one shape.
    pub fn uniform(len: usize, shape: &[usize]) -> Self {
        Self { ndim: shape.len(), len, dims: shape.repeat(len) }
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of axes of each sample.
    pub fn ndim(&self) -> usize {
        self.ndim
    }

    /// The shapes in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[usize]> + Clone {
        (0..self.len).map(|row| &self[row])
    }

    /// The number of elements of sample `row`, saturating at `usize::MAX`.
    pub fn volume(&self, row: usize) -> usize {
        self[row].iter().fold(1, |volume, &dim| volume.saturating_mul(dim))
    }

    /// The first sample whose shape is not that of sample 0.
    #[doc(hidden)]
    pub fn first_different(&self) -> Option<usize> {
        (1..self.len).find(|&row| self.ndim > 0 && self[row] != self[0])
    }

    /// The shapes of the given samples.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self::new(self.ndim, rows.iter().map(|&row| &self[row]))
    }
}

impl std::ops::Index<usize> for Shapes {
    type Output = [usize];

    fn index(&self, row: usize) -> &[usize] {
        assert!(row < self.len, "sample {row} of {}", self.len);
        &self.dims[row * self.ndim..][..self.ndim]
    }
}
