//! A program: the operations on one image, each checked as it is appended.

use forebay_core::Pixels;

use super::image_op::{ImageOp, MAX_TAPS, Resize};
use crate::kernels::effects::MAX_EFFECT_CHANNELS;
use crate::pixels::{Border, Library, MAX_SIDE, Mode, Projection, Shape, checked_size};

/// The largest radius of Pillow's blurs. It keeps them within [`MAX_TAPS`].
const MAX_RADIUS: f64 = 500.0;
/// The most pixels that a cell of a reduction may have. Their levels are summed in 32 bits.
const MAX_CELL: usize = 1 << 22;

/// Why an operation cannot be done to this image.
#[derive(Debug)]
pub(crate) struct Unfit(pub(crate) String);

/// What is done to one image. Any operation may follow any other.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// The shape of the image before the first operation, and what its pixels mean.
    pub(super) source: Shape,
    pub(super) pixels: Pixels,
    ops: Vec<ImageOp>,
    /// The shape after the last operation so far.
    shape: Shape,
}

fn ensure(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}

impl Program {
    /// A program that leaves an image of this shape as it is.
    pub(crate) fn new(shape: Shape, pixels: Pixels) -> Self {
        Self { source: shape, pixels, ops: Vec::new(), shape }
    }

    pub(crate) fn ops(&self) -> &[ImageOp] {
        &self.ops
    }

    /// The height and width before the first operation.
    pub(crate) fn source_size(&self) -> [usize; 2] {
        [self.source[0], self.source[1]]
    }

    /// The shape of the result so far.
    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    /// The height and width of the result so far.
    pub(crate) fn size(&self) -> [usize; 2] {
        [self.shape[0], self.shape[1]]
    }

    /// Appends an operation. Whatever is accepted here can be run.
    pub(crate) fn push(&mut self, op: ImageOp) -> Result<(), Unfit> {
        let Some(op) = (if self.pixels == Pixels::Indices { op.for_indices() } else { Some(op) }) else {
            return Ok(());
        };
        self.shape = self.shape_after(&op).map_err(Unfit)?;
        self.ops.push(op);
        Ok(())
    }

    /// The program that moves this image's masks, with one channel and `fill` outside the image. A mask is
    /// resized as torchvision resizes it.
    pub(crate) fn for_masks(&self, fill: u8) -> Self {
        let adapt = |op: &ImageOp| {
            Some(match op.clone().for_indices()? {
                ImageOp::Crop { corner, size, border: Border::Constant(_) } => {
                    ImageOp::Crop { corner, size, border: Border::Constant([fill, 0, 0, 0]) }
                }
                ImageOp::Resize(resize) => ImageOp::Resize(Resize { like: Library::Torch, ..resize }),
                ImageOp::Warp(projection) => {
                    ImageOp::Warp(Projection { fill: [fill, 0, 0, 0], ..projection })
                }
                other => other,
            })
        };
        let [source, shape] = [self.source, self.shape].map(|[height, width, _]| [height, width, 1]);
        Self { source, pixels: Pixels::Indices, ops: self.ops.iter().filter_map(adapt).collect(), shape }
    }

    /// Refuses an image that has too many channels for anything but resampling.
    pub(crate) fn check_takes_effects(&self) -> Result<(), Unfit> {
        let channels = self.shape[2];
        let reason = || {
            format!(
                "the image has {channels} channels. Above {MAX_EFFECT_CHANNELS}, an HWC image can only be cropped, \
             flipped, resized, padded with zeros and normalized"
            )
        };
        ensure(channels <= MAX_EFFECT_CHANNELS, reason).map_err(Unfit)
    }

