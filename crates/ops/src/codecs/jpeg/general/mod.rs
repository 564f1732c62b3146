//! Decodes any 8-bit Huffman-coded JPEG on the CPU: progressive or sequential, in any legal order of scans,
//! with any whole sampling factors, in gray, YCbCr, RGB, CMYK or YCCK.
//!
//! | Module | Does |
//! |---|---|
//! | [`unstuffed`] | Prepares a scan's bits |
//! | [`coefficients`] | Walks every scan to its end, and keeps the coefficients of the blocks that the view needs |
//! | [`smoothing`] | Estimates coefficients that the scans left out |
//! | [`output`] | Turns coefficients into pixels |
//!
//! libjpeg guesses its way past invalid codes, missing data and lost restart markers. Such a file is refused
//! here, so every file that is accepted has libjpeg's pixels.

mod coefficients;
mod output;
mod smoothing;
mod unstuffed;

use self::coefficients::Coefficients;
use super::frame::Frame;
use super::header::Jpeg;
use super::script::{Script, Sent};
use crate::pixels::View;

/// Writes the view's pixels. Whether a file is accepted does not depend on the view.
pub(super) fn decode(jpeg: &Jpeg<'_>, view: View, pixels: &mut [u8]) -> Result<(), String> {
    let frame = Frame::read(jpeg)?;
    let script = Script::read(jpeg, &frame)?;
    let smooths = script.needs_smoothing();
    let mut all = Vec::new();
    for component in &frame.components {
        // Smoothing reads the neighbors of a block, and is too rare to be worth a narrower window.
        let kept = if smooths { component.grid.map(|len| 0..len) } else { component.blocks_for(view) };
        all.push(Coefficients::new(component, kept)?);
    }
    for scan in &script.scans {
        coefficients::read_scan(&frame, scan, &script.codes, &mut all)?;
    }
    if smooths {
        for ((coefficients, component), sent) in all.iter_mut().zip(&frame.components).zip(&script.sent) {
            smoothing::estimate(component, sent, &mut coefficients.blocks);
        }
    }
    output::write(&frame, &script, all, view, pixels);
    Ok(())
}

/// Whether the headers and tables of all scans are valid, and the scans leave out no bit of any coefficient.
/// Their data is not decoded.
pub(super) fn has_all_coefficients(jpeg: &Jpeg<'_>) -> bool {
    let script = Frame::read(jpeg).and_then(|frame| Script::read(jpeg, &frame));
    script.is_ok_and(|script| script.sent.iter().all(Sent::is_complete))
}
