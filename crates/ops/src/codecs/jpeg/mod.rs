//! JPEG decoding, with libjpeg's pixels.
//!
//! Baseline files go through our own stages, which exist as kernels and as plain Rust:
//!
//! 1. [`unstuff`] removes byte stuffing and restart markers from the scan.
//! 2. [`huffman`] expands the code tables, and [`scan`] walks the bits to find where each block
//!    starts and what its DC value is. On the GPU, thousands of threads do that from guessed states.
//! 3. [`blocks`] decodes and transforms only the blocks that the crop needs. No coefficient is
//!    ever stored in device memory.
//! 4. [`color`] upsamples chroma and converts to RGB.
//!
//! They accept only flawless files. Whatever they do not take or flag goes to [`library`], whose
//! verdict is final. The CPU runs the same stages as the GPU, so all backends agree on every file.

mod blocks;
mod color;
mod gpu;
mod header;
mod huffman;
mod idct;
mod image;
mod kernels;
mod library;
mod regular;
mod scan;
mod segments;
mod sync;
mod unstuff;

pub(crate) use self::color::from_ycbcr;
pub(crate) use self::gpu::{GpuJob, queue};
pub(crate) use self::header::{Baseline, Jpeg};
pub use self::regular::regular_jpeg_size;

use crate::pixels::View;

impl Jpeg<'_> {
    /// Decodes on the CPU.
    pub(crate) fn decode(&self, view: View, pixels: &mut [u8]) -> Result<(), String> {
        match &self.baseline {
            Some(baseline) if decode_baseline(self.file, baseline, view, pixels).is_some() => Ok(()),
            _ => library::decode(self, view, pixels),
        }
    }
}

/// Runs our stages, the second and third in one walk. `None` means that the scan is not flawless.
fn decode_baseline(file: &[u8], baseline: &Baseline<'_>, view: View, pixels: &mut [u8]) -> Option<()> {
    let image = baseline.describe(view);
    let needs = image.needs();
    let (mut bits, mut ends) = (vec![0; needs.bits], vec![0; needs.ends]);
    unstuff::unstuff(&file[baseline.scan.clone()], &mut bits, &mut ends)?;
    let mut distinct = image.codes().to_vec();
    if let [_, blue, red] = &distinct[..]
        && blue == red
    {
        distinct.pop();
    }
    let tables: Vec<_> = distinct.iter().map(huffman::Tables::new).collect();
    let tables = std::array::from_fn(|component| &tables[component.min(tables.len() - 1)]);
    let mut planes = vec![0; needs.planes];
    let scan = scan::Scan { image: &image, tables, bits: &bits, ends: &ends };
    scan.walk_whole(&mut blocks::Painter::new(&image, &mut planes))?;
    color::convert(&image, &planes, pixels);
    Some(())
}
