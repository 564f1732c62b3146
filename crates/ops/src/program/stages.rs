//! Cuts a program into stages, and joins the operations that one pass can do together.
//!
//! Crops and flips around one resize become one resampling. Neighbouring lookups become one table. Every other
//! operation is an effect, or a few.

use forebay_core::Pixels;

use super::definition::Program;
use super::image_op::{Enhancement, ImageOp, Resize};
use crate::kernels::effects::{Adjustment, Effect, Histogram, Lookup};
use crate::kernels::resample::{Geometry, Resampling, Scaling, Weights, filter_radius};
use crate::pixels::{Axis, Border, Interpolation, Library, Mode, Rect, Shape};

/// What one round does to an image.
#[derive(Clone)]
pub(super) enum Action {
    Resample(Resampling),
    Effect(Effect),
    /// Takes the histogram, builds the adjustment's lookup, and applies that and `then` as one.
    Adjust {
        adjustment: Adjustment,
        then: Option<Lookup>,
    },
}

/// The effect that an [`Action::Adjust`] comes to, once the histogram is known.
pub(super) fn adjusting_effect(
    adjustment: &Adjustment,
    then: Option<&Lookup>,
    histogram: &Histogram,
) -> Effect {
    let lookup = adjustment.lookup(histogram);
    Effect::Lookup(then.map(|then| lookup.then(then)).unwrap_or(lookup))
}

/// An action, and the shape of the image that it gets.
#[derive(Clone)]
pub(super) struct Stage {
    pub(super) action: Action,
    pub(super) input: Shape,
}

impl Stage {
    pub(super) fn output(&self) -> Shape {
        match &self.action {
            Action::Resample(resampling) => {
                let [height, width] = resampling.geometry.size();
                [height, width, resampling.channels]
            }
            Action::Effect(effect) => effect.shape_after(self.input),
            Action::Adjust { .. } => self.input,
        }
    }
}

/// The stages of a program so far.
pub(super) struct Stages {
    pub(super) list: Vec<Stage>,
    source: Shape,
    /// Whether a fourth channel is alpha. In an array of the user's own it is a channel like any other.
    may_have_alpha: bool,
}

impl Stages {
    pub(super) fn of(program: &Program) -> Self {
        let may_have_alpha = program.pixels == Pixels::Rgba;
        let mut stages = Self { list: Vec::new(), source: program.source, may_have_alpha };
        program.ops().iter().for_each(|op| stages.add(op));
        stages
    }

    fn shape(&self) -> Shape {
        self.list.last().map_or(self.source, Stage::output)
    }

    fn size(&self) -> [usize; 2] {
        let [height, width, _] = self.shape();
        [height, width]
    }

