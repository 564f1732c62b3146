//! Blurs and noise.

use forebay_core::Rng;

use super::step::{ImageOperator, Kind, Refusal};
use crate::op::arg::{Arg, Args, whole};
use crate::op::declare::{Number, Numbers, operator};
use crate::program::{ImageOp, MAX_TAPS, Program};

/// Reads one number, or torchvision's `(x, y)`, and gives them with the vertical axis first.
fn per_axis(args: Args<'_>, name: &str, arg: &Arg) -> Result<[f64; 2], String> {
    args.exactly(name, arg).map(|[both]| [both; 2]).or_else(|_| args.exactly(name, arg)).map(|[x, y]| [y, x])
}

fn taps(args: Args<'_>, kernel_size: &Arg) -> Result<[usize; 2], String> {
    let [rows, columns] = per_axis(args, "kernel_size", kernel_size)?
        .map(|taps| whole("kernel_size", taps, 1..=MAX_TAPS as i64));
    let taps = [rows? as usize, columns? as usize];
    if taps.iter().all(|taps| taps % 2 == 1) { Ok(taps) } else { Err("kernel_size must be odd".into()) }
}

operator! {
    /// Blurs with a Gaussian. Its `kernel_size` is odd, and is one number or `(x, y)`.
    GaussianBlur = gaussian_blur(kernel_size: Numbers) {
        /// The standard deviation, one number or `(x, y)`. Without it, it follows from the size.
        #[python(none)]
        sigma: Numbers = Arg::NONE,
    }
}

impl ImageOperator for GaussianBlur {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, _: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let taps = taps(args, &self.kernel_size)?;
        let sigma @ [y, x] = match self.sigma.given() {
            Some(sigma) => per_axis(args, "sigma", sigma)?,
            None => taps.map(|taps| taps as f64 * 0.15 + 0.35),
        };
        if x.min(y) <= 0.0 {
            return Err(format!("sigma must be above 0, not {:?}", [x, y]).into());
        }
        Ok(program.push(ImageOp::ConvolveGaussian { taps, sigma })?)
    }
}

operator! {
    /// Blurs with a Gaussian of a random standard deviation, as torchvision's class `GaussianBlur` does.
    #[python(key)]
    RandomGaussianBlur = random_gaussian_blur(kernel_size: Numbers) {
        /// The bounds of the standard deviation.
        sigma: Numbers = [0.1, 2.0],
    }
}

impl ImageOperator for RandomGaussianBlur {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let taps = taps(args, &self.kernel_size)?;
        let [low, high] = args.bounds("sigma", &self.sigma, 1e-9..=f64::MAX, |sigma| [sigma; 2])?;
        Ok(program.push(ImageOp::ConvolveGaussian { taps, sigma: [rng.uniform(low, high); 2] })?)
    }
}

operator! {
    /// Adds normal noise to each level.
    #[python(key)]
    GaussianNoise = gaussian_noise() {
        /// The mean, as a share of the full range, from -2 to 2.
        mean: Number = 0.0,
        /// The standard deviation, as a share of the full range, at most 2.
        sigma: Number = 0.1,
        /// Whether levels are clipped. Otherwise they wrap around.
        clip: bool = true,
    }
}

impl ImageOperator for GaussianNoise {
    const KIND: Kind = Kind::Color;

    fn append(&self, args: Args<'_>, rng: &mut Rng, program: &mut Program) -> Result<(), Refusal> {
        let mean = args.within("mean", &self.mean, -2.0..=2.0)?;
        let sigma = args.within("sigma", &self.sigma, 0.0..=2.0)?;
        Ok(program.push(ImageOp::Noise { mean, sigma, wraps: !self.clip, key: rng.bits() as u32 })?)
    }
}
