//! What is known about a value before any sample is seen.

use std::fmt;

use crate::DType;

/// What a value's bytes mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// An array of numbers.
    Numbers,
    /// An encoded file, held as a `uint8` vector.
    Bytes,
    /// A string, held as a `uint8` vector. It is UTF-8, except for file names that are not.
    Text,
}

/// What the pixels of an image mean, which decides how they may be interpolated. Later variants are stricter.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pixels {
    /// Each channel is an independent quantity, such as brightness. Arrays that are not images count as this
    /// too.
    #[default]
    Levels,
    /// The last of four channels is the opacity of the other three.
    Rgba,
    /// Ids, such as classes, which must never be interpolated.
    Indices,
}

/// The static type of a value: what all samples of all batches share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// What the bytes mean.
    pub content: Content,
    /// The element type.
    pub dtype: DType,
    /// The number of axes of one sample.
    pub ndim: usize,
    /// One letter for each axis, such as `HWC`, when the axes have names.
    pub layout: Option<String>,
    /// Whether a sample's first axis is stored innermost, as in PyTorch's `channels_last`.
    pub channels_last: bool,
    /// Set by decoding, and passed on by the [`Graph`](crate::Graph).
    #[doc(hidden)]
    pub pixels: Pixels,
}

impl Spec {
    /// The most axes that a sample may have.
    pub const MAX_NDIM: usize = 7;

    /// The layout of an image's boxes: `float32`, each a left, a top, a right and a bottom in pixels.
    pub const BOXES: &str = "NB";
    /// The layout of its masks, which are `uint8`.
    pub const MASKS: &str = "NHW";
    /// The layout of its keypoints: `float32`, each an x, a y and perhaps a visibility.
    pub const KEYPOINTS: &str = "NKP";
    /// The layout of the labels of its boxes.
    pub const LABELS: &str = "N";
    /// The layout of labels that are a vector for each box. Each further axis is another `L`.
    pub const LABEL_ROWS: &str = "NL";

    /// Whether the axes have exactly these names.
    #[doc(hidden)]
    pub fn is(&self, layout: &str) -> bool {
        self.layout.as_deref() == Some(layout)
    }

    /// Whether the value is marked as labels, with any number of axes.
    #[doc(hidden)]
    pub fn is_labels(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.trim_end_matches('L') == Self::LABELS)
    }

    /// Whether the value is always delivered as a list of samples, even when their shapes are equal.
    pub(crate) fn is_always_ragged(&self) -> bool {
        !self.is_numeric()
            || self.is_labels()
            || [Self::BOXES, Self::MASKS, Self::KEYPOINTS].iter().any(|layout| self.is(layout))
    }

    /// Arrays of `dtype` with `ndim` unnamed axes.
    pub fn new(dtype: DType, ndim: usize) -> Self {
        Self {
            content: Content::Numbers,
            dtype,
            ndim,
            layout: None,
            channels_last: false,
            pixels: Pixels::Levels,
        }
    }

    /// Encoded files.
    pub fn bytes() -> Self {
        Self { content: Content::Bytes, ..Self::new(DType::U8, 1) }
    }

    /// Strings.
    pub fn text() -> Self {
        Self { content: Content::Text, ..Self::new(DType::U8, 1) }
    }

    /// The spec for a dtype's name and `ndim` axes. The name may also be "bytes" or "text".
    #[doc(hidden)]
    pub fn named(dtype: &str, ndim: usize) -> crate::Result<Self> {
        match dtype {
            "bytes" => Ok(Self::bytes()),
            "text" => Ok(Self::text()),
            _ => Ok(Self::new(dtype.parse()?, ndim)),
        }
    }

    /// Decoded images: `uint8` with the axes height, width and channel.
    pub fn image() -> Self {
        Self::new(DType::U8, 3).with_layout("HWC")
    }

    /// Decoded clips: `uint8` with the axes time, height, width and channel.
    pub fn clip() -> Self {
        Self::new(DType::U8, 4).with_layout("THWC")
    }

    /// Whether image operators take the value: it is an [image](Self::image) or a [clip](Self::clip).
    #[doc(hidden)]
    pub fn is_image_or_clip(&self) -> bool {
        Self::image().accepts(self) || Self::clip().accepts(self)
    }

    /// Names the axes.
    #[must_use]
    pub fn with_layout(self, layout: &str) -> Self {
        Self { layout: Some(layout.to_owned()), ..self }
    }

    /// Whether the value holds numbers, not text or encoded files.
    pub fn is_numeric(&self) -> bool {
        self.content == Content::Numbers
    }

    /// Whether a value of type `other` may stand in for this one. Unnamed axes match any names.
    pub fn accepts(&self, other: &Self) -> bool {
        let named_alike = self.layout.is_none() || other.layout.is_none() || self.layout == other.layout;
        named_alike
            && (self.content, self.dtype, self.ndim, self.channels_last)
                == (other.content, other.dtype, other.ndim, other.channels_last)
    }

    /// The distance in elements between neighbours along each axis of a sample of `shape`.
    pub fn strides(&self, shape: &[usize]) -> Vec<usize> {
        let mut innermost_first: Vec<usize> = (0..shape.len()).rev().collect();
        if self.channels_last && !shape.is_empty() {
            innermost_first.rotate_right(1);
        }
        let mut strides = vec![0; shape.len()];
        let mut stride = 1;
        for axis in innermost_first {
            strides[axis] = stride;
            stride *= shape[axis].max(1);
        }
        strides
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.ndim > Self::MAX_NDIM {
            return Err(format!("a sample may have {} axes at most, not {}", Self::MAX_NDIM, self.ndim));
        }
        match &self.layout {
            Some(layout) if layout.chars().count() != self.ndim => {
                Err(format!("the layout {layout:?} needs one letter for each of the {} axes", self.ndim))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.content, &self.layout) {
            (Content::Bytes, _) => f.write_str("bytes")?,
            (Content::Text, _) => f.write_str("text")?,
            _ if self.ndim == 0 => write!(f, "{} scalar", self.dtype)?,
            (_, Some(layout)) => write!(f, "{} {layout}", self.dtype)?,
            (_, None) => write!(f, "{} {}-d", self.dtype, self.ndim)?,
        }
        if self.channels_last { f.write_str(" channels_last") } else { Ok(()) }
    }
}