    /// Checks `op`, and gives the shape of its result.
    fn shape_after(&self, op: &ImageOp) -> Result<Shape, String> {
        let shape @ [height, width, channels] = self.shape;
        let resized = |size: [usize; 2]| {
            let [height, width] = if size == self.size() { size } else { checked_size(size)? };
            Ok([height, width, channels])
        };
        let takes_any_channels = matches!(
            op,
            ImageOp::Crop { border: Border::BLACK, .. }
                | ImageOp::Flip(_)
                | ImageOp::Resize(Resize { reducing_gap: None, .. })
        );
        if !takes_any_channels {
            self.check_takes_effects().map_err(|Unfit(reason)| reason)?;
        }
        match *op {
            ImageOp::Crop { corner, size, .. } | ImageOp::Erase { corner, size, .. } => {
                // Padding and then cropping may each go as far as a side.
                let is_near = corner.iter().all(|start| (-4 * MAX_SIDE..=4 * MAX_SIDE).contains(start));
                ensure(is_near, || format!("the corner {corner:?} is too far from the image"))?;
                if matches!(op, ImageOp::Crop { .. }) { resized(size) } else { Ok(shape) }
            }
            ImageOp::Transpose => Ok([width, height, channels]),
            ImageOp::Resize(resize) => self.check_resize(resize).and(resized(resize.size)),
            ImageOp::Reduce(factors @ [rows, columns]) => {
                ensure(self.pixels != Pixels::Indices, || "indices cannot be averaged".into())?;
                ensure((1..=MAX_CELL).contains(&rows.saturating_mul(columns)), || {
                    format!("the product of the factors {factors:?} must be from 1 to {MAX_CELL}")
                })?;
                Ok([height.div_ceil(rows), width.div_ceil(columns), channels])
            }
            ImageOp::Warp(projection) => projection.filter.for_warp().and(resized(projection.size)),
            ImageOp::Convert(Mode::P) => Err("an image cannot be converted to mode P".into()),
            ImageOp::Convert(mode) => Ok([height, width, mode.channels()]),
            ImageOp::Flatten(_) if channels == 4 => Ok([height, width, 3]),
            ImageOp::Flatten(_) => {
                Err(format!("an image with {channels} channel(s) has no alpha to flatten"))
            }
            ImageOp::Kernel { ref weights, scale, .. } => {
                let is_valid = matches!(weights.len(), 9 | 25) && scale as f32 != 0.0;
                ensure(is_valid, || "a kernel needs 9 or 25 weights, and a scale that is not 0".into())
                    .map(|()| shape)
            }
            ImageOp::BoxBlur(radii) | ImageOp::GaussianBlur(radii) => {
                let is_valid = radii.iter().all(|radius| (0.0..=MAX_RADIUS).contains(radius));
                ensure(is_valid, || format!("a blur's radius must be from 0 to {MAX_RADIUS}, not {radii:?}"))
                    .map(|()| shape)
            }
            ImageOp::ConvolveGaussian { taps, sigma } => self.check_gaussian(taps, sigma).map(|()| shape),
            ImageOp::Flip(_)
            | ImageOp::Gray
            | ImageOp::Lookup(_)
            | ImageOp::Enhance { .. }
            | ImageOp::Hue(_)
            | ImageOp::Autocontrast(_)
            | ImageOp::Equalize
            | ImageOp::Noise { .. } => Ok(shape),
        }
    }

    fn check_resize(&self, Resize { size, region, reducing_gap, like, .. }: Resize) -> Result<(), String> {
        let [height, width] = self.size().map(|len| len as f64);
        if let Some(region @ [left, top, right, bottom]) = region {
            // Pillow passes the region on as `f32`.
            let is_within =
                |start: f64, end: f64, len: f64| [0.0, start as f32, end as f32, len as f32].is_sorted();
            ensure(is_within(left, right, width) && is_within(top, bottom, height), || {
                format!("the region {region:?} is not within an image of {height} x {width} pixels")
            })?;
        }
        ensure(like == Library::Pillow || (region, reducing_gap) == (None, None), || {
            "only Pillow's resize has a region and a reducing_gap".into()
        })?;
        let Some(gap) = reducing_gap else { return Ok(()) };
        let largest_cell = (height / size[0] as f64 / gap).max(1.0) * (width / size[1] as f64 / gap).max(1.0);
        ensure(gap >= 1.0 && largest_cell <= MAX_CELL as f64, || {
            format!(
                "reducing_gap must be at least 1, and leave cells of at most {MAX_CELL} pixels; it is {gap}"
            )
        })
    }

    fn check_gaussian(&self, taps: [usize; 2], sigma: [f64; 2]) -> Result<(), String> {
        let [height, width] = self.size();
        let is_valid = |axis: usize| taps[axis] % 2 == 1 && taps[axis] <= MAX_TAPS && sigma[axis] > 0.0;
        ensure(is_valid(0) && is_valid(1), || {
            format!(
                "a Gaussian needs an odd size of at most {MAX_TAPS} and a sigma above 0, not {taps:?} and {sigma:?}"
            )
        })?;
        ensure(taps[0] / 2 < height && taps[1] / 2 < width, || {
            let kernel_size = [taps[1], taps[0]];
            format!(
                "an image of {height} x {width} pixels is too small to reflect for a kernel_size of {kernel_size:?}"
            )
        })
    }
}