    fn add(&mut self, op: &ImageOp) {
        let shape @ [_, _, channels] = self.shape();
        match *op {
            ImageOp::Crop { corner, size, border } => self.crop(corner, size, border),
            ImageOp::Flip(axis) => self.resampling(|_| true).geometry.flip(axis),
            ImageOp::Transpose => self.effect(Effect::transpose(shape)),
            ImageOp::Resize(resize) => self.resize(resize),
            ImageOp::Reduce([1, 1]) => {}
            ImageOp::Reduce(factors) => {
                self.mixing(true, |stages| stages.effect(Effect::reduce(shape, factors)))
            }
            ImageOp::Warp(projection) => {
                let mixes = projection.filter != Interpolation::Nearest;
                self.mixing(mixes, |stages| stages.effect(Effect::warp(projection)));
            }
            ImageOp::Convert(mode) => {
                self.may_have_alpha = mode == Mode::Rgba;
                if mode.channels() != channels {
                    self.effect(Effect::Convert {
                        channels: mode.channels(),
                        to_gray: mode == Mode::L || channels < 3,
                    });
                }
            }
            ImageOp::Gray => self.effect(Effect::Convert { channels, to_gray: true }),
            ImageOp::Flatten(background) => self.effect(Effect::Flatten { background }),
            ImageOp::Lookup(ref lookup) => self.lookup(lookup),
            ImageOp::Enhance { what, factor } => match what {
                Enhancement::Brightness => self.lookup(&Lookup::blend(0, factor)),
                Enhancement::Color => self.effect(Effect::saturate(factor)),
                Enhancement::Contrast => self.adjust(Adjustment::Contrast(factor)),
                Enhancement::Sharpness => self.effect(Effect::sharpen(factor)),
            },
            ImageOp::Hue(shift) => self.effect(Effect::hue(shift)),
            ImageOp::Autocontrast(ref options) => self.adjust(Adjustment::Autocontrast(options.clone())),
            ImageOp::Equalize => self.adjust(Adjustment::Equalize),
            ImageOp::Kernel { ref weights, scale, offset } => {
                let weights = Vec::from_iter(weights.iter().map(|&weight| weight as f32));
                self.effect(Effect::square_filter(&weights, scale as f32, offset as f32));
            }
            ImageOp::BoxBlur(radii) => self.blur(radii, |axis, radius| [Effect::box_blur(axis, radius)]),
            ImageOp::GaussianBlur(sigmas) => self.blur(sigmas, Effect::gaussian_blur),
            ImageOp::ConvolveGaussian { taps, sigma } => {
                for axis in [Axis::Horizontal, Axis::Vertical] {
                    self.effect(Effect::sampled_gaussian(axis, taps[axis as usize], sigma[axis as usize]));
                }
            }
            ImageOp::Noise { mean, sigma, wraps, key } => self.effect(Effect::noise(mean, sigma, wraps, key)),
            ImageOp::Erase { corner, size, color } => {
                let clipped = |axis: usize, at: i64| at.clamp(0, shape[axis] as i64) as u32;
                let start = [0, 1].map(|axis| clipped(axis, corner[axis]));
                let end =
                    [0, 1].map(|axis| clipped(axis, corner[axis].saturating_add_unsigned(size[axis] as u64)));
                self.effect(Effect::Erase { start, end, color });
            }
        }
    }

    fn push(&mut self, action: Action) {
        self.list.push(Stage { action, input: self.shape() });
    }

    fn effect(&mut self, effect: Effect) {
        self.push(Action::Effect(effect));
    }

    fn adjust(&mut self, adjustment: Adjustment) {
        self.push(Action::Adjust { adjustment, then: None });
    }

    fn lookup(&mut self, next: &Lookup) {
        match self.list.last_mut().map(|stage| &mut stage.action) {
            Some(Action::Effect(Effect::Lookup(first)) | Action::Adjust { then: Some(first), .. }) => {
                *first = first.then(next)
            }
            Some(Action::Adjust { then, .. }) => *then = Some(next.clone()),
            _ => self.effect(Effect::Lookup(next.clone())),
        }
    }

    /// The last stage if it is a resampling that `has_room` for one more step, or else a new one.
    pub(super) fn resampling(&mut self, has_room: impl FnOnce(&Geometry) -> bool) -> &mut Resampling {
        if !matches!(self.list.last(), Some(Stage { action: Action::Resample(last), .. }) if has_room(&last.geometry))
        {
            let (size, channels) = (self.size(), self.shape()[2]);
            let (geometry, source) = (Geometry::new(size), Rect::whole(size));
            self.push(Action::Resample(Resampling { geometry, channels, source, lookup: None }));
        }
        match self.list.last_mut() {
            Some(Stage { action: Action::Resample(last), .. }) => last,
            _ => unreachable!("the last stage is a resampling"),
        }
    }

    fn crop(&mut self, corner: [i64; 2], size: [usize; 2], border: Border) {
        let shape = self.shape();
        let is_inside = |axis: usize| corner[axis] >= 0 && corner[axis] as usize + size[axis] <= shape[axis];
        if border == Border::BLACK || (is_inside(0) && is_inside(1)) {
            self.resampling(|_| true).geometry.crop(corner, size);
        } else {
            self.effect(Effect::crop(shape, corner, size, border));
        }
    }

