//! Boxes, masks, keypoints and labels that go through an operator together with their image.
//!
//! Each gets a node of its own, with the random key of the image's node. So it draws the same program as the
//! image, and interprets that program in its own way. Images and masks can then be on the GPU while boxes stay
//! on the host.

mod annotate;
mod follow_image;
mod jointly;
mod lineage;
mod pairs;
mod points;
mod select;

pub use self::annotate::Annotate;
pub(crate) use self::follow_image::{FollowImage, SameSize};
pub use self::jointly::apply_jointly;
pub(crate) use self::select::{KeepBoxes, Take};
pub use self::select::{RandomIouCrop, SanitizeBoundingBoxes};
