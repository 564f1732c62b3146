//! Tells, without decoding, that a JPEG is of a common kind and that libjpeg will read it to its end.
//!
//! libjpeg passes over damage within a scan. It stops only at a marker that it does not expect, or at a
//! table or a header that makes no sense. The markers are checked here, and the rest by the decoder's own code.

use super::general;
use super::header::Jpeg;
use super::markers::{APP0, COM, DHT, DQT, DRI, EOI, SOF_BASELINE, SOF_EXTENDED, SOF_PROGRESSIVE, SOS, be16};

/// libjpeg's largest side.
const MAX_SIDE: usize = 65_500;

/// The height and width of a whole 8-bit Huffman JPEG, sequential or progressive, in gray, 4:4:4, 4:2:2, 4:4:0
/// or 4:2:0.
///
/// `None` is no verdict on a file, which may be unusual and yet sound.
pub fn regular_jpeg_size(file: &[u8]) -> Option<[usize; 2]> {
    let (file, ends_with_first_scan) = through_usual_markers(file)?;
    let jpeg = Jpeg::parse(file).ok()?;
    let has_usual_components = match *jpeg.frame[6..].as_chunks().0 {
        [[_, 0x11 | 0x12 | 0x21 | 0x22, _]] => true,
        [[y, 0x11 | 0x12 | 0x21 | 0x22, _], [cb, 0x11, _], [cr, 0x11, _]] => y != cb && y != cr && cb != cr,
        _ => false,
    };
    let fits = jpeg.size.iter().all(|&side| side <= MAX_SIDE);
    // Parsing has checked all tables of a baseline file, which spares it a second pass over its bytes. Other
    // files must leave out no coefficient, as versions of libjpeg differ in how they estimate those.
    let is_sound = (ends_with_first_scan && jpeg.baseline.is_some()) || general::has_all_coefficients(&jpeg);
    (has_usual_components && fits && is_sound).then_some(jpeg.size)
}

/// The file through its end marker, if its segments are of the usual kinds and have no bytes between them.
/// Also whether that marker follows the first scan.
fn through_usual_markers(file: &[u8]) -> Option<(&[u8], bool)> {
    let mut rest = file.strip_prefix(b"\xFF\xD8")?;
    let (mut has_had_a_scan, mut ends_with_first_scan) = (false, false);
    loop {
        let [0xFF, marker, after @ ..] = rest else { return None };
        match *marker {
            EOI => return Some((&file[..file.len() - after.len()], ends_with_first_scan)),
            SOS | DHT | DRI => {}
            SOF_BASELINE | SOF_EXTENDED | SOF_PROGRESSIVE | DQT | APP0..=0xEF | COM if !has_had_a_scan => {}
            _ => return None,
        }
        ends_with_first_scan = !has_had_a_scan;
        has_had_a_scan |= *marker == SOS;
        // A segment's length counts its own two bytes.
        let after = after.get(Some(be16(after.get(..2)?)).filter(|&len| len >= 2)?..)?;
        rest = if *marker == SOS { after_scan(after)? } else { after };
    }
}

/// Skips stuffed bytes, fill bytes and restart markers.
fn after_scan(data: &[u8]) -> Option<&[u8]> {
    let is_marker = |&at: &usize| !matches!(data.get(at + 1), Some(0x00 | 0xD0..=0xD7 | 0xFF));
    memchr::memchr_iter(0xFF, data).find(is_marker).map(|at| &data[at..])
}
