//! Reads the marker segments before a JPEG's first scan, and decides whether the file is baseline.

use std::ops::Range;

use super::definitions::Definitions;
use super::huffman::HuffmanCode;
use super::markers::{
    APP0, APP1, APP14, DAC, DHT, DQT, DRI, EOI, MarkerSegment, MarkerSegments, SOF_ARITHMETIC, SOF_BASELINE,
    SOF_EXTENDED, SOF_LS, SOF_PROGRESSIVE, SOF_PROGRESSIVE_ARITHMETIC, SOS, be16,
};

/// The most bytes of a scan that can be decoded, as bit positions are counted in 32 bits.
pub(super) const MAX_SCAN: usize = 256 << 20;

/// A JPEG file whose header has been read.
pub(crate) struct Jpeg<'a> {
    pub(crate) file: &'a [u8],
    /// The stored height and width.
    pub(crate) size: [usize; 2],
    pub(crate) components: usize,
    /// The EXIF block, from its TIFF header on.
    pub(crate) exif: Option<&'a [u8]>,
    pub(crate) xmp: Option<&'a [u8]>,
    /// The body of the frame header.
    pub(super) frame: &'a [u8],
    /// Whether the first three components are luma and chroma, and not the colors themselves.
    pub(super) is_ycbcr: bool,
    pub(super) progressive: bool,
    pub(super) arithmetic: bool,
    /// Present when the kernels can take the file's components.
    pub(super) layout: Option<Layout>,
    /// Present when the file is also sequential, in one scan.
    pub(crate) baseline: Option<Baseline<'a>>,
    /// The marker segments that affect the pixels.
    pub(super) pixel_segments: Vec<Range<usize>>,
    /// The offset of the first scan's data.
    pub(super) scan_start: usize,
}

/// The shape of an 8-bit file in gray, or in YCbCr with 4:4:4, 4:2:2, 4:4:0 or 4:2:0.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) size: [usize; 2],
    /// The luma blocks down and across one MCU.
    pub(super) sampling: [u32; 2],
    pub(super) components: usize,
}

impl Layout {
    /// The MCUs down and across.
    pub(super) fn mcus(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.sampling[axis] as usize))
    }

    pub(super) fn mcu_blocks(&self) -> usize {
        (self.sampling[0] * self.sampling[1]) as usize + self.components - 1
    }

    pub(super) fn blocks(&self) -> usize {
        self.mcus()[0] * self.mcus()[1] * self.mcu_blocks()
    }
}

/// A sequential Huffman file in one scan.
pub(crate) struct Baseline<'a> {
    pub(super) layout: Layout,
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
    definitions: Definitions<'a>,
    jfif: bool,
    adobe_transform: Option<u8>,
    exif: Option<&'a [u8]>,
    xmp: Option<&'a [u8]>,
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
        let layout = state.layout(size, frame);
        let baseline =
            layout.zip(scan).and_then(|(layout, scan)| state.baseline(layout, frame, scan_header, scan));
        Ok(Self {
            file,
            size,
            components: frame[5].into(),
            exif: state.exif,
            xmp: state.xmp,
            frame,
            is_ycbcr: state.is_ycbcr(frame),
            progressive: matches!(process, SOF_PROGRESSIVE | SOF_PROGRESSIVE_ARITHMETIC),
            arithmetic: matches!(process, SOF_ARITHMETIC | SOF_PROGRESSIVE_ARITHMETIC),
            layout,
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
            DQT | DHT | DRI => self.has_malformed_segment |= self.definitions.read(marker, body).is_none(),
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

    fn layout(&self, size: [usize; 2], frame: &[u8]) -> Option<Layout> {
        let (frame_components, []) = frame[6..].as_chunks::<3>() else { return None };
        let sampling = match *frame_components {
            // A lone component's MCU is one block, whatever its sampling factors say.
            [[_, factors, _]]
                if [factors >> 4, factors & 15].iter().all(|factor| (1..=4).contains(factor)) =>
            {
                [1, 1]
            }
            [[_, factors @ (0x11 | 0x12 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]]
                if self.is_ycbcr(frame) =>
            {
                [factors & 15, factors >> 4].map(u32::from)
            }
            _ => return None,
        };
        let components = frame_components.len();
        (usize::from(frame[5]) == components).then_some(Layout { size, sampling, components })
    }

    /// Describes the file for the baseline kernels, or gives `None` if they do not take such a file.
    fn baseline(
        &self,
        layout: Layout,
        frame: &[u8],
        scan_header: &[u8],
        scan: Range<usize>,
    ) -> Option<Baseline<'a>> {
        let [count, selectors @ .., 0, 63, 0] = scan_header else { return None };
        let (selectors, []) = selectors.as_chunks::<2>() else { return None };
        if self.has_malformed_segment || [usize::from(*count), selectors.len()] != [layout.components; 2] {
            return None;
        }
        let definitions = &self.definitions;
        let mut components = Vec::with_capacity(layout.components);
        for (&[id, _, quantization], &[selected, tables]) in frame[6..].as_chunks().0.iter().zip(selectors) {
            let codes = [definitions.code(false, tables >> 4)?, definitions.code(true, tables & 15)?];
            let quantization = definitions.quantization(quantization).filter(|_| selected == id)?;
            components.push(Component { quantization, codes });
        }
        let baseline = Baseline { layout, components, restart_interval: definitions.restart_interval, scan };
        // Every block takes at least two bits. This check keeps a false size in the header from sizing any
        // buffer.
        (layout.blocks() / 4 <= baseline.scan.len()).then_some(baseline)
    }

    /// libjpeg's guess at the color space, from the header's segments and the components' ids.
    fn is_ycbcr(&self, frame: &[u8]) -> bool {
        let by_adobe = self.adobe_transform.map(|transform| transform != 0);
        match *frame[6..].as_chunks::<3>().0 {
            [[first, ..], [second, ..], [third, ..]] => {
                self.jfif || by_adobe.unwrap_or([first, second, third] != *b"RGB")
            }
            [_, _, _, _] => by_adobe.unwrap_or(false),
            _ => false,
        }
    }
}
