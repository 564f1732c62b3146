//! Batches of samples, and single tensors.

mod builder;
mod gather;
mod list;
mod shapes;

use std::sync::Arc;

pub use self::builder::TensorListMut;
pub use self::gather::Spacing;
pub(crate) use self::list::Place;
pub use self::list::{HostSamples, TensorList};
pub use self::shapes::Shapes;

use crate::{Buffer, DType, Element, Error, MemoryKind, Result};

/// One dense array: a sample, or a batch of samples with one shape. It shares its list's memory.
#[derive(Clone, Debug)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<usize>,
    buffer: Arc<Buffer>,
    offset: usize,
}

impl Tensor {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// Where the elements live.
    pub fn memory_kind(&self) -> MemoryKind {
        self.buffer.kind()
    }

    /// The buffer that holds the elements, and their offset in it in bytes.
    pub fn storage(&self) -> (&Buffer, usize) {
        (&self.buffer, self.offset)
    }

    /// The address of the first element, for another library; see [`Buffer::export`].
    pub fn export(&self) -> Result<u64> {
        Ok(self.buffer.export()? + self.offset as u64)
    }

    /// The bytes of a host tensor, in memory order.
    pub fn bytes(&self) -> Result<&[u8]> {
        Ok(&self.buffer.bytes()?[self.offset..][..self.shape.iter().product::<usize>() * self.dtype.size()])
    }

    /// The elements of a host tensor, in memory order.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype && (T::DTYPE, self.dtype) != (DType::U8, DType::Bool) {
            return Err(Error::Argument(format!("the tensor holds {}, not {}", self.dtype, T::DTYPE)));
        }
        Ok(bytemuck::cast_slice(self.bytes()?))
    }
}
