//! Reads the marker segments before a JPEG's first scan, and decides whether our own code can decode the
//! file.

use std::ops::Range;

use super::huffman::HuffmanCode;
use super::markers::{EOI, MarkerSegment, MarkerSegments, SOS, be16};

// Markers, by their names in the standard. SOF starts the frame header, and says how the image is coded. DAC,
// DHT and DQT define arithmetic, Huffman and quantization tables, and DRI the restart interval.
const SOF_BASELINE: u8 = 0xC0;
const SOF_EXTENDED: u8 = 0xC1;
const SOF_PROGRESSIVE: u8 = 0xC2;
const SOF_ARITHMETIC: u8 = 0xC9;
const SOF_PROGRESSIVE_ARITHMETIC: u8 = 0xCA;
const DAC: u8 = 0xCC;
const DHT: u8 = 0xC4;
const DQT: u8 = 0xDB;
const DRI: u8 = 0xDD;
const APP0: u8 = 0xE0;
const APP1: u8 = 0xE1;
const APP14: u8 = 0xEE;
const SOF_LS: u8 = 0xF7;

/// The most bytes of a scan that our own code takes, as it counts bit positions in 32 bits.
const MAX_SCAN: usize = 256 << 20;

/// A JPEG file whose header has been read.
pub(crate) struct Jpeg<'a> {
    pub(crate) file: &'a [u8],
    /// The stored height and width.
    pub(crate) size: [usize; 2],
    pub(crate) components: usize,
    /// The EXIF block, from its TIFF header on.
    pub(crate) exif: Option<&'a [u8]>,
    pub(crate) xmp: Option<&'a [u8]>,
    pub(super) progressive: bool,
    pub(super) arithmetic: bool,
    /// Present when our own code can decode the file.
    pub(crate) baseline: Option<Baseline<'a>>,
    /// The marker segments that affect the pixels.
    pub(super) pixel_segments: Vec<Range<usize>>,
    /// The offset of the first scan's data.
    pub(super) scan_start: usize,
}

/// An 8-bit sequential Huffman file in one scan: gray, or YCbCr in 4:4:4, 4:2:2, 4:4:0 or 4:2:0.
pub(crate) struct Baseline<'a> {
    pub(super) size: [usize; 2],
    /// The luma blocks down and across one MCU.
    pub(super) sampling: [u32; 2],
    pub(super) components: Vec<Component<'a>>,
    /// The MCUs between restart markers, or 0.
    pub(super) restart_interval: u32,
    /// The bytes of the file from the start of the scan's data through the last end marker.
    pub(super) scan: Range<usize>,
}

pub(super) struct Component<'a> {
    /// 64 big-endian values of one or two bytes, in zigzag order.
    pub(super) quantization: &'a [u8],
    /// The DC code and the AC code.
    pub(super) codes: [HuffmanCode; 2],
}

