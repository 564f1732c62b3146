//! Rotations, affine maps and perspectives, with torchvision's parameter distributions.

use super::projections::{Motion, Sampling, perspective_between};
use super::{Apply, Geometric};
use crate::Interpolation;
use crate::arg::{Arg, Args};
use crate::define::attributes;

const ANY: std::ops::RangeInclusive<f64> = -1e9..=1e9;
const SCALES: std::ops::RangeInclusive<f64> = 1e-6..=1e6;

/// Implements a step that only the effects can do, from its arguments and its `bind`.
macro_rules! warp {
    ($name:ident, random: $is_random:literal, [$($arg:ident),*], |$this:ident, $args:ident, $sampling:ident| $bind:block) => {
        impl Geometric for $name {
            fn args(&self) -> Vec<&Arg> {
                vec![&self.fill, $(&self.$arg),*]
            }

            fn bind(&self, $args: Args<'_>) -> Result<Apply, String> {
                let ($this, $sampling) = (self, Sampling::read($args, self.interpolation, &self.fill)?);
                $bind
            }

            fn draws_by_size(&self) -> bool {
                $is_random
            }

            fn fill_of_masks(&self) -> u8 {
                self.mask_fill
            }

            fn can_be_resampled(&self) -> bool {
                false
            }
        }
    };
}

fn center(args: Args<'_>, center: &Arg) -> Result<Option<[f64; 2]>, String> {
    (center.terms() > 0).then(|| args.exactly("center", center)).transpose()
}

fn either_way(degrees: f64) -> [f64; 2] {
    [-degrees, degrees]
}

fn rotation(sampling: Sampling, [low, high]: [f64; 2], center: Option<[f64; 2]>, expand: bool) -> Apply {
    Box::new(move |canvas, rng| {
        canvas.project(sampling.rotation(canvas.size(), rng.uniform(low, high), center, expand)?);
        Ok(())
    })
}

