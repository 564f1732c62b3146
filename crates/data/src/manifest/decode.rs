//! Decodes a manifest's bytes into text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::line_error;

/// Returns the text, with all line endings turned into line feeds. Without an `encoding`, the file must be
/// UTF-8 or have a byte order mark. A large file that is not text is refused before much of it is read.
pub(super) fn decode(
    file: impl Read,
    encoding: Option<&'static Encoding>,
    max_line_length: usize,
) -> io::Result<String> {
    let mut file = BufReader::new(file);
    if file.fill_buf()?.starts_with(b"\x1f\x8b") {
        let why =
            "it is compressed with gzip; unpack it, or have the server send it without Content-Encoding";
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    let encoding = encoding.filter(|&encoding| encoding != UTF_8);
    let decoded = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(encoding.is_none())
        .strip_bom(true)
        .build(file);
    let (mut bytes, mut line_start, mut previous) = (Vec::new(), 0, 0);
    for byte in BufReader::new(decoded).bytes() {
        let byte = byte?;
        match byte {
            b'\n' if previous == b'\r' => {}
            b'\n' | b'\r' => {
                bytes.push(b'\n');
                line_start = bytes.len();
            }
            0 => {
                let why = "the file is not text in UTF-8; save it as CSV, or if it is UTF-16, give encoding=";
                return Err(error_after(&bytes, why));
            }
            _ if bytes.len() - line_start == max_line_length => {
                let why = format!(
                    "it has more than {max_line_length} bytes; raise max_line_length if that is real"
                );
                return Err(error_after(&bytes, why));
            }
            _ => bytes.push(byte),
        }
        previous = byte;
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let why =
            "it is not UTF-8; save the file as UTF-8, or name its encoding, as in encoding=\"windows-1252\"";
        error_after(&error.as_bytes()[..error.utf8_error().valid_up_to()], why)
    })?;
    match encoding.and_then(|encoding| Some((encoding.name(), text.find(char::REPLACEMENT_CHARACTER)?))) {
        Some((name, at)) => {
            Err(error_after(&text.as_bytes()[..at], format!("it is not {name}; give another encoding=")))
        }
        None => Ok(text),
    }
}

/// An error on the line that follows the text `before`.
fn error_after(before: &[u8], why: impl std::fmt::Display) -> io::Error {
    line_error(before.iter().filter(|&&byte| byte == b'\n').count() + 1, why)
}
