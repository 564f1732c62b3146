//! The effects, and the descriptor in which the kernels get one.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::lookup::Lookup;
use crate::pixels::{Axis, Color, Interpolation, Shape};

/// The most channels that effects take. A fourth is alpha, which changes of color leave alone.
pub(crate) const MAX_EFFECT_CHANNELS: usize = 4;

/// Words that the host builds and a kernel reads. Images that share one upload it once.
pub(super) type Table = Arc<[u32]>;

/// One pass over an image, ready to run. color.rs, filters.rs and warps.rs build the ones that have tables.
#[derive(Clone)]
pub(crate) enum Effect {
    Lookup(Lookup),
    /// Changes the number of channels. A new alpha is opaque. With `to_gray`, all colors become the luminance.
    Convert {
        channels: usize,
        to_gray: bool,
    },
    /// Blends the image in gray with the image. `products` is the factor times each possible difference.
    Saturate {
        products: Table,
    },
    /// Blends the smoothed image with the image, likewise.
    Sharpen {
        products: Table,
    },
    /// Adds `shift` to the hue, modulo 256. The table has Pillow's hue and saturation of every color.
    Hue {
        shift: u8,
        table: Table,
    },
    /// A filter along one axis, with an odd number of weights that sum to 2²⁴. Beyond its edges the image is
    /// reflected, or else its outermost pixel is repeated.
    Convolve {
        weights: Table,
        axis: Axis,
        reflects: bool,
    },
    /// Adds `mean + sigma * z` in units of 2⁻¹⁸ levels. A hash of `key` and the place picks `z` from `quantiles`.
    Noise {
        mean: i32,
        sigma: u32,
        key: u32,
        wraps: bool,
        quantiles: Table,
    },
    Premultiply,
    Unpremultiply,
    /// Lays RGBA over a plain color, which gives RGB.
    Flatten {
        background: Color,
    },
    /// Paints the rows and columns from `start` to before `end`.
    Erase {
        start: [u32; 2],
        end: [u32; 2],
        color: Color,
    },
    /// Averages cells of `factors` pixels. The table has 2²⁴ over the area of a whole cell, of one that the right
    /// edge cuts, of one that the bottom edge cuts, and of one that both do.
    Reduce {
        factors: [usize; 2],
        reciprocals: Table,
    },
    /// Copies each pixel from another place. The table has an x and a y term for each column of the result, then
    /// for each row. A pixel's source is the sum of its column's and its row's terms, in fixed point.
    Gather {
        size: [usize; 2],
        terms: Table,
        fraction_bits: u32,
        fill: Color,
    },
    /// A square filter in `f32`. The table has the bits of an offset, then those of `side * side` weights.
    Filter {
        side: u32,
        weights: Table,
    },
    /// Pillow's general `transform`, in `f64`. The table has the bits of the eight coefficients.
    Warp {
        size: [usize; 2],
        coefficients: Table,
        is_perspective: bool,
        filter: Interpolation,
        fill: Color,
    },
}

// The values of `Descriptor::kind`, in the order that effects.cu and descriptor.wgsl have them.
pub(super) const LOOKUP: u32 = 0;
pub(super) const CONVERT: u32 = 1;
pub(super) const SATURATE: u32 = 2;
pub(super) const SHARPEN: u32 = 3;
pub(super) const HUE: u32 = 4;
pub(super) const CONVOLVE: u32 = 5;
pub(super) const NOISE: u32 = 6;
pub(super) const PREMULTIPLY: u32 = 7;
pub(super) const UNPREMULTIPLY: u32 = 8;
pub(super) const FLATTEN: u32 = 9;
pub(super) const ERASE: u32 = 10;
pub(super) const REDUCE: u32 = 11;
pub(super) const GATHER: u32 = 12;
// These belong to the kernel `float_effect`.
pub(super) const FILTER: u32 = 13;
pub(super) const WARP_NEAREST: u32 = 14;
pub(super) const WARP_BILINEAR: u32 = 15;
pub(super) const WARP_BICUBIC: u32 = 16;

/// One effect on one image, as the CPU code and the kernels read it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Descriptor {
    /// The byte offsets of the source and of the output.
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) from_height: u32,
    pub(super) from_width: u32,
    pub(super) from_channels: u32,
    pub(super) height: u32,
    pub(super) width: u32,
    pub(super) channels: u32,
    pub(super) kind: u32,
    /// The word offset of the effect's table.
    pub(super) table: u32,
    /// The effect's fill or background, a byte for each channel.
    pub(super) color: u32,
    /// The effect's other fields, as [`Effect::descriptor`] orders them.
    pub(super) params: [u32; 4],
}

