//! Decodes JPEG files with arithmetic coding, through `zune-jpeg`.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::header::Jpeg;
use super::markers::{EOI, MarkerSegments, SOS};
use crate::pixels::View;

/// Decodes the whole image, so that whether a file is accepted never depends on the view.
pub(super) fn decode(jpeg: &Jpeg<'_>, view: View, pixels: &mut [u8]) -> Result<(), String> {
    // zune-jpeg notices damage only in its strict mode. That mode also refuses harmless oddities, so the file
    // is rebuilt with a header that has no metadata or stray bytes.
    let mut file = b"\xFF\xD8".to_vec();
    jpeg.pixel_segments.iter().for_each(|segment| file.extend_from_slice(&jpeg.file[segment.clone()]));
    file.extend_from_slice(&jpeg.file[jpeg.scan_start..]);
    // Arithmetic decoding reads zeros past the data by design, so only the end marker shows that a file is whole.
    let end = MarkerSegments::new(&file).find(|segment| segment.marker == EOI);
    let whole = end
        .map(|end| &file[..end.range.end])
        .filter(|whole| !jpeg.progressive || has_all_scans(whole, jpeg.components))
        .ok_or("the JPEG is truncated: its data ends before the image does")?;
    let rgb = decode_strictly(whole, jpeg.size)?;
    let (left, width) = (view.left as usize, jpeg.size[1]);
    view.fill(pixels, |y, row| row.copy_from_slice(&rgb[(y * width + left) * 3..][..row.len()]));
    Ok(())
}

fn decode_strictly(file: &[u8], [height, width]: [usize; 2]) -> Result<Vec<u8>, String> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(u16::MAX.into())
        .set_max_height(u16::MAX.into())
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    match catch_unwind(|| JpegDecoder::new_with_options(ZCursor::new(file), options).decode()) {
        Ok(Ok(rgb)) if rgb.len() == height * width * 3 => Ok(rgb),
        Ok(Err(error)) => Err(format!("the JPEG is damaged: {}", error.to_string().trim().trim_matches('"'))),
        _ => Err("the JPEG is damaged".into()),
    }
}

/// Whether every coefficient of every component has had its final scan. zune-jpeg does not check this, and
/// would accept a progressive file that was cut between two scans.
fn has_all_scans(file: &[u8], components: usize) -> bool {
    let mut finished = BTreeMap::<u8, u64>::new();
    for scan in MarkerSegments::new(file).filter(|segment| segment.marker == SOS) {
        if let [_, selectors @ .., first @ 0..64, last @ 0..64, approximation] = scan.body
            && approximation & 15 == 0
        {
            let band = u64::MAX << first & u64::MAX >> (63 - last);
            selectors
                .iter()
                .step_by(2)
                .for_each(|&component| *finished.entry(component).or_default() |= band);
        }
    }
    finished.values().filter(|&&bands| bands == u64::MAX).count() == components
}