    /// Pillow blurs along the rows first, and skips an axis whose radius is 0.
    fn blur<const N: usize>(&mut self, radii: [f64; 2], passes: impl Fn(Axis, f32) -> [Effect; N]) {
        for axis in [Axis::Horizontal, Axis::Vertical].into_iter().filter(|&axis| radii[axis as usize] > 0.0)
        {
            passes(axis, radii[axis as usize] as f32).into_iter().for_each(|pass| self.effect(pass));
        }
    }

    /// Adds the stages of `steps`. If they mix pixels, then RGBA is premultiplied around them, as in Pillow.
    fn mixing(&mut self, mixes: bool, steps: impl FnOnce(&mut Self)) {
        if !(mixes && self.may_have_alpha && self.shape()[2] == 4) {
            return steps(self);
        }
        self.effect(Effect::Premultiply);
        steps(self);
        self.effect(Effect::Unpremultiply);
    }

    fn resize(&mut self, resize: Resize) {
        let [height, width] = self.size().map(|len| len as f64);
        let whole = [0.0, 0.0, width, height];
        let region = resize.region.unwrap_or(whole);
        if (resize.size, region) == (self.size(), whole) {
            return;
        }
        let mixes = resize.filter != Interpolation::Nearest;
        self.mixing(mixes && resize.like == Library::Pillow, |stages| {
            // From here on, the region is a start and an end along each axis.
            let mut spans = [[region[1], region[3]], [region[0], region[2]]];
            if let Some(gap) = resize.reducing_gap.filter(|_| mixes) {
                spans = stages.reduce_before(resize, spans, gap);
            }
            stages.resample(resize, spans.map(|span| span.map(|edge| edge as f32)));
        });
    }

    /// Reduces the part of the image that `resize` will read, and gives the spans within the result.
    fn reduce_before(&mut self, resize: Resize, spans: [[f64; 2]; 2], gap: f64) -> [[f64; 2]; 2] {
        let scales = [0, 1].map(|axis| (spans[axis][1] - spans[axis][0]) / resize.size[axis] as f64);
        let factors = scales.map(|scale| ((scale / gap) as usize).max(1));
        if factors == [1, 1] {
            return spans;
        }
        let margins = scales.map(|scale| (filter_radius(resize.filter) - 0.5) * scale);
        let starts = [0, 1].map(|axis| (spans[axis][0] - margins[axis]) as usize);
        let ends =
            [0, 1].map(|axis| ((spans[axis][1] + margins[axis]).ceil() as usize).min(self.size()[axis]));
        // An empty span still keeps one pixel, as no stage may be empty.
        let size = [0, 1].map(|axis| ends[axis].saturating_sub(starts[axis]).max(1));
        if size != self.size() {
            self.crop(starts.map(|start| start as i64), size, Border::BLACK);
        }
        self.effect(Effect::reduce(self.shape(), factors));
        [0, 1].map(|axis| spans[axis].map(|edge| (edge - starts[axis] as f64) / factors[axis] as f64))
    }

    fn resample(&mut self, Resize { size, filter, rows_first, like, .. }: Resize, spans: [[f32; 2]; 2]) {
        let old = self.size();
        let only_crops = |axis: usize| {
            spans[axis][0].fract() == 0.0 && spans[axis][1] - spans[axis][0] == size[axis] as f32
        };
        if only_crops(0) && only_crops(1) {
            return self.crop(spans.map(|[start, _]| start as i64), size, Border::BLACK);
        }
        let weights = [0, 1].map(|axis| {
            let scaling = Scaling { inputs: old[axis], outputs: size[axis], filter, library: like };
            (size[axis] != old[axis] || spans[axis] != [0.0, old[axis] as f32])
                .then(|| Weights::new(scaling, spans[axis]))
        });
        // This is the rule of Pillow 13. PyTorch always starts along the rows.
        let [lost_rows, lost_columns] = [0, 1].map(|axis| old[axis] as i64 - size[axis] as i64);
        let by_rule = like == Library::Pillow && lost_rows > 0 && lost_rows > 2 * lost_columns;
        self.resampling(Geometry::can_resize).geometry.resize(weights, rows_first.unwrap_or(by_rule));
    }
}
