//! Crops, with torchvision's rounding and parameter distributions.

use forebay_core::Rng;
use serde::{Deserialize, Serialize};

use super::resize::{Target, checked_size, size_or_square};
use super::{Apply, Geometric};
use crate::Interpolation;
use crate::arg::{Arg, Args};
use crate::resample::MAX_SIDE;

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

/// Cuts out the centre of an image, padding with black where it is too small.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CenterCrop {
    size: Arg,
}

impl CenterCrop {
    /// Crops to `[height, width]`, or to a square.
    pub fn new(size: impl Into<Arg>) -> Self {
        Self { size: size.into() }
    }
}

impl Geometric for CenterCrop {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.size]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let size = size_or_square(args, "size", &self.size)?;
        Ok(Box::new(move |canvas, _| {
            // Python rounds a half to even. Padding puts its odd pixel last.
            let start = |spare: i64| {
                if spare < 0 { spare / 2 } else { (spare as f64 / 2.0).round_ties_even() as i64 }
            };
            canvas.crop([0, 1].map(|axis| start(canvas.size()[axis] as i64 - size[axis] as i64)), size);
            Ok(())
        }))
    }

    fn only_crops(&self) -> bool {
        true
    }
}

/// Cuts out a rectangle, which may reach outside the image, and resizes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResizedCrop {
    top: Arg,
    left: Arg,
    height: Arg,
    width: Arg,
    size: Arg,
    interpolation: Interpolation,
}

impl ResizedCrop {
    /// Crops, then resizes as [`Resize::new`](crate::Resize::new) does.
    pub fn new(
        top: impl Into<Arg>,
        left: impl Into<Arg>,
        height: impl Into<Arg>,
        width: impl Into<Arg>,
        size: impl Into<Arg>,
    ) -> Self {
        let (top, left, height, width) = (top.into(), left.into(), height.into(), width.into());
        Self { top, left, height, width, size: size.into(), interpolation: Interpolation::default() }
    }

    /// Sets the filter; bilinear by default.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }
}

impl Geometric for ResizedCrop {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.top, &self.left, &self.height, &self.width, &self.size]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let (corner, crop) = rectangle(args, [&self.top, &self.left, &self.height, &self.width])?;
        let size = Target::read(args, Some(&self.size), None)?.of(crop)?;
        let interpolation = self.interpolation;
        Ok(Box::new(move |canvas, _| {
            canvas.crop(corner, crop);
            canvas.resize(size, interpolation);
            Ok(())
        }))
    }

    fn resizes(&self) -> bool {
        true
    }
}

/// Cuts out a rectangle of random area and aspect ratio, and resizes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResizedCrop {
    size: Arg,
    scale: Arg,
    ratio: Arg,
    interpolation: Interpolation,
}

impl RandomResizedCrop {
    /// Gives `[height, width]`, or a square.
    pub fn new(size: impl Into<Arg>) -> Self {
        let (scale, ratio) = ([0.08, 1.0].into(), [3.0 / 4.0, 4.0 / 3.0].into());
        Self { size: size.into(), scale, ratio, interpolation: Interpolation::default() }
    }

    /// Sets the bounds of the crop's share of the area; `[0.08, 1.0]` by default.
    #[must_use]
    pub fn scale(self, scale: impl Into<Arg>) -> Self {
        Self { scale: scale.into(), ..self }
    }

    /// Sets the bounds of the crop's width over its height; `[3/4, 4/3]` by default.
    #[must_use]
    pub fn ratio(self, ratio: impl Into<Arg>) -> Self {
        Self { ratio: ratio.into(), ..self }
    }

    /// Sets the filter; bilinear by default.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }
}

impl Geometric for RandomResizedCrop {
    fn draws_by_size(&self) -> bool {
        true
    }

    fn args(&self) -> Vec<&Arg> {
        vec![&self.size, &self.scale, &self.ratio]
    }

    fn bind(&self, args: Args<'_>) -> Result<Apply, String> {
        let size = size_or_square(args, "size", &self.size)?;
        let (scale, ratio) = (args.exactly("scale", &self.scale)?, args.exactly("ratio", &self.ratio)?);
        if !(0.0 <= scale[0] && scale[0] <= scale[1]) {
            return Err(format!("scale must be (low, high) with 0 <= low <= high, not {scale:?}"));
        }
        if !(0.0 < ratio[0] && ratio[0] <= ratio[1]) {
            return Err(format!("ratio must be (low, high) with 0 < low <= high, not {ratio:?}"));
        }
        let interpolation = self.interpolation;
        Ok(Box::new(move |canvas, rng| {
            let (corner, crop) = draw_crop(canvas.size(), scale, ratio, rng);
            canvas.crop(corner.map(|start| start as i64), crop);
            canvas.resize(size, interpolation);
            Ok(())
        }))
    }

    fn resizes(&self) -> bool {
        true
    }
}

/// Ten tries for a crop that fits, then the largest central one with an allowed aspect ratio.
/// Transcendentals come from `libm`, so that every platform draws the same crop.
fn draw_crop(
    [height, width]: [usize; 2],
    scale: [f64; 2],
    ratio: [f64; 2],
    rng: &mut Rng,
) -> ([usize; 2], [usize; 2]) {
    let round = |length: f64| length.round_ties_even() as usize;
    for _ in 0..10 {
        let area = (height * width) as f64 * rng.uniform(scale[0], scale[1]);
        let aspect = libm::exp(rng.uniform(libm::log(ratio[0]), libm::log(ratio[1])));
        let crop = [round((area / aspect).sqrt()), round((area * aspect).sqrt())];
        if (1..=height).contains(&crop[0]) && (1..=width).contains(&crop[1]) {
            return (
                [height - crop[0], width - crop[1]].map(|spare| rng.below(spare as u64 + 1) as usize),
                crop,
            );
        }
    }
    let crop = match width as f64 / height as f64 {
        aspect if aspect < ratio[0] => [round(width as f64 / ratio[0]).clamp(1, height), width],
        aspect if aspect > ratio[1] => [height, round(height as f64 * ratio[1]).clamp(1, width)],
        _ => [height, width],
    };
    ([(height - crop[0]) / 2, (width - crop[1]) / 2], crop)
}