/// What the marker segments have defined so far.
#[derive(Default)]
struct HeaderState<'a> {
    /// The SOF marker, and the frame header.
    frame: Option<(u8, &'a [u8])>,
    quantization: [Option<&'a [u8]>; 4],
    /// Huffman codes by class (DC, AC) and number. Each is 16 counts, then the symbols.
    codes: [[Option<&'a [u8]>; 4]; 2],
    restart_interval: u32,
    jfif: bool,
    adobe_transform: Option<u8>,
    exif: Option<&'a [u8]>,
    xmp: Option<&'a [u8]>,
    /// A file with a malformed segment is left to the library, which decides whether to accept it.
    has_malformed_segment: bool,
}

impl<'a> Jpeg<'a> {
    /// Parses a file that starts with the JPEG marker.
    pub(crate) fn parse(file: &'a [u8]) -> Result<Self, String> {
        let (mut state, mut pixel_segments) = (HeaderState::default(), Vec::new());
        let mut all = MarkerSegments::new(file).take_while(|segment| segment.marker != EOI);
        let (scan_header, at) = loop {
            let MarkerSegment { marker, body, range } =
                all.next().ok_or("the JPEG is truncated or damaged: it ends before its image data")?;
            if state.read(marker, body)? {
                pixel_segments.push(range.clone());
            }
            if marker == SOS {
                break (body, range.end);
            }
        };
        let (process, frame) = state.frame.ok_or("the JPEG is damaged: it has no frame header")?;
        let size = [be16(&frame[1..]), be16(&frame[3..])];
        if size[0] == 0 && size[1] > 0 {
            return Err("the file is a JPEG that gives its height after its data (in a DNL marker), which cannot be decoded; convert it".into());
        }
        if size.contains(&0) {
            return Err(format!("the JPEG's header gives its size as {} x {} pixels", size[0], size[1]));
        }
        // A file that was cut short has no end marker, so it never reaches the kernels.
        let end = memchr::memrchr_iter(EOI, &file[at..]).find(|&end| end > 0 && file[at + end - 1] == 0xFF);
        let is_sequential_huffman = matches!(process, SOF_BASELINE | SOF_EXTENDED);
        let scan = end.filter(|&end| end < MAX_SCAN && is_sequential_huffman).map(|end| at..at + end + 1);
        let baseline = scan.and_then(|scan| state.baseline(size, frame, scan_header, scan));
        Ok(Self {
            file,
            size,
            components: frame[5].into(),
            exif: state.exif,
            xmp: state.xmp,
            progressive: matches!(process, SOF_PROGRESSIVE | SOF_PROGRESSIVE_ARITHMETIC),
            arithmetic: matches!(process, SOF_ARITHMETIC | SOF_PROGRESSIVE_ARITHMETIC),
            baseline,
            pixel_segments,
            scan_start: at,
        })
    }
}

impl<'a> HeaderState<'a> {
    /// Reads one marker segment, and tells whether the segment affects the pixels.
    fn read(&mut self, marker: u8, body: &'a [u8]) -> Result<bool, String> {
        let unsupported = |what: &str| {
            Err(format!("the file is {what}, which cannot be decoded; convert it to baseline JPEG"))
        };
        match marker {
            SOF_BASELINE | SOF_EXTENDED | SOF_PROGRESSIVE | SOF_ARITHMETIC | SOF_PROGRESSIVE_ARITHMETIC => {
                match body {
                    _ if self.frame.is_some() => {
                        return Err("the JPEG is damaged: it has two frame headers".into());
                    }
                    [8, _, _, _, _, _, ..] => self.frame = Some((marker, body)),
                    [bits, _, _, _, _, _, ..] => return unsupported(&format!("a {bits}-bit JPEG")),
                    _ => return Err("the JPEG is damaged: its frame header is too short".into()),
                }
            }
            0xC3 | 0xCB => return unsupported("a lossless JPEG"),
            0xC5..=0xC7 | 0xCD..=0xCF => return unsupported("a hierarchical JPEG"),
            SOF_LS => return unsupported("a JPEG-LS image"),
            DQT => self.has_malformed_segment |= self.read_quantization(body).is_none(),
            DHT => self.has_malformed_segment |= self.read_codes(body).is_none(),
            DRI if body.len() == 2 => self.restart_interval = be16(body) as u32,
            DRI => self.has_malformed_segment = true,
            SOS | DAC => {}
            APP0 if body.len() >= 14 && body.starts_with(b"JFIF\0") => self.jfif = true,
            APP14 if body.len() >= 12 && body.starts_with(b"Adobe") => self.adobe_transform = Some(body[11]),
            APP1 => {
                self.exif = self.exif.or(body.strip_prefix(b"Exif\0\0"));
                self.xmp = body.strip_prefix(b"http://ns.adobe.com/xap/1.0/\0").or(self.xmp);
                return Ok(false);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read_quantization(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&id, rest)) = body.split_first() {
            let (table, rest) = rest.split_at_checked(*[64, 128].get(usize::from(id >> 4))?)?;
            *self.quantization.get_mut(usize::from(id & 15))? = Some(table);
            body = rest;
        }
        Some(())
    }

    fn read_codes(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&id, rest)) = body.split_first() {
            let symbols: usize = rest.get(..16)?.iter().copied().map(usize::from).sum();
            let (code, rest) = rest.split_at_checked(16 + symbols)?;
            *self.codes.get_mut(usize::from(id >> 4))?.get_mut(usize::from(id & 15))? = Some(code);
            body = rest;
        }
        Some(())
    }

    /// Describes the file for our own code, or gives `None` if that code does not take such a file.
    fn baseline(
        &self,
        size: [usize; 2],
        frame: &[u8],
        scan_header: &[u8],
        scan: Range<usize>,
    ) -> Option<Baseline<'a>> {
        let (frame_components, []) = frame[6..].as_chunks::<3>() else { return None };
        let [count, selectors @ .., 0, 63, 0] = scan_header else { return None };
        let (selectors, []) = selectors.as_chunks::<2>() else { return None };
        if self.has_malformed_segment
            || [frame[5], *count].map(usize::from) != [frame_components.len(); 2]
            || selectors.len() != frame_components.len()
        {
            return None;
        }
        let sampling = match *frame_components {
            // A lone component's MCU is one block, whatever its sampling factors say.
            [[_, factors, _]]
                if [factors >> 4, factors & 15].iter().all(|factor| (1..=4).contains(factor)) =>
            {
                [1, 1]
            }
            [[y, factors @ (0x11 | 0x12 | 0x21 | 0x22), _], [cb, 0x11, _], [cr, 0x11, _]]
                if self.is_ycbcr([y, cb, cr]) =>
            {
                [factors & 15, factors >> 4].map(u32::from)
            }
            _ => return None,
        };

        let code = |class: usize, number: u8| {
            HuffmanCode::new(class == 1, (*self.codes[class].get(usize::from(number))?)?)
        };
        let mut components = Vec::with_capacity(frame_components.len());
        for (&[id, _, quantization], &[selected, tables]) in frame_components.iter().zip(selectors) {
            let codes = [code(0, tables >> 4)?, code(1, tables & 15)?];
            let quantization =
                (*self.quantization.get(usize::from(quantization))?).filter(|_| selected == id)?;
            components.push(Component { quantization, codes });
        }
        let baseline = Baseline { size, sampling, components, restart_interval: self.restart_interval, scan };
        // Every block takes at least two bits. This check keeps a false size in the header from sizing any
        // buffer.
        (baseline.blocks() / 4 <= baseline.scan.len()).then_some(baseline)
    }

    /// libjpeg's guess at the color space of three components with these ids.
    fn is_ycbcr(&self, ids: [u8; 3]) -> bool {
        self.jfif || self.adobe_transform.map_or(ids != *b"RGB", |transform| transform != 0)
    }
}
