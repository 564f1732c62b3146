//! `resize`, and the reading of size arguments.

use serde::{Deserialize, Serialize};

use super::{Apply, Geometric};
use crate::Interpolation;
use crate::arg::{Arg, Args, whole};
use crate::resample::MAX_SIDE;

/// The most pixels that a crop or a resize may give.
const MAX_AREA: usize = 1 << 28;

/// Refuses a height and width that no step may give.
pub(super) fn checked_size(size: [usize; 2]) -> Result<[usize; 2], String> {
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

/// One length, or a height and a width.
fn lengths(args: Args<'_>, name: &str, arg: &Arg) -> Result<(usize, Option<usize>), String> {
    let length = |number| Ok::<_, String>(whole(name, number, 1..=MAX_SIDE)? as usize);
    match args.numbers(name, arg)?[..] {
        [only] => Ok((length(only)?, None)),
        [height, width] => Ok((length(height)?, Some(length(width)?))),
        ref numbers => Err(format!("{name} must be one number, or a height and a width, not {numbers:?}")),
    }
}

/// A height and a width, where one length stands for both.
pub(super) fn size_or_square(args: Args<'_>, name: &str, arg: &Arg) -> Result<[usize; 2], String> {
    let (height, width) = lengths(args, name, arg)?;
    checked_size([height, width.unwrap_or(height)])
}

/// A size as torchvision's `resize` reads it.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Exact([usize; 2]),
    ShortSide { short: usize, longest: Option<usize> },
    LongSide(usize),
}

impl Target {
    pub(super) fn read(args: Args<'_>, size: Option<&Arg>, max_size: Option<&Arg>) -> Result<Self, String> {
        let size = size.map(|size| lengths(args, "size", size)).transpose()?;
        let longest = max_size.map(|arg| args.integer("max_size", arg, 1..=MAX_SIDE)).transpose()?;
        match (size, longest.map(|longest| longest as usize)) {
            (None, None) => Err("give size, max_size or both".into()),
            (None, Some(long)) => Ok(Self::LongSide(long)),
            (Some((height, Some(width))), None) => Ok(Self::Exact(checked_size([height, width])?)),
            (Some((_, Some(_))), Some(_)) => {
                Err("max_size needs a size that is one number, the short side".into())
            }
            (Some((short, None)), Some(longest)) if longest <= short => {
                Err(format!("max_size ({longest}) must be greater than size ({short})"))
            }
            (Some((short, None)), longest) => Ok(Self::ShortSide { short, longest }),
        }
    }

    /// The height and width that an image of this size becomes.
    pub(super) fn of(self, [height, width]: [usize; 2]) -> Result<[usize; 2], String> {
        let (old_short, old_long) = (height.min(width), height.max(width));
        let (short, long) = match self {
            Self::Exact(size) => return Ok(size),
            Self::LongSide(long) => (long * old_short / old_long, long),
            Self::ShortSide { short, longest } => match (short * old_long / old_short, longest) {
                (long, Some(longest)) if long > longest => (longest * short / long, longest),
                (long, _) => (short, long),
            },
        };
        checked_size(if width <= height { [long, short] } else { [short, long] })
    }
}

/// Resizes an image as torchvision does with Pillow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    size: Option<Arg>,
    interpolation: Interpolation,
    max_size: Option<Arg>,
}

impl Resize {
    /// Resizes to `[height, width]`, or the short side to one number, keeping the aspect ratio.
    pub fn new(size: impl Into<Arg>) -> Self {
        Self { size: Some(size.into()), interpolation: Interpolation::default(), max_size: None }
    }

    /// Sets the filter; bilinear by default.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    /// Shrinks further where the long side would exceed `max_size`.
    #[must_use]
    pub fn max_size(self, max_size: impl Into<Arg>) -> Self {
        Self { max_size: Some(max_size.into()), ..self }
    }
}

impl Geometric for Resize {
    fn args(&self) -> Vec<&Arg> {
        self.size.iter().chain(&self.max_size).collect()
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let target = Target::read(args, self.size.as_ref(), self.max_size.as_ref())?;
        let interpolation = self.interpolation;
        Ok(Box::new(move |canvas, _| {
            canvas.resize(target.of(canvas.size())?, interpolation);
            Ok(())
        }))
    }

    fn resizes(&self) -> bool {
        true
    }
}
