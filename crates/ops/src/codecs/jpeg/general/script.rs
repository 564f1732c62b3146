//! Lists a file's scans with the tables that each one uses, and checks that they fit together.

use super::frame::Frame;
use crate::codecs::jpeg::definitions::{Definitions, quantization_steps};
use crate::codecs::jpeg::header::{Jpeg, MAX_SCAN};
use crate::codecs::jpeg::huffman::HuffmanCode;
use crate::codecs::jpeg::markers::{APP0, COM, DHT, DQT, DRI, EOI, MarkerSegments, SOS};

/// A scan of a few bytes can make the decoder visit every block. Encoders write about ten scans.
const MAX_SCANS: usize = 500;
/// The standard's limit for a scan of several components.
const MAX_MCU_BLOCKS: usize = 10;

pub(super) const TRUNCATED: &str = "the JPEG is truncated: its data ends before the image does";

/// What a scan holds of each block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// All coefficients, whole.
    Sequential,
    FirstDc,
    RefinedDc,
    FirstAc,
    RefinedAc,
}

pub(super) struct Scan<'a> {
    pub(super) kind: Kind,
    /// The first and last zigzag number.
    pub(super) band: [u32; 2],
    /// The low bits of each coefficient that are left for later scans.
    pub(super) shift: u32,
    /// Each component's place in the frame, and its DC and AC code if the scan uses them.
    pub(super) members: Vec<(usize, [Option<HuffmanCode>; 2])>,
    pub(super) restart_interval: usize,
    /// The bytes up to the next marker segment, with stuffing and restart markers.
    pub(super) data: &'a [u8],
    /// Whether the file ends with this scan's data, without an end marker.
    pub(super) ends_the_file: bool,
}

/// What the scans have sent of one component.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// For each zigzag number, the low bits that are still missing, or `None` if it has had no scan.
    pub(super) missing_bits: [Option<u8>; 64],
    /// In zigzag order, as it stood at the component's first scan.
    pub(super) quantization: [u16; 64],
}

impl Sent {
    pub(super) fn is_complete(&self) -> bool {
        self.missing_bits == [Some(0); 64]
    }
}

pub(super) struct Script<'a> {
    pub(super) scans: Vec<Scan<'a>>,
    pub(super) sent: Vec<Sent>,
}

impl<'a> Script<'a> {
    pub(super) fn read(jpeg: &Jpeg<'a>, frame: &Frame) -> Result<Self, String> {
        let nothing = Sent { missing_bits: [None; 64], quantization: [0; 64] };
        let mut script = Self { scans: Vec::new(), sent: vec![nothing; frame.components.len()] };
        let (mut definitions, mut has_end_marker) = (Definitions::default(), false);
        let mut segments = MarkerSegments::new(jpeg.file).peekable();
        while let Some(segment) = segments.next() {
            match segment.marker {
                EOI => {
                    has_end_marker = true;
                    break;
                }
                DQT | DHT | DRI => definitions
                    .read(segment.marker, segment.body)
                    .ok_or("the JPEG is damaged: one of its tables is malformed")?,
                SOS => {
                    let end = segments.peek().map(|next| next.range.start);
                    let data = &jpeg.file[segment.range.end..end.unwrap_or(jpeg.file.len())];
                    let scan = Scan::read(segment.body, frame, jpeg.progressive, &definitions)?;
                    script.add(Scan { data, ends_the_file: end.is_none(), ..scan }, frame, &definitions)?;
                }
                APP0..=0xEF | COM => {}
                _ if script.scans.is_empty() => {}
                marker => return Err(format!("the JPEG is damaged: its data has the marker {marker:#04X}")),
            }
        }
        if !has_end_marker && jpeg.file.ends_with(&[0, 0]) {
            return Err("the JPEG is unfinished: it ends in zeros, as an interrupted download does".into());
        }
        if !has_end_marker && jpeg.file.ends_with(&[0xFF, EOI]) {
            return Err("the JPEG is damaged: its data has a marker that does not belong there".into());
        }
        // A file may leave out bands and refinements, but only its end marker tells that from a cut.
        let is_enough = |sent: &Sent| {
            if has_end_marker { sent.missing_bits[0].is_some() } else { sent.is_complete() }
        };
        if !script.sent.iter().all(is_enough) {
            return Err(TRUNCATED.into());
        }
        // Each block's DC value takes at least one bit. This keeps a false size from sizing any buffer.
        let blocks: usize = frame.components.iter().map(|each| each.used[0] * each.used[1]).sum();
        let bytes: usize = script.scans.iter().map(|scan| scan.data.len()).sum();
        if blocks > 8 * bytes {
            let [height, width] = frame.size;
            return Err(format!(
                "the JPEG is truncated or damaged: {bytes} bytes of data cannot hold {height} x {width} pixels"
            ));
        }
        Ok(script)
    }

