//! Operators on arrays of any dtype. Each does to one sample what PyTorch does to a tensor.
//!
//! Those that compute or move elements on a GPU lower to the kernels `elementwise` and `reduce`. An operator
//! works out each sample's shape and strides, and the kernel does the rest, on the CPU or on a stream.

mod arithmetic;
mod axes;
mod constant;
mod convert;
mod erasing;
mod indexing;
mod joins;
mod metadata;
mod mixing;
mod promote;
mod random;
mod reductions;
mod views;

pub use self::arithmetic::{Binary, BinaryOp, Unary, UnaryOp, Where};
pub use self::constant::Constant;
pub use self::convert::{Cast, Contiguous, OneHot, Permute};
pub use self::erasing::RandomErasing;
pub use self::indexing::{Index, Subscript};
pub use self::joins::{Cat, Stack};
pub use self::metadata::{PeekImageShape, Shape};
pub use self::mixing::{CutMix, MixUp};
pub(crate) use self::mixing::{Mix, MixLabels, Mixing};
pub use self::random::Random;
pub use self::reductions::{Reduce, ReduceOp};
pub use self::views::{Reshape, Squeeze, Unsqueeze};
