//! Changes of colour, and small filters.

use super::{Draw, Photometric};
use crate::arg::{Arg, Args, whole};
use crate::define::attributes;
use crate::effects::{Effect, Statistic};

const FACTORS: std::ops::RangeInclusive<f64> = 0.0..=f64::MAX;
const TURNS: std::ops::RangeInclusive<f64> = -0.5..=0.5;
const MAX_TAPS: i64 = 1023;

/// Defines an operator that applies one effect, always or with a probability.
macro_rules! adjustment {
    ($(#[$doc:meta])* $name:ident($($arg:ident)?), measures: $measures:literal, |$args:pat_param, $this:pat_param| $effect:expr) => {
        attributes! {
            $(#[$doc])*
            $name($($arg: Arg)?) {
                /// Sets the probability that a sample is changed; 1 by default.
                p: Arg = 1,
            }
        }

        impl Photometric for $name {
            fn args(&self) -> Vec<&Arg> {
                vec![&self.p, $(&self.$arg)?]
            }

            fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
                let (p, $args, $this) = (args.probability("p", &self.p)?, args, self);
                let effect = $effect;
                Ok(Box::new(move |_, rng| Ok(Vec::from_iter(rng.coin_flip(p).then_some(effect)))))
            }

            fn measures(&self) -> bool {
                $measures
            }
        }
    };
}

adjustment! {
    /// Blends with black: 0 is black, and 1 changes nothing.
    AdjustBrightness(brightness_factor), measures: false,
    |args, this| Effect::brightness(args.within("brightness_factor", &this.brightness_factor, FACTORS)?)
}

adjustment! {
    /// Blends with the mean grey: 0 is that grey, and 1 changes nothing.
    AdjustContrast(contrast_factor), measures: true,
    |args, this| Effect::contrast(args.within("contrast_factor", &this.contrast_factor, FACTORS)?)
}

adjustment! {
    /// Blends with the image in grey: 0 is that image, and 1 changes nothing.
    AdjustSaturation(saturation_factor), measures: false,
    |args, this| Effect::saturation(args.within("saturation_factor", &this.saturation_factor, FACTORS)?)
}

adjustment! {
    /// Blends with a smoothed image: 0 is that image, 1 changes nothing, and 2 sharpens.
    AdjustSharpness(sharpness_factor), measures: false,
    |args, this| Effect::sharpness(args.within("sharpness_factor", &this.sharpness_factor, FACTORS)?)
}

adjustment! {
    /// Turns the hue by a share of the circle, from -0.5 to 0.5.
    AdjustHue(hue_factor), measures: false,
    |args, this| Effect::hue(args.within("hue_factor", &this.hue_factor, TURNS)?)
}

adjustment! {
    /// Keeps this many of each level's high bits.
    Posterize(bits), measures: false, |args, this| Effect::posterize(args.integer("bits", &this.bits, 0..=8)? as u32)
}

adjustment! {
    /// Inverts the levels from a threshold up.
    Solarize(threshold), measures: false, |args, this| Effect::solarize(args.exactly::<1>("threshold", &this.threshold)?[0])
}

adjustment! {
    /// Inverts all levels.
    Invert(), measures: false, |_, _| Effect::solarize(0.0)
}

adjustment! {
    /// Stretches each channel to the full range.
    Autocontrast(), measures: true, |_, _| Effect::Measured(Statistic::Autocontrast)
}

adjustment! {
    /// Flattens each channel's histogram.
    Equalize(), measures: true, |_, _| Effect::Measured(Statistic::Equalize)
}

attributes! {
    /// Makes an image grey, in 1 or 3 channels.
    Grayscale() {
        /// Sets the channels; 1 by default.
        num_output_channels: Arg = 1,
    }
}

impl Photometric for Grayscale {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.num_output_channels]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        match args.exactly("num_output_channels", &self.num_output_channels)? {
            [channels @ (1.0 | 3.0)] => Ok(Box::new(move |_, _| Ok(vec![Effect::grey(channels as usize)]))),
            [channels] => Err(format!("num_output_channels must be 1 or 3, not {channels}")),
        }
    }
}

attributes! {
    /// Makes an image grey with a probability. It keeps its channels.
    RandomGrayscale() {
        /// Sets that probability; 0.1 by default.
        p: Arg = 0.1,
    }
}

impl Photometric for RandomGrayscale {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.p]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let p = args.probability("p", &self.p)?;
        Ok(Box::new(move |[.., channels], rng| {
            Ok(Vec::from_iter(rng.coin_flip(p).then(|| Effect::grey(channels))))
        }))
    }
}

attributes! {
    /// Changes brightness, contrast, saturation and hue at random, in a random order. Each takes its
    /// bounds, or one number for how far it may stray either way.
    ColorJitter() {
        /// Sets the factor of brightness.
        brightness: Arg = 0,
        /// Sets the factor of contrast.
        contrast: Arg = 0,
        /// Sets the factor of saturation.
        saturation: Arg = 0,
        /// Sets the turn of the hue, at most 0.5.
        hue: Arg = 0,
    }
}

