//! Sweeps, which visit the elements of several strided arrays in step.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use forebay_core::{Spec, TensorList};

const AXES: usize = Spec::MAX_NDIM;
/// The arrays of a sweep: three operands, then the output.
pub(in crate::kernels) const ARRAYS: usize = 4;
pub(in crate::kernels) const OUTPUT: usize = 3;

/// Where an array's elements are within its sample, counted in elements.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strided {
    pub(crate) start: isize,
    /// The strides belong to the sweep's last axes. The array is broadcast along any axes before those.
    pub(crate) strides: Vec<isize>,
}

impl Strided {
    /// A whole sample. Its axes of length 1 get the stride 0, so that they broadcast.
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

/// The offset of an array's element at the sweep's first step, and its stride along each of the sweep's axes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(in crate::kernels) struct Addressing {
    pub(in crate::kernels) start: i32,
    pub(in crate::kernels) strides: [i32; AXES],
}

/// A shape to step through, and where each step lands in up to four arrays. The innermost axis comes first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sweep {
    /// The number of steps.
    pub(in crate::kernels) len: u32,
    pub(in crate::kernels) ndim: u32,
    pub(in crate::kernels) shape: [u32; AXES],
    pub(in crate::kernels) arrays: [Addressing; ARRAYS],
}

impl Sweep {
    /// Orders the axes as the output is laid out in memory, and merges neighboring axes that are contiguous
    /// in all arrays. A sweep over whole arrays of one layout thus has one axis.
    pub(crate) fn new(shape: &[usize], operands: &[Strided], output: &Strided) -> Self {
        let unused = Strided::default();
        let given: [&Strided; ARRAYS] =
            std::array::from_fn(|at| if at == OUTPUT { output } else { operands.get(at).unwrap_or(&unused) });
        let stride = |array: &Strided, axis: usize| {
            (axis + array.strides.len()).checked_sub(shape.len()).map_or(0, |own| array.strides[own] as i32)
        };
        let mut sweep = Self {
            len: shape.iter().fold(1, |len: u32, &axis| len.wrapping_mul(axis as u32)),
            ..Zeroable::zeroed()
        };
        for (addressing, array) in sweep.arrays.iter_mut().zip(given) {
            addressing.start = array.start as i32;
        }

        let mut axes: Vec<usize> =
            (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 && sweep.len > 0).collect();
        axes.sort_by_key(|&axis| stride(output, axis));
        for axis in axes {
            let ndim = sweep.ndim as usize;
            let continues = |(addressing, array): (&Addressing, &Strided)| {
                addressing.strides[ndim - 1].wrapping_mul(sweep.shape[ndim - 1] as i32) == stride(array, axis)
            };
            if ndim > 0 && sweep.arrays.iter().zip(given).all(continues) {
                sweep.shape[ndim - 1] *= shape[axis] as u32;
            } else {
                for (addressing, array) in sweep.arrays.iter_mut().zip(given) {
                    addressing.strides[ndim] = stride(array, axis);
                }
                (sweep.shape[ndim], sweep.ndim) = (shape[axis] as u32, sweep.ndim + 1);
            }
        }
        sweep
    }

    /// The offset of each array's element at step `index`.
    pub(in crate::kernels) fn locate(&self, mut index: u32) -> [i32; ARRAYS] {
        let mut offsets = self.arrays.map(|addressing| addressing.start);
        for axis in 0..self.ndim as usize {
            for (offset, addressing) in offsets.iter_mut().zip(&self.arrays) {
                *offset += (index % self.shape[axis]) as i32 * addressing.strides[axis];
            }
            index /= self.shape[axis];
        }
        offsets
    }

    /// Cuts `steps` into runs of at most `longest` steps along the innermost axis. Gives each run's first
    /// offsets and its length.
    pub(in crate::kernels) fn runs(
        &self,
        mut steps: Range<u32>,
        longest: usize,
    ) -> impl Iterator<Item = ([i32; ARRAYS], usize)> {
        let row = self.shape[0].max(1);
        std::iter::from_fn(move || {
            let (first, len) =
                (steps.start, longest.min(steps.len()).min((row - steps.start % row) as usize));
            steps.start += len as u32;
            (len > 0).then(|| (self.locate(first), len))
        })
    }
}
