//! Sizes, rectangles and axes, and the limits on them.

use serde::Deserialize;

/// The longest side that any image may have. It keeps coordinates well within 32 bits.
pub(crate) const MAX_SIDE: i64 = 1 << 20;
/// The most pixels that an operator may give an image.
const MAX_AREA: usize = 1 << 28;

/// An image's height, width and channels.
pub(crate) type Shape = [usize; 3];

/// The bytes that an image of this shape takes.
pub(crate) fn volume(shape: Shape) -> usize {
    shape.iter().product()
}

/// Refuses a height and width that no operator may give.
pub(crate) fn checked_size(size: [usize; 2]) -> Result<[usize; 2], String> {
    let [height, width] = size;
    if height == 0 || width == 0 {
        return Err(format!("the result would be {height} x {width} pixels, which is empty"));
    }
    if height.max(width) > MAX_SIDE as usize || height * width > MAX_AREA {
        return Err(format!(
            "the result would be {height} x {width} pixels, and the limits are {MAX_SIDE} a side and {MAX_AREA} in all"
        ));
    }
    Ok(size)
}

/// A direction in an image. As a number, it is the index into a size or a corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Axis {
    Vertical = 0,
    Horizontal = 1,
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rect {
    pub(crate) top: usize,
    pub(crate) left: usize,
    pub(crate) height: usize,
    pub(crate) width: usize,
}

impl Rect {
    pub(crate) fn whole([height, width]: [usize; 2]) -> Self {
        Self { top: 0, left: 0, height, width }
    }
}

/// The number of frames of an image or a clip, and the shape of one.
pub(crate) fn frames_and_shape(shape: &[usize]) -> (usize, Shape) {
    let (frames, frame) = shape.split_last_chunk().expect("the types give an image or a clip");
    (frames.iter().product(), *frame)
}
