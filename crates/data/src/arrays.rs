//! Rows of arrays in memory.

use forebay_core::{
    DType, Dataset, Element, Error, Field, Fingerprint, Request, Result, Shapes, Source, Spec, TensorList,
    TensorListMut, unknown_name,
};
use rayon::prelude::*;

/// The most elements of an array, and of one row, that a fingerprint hashes. In a memory-mapped file, each
/// element may cost a read from storage.
const HASHED_ELEMENTS: usize = 4096;
const HASHED_IN_ROW: usize = 16;

/// An array whose first axis runs over the samples. Its bytes may be a memory-mapped file.
pub struct Array {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    dtype: DType,
    /// The byte offset of the first element.
    start: usize,
    /// The length of each axis, and its stride in bytes.
    axes: Vec<(usize, isize)>,
}

struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Array {
    /// An array of `shape` with its elements in C order.
    pub fn new<T: Element + Send + Sync>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        if shape.iter().try_fold(1usize, |volume, &len| volume.checked_mul(len)) != Some(elements.len()) {
            return Err(Error::Argument(format!(
                "{} elements do not have the shape {shape:?}",
                elements.len()
            )));
        }
        let strides = Spec::new(T::DTYPE, shape.len()).strides(shape);
        let strides: Vec<isize> =
            strides.into_iter().map(|stride| (stride * size_of::<T>()) as isize).collect();
        Self::strided(Elements(elements), T::DTYPE, shape, 0, &strides)
    }

    /// An array in `bytes`, given the byte offset of its first element and its strides in bytes.
    pub fn strided(
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        dtype: DType,
        shape: &[usize],
        start: usize,
        strides: &[isize],
    ) -> Result<Self> {
        let axes: Vec<_> = shape.iter().copied().zip(strides.iter().copied()).collect();
        // The offset of the lowest element if `backwards`, and otherwise of the highest.
        let furthest = |backwards: bool| -> i128 {
            let axes = axes.iter().filter(|(_, stride)| (*stride < 0) == backwards);
            axes.fold(start as i128, |furthest, &(len, stride)| {
                furthest.saturating_add((len as i128 - 1) * stride as i128)
            })
        };
        let inside = shape.contains(&0)
            || (furthest(true) >= 0
                && furthest(false) <= bytes.as_ref().len() as i128 - dtype.size() as i128);
        if shape.is_empty() || shape.len() != strides.len() || !inside {
            return Err(Error::Argument(format!(
                "an array of shape {shape:?} and strides {strides:?} has no rows, or lies outside its bytes"
            )));
        }
        Ok(Self { bytes: Box::new(bytes), dtype, start, axes })
    }

    pub(crate) fn spec(&self) -> Spec {
        Spec::new(self.dtype, self.axes.len() - 1)
    }

    pub(crate) fn rows(&self) -> usize {
        self.axes[0].0
    }

    /// The bytes of one element. `place` is the element's index within its row, in C order.
    fn element(&self, row: usize, mut place: usize) -> &[u8] {
        let mut at = self.start as isize + row as isize * self.axes[0].1;
        for &(len, stride) in self.axes[1..].iter().rev() {
            at += (place % len) as isize * stride;
            place /= len;
        }
        &(*self.bytes).as_ref()[at as usize..][..self.dtype.size()]
    }

    /// Hashes the type, the shape, and elements from evenly spread rows. The strides do not affect the hash.
    pub(crate) fn hash_into(&self, hash: &mut Fingerprint) {
        hash.bytes(self.dtype.to_string().as_bytes()).number(self.axes.len() as u64);
        for &(len, _) in &self.axes {
            hash.number(len as u64);
        }
        let volume = self.axes[1..].iter().fold(1usize, |volume, (len, _)| volume.saturating_mul(*len));
        let per_row = volume.min(HASHED_IN_ROW);
        let rows = self.rows().min(HASHED_ELEMENTS / per_row.max(1));
        let spread =
            |step: usize, steps: usize, len: usize| (step as u128 * len as u128 / steps as u128) as usize;
        for row in 0..rows {
            for element in 0..per_row {
                // Each row is sampled at a different offset. Otherwise the hash might see only the blank edge
                // of every image.
                let place = spread(element * rows + row, per_row * rows, volume);
                hash.bytes(self.element(spread(row, rows, self.rows()), place));
            }
        }
    }

    pub(crate) fn read(&self, request: &Request<'_>, kind: forebay_core::MemoryKind) -> Result<TensorList> {
        let shape: Vec<usize> = self.axes[1..].iter().map(|(len, _)| *len).collect();
        let shapes = Shapes::uniform(request.samples.len(), &shape);
        let mut list = TensorListMut::new(self.spec(), shapes, |len| request.memory.allocate(kind, len))?;
        // The innermost axes that are contiguous are copied as one run of bytes.
        let (mut outer, mut run) = (&self.axes[1..], self.dtype.size());
        while let Some((&(len, _), rest)) =
            outer.split_last().filter(|((len, stride), _)| *len == 1 || *stride == run as isize)
        {
            (outer, run) = (rest, run * len);
        }
        let rows = list.samples_mut()?;
        // Copy on the reader threads, since touching a mapped file may wait for storage.
        request.readers.install(|| {
            rows.into_par_iter().zip(request.samples).filter(|(row, _)| !row.is_empty()).for_each(
                |(row, sample)| {
                    copy(
                        (*self.bytes).as_ref(),
                        self.start as isize + sample.index as isize * self.axes[0].1,
                        outer,
                        row,
                    );
                },
            );
        });
        Ok(list.finish())
    }
}

