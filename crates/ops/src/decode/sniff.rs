//! Says what a file is, by its first bytes.

const OTHER_IMAGES: &[(usize, &[u8], &str)] = &[
    (0, b"\x89PNG\r\n\x1a\n", "PNG"),
    (8, b"WEBP", "WebP"),
    (0, b"GIF8", "GIF"),
    (0, b"BM", "BMP"),
    (0, b"II*\0", "TIFF"),
    (0, b"MM\0*", "TIFF"),
    (0, b"P5", "PNM"),
    (0, b"P6", "PNM"),
    (4, b"ftypavi", "AVIF"),
    (4, b"ftyphei", "HEIC"),
    (4, b"ftypmif1", "HEIF"),
    (4, b"jP  ", "JPEG 2000"),
    (0, b"\xff\x4f\xff\x51", "JPEG 2000"),
    (4, b"JXL ", "JPEG XL"),
    (0, b"\xff\x0a", "JPEG XL"),
];

const NOT_IMAGES: &[(&[u8], &str)] = &[
    (b"<!doctype html", "HTML"),
    (b"<html", "HTML"),
    (b"<", "XML or HTML"),
    (b"{", "JSON"),
    (b"%pdf", "a PDF document"),
    (b"pk\x03\x04", "a ZIP archive"),
    (b"\x1f\x8b", "gzip data"),
    (b"version https://git-lfs", "a Git LFS pointer"),
];

/// Passes a JPEG file, and names anything else.
pub(super) fn expect_jpeg(file: &[u8]) -> Result<(), String> {
    if file.starts_with(b"\xff\xd8") {
        return Ok(());
    }
    if file.is_empty() {
        return Err("the file is empty".into());
    }
    let has = |at: usize, magic| file.get(at..).is_some_and(|rest| rest.starts_with(magic));
    if let Some((.., format)) = OTHER_IMAGES.iter().find(|(at, magic, _)| has(*at, magic)) {
        return Err(format!("the file is a {format} image, and only JPEG can be decoded; convert it"));
    }
    let text = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file).trim_ascii_start();
    let opens_with =
        |magic: &[u8]| text.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic));
    Err(match NOT_IMAGES.iter().find(|(magic, _)| opens_with(magic)) {
        Some((_, what)) => format!("the file is {what}, not an image"),
        None => format!(
            "the file is in no known image format: it starts with \"{}\"",
            file[..file.len().min(12)].escape_ascii()
        ),
    })
}
