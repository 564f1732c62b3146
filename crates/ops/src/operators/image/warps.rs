//! Rotations, affine maps and perspectives, with torchvision's parameter distributions.

use std::ops::RangeInclusive;

use forebay_core::Rng;

use super::projections::{Motion, Sampling, perspective_between};
use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args};
use crate::op::declare::{Fill, Number, Numbers, Points, operator};
use crate::pixels::{Coefficients, Interpolation};
use crate::program::Program;

const ANGLES: RangeInclusive<f64> = -1e9..=1e9;
const SCALES: RangeInclusive<f64> = 1e-6..=1e6;

fn center(args: Args<'_>, center: &Arg) -> Result<Option<[f64; 2]>, String> {
    center.given().map(|center| args.exactly("center", center)).transpose()
}

fn either_way(limit: f64) -> [f64; 2] {
    [-limit, limit]
}

operator! {
    /// Turns the image counter-clockwise by `angle` degrees.
    Rotate = rotate(angle: Number) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Whether the result is enlarged to hold the whole image.
        expand: bool = false,
        /// The `(x, y)` that stays in place. Without it, that is the middle.
        #[python(none)]
        center: Numbers = Arg::NONE,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Fill = 0,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for Rotate {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let (angle, center) = (args.within("angle", &self.angle, ANGLES)?, center(args, &self.center)?);
        Ok(program.push(sampling.rotation(program.size(), angle, center, self.expand))?)
    }
}

operator! {
    /// Turns the image by an angle from `(low, high)` degrees, or by at most one number either way.
    #[python(key)]
    RandomRotation = random_rotation(degrees: Numbers) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// Whether the result is enlarged to hold the whole image.
        expand: bool = false,
        /// The `(x, y)` that stays in place. Without it, that is the middle.
        #[python(none)]
        center: Numbers = Arg::NONE,
        /// The level, or that of each channel, outside the image.
        fill: Fill = 0,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for RandomRotation {
    const KIND: Kind = Kind::GeometryDrawnBySize;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let [low, high] = args.bounds("degrees", &self.degrees, ANGLES, either_way)?;
        let center = center(args, &self.center)?;
        Ok(program.push(sampling.rotation(program.size(), rng.uniform(low, high), center, self.expand))?)
    }
}

operator! {
    /// Turns the image clockwise, moves it by `(x, y)` pixels, scales it, and shears it by one or two angles.
    Affine = affine(angle: Number, translate: Numbers, scale: Number, shear: Numbers) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Fill = 0,
        /// The `(x, y)` that stays in place. Without it, that is the middle.
        #[python(none)]
        center: Numbers = Arg::NONE,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for Affine {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let motion = Motion {
            angle: args.within("angle", &self.angle, ANGLES)?,
            translate: args.exactly("translate", &self.translate)?,
            scale: args.within("scale", &self.scale, SCALES)?,
            shear: args
                .exactly("shear", &self.shear)
                .map(|[x]| [x, 0.0])
                .or_else(|_| args.exactly("shear", &self.shear))?,
            center: center(args, &self.center)?,
        };
        Ok(program.push(sampling.affine(program.size(), motion))?)
    }
}