    /// Adds a scan, which must continue each of its coefficients where the earlier scans stopped.
    fn add(&mut self, scan: Scan<'a>, frame: &Frame, definitions: &Definitions<'_>) -> Result<(), String> {
        if self.scans.len() == MAX_SCANS {
            return Err(format!("the JPEG has more than the limit of {MAX_SCANS} scans"));
        }
        if scan.data.len() > MAX_SCAN {
            return Err(format!("the JPEG has a scan of more than the limit of {} MiB", MAX_SCAN >> 20));
        }
        let expected = matches!(scan.kind, Kind::RefinedDc | Kind::RefinedAc).then_some(scan.shift as u8 + 1);
        for &(component, _) in &scan.members {
            let sent = &mut self.sent[component];
            if sent.missing_bits == [None; 64] {
                let table = definitions.quantization(frame.components[component].quantization_number);
                sent.quantization =
                    quantization_steps(table.ok_or("the JPEG is damaged: it lacks a quantization table")?);
            }
            let band = &mut sent.missing_bits[scan.band[0] as usize..=scan.band[1] as usize];
            if band.iter().any(|&missing| missing != expected) {
                return Err("the JPEG is damaged: a scan is repeated, or one before it is missing".into());
            }
            band.fill(Some(scan.shift as u8));
        }
        self.scans.push(scan);
        Ok(())
    }
}

impl Scan<'_> {
    /// Reads a scan's header. The scan has no data yet.
    fn read(
        header: &[u8],
        frame: &Frame,
        progressive: bool,
        definitions: &Definitions<'_>,
    ) -> Result<Self, &'static str> {
        const INVALID: &str = "the JPEG is damaged: the header of a scan is invalid";
        let &[count @ 1..=4, ref selectors @ .., first, last, bits] = header else { return Err(INVALID) };
        let (earlier_shift, shift) = (bits >> 4, bits & 15);
        let (kind, band, shift) = match (first, last) {
            // Some encoders fill these fields wrongly in sequential files, and libjpeg ignores them there.
            _ if !progressive => (Kind::Sequential, [0, 63], 0),
            _ if shift > 13 || (earlier_shift != 0 && earlier_shift != shift + 1) => return Err(INVALID),
            (0, 0) => (if earlier_shift == 0 { Kind::FirstDc } else { Kind::RefinedDc }, [0, 0], shift),
            (1.., ..=63) if first <= last && count == 1 => {
                (if earlier_shift == 0 { Kind::FirstAc } else { Kind::RefinedAc }, [first, last], shift)
            }
            _ => return Err(INVALID),
        };
        if selectors.len() != 2 * usize::from(count) {
            return Err(INVALID);
        }

        let code = |is_ac: bool, number: u8| {
            let is_used = if is_ac { band[1] > 0 } else { matches!(kind, Kind::Sequential | Kind::FirstDc) };
            let invalid = "the JPEG is damaged: a Huffman table is missing or invalid";
            // libjpeg assumes the usual codes only in sequential files.
            let is_allowed = !progressive || definitions.defines_code(is_ac, number);
            is_used.then(|| definitions.code(is_ac, number).filter(|_| is_allowed).ok_or(invalid)).transpose()
        };
        // A scan names its components in the frame's order.
        let mut components = frame.components.iter().enumerate();
        let (mut members, mut mcu_blocks) = (Vec::new(), 0);
        for &[id, numbers] in selectors.as_chunks().0 {
            let (place, component) = components.find(|(_, each)| each.id == id).ok_or(INVALID)?;
            members.push((place, [code(false, numbers >> 4)?, code(true, numbers & 15)?]));
            mcu_blocks += component.sampling[0] * component.sampling[1];
        }
        if count > 1 && mcu_blocks > MAX_MCU_BLOCKS {
            return Err(INVALID);
        }
        Ok(Self {
            kind,
            band: band.map(u32::from),
            shift: shift.into(),
            members,
            restart_interval: definitions.restart_interval as usize,
            data: &[],
            ends_the_file: false,
        })
    }
}