attributes! {
    /// Turns an image counter-clockwise by an angle in degrees.
    Rotate(angle: Arg) {
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Enlarges the result to hold the whole image.
        expand: bool = false,
        /// Sets the `[x, y]` to turn about; the middle by default.
        center: Arg = Arg::NONE,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(Rotate, random: false, [angle, center], |this, args, sampling| {
    Ok(rotation(
        sampling,
        [args.within("angle", &this.angle, ANY)?; 2],
        center(args, &this.center)?,
        this.expand,
    ))
});

attributes! {
    /// Turns an image by an angle from `[low, high]` degrees, or by at most one number either way.
    RandomRotation(degrees: Arg) {
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Enlarges the result to hold the whole image.
        expand: bool = false,
        /// Sets the `[x, y]` to turn about; the middle by default.
        center: Arg = Arg::NONE,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(RandomRotation, random: true, [degrees, center], |this, args, sampling| {
    Ok(rotation(
        sampling,
        args.bounds("degrees", &this.degrees, ANY, either_way)?,
        center(args, &this.center)?,
        this.expand,
    ))
});

attributes! {
    /// Turns an image clockwise, moves it by `[x, y]` pixels, scales it, and shears it by one or two angles.
    Affine(angle: Arg, translate: Arg, scale: Arg, shear: Arg) {
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
        /// Sets the `[x, y]` that stays in place; the middle by default.
        center: Arg = Arg::NONE,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(Affine, random: false, [angle, translate, scale, shear, center], |this, args, sampling| {
    let motion = Motion {
        angle: args.within("angle", &this.angle, ANY)?,
        translate: args.exactly("translate", &this.translate)?,
        scale: args.within("scale", &this.scale, SCALES)?,
        shear: args
            .exactly("shear", &this.shear)
            .map(|[x]| [x, 0.0])
            .or_else(|_| args.exactly("shear", &this.shear))?,
        center: center(args, &this.center)?,
    };
    Ok(Box::new(move |canvas, _| {
        canvas.project(sampling.affine(canvas.size(), motion));
        Ok(())
    }))
});

attributes! {
    /// An affine map with an angle from `[low, high]` degrees, or of at most one number either way.
    RandomAffine(degrees: Arg) {
        /// Sets the most that it moves, as shares of the width and the height.
        translate: Arg = [0, 0],
        /// Sets the bounds of the scale.
        scale: Arg = [1, 1],
        /// Sets the bounds of the shear along x as for the angle, and with four numbers also along y.
        shear: Arg = 0,
        /// Sets the filter; nearest by default.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
        /// Sets the `[x, y]` that stays in place; the middle by default.
        center: Arg = Arg::NONE,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(RandomAffine, random: true, [degrees, translate, scale, shear, center], |this, args, sampling| {
    let (degrees, center) =
        (args.bounds("degrees", &this.degrees, ANY, either_way)?, center(args, &this.center)?);
    let (shares, scale) = (
        args.exactly::<2>("translate", &this.translate)?,
        args.bounds("scale", &this.scale, SCALES, |scale| [scale; 2])?,
    );
    if !shares.iter().all(|share| (0.0..=1.0).contains(share)) {
        return Err(format!("translate must be two shares from 0 to 1, not {shares:?}"));
    }
    let shears = match args.exactly("shear", &this.shear) {
        Ok([a, b, c, d]) => [[a, b], [c, d]],
        Err(_) => [args.bounds("shear", &this.shear, ANY, either_way)?, [0.0; 2]],
    };
    Ok(Box::new(move |canvas, rng| {
        let (mut draw, size) = (|[low, high]: [f64; 2]| rng.uniform(low, high), canvas.size());
        let angle = draw(degrees);
        let translate =
            [0, 1].map(|axis| draw(either_way(shares[axis] * size[1 - axis] as f64)).round_ties_even());
        let motion = Motion { angle, translate, scale: draw(scale), shear: shears.map(draw), center };
        canvas.project(sampling.affine(size, motion));
        Ok(())
    }))
});

attributes! {
    /// Moves four points, given as eight numbers, from `startpoints` to `endpoints`. Without those, the
    /// coefficients say how.
    Perspective(startpoints: Arg, endpoints: Arg) {
        /// Sets the filter; bilinear by default.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
        /// Sets Pillow's eight coefficients, which lead from the result to the image.
        coefficients: Arg = Arg::NONE,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(Perspective, random: false, [startpoints, endpoints, coefficients], |this, args, sampling| {
    let coefficients =
        match [&this.startpoints, &this.endpoints, &this.coefficients].map(|arg| arg.terms() > 0) {
            [true, true, false] => perspective_between(
                args.exactly("startpoints", &this.startpoints)?,
                args.exactly("endpoints", &this.endpoints)?,
            )?,
            [false, false, true] => args.exactly("coefficients", &this.coefficients)?,
            _ => return Err("give startpoints and endpoints, or else coefficients".into()),
        };
    Ok(Box::new(move |canvas, _| {
        canvas.project(sampling.perspective(canvas.size(), coefficients));
        Ok(())
    }))
});

attributes! {
    /// Moves each corner inwards at random.
    RandomPerspective() {
        /// Sets how far, as a share of half the image; 0.5 by default.
        distortion_scale: Arg = 0.5,
        /// Sets the probability; 0.5 by default.
        p: Arg = 0.5,
        /// Sets the filter; bilinear by default.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// Sets the level, or that of each channel, outside the image; black by default.
        fill: Arg = 0,
    }
    [
        /// Sets the level that masks get outside the image; 0 by default.
        mask_fill: u8
    ]
}

warp!(RandomPerspective, random: true, [distortion_scale, p], |this, args, sampling| {
    let (distortion, p) =
        (args.probability("distortion_scale", &this.distortion_scale)?, args.probability("p", &this.p)?);
    Ok(Box::new(move |canvas, rng| {
        let (size, far) = (canvas.size(), [0, 0, 1, 0, 1, 1, 0, 1]);
        let side = |at: usize| size[1 - at % 2];
        let start: [f64; 8] = std::array::from_fn(|at| (far[at] * (side(at) - 1)) as f64);
        let is_applied = rng.coin_flip(p);
        let end = std::array::from_fn(|at| {
            let inwards = rng.below((distortion * (side(at) / 2) as f64) as u64 + 1) as f64;
            if far[at] == 1 { start[at] - inwards } else { inwards }
        });
        // Corners that fall on one line, as in a tiny image, leave it as it is.
        if let Ok(coefficients) = perspective_between(start, end)
            && is_applied
        {
            canvas.project(sampling.perspective(size, coefficients));
        }
        Ok(())
    }))
});