impl Photometric for ColorJitter {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.brightness, &self.contrast, &self.saturation, &self.hue]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let factors = |name, arg| args.bounds(name, arg, FACTORS, |by| [(1.0 - by).max(0.0), 1.0 + by]);
        let mut parts = [
            (factors("brightness", &self.brightness)?, 1.0, Effect::brightness as fn(f64) -> Effect),
            (factors("contrast", &self.contrast)?, 1.0, Effect::contrast),
            (factors("saturation", &self.saturation)?, 1.0, Effect::saturation),
            (args.bounds("hue", &self.hue, TURNS, |by| [-by, by])?, 0.0, Effect::hue),
        ];
        Ok(Box::new(move |_, rng| {
            (1..4).for_each(|at| parts.swap(at, rng.below(at as u64 + 1) as usize));
            let wanted = parts.into_iter().filter(|(bounds, neutral, _)| *bounds != [*neutral; 2]);
            Ok(wanted.map(|([low, high], _, effect)| effect(rng.uniform(low, high))).collect())
        }))
    }

    fn measures(&self) -> bool {
        !self.contrast.is_zero()
    }
}

/// A number for x and one for y, where one stands for both.
fn pair(args: Args<'_>, name: &str, arg: &Arg) -> Result<[f64; 2], String> {
    args.exactly(name, arg).map(|[both]| [both; 2]).or_else(|_| args.exactly(name, arg))
}

fn kernel_size(args: Args<'_>, arg: &Arg) -> Result<[usize; 2], String> {
    let [x, y] = pair(args, "kernel_size", arg)?
        .map(|taps| whole("kernel_size", taps, 1..=MAX_TAPS).map(|taps| taps as usize));
    Some([x?, y?])
        .filter(|taps| taps.iter().all(|taps| taps % 2 == 1))
        .ok_or("kernel_size must be odd".into())
}

fn blur([height, width, _]: [usize; 3], taps: [usize; 2], sigma: [f64; 2]) -> Result<Vec<Effect>, String> {
    if taps[0] / 2 >= width || taps[1] / 2 >= height {
        return Err(format!(
            "an image of {height} x {width} pixels is too small to reflect for a kernel_size of {taps:?}"
        ));
    }
    Ok(vec![Effect::blur(1, taps[0], sigma[0]), Effect::blur(0, taps[1], sigma[1])])
}

attributes! {
    /// Blurs with a Gaussian of an odd size, one number or `[x, y]`.
    GaussianBlur(kernel_size: Arg) {
        /// Sets its standard deviation, one number or `[x, y]`; by default it follows from the size.
        sigma: Arg = Arg::NONE,
    }
}

impl Photometric for GaussianBlur {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.kernel_size, &self.sigma]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let taps = kernel_size(args, &self.kernel_size)?;
        let sigma = if self.sigma.terms() == 0 {
            taps.map(|taps| taps as f64 * 0.15 + 0.35)
        } else {
            pair(args, "sigma", &self.sigma)?
        };
        if sigma.iter().any(|&sigma| sigma <= 0.0) {
            return Err(format!("sigma must be above 0, not {sigma:?}"));
        }
        Ok(Box::new(move |shape, _| blur(shape, taps, sigma)))
    }
}

attributes! {
    /// Blurs with a Gaussian of an odd size, one number or `[x, y]`, and a random standard deviation.
    RandomGaussianBlur(kernel_size: Arg) {
        /// Sets the bounds of the standard deviation; `[0.1, 2.0]` by default.
        sigma: Arg = [0.1, 2.0],
    }
}

impl Photometric for RandomGaussianBlur {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.kernel_size, &self.sigma]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let (taps, [low, high]) = (
            kernel_size(args, &self.kernel_size)?,
            args.bounds("sigma", &self.sigma, 1e-9..=f64::MAX, |sigma| [sigma; 2])?,
        );
        Ok(Box::new(move |shape, rng| blur(shape, taps, [rng.uniform(low, high); 2])))
    }
}

attributes! {
    /// Adds normal noise to each level. Its parameters are shares of the full range, of at most 2.
    GaussianNoise() {
        /// Sets the mean; 0 by default.
        mean: Arg = 0,
        /// Sets the standard deviation; 0.1 by default.
        sigma: Arg = 0.1,
        /// Sets whether levels are clipped, as by default, or wrap around.
        clip: bool = true,
    }
}

impl Photometric for GaussianNoise {
    fn args(&self) -> Vec<&Arg> {
        vec![&self.mean, &self.sigma]
    }

    fn bind(&self, args: Args<'_>) -> Result<Draw, String> {
        let (mean, sigma, clip) = (
            args.within("mean", &self.mean, -2.0..=2.0)?,
            args.within("sigma", &self.sigma, 0.0..=2.0)?,
            self.clip,
        );
        Ok(Box::new(move |_, rng| Ok(vec![Effect::noise(mean, sigma, clip, rng.bits() as u32)])))
    }
}
