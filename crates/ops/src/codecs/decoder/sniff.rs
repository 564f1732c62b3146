//! Says what a file is, by its first bytes.

use std::fmt;

/// A format that `decode_image` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ImageFormat {
    /// JPEG with 8-bit DCT coding.
    Jpeg,
    /// PNG.
    Png,
    /// WebP, lossy or lossless.
    WebP,
    /// GIF.
    Gif,
    /// Windows bitmaps.
    Bmp,
    /// TIFF.
    Tiff,
    /// PBM, PGM, PPM and PAM.
    Pnm,
}

impl ImageFormat {
    /// Tells the format by the file's content. The error says what the file is instead.
    pub fn of(file: &[u8]) -> Result<Self, String> {
        match file {
            [0xFF, 0xD8, ..] => Ok(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Ok(Self::WebP),
            [b'G', b'I', b'F', b'8', ..] => Ok(Self::Gif),
            [b'B', b'M', ..] => Ok(Self::Bmp),
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Ok(Self::Tiff),
            [b'P', b'1'..=b'7', b' ' | b'\t' | b'\r' | b'\n' | b'#', ..] => Ok(Self::Pnm),
            _ => Err(describe_unsupported(file)),
        }
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["JPEG", "PNG", "WebP", "GIF", "BMP", "TIFF", "PNM"][*self as usize])
    }
}

/// Image formats that cannot be decoded: the offset of the magic bytes, those bytes, and the format's name.
const OTHER_IMAGES: &[(usize, &[u8], &str)] = &[
    (0, b"8BPS", "Photoshop"),
    (0, b"v/1\x01", "OpenEXR"),
    (0, b"#?RADIANCE", "Radiance HDR"),
    (0, b"qoif", "QOI"),
    (0, b"DDS ", "DDS"),
    (0, b"Pf\n", "PFM"),
    (0, b"PF\n", "PFM"),
    (128, b"DICM", "DICOM"),
    (4, b"ftypavi", "AVIF"),
    (4, b"ftyphei", "HEIC"),
    (4, b"ftypmif1", "HEIF"),
    (4, b"jP  ", "JPEG 2000"),
    (0, b"\xff\x4f\xff\x51", "JPEG 2000"),
    (4, b"JXL ", "JPEG XL"),
    (0, b"\xff\x0a", "JPEG XL"),
];

/// What else is often found in place of an image, by its first bytes in lower case.
const NOT_IMAGES: &[(&[u8], &str)] = &[
    (b"<!doctype html", "HTML"),
    (b"<html", "HTML"),
    (b"<svg", "an SVG drawing"),
    (b"\x93numpy", "a NumPy array"),
    (b"<", "XML or HTML"),
    (b"{", "JSON"),
    (b"%pdf", "a PDF document"),
    (b"pk\x03\x04", "a ZIP archive"),
    (b"\x1f\x8b", "gzip data"),
    (b"version https://git-lfs", "a Git LFS pointer"),
];

fn describe_unsupported(file: &[u8]) -> String {
    let has = |at: usize, magic| file.get(at..).is_some_and(|rest| rest.starts_with(magic));
    if let Some((.., format)) = OTHER_IMAGES.iter().find(|(at, magic, _)| has(*at, magic)) {
        return format!(
            "the file is in the format {format}, which cannot be decoded; convert it to JPEG or PNG"
        );
    }
    if has(4, b"ftyp") || has(0, b"\x1a\x45\xdf\xa3") {
        return "the file is a video, not an image; use decode_video".into();
    }
    other_content(file, "an image")
}

/// Says what a file is that is not what was `expected`.
pub(in crate::codecs) fn other_content(file: &[u8], expected: &str) -> String {
    if file.is_empty() {
        return "the file is empty".into();
    }
    let text = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file).trim_ascii_start();
    let opens_with =
        |magic: &[u8]| text.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic));
    match NOT_IMAGES.iter().find(|(magic, _)| opens_with(magic)) {
        Some((_, what)) => format!("the file is {what}, not {expected}"),
        None => format!(
            "the file is in no known {} format: it starts with \"{}\"",
            expected.rsplit(' ').next().unwrap_or_default(),
            file[..file.len().min(12)].escape_ascii()
        ),
    }
}
