//! Decodes a JPEG on the CPU.

use super::header::{Baseline, Jpeg};
use super::{arithmetic, blocks, color, general, huffman, scan, unstuff};
use crate::pixels::View;

impl Jpeg<'_> {
    /// Writes the view's pixels.
    pub(crate) fn decode(&self, view: View, pixels: &mut [u8]) -> Result<(), String> {
        match &self.baseline {
            Some(baseline) if decode_baseline(self.file, baseline, view, pixels).is_some() => Ok(()),
            _ if self.arithmetic => arithmetic::decode(self, view, pixels),
            _ => general::decode(self, view, pixels),
        }
    }
}

/// Does the work of all the kernels, with one walk over the scan. `None` means that the scan is not flawless.
fn decode_baseline(file: &[u8], baseline: &Baseline<'_>, view: View, pixels: &mut [u8]) -> Option<()> {
    let image = baseline.describe(view);
    let sizes = baseline.scratch_sizes(&image);
    let (mut bits, mut segment_ends) = (vec![0; sizes.bits], vec![0; image.segments as usize]);
    unstuff::unstuff(&file[baseline.scan.clone()], &mut bits, &mut segment_ends)?;
    // The two chroma components usually have the same codes, and then share their tables.
    let mut distinct = image.codes().to_vec();
    if let [_, blue, red] = &distinct[..]
        && blue == red
    {
        distinct.pop();
    }
    let tables: Vec<_> = distinct.iter().map(huffman::ComponentTables::new).collect();
    let tables = std::array::from_fn(|component| &tables[component.min(tables.len() - 1)]);
    let mut planes = vec![0; image.planes_len()];
    let scan = scan::Scan { image: &image, tables, bits: &bits, segment_ends: &segment_ends };
    scan.walk_whole(&mut blocks::PlaneWriter::new(&image, &mut planes))?;
    color::convert(&image, &planes, pixels);
    Some(())
}
