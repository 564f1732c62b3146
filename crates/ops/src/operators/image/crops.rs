//! Crops, with torchvision's rounding and parameter distributions.

use forebay_core::Rng;

use super::resize::ResizeLike;
use super::sizes::{TargetSize, rectangle, size_or_square};
use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::Args;
use crate::op::declare::{Number, Numbers, operator};
use crate::pixels::Interpolation;
use crate::program::{ImageOp, Program};

operator! {
    /// Cuts out a rectangle, which is black outside the image.
    Crop = crop(top: Number, left: Number, height: Number, width: Number) {}
}

impl ImageOperator for Crop {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let (corner, size) = rectangle(args, [&self.top, &self.left, &self.height, &self.width])?;
        Ok(program.push(ImageOp::crop(corner, size))?)
    }
}

operator! {
    /// Cuts out the central `(height, width)` or square, padding with black where the image is smaller.
    #[python(by_hand)]
    CenterCrop = center_crop(size: Numbers) {}
}

impl ImageOperator for CenterCrop {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let size = size_or_square(args, "size", &self.size)?;
        // Python rounds a half to even. Padding puts its odd pixel last.
        let start =
            |spare: i64| if spare < 0 { spare / 2 } else { (spare as f64 / 2.0).round_ties_even() as i64 };
        let corner = [0, 1].map(|axis| start(program.size()[axis] as i64 - size[axis] as i64));
        Ok(program.push(ImageOp::crop(corner, size))?)
    }
}

operator! {
    /// Cuts out a rectangle, which is black outside the image, and resizes it as `resize` does.
    #[python(antialias)]
    ResizedCrop = resized_crop(top: Number, left: Number, height: Number, width: Number, size: Numbers) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
        #[python(keyword)]
        like: ResizeLike = ResizeLike::Pillow,
    }
}

impl ImageOperator for ResizedCrop {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let (corner, crop) = rectangle(args, [&self.top, &self.left, &self.height, &self.width])?;
        let size = TargetSize::read(args, Some(&self.size), None)?.of(crop)?;
        program.push(ImageOp::crop(corner, crop))?;
        Ok(program.push(self.like.resize(size, self.interpolation))?)
    }
}

operator! {
    /// Cuts out a rectangle of random area and aspect ratio, and resizes it to `(height, width)` or a square.
    #[python(antialias, key)]
    RandomResizedCrop = random_resized_crop(size: Numbers) {
        /// The bounds of the crop's share of the area.
        scale: Numbers = [0.08, 1.0],
        /// The bounds of the crop's width over its height.
        ratio: Numbers = [3.0 / 4.0, 4.0 / 3.0],
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
        #[python(keyword)]
        like: ResizeLike = ResizeLike::Pillow,
    }
}

impl ImageOperator for RandomResizedCrop {
    const KIND: Kind = Kind::GeometryDrawnBySize;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let size = size_or_square(args, "size", &self.size)?;
        let (scale, ratio) = (args.exactly("scale", &self.scale)?, args.exactly("ratio", &self.ratio)?);
        if !(0.0 <= scale[0] && scale[0] <= scale[1]) {
            return Err(format!("scale must be (low, high) with 0 <= low <= high, not {scale:?}").into());
        }
        if !(0.0 < ratio[0] && ratio[0] <= ratio[1]) {
            return Err(format!("ratio must be (low, high) with 0 < low <= high, not {ratio:?}").into());
        }
        let (corner, crop) = draw_crop(program.size(), scale, ratio, rng);
        program.push(ImageOp::crop(corner.map(|start| start as i64), crop))?;
        Ok(program.push(self.like.resize(size, self.interpolation))?)
    }
}

/// The corner and the size of a random crop. After ten draws that do not fit, it is the largest central one
/// with an allowed aspect ratio.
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
