//! Reads the arguments that are sizes and rectangles, as torchvision does.

use crate::op::arg::{Arg, Args, whole};
use crate::pixels::{MAX_SIDE, checked_size};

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
pub(super) enum TargetSize {
    Exact([usize; 2]),
    ShortSide { short: usize, longest: Option<usize> },
    LongSide(usize),
}

impl TargetSize {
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

/// The corner and the size from a top, a left, a height and a width.
pub(super) fn rectangle(
    args: Args<'_>,
    [top, left, height, width]: [&Arg; 4],
) -> Result<([i64; 2], [usize; 2]), String> {
    let offset = |name, arg| args.integer(name, arg, -MAX_SIDE..=MAX_SIDE);
    let length = |name, arg| args.integer(name, arg, 1..=MAX_SIDE).map(|length| length as usize);
    Ok((
        [offset("top", top)?, offset("left", left)?],
        checked_size([length("height", height)?, length("width", width)?])?,
    ))
}