operator! {
    /// A random affine map, with an angle from `(low, high)` degrees or of at most one number either way.
    #[python(key)]
    RandomAffine = random_affine(degrees: Numbers) {
        /// The most that the image moves, as shares of its width and its height.
        #[python(none)]
        translate: Numbers = [0, 0],
        /// The bounds of the scale.
        #[python(none)]
        scale: Numbers = [1, 1],
        /// The bounds of the shear along x, given as for the angle. Four numbers also shear along y.
        #[python(none)]
        shear: Numbers = 0,
        /// The filter.
        interpolation: Interpolation = Interpolation::Nearest,
        /// The level, or that of each channel, outside the image.
        fill: Fill = 0,
        /// The `(x, y)` that stays in place. Without it, that is the middle.
        #[python(none)]
        center: Numbers = Arg::NONE,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for RandomAffine {
    const KIND: Kind = Kind::GeometryDrawnBySize;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let degrees = args.bounds("degrees", &self.degrees, ANGLES, either_way)?;
        let center = center(args, &self.center)?;
        let shares = args.exactly::<2>("translate", &self.translate)?;
        let scale = args.bounds("scale", &self.scale, SCALES, |scale| [scale; 2])?;
        if !shares.iter().all(|share| (0.0..=1.0).contains(share)) {
            return Err(format!("translate must be two shares from 0 to 1, not {shares:?}").into());
        }
        let shears = match args.exactly("shear", &self.shear) {
            Ok([x_low, x_high, y_low, y_high]) => [[x_low, x_high], [y_low, y_high]],
            Err(_) => [args.bounds("shear", &self.shear, ANGLES, either_way)?, [0.0; 2]],
        };

        let (mut draw, size) = (|[low, high]: [f64; 2]| rng.uniform(low, high), program.size());
        let angle = draw(degrees);
        let translate =
            [0, 1].map(|axis| draw(either_way(shares[axis] * size[1 - axis] as f64)).round_ties_even());
        let motion = Motion { angle, translate, scale: draw(scale), shear: shears.map(draw), center };
        Ok(program.push(sampling.affine(size, motion))?)
    }
}

operator! {
    /// Moves four points `(x, y)` from `startpoints` to `endpoints`. Without those, `coefficients` say how.
    Perspective = perspective(startpoints: Points, endpoints: Points) {
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The level, or that of each channel, outside the image.
        #[python(none)]
        fill: Fill = 0,
        /// Pillow's eight coefficients, which lead from the result to the image.
        #[python(none)]
        coefficients: Numbers = Arg::NONE,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for Perspective {
    const KIND: Kind = Kind::Geometry;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let coefficients = match [&self.startpoints, &self.endpoints, &self.coefficients].map(Arg::given) {
            [Some(start), Some(end), None] => {
                perspective_between(args.exactly("startpoints", start)?, args.exactly("endpoints", end)?)?
            }
            [None, None, Some(given)] => Coefficients::Perspective(args.exactly("coefficients", given)?),
            _ => {
                return Err(Refusal::Argument("give startpoints and endpoints, or else coefficients".into()));
            }
        };
        Ok(program.push(sampling.warp(coefficients, program.size()))?)
    }
}

operator! {
    /// Moves each corner of the image inwards at random.
    #[python(key)]
    RandomPerspective = random_perspective() {
        /// How far a corner may move, as a share of half the image.
        distortion_scale: Number = 0.5,
        /// The probability that a sample is changed.
        p: Number = 0.5,
        /// The filter.
        interpolation: Interpolation = Interpolation::Bilinear,
        /// The level, or that of each channel, outside the image.
        fill: Fill = 0,
        /// The level that masks get outside the image.
        #[python(hidden)]
        mask_fill: u8 = 0,
    }
}

impl ImageOperator for RandomPerspective {
    const KIND: Kind = Kind::GeometryDrawnBySize;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let sampling = Sampling::read(args, self.interpolation, &self.fill, program)?;
        let distortion = args.probability("distortion_scale", &self.distortion_scale)?;
        let is_applied = rng.coin_flip(args.probability("p", &self.p)?);
        // The x and the y of the corners, clockwise from the top left: 1 where it is on the far edge.
        let (size, far) = (program.size(), [0, 0, 1, 0, 1, 1, 0, 1]);
        let side = |at: usize| size[1 - at % 2];
        let start: [f64; 8] = std::array::from_fn(|at| (far[at] * (side(at) - 1)) as f64);
        let end = std::array::from_fn(|at| {
            let inwards = rng.below((distortion * (side(at) / 2) as f64) as u64 + 1) as f64;
            if far[at] == 1 { start[at] - inwards } else { inwards }
        });
        // Corners that fall on one line, as in a tiny image, leave the image as it is.
        if is_applied && let Ok(coefficients) = perspective_between(start, end) {
            program.push(sampling.warp(coefficients, size))?;
        }
        Ok(())
    }
}
