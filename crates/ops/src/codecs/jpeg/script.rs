//! Lists a file's scans with the tables that each one uses, and checks that they fit together.

use super::bands::Band;
use super::definitions::{Definitions, quantization_steps};
use super::frame::Frame;
use super::header::{Jpeg, MAX_SCAN};
use super::huffman::{COEFFICIENT_BITS, HuffmanCode};
use super::markers::{APP0, COM, DHT, DQT, DRI, EOI, MarkerSegments, SOS};

/// A scan of a few bytes can make the decoder visit every block. Encoders write about ten scans.
const MAX_SCANS: usize = 500;
/// The standard's limit for a scan of several components.
const MAX_MCU_BLOCKS: usize = 10;

pub(super) const TRUNCATED: &str = "the JPEG is truncated: its data ends before the image does";

/// libjpeg estimates the first ten coefficients in zigzag order, where the scans leave them out or unrefined.
pub(super) const ESTIMATED: usize = 10;

/// One scan. Its arrays have an element for each component of the frame.
pub(super) struct Scan<'a> {
    pub(super) band: Band,
    /// The blocks down and across one MCU; zeros for a component that the scan lacks.
    pub(super) sampling: [[usize; 2]; 4],
    /// The places in [`Script::codes`] of the DC and the AC code, if the scan uses them.
    pub(super) code_numbers: [[Option<usize>; 2]; 4],
    /// The MCUs down and across.
    pub(super) mcus: [usize; 2],
    /// The MCUs in each segment but the last.
    pub(super) segment_mcus: usize,
    /// The offset of `data` in the file.
    pub(super) start: usize,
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
    pub(super) codes: Vec<HuffmanCode>,
    pub(super) sent: Vec<Sent>,
}

impl<'a> Script<'a> {
    pub(super) fn read(jpeg: &Jpeg<'a>, frame: &Frame) -> Result<Self, String> {
        let nothing = Sent { missing_bits: [None; 64], quantization: [0; 64] };
        let mut script = Self {
            scans: Vec::with_capacity(12),
            codes: Vec::with_capacity(12),
            sent: vec![nothing; frame.components.len()],
        };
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
                    let start = segment.range.end;
                    let data = &jpeg.file[start..end.unwrap_or(jpeg.file.len())];
                    let scan =
                        Scan::read(segment.body, frame, jpeg.progressive, &definitions, &mut script.codes)?;
                    script.add(
                        Scan { start, data, ends_the_file: end.is_none(), ..scan },
                        frame,
                        &definitions,
                    )?;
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

    /// Whether libjpeg would estimate some coefficients.
    pub(super) fn needs_smoothing(&self) -> bool {
        self.sent.iter().any(|sent| sent.missing_bits[1..ESTIMATED] != [Some(0); ESTIMATED - 1])
            && self.sent.iter().all(|sent| !sent.quantization[..ESTIMATED].contains(&0))
    }

    /// Adds a scan, which must continue each of its coefficients where the earlier scans stopped.
    fn add(&mut self, scan: Scan<'a>, frame: &Frame, definitions: &Definitions<'_>) -> Result<(), String> {
        if self.scans.len() == MAX_SCANS {
            return Err(format!("the JPEG has more than the limit of {MAX_SCANS} scans"));
        }
        if scan.data.len() > MAX_SCAN {
            return Err(format!("the JPEG has a scan of more than the limit of {} MiB", MAX_SCAN >> 20));
        }
        let Band { first, last, shift, refines } = scan.band;
        let expected = (refines != 0).then_some(shift as u8 + 1);
        for component in scan.components() {
            let sent = &mut self.sent[component];
            if sent.missing_bits == [None; 64] {
                let table = definitions.quantization(frame.components[component].quantization_number);
                sent.quantization =
                    quantization_steps(table.ok_or("the JPEG is damaged: it lacks a quantization table")?);
            }
            let band = &mut sent.missing_bits[first as usize..=last as usize];
            if band.iter().any(|&missing| missing != expected) {
                return Err("the JPEG is damaged: a scan is repeated, or one before it is missing".into());
            }
            band.fill(Some(shift as u8));
        }
        self.scans.push(scan);
        Ok(())
    }
}

impl Scan<'_> {
    /// The places in the frame of the components that the scan has.
    pub(super) fn components(&self) -> impl Iterator<Item = usize> {
        (0..self.sampling.len()).filter(|&component| self.sampling[component][0] > 0)
    }

    /// Reads a scan's header, and adds its Huffman codes to `codes`. The scan has no data yet.
    fn read(
        header: &[u8],
        frame: &Frame,
        progressive: bool,
        definitions: &Definitions<'_>,
        codes: &mut Vec<HuffmanCode>,
    ) -> Result<Self, &'static str> {
        const INVALID: &str = "the JPEG is damaged: the header of a scan is invalid";
        let &[count @ 1..=4, ref selectors @ .., first, last, bits] = header else { return Err(INVALID) };
        let [first, last, earlier_shift, shift] = [first, last, bits >> 4, bits & 15].map(u32::from);
        let band = match (first, last) {
            // Some encoders fill these fields wrongly in sequential files, and libjpeg ignores them there.
            _ if !progressive => Band { first: 0, last: 63, shift: 0, refines: 0 },
            _ if shift > 13 || (earlier_shift != 0 && earlier_shift != shift + 1) => return Err(INVALID),
            (0, 0) | (1.., ..=63) if first <= last && (first == 0 || count == 1) => {
                Band { first, last, shift, refines: (earlier_shift != 0).into() }
            }
            _ => return Err(INVALID),
        };
        if selectors.len() != 2 * usize::from(count) {
            return Err(INVALID);
        }

        let mut add_code = |is_ac: bool, number: u8| {
            // libjpeg assumes the usual codes only in sequential files.
            let is_allowed = !progressive || definitions.defines_code(is_ac, number);
            let code = definitions.code(is_ac, number).filter(|_| is_allowed);
            let code = code.ok_or("the JPEG is damaged: a Huffman table is missing or invalid")?;
            // A refinement's new values are only signs.
            let largest_size = if band.refines != 0 { 1 } else { COEFFICIENT_BITS.saturating_sub(shift) };
            codes.push(if progressive && is_ac { code.progressive(largest_size) } else { code });
            Ok::<_, &str>(codes.len() - 1)
        };
        // A scan names its components in the frame's order.
        let mut components = frame.components.iter().enumerate();
        let (mut sampling, mut code_numbers, mut mcus) = ([[0; 2]; 4], [[None; 2]; 4], frame.mcus);
        for &[id, numbers] in selectors.as_chunks().0 {
            let (place, component) = components.find(|(_, each)| each.id == id).ok_or(INVALID)?;
            let dc =
                (band.has_dc() && band.refines == 0).then(|| add_code(false, numbers >> 4)).transpose()?;
            code_numbers[place] = [dc, band.has_ac().then(|| add_code(true, numbers & 15)).transpose()?];
            // In a scan of one component, each block is an MCU of its own.
            (sampling[place], mcus) =
                if count == 1 { ([1, 1], component.used) } else { (component.sampling, frame.mcus) };
        }
        if sampling.iter().map(|[down, across]| down * across).sum::<usize>() > MAX_MCU_BLOCKS {
            return Err(INVALID);
        }
        let segment_mcus = match definitions.restart_interval {
            0 => mcus[0] * mcus[1],
            interval => interval as usize,
        };
        Ok(Self {
            band,
            sampling,
            code_numbers,
            mcus,
            segment_mcus,
            start: 0,
            data: &[],
            ends_the_file: false,
        })
    }
}
