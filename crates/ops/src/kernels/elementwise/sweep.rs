//! Walking several strided arrays in step.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use forebay_core::{Spec, TensorList};

const AXES: usize = Spec::MAX_NDIM;
/// Three operands, then the output.
pub(super) const WALKS: usize = 4;
pub(super) const OUTPUT: usize = 3;

/// Where an array's elements are within its sample, counted in elements.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strided {
    pub(crate) start: isize,
    /// Aligned with the sweep's last axes. The array is repeated along any before them.
    pub(crate) strides: Vec<isize>,
}

impl Strided {
    /// A whole sample, whose axes of length 1 broadcast.
    pub(crate) fn dense(spec: &Spec, shape: &[usize]) -> Self {
        let strides = spec.strides(shape).into_iter().zip(shape);
        Self {
            start: 0,
            strides: strides.map(|(stride, &len)| if len == 1 { 0 } else { stride as isize }).collect(),
        }
    }

    pub(crate) fn of(list: &TensorList, row: usize) -> Self {
        Self::dense(list.spec(), &list.shapes()[row])
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    pub(super) start: i32,
    pub(super) strides: [i32; AXES],
}

/// An index space and the place of each index in up to four arrays. Axes come innermost first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sweep {
    pub(super) len: u32,
    pub(super) ndim: u32,
    pub(super) shape: [u32; AXES],
    pub(super) walks: [Walk; WALKS],
}

impl Sweep {
    /// Visits the indices in the order of the output's memory, and joins the axes that all arrays
    /// step through evenly. A contiguous sweep thus has one axis.
    pub(crate) fn new(shape: &[usize], operands: &[Strided], output: &Strided) -> Self {
        let unused = Strided::default();
        let arrays: [&Strided; WALKS] =
            std::array::from_fn(|at| if at == OUTPUT { output } else { operands.get(at).unwrap_or(&unused) });
        let stride = |array: &Strided, axis: usize| {
            (axis + array.strides.len()).checked_sub(shape.len()).map_or(0, |own| array.strides[own] as i32)
        };
        let mut sweep = Self {
            len: shape.iter().fold(1, |len: u32, &axis| len.wrapping_mul(axis as u32)),
            ..Zeroable::zeroed()
        };
        sweep.walks.iter_mut().zip(arrays).for_each(|(walk, array)| walk.start = array.start as i32);

        let mut axes: Vec<usize> =
            (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 && sweep.len > 0).collect();
        axes.sort_by_key(|&axis| stride(output, axis));
        for axis in axes {
            let ndim = sweep.ndim as usize;
            let continues = |(walk, array): (&Walk, &Strided)| {
                walk.strides[ndim - 1].wrapping_mul(sweep.shape[ndim - 1] as i32) == stride(array, axis)
            };
            if ndim > 0 && sweep.walks.iter().zip(arrays).all(continues) {
                sweep.shape[ndim - 1] *= shape[axis] as u32;
            } else {
                sweep
                    .walks
                    .iter_mut()
                    .zip(arrays)
                    .for_each(|(walk, array)| walk.strides[ndim] = stride(array, axis));
                (sweep.shape[ndim], sweep.ndim) = (shape[axis] as u32, sweep.ndim + 1);
            }
        }
        sweep
    }

    /// The element of each array at the `index`-th step.
    pub(super) fn locate(&self, mut index: u32) -> [i32; WALKS] {
        let mut places = self.walks.map(|walk| walk.start);
        for axis in 0..self.ndim as usize {
            places
                .iter_mut()
                .zip(&self.walks)
                .for_each(|(place, walk)| *place += (index % self.shape[axis]) as i32 * walk.strides[axis]);
            index /= self.shape[axis];
        }
        places
    }

    /// Cuts `steps` into runs of at most `longest` along the innermost axis: each one's start and length.
    pub(super) fn runs(
        &self,
        mut steps: Range<u32>,
        longest: usize,
    ) -> impl Iterator<Item = ([i32; WALKS], usize)> {
        let row = self.shape[0].max(1);
        std::iter::from_fn(move || {
            let (first, len) =
                (steps.start, longest.min(steps.len()).min((row - steps.start % row) as usize));
            steps.start += len as u32;
            (len > 0).then(|| (self.locate(first), len))
        })
    }
}
