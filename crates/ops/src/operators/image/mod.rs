//! Operators on `uint8` HWC images and THWC clips. Each draws its parameters and appends to a sample's
//! program, which every frame of a clip then gets.
//!
//! In a graph each is a [`FusedSteps`] of one step, and the planner joins neighbours, with a decode before them
//! and a normalize after them, into one operator.

mod auto_augment_tables;
mod color;
mod crops;
mod decode;
mod filters;
mod flips;
mod fused;
mod given_program;
mod normalize;
mod padding;
mod policies;
mod projections;
mod resize;
mod sizes;
mod step;
mod warps;

pub use self::auto_augment_tables::AutoAugmentPolicy;
pub use self::color::*;
pub use self::crops::*;
pub(crate) use self::decode::Decode;
pub use self::decode::DecodeImage;
pub use self::filters::*;
pub use self::flips::*;
pub(crate) use self::fused::{FuseImageSteps, FusedSteps};
pub(crate) use self::given_program::RunProgram;
pub use self::normalize::Normalize;
pub use self::padding::*;
pub use self::policies::*;
pub use self::resize::*;
pub(crate) use self::step::{ImageStep, Kind};
pub use self::warps::*;