impl Descriptor {
    /// One with only the shapes of the source and of the output set.
    pub(super) fn between(source: Shape, output: Shape) -> Self {
        let [from_height, from_width, from_channels] = source.map(|len| len as u32);
        let [height, width, channels] = output.map(|len| len as u32);
        Self { from_height, from_width, from_channels, height, width, channels, ..Self::zeroed() }
    }

    /// The pixels of the output.
    pub(super) fn pixels(&self) -> usize {
        self.height as usize * self.width as usize
    }

    pub(super) fn is_float(&self) -> bool {
        self.kind >= FILTER
    }
}

impl Effect {
    /// The shape of the result, given that of the source.
    pub(crate) fn shape_after(&self, [height, width, channels]: Shape) -> Shape {
        match *self {
            Self::Convert { channels, .. } => [height, width, channels],
            Self::Flatten { .. } => [height, width, 3],
            Self::Reduce { factors, .. } => {
                [height.div_ceil(factors[0]), width.div_ceil(factors[1]), channels]
            }
            Self::Gather { size, .. } | Self::Warp { size, .. } => [size[0], size[1], channels],
            _ => [height, width, channels],
        }
    }

    /// A bound on the loop iterations of one WGSL thread, which makes four pixels.
    pub(crate) fn loop_iterations(&self) -> usize {
        4 * match self {
            Self::Convolve { weights, .. } => weights.len() + 1,
            Self::Reduce { factors, .. } => factors[0] * (factors[1] + 2),
            _ => 512,
        }
    }

    pub(crate) fn table(&self) -> &[u32] {
        match self {
            Self::Lookup(lookup) => lookup.words(),
            Self::Saturate { products: table }
            | Self::Sharpen { products: table }
            | Self::Hue { table, .. }
            | Self::Convolve { weights: table, .. }
            | Self::Noise { quantiles: table, .. }
            | Self::Reduce { reciprocals: table, .. }
            | Self::Gather { terms: table, .. }
            | Self::Filter { weights: table, .. }
            | Self::Warp { coefficients: table, .. } => table,
            Self::Convert { .. }
            | Self::Premultiply
            | Self::Unpremultiply
            | Self::Flatten { .. }
            | Self::Erase { .. } => &[],
        }
    }

    /// The descriptor for a source of this shape. Its offsets are still 0.
    pub(super) fn descriptor(&self, source: Shape) -> Descriptor {
        let pack = |kind, color: Color, given: &[u32]| Descriptor {
            kind,
            color: u32::from_le_bytes(color),
            params: std::array::from_fn(|at| given.get(at).copied().unwrap_or(0)),
            ..Descriptor::between(source, self.shape_after(source))
        };
        let colorless = |kind, given: &[u32]| pack(kind, [0; 4], given);
        match *self {
            Self::Lookup(_) => colorless(LOOKUP, &[]),
            Self::Convert { to_gray, .. } => colorless(CONVERT, &[to_gray.into()]),
            Self::Saturate { .. } => colorless(SATURATE, &[]),
            Self::Sharpen { .. } => colorless(SHARPEN, &[]),
            Self::Hue { shift, .. } => colorless(HUE, &[shift.into()]),
            Self::Convolve { ref weights, axis, reflects } => {
                colorless(CONVOLVE, &[weights.len() as u32, (axis == Axis::Vertical).into(), reflects.into()])
            }
            Self::Noise { mean, sigma, key, wraps, .. } => {
                colorless(NOISE, &[mean as u32, sigma, key, wraps.into()])
            }
            Self::Premultiply => colorless(PREMULTIPLY, &[]),
            Self::Unpremultiply => colorless(UNPREMULTIPLY, &[]),
            Self::Flatten { background } => pack(FLATTEN, background, &[]),
            Self::Erase { start: [top, left], end: [bottom, right], color } => {
                pack(ERASE, color, &[top, left, bottom, right])
            }
            Self::Reduce { factors, .. } => colorless(REDUCE, &factors.map(|factor| factor as u32)),
            Self::Gather { fraction_bits, fill, .. } => pack(GATHER, fill, &[fraction_bits]),
            Self::Filter { side, .. } => colorless(FILTER, &[side]),
            Self::Warp { is_perspective, filter, fill, .. } => {
                let kind = match filter {
                    Interpolation::Bilinear => WARP_BILINEAR,
                    Interpolation::Bicubic => WARP_BICUBIC,
                    _ => WARP_NEAREST,
                };
                pack(kind, fill, &[is_perspective.into()])
            }
        }
    }
}
