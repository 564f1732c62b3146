//! Operators on arrays of any type. Their meaning for one sample is PyTorch's.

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
pub(crate) use self::mixing::{Mix, MixLabels};
pub use self::random::Random;
pub use self::reductions::{Reduce, ReduceOp};
pub use self::views::{Reshape, Squeeze, Unsqueeze};