/// Fills `to` with the elements that `axes` span, starting at the byte offset `at`.
fn copy(bytes: &[u8], at: isize, axes: &[(usize, isize)], to: &mut [u8]) {
    match axes {
        [] => to.copy_from_slice(&bytes[at as usize..][..to.len()]),
        [(len, stride), inner @ ..] => (0..)
            .zip(to.chunks_exact_mut(to.len() / len))
            .for_each(|(step, to)| copy(bytes, at + step * stride, inner, to)),
    }
}

/// A dataset whose sample `i` has row `i` of each array, under the array's name.
pub struct Arrays(Vec<(String, Array)>);

impl Arrays {
    /// Takes at least one array. All must have the same number of rows.
    pub fn new<N: Into<String>>(arrays: impl IntoIterator<Item = (N, Array)>) -> Result<Self> {
        let arrays: Vec<(String, Array)> =
            arrays.into_iter().map(|(name, array)| (name.into(), array)).collect();
        let (first, rows) = arrays
            .first()
            .map(|(name, array)| (name, array.rows()))
            .ok_or_else(|| Error::Argument("there are no arrays".into()))?;
        match arrays.iter().find(|(_, array)| array.rows() != rows) {
            Some((name, array)) => {
                Err(Error::Argument(format!("{name:?} has {} rows, but {first:?} has {rows}", array.rows())))
            }
            None => Ok(Self(arrays)),
        }
    }
}

impl Source for Arrays {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        let read = |&(name, kind)| match self.0.iter().find(|(other, _)| other == name) {
            Some((_, array)) => array.read(request, kind),
            None => Err(Error::Graph(unknown_name("field", name, self.0.iter().map(|(name, _)| &name[..])))),
        };
        request.fields.iter().map(read).collect()
    }
}

impl Dataset for Arrays {
    fn len(&self) -> u64 {
        self.0[0].1.rows() as u64
    }

    fn fields(&self) -> Vec<Field> {
        self.0.iter().map(|(name, array)| Field::new(name, array.spec())).collect()
    }

    fn fingerprint(&self) -> u64 {
        let mut arrays = Vec::from_iter(&self.0);
        arrays.sort_by_key(|(name, _)| name);
        let mut hash = Fingerprint::default();
        for (name, array) in arrays {
            array.hash_into(hash.bytes(name.as_bytes()));
        }
        hash.finish()
    }
}
