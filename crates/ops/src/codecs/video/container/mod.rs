//! Lists the packets of a file's first video track.

mod boxes;
mod fragments;
mod matroska;
mod mp4;
mod track;

pub(super) use self::track::{MAX_FRAMES, Sample, Track, too_many_frames};
use super::file::{Fault, Scanner};
use crate::codecs::decoder::{ImageFormat, other_content};

enum Container {
    Mp4,
    Matroska,
    /// One that cannot be read, by its name.
    Other(&'static str),
}

fn container_of(file: &[u8]) -> Option<Container> {
    let has_packets = |first: usize, size: usize| (0..2).all(|at| file.get(first + at * size) == Some(&0x47));
    Some(match file {
        [0x1A, 0x45, 0xDF, 0xA3, ..] => Container::Matroska,
        [b'R', b'I', b'F', b'F', _, _, _, _, b'A', b'V', b'I', ..] => Container::Other("AVI"),
        [b'F', b'L', b'V', ..] => Container::Other("FLV"),
        [b'O', b'g', b'g', b'S', ..] => Container::Other("Ogg"),
        [b'D', b'K', b'I', b'F', ..] => Container::Other("IVF"),
        [0x30, 0x26, 0xB2, 0x75, ..] => Container::Other("ASF (WMV)"),
        [0x06, 0x0E, 0x2B, 0x34, ..] => Container::Other("MXF"),
        [0, 0, 1, 0xBA, ..] => Container::Other("MPEG-PS"),
        _ if matches!(file.get(4..11), Some(b"ftypavi" | b"ftyphei" | b"ftypmif")) => return None,
        _ if matches!(
            file.get(4..8),
            Some(b"ftyp" | b"moov" | b"mdat" | b"free" | b"skip" | b"wide" | b"styp")
        ) =>
        {
            Container::Mp4
        }
        [0, 0, 0, 1, ..] | [0, 0, 1, ..] => Container::Other("none: it is a raw stream"),
        _ if ImageFormat::of(file).is_ok() => return None,
        _ if has_packets(0, 188) || has_packets(4, 192) => Container::Other("MPEG-TS"),
        _ => return None,
    })
}

/// Whether a file starts as a video does, be it one that can be decoded or not.
#[doc(hidden)]
pub fn is_video(file: &[u8]) -> bool {
    container_of(file).is_some()
}

pub(super) fn read_track(scanner: &mut Scanner<'_>) -> Result<Track, Fault> {
    let start = scanner.up_to(0, 256)?;
    Err(Fault::File(match (container_of(start), ImageFormat::of(start)) {
        (Some(Container::Mp4), _) => return mp4::read(scanner),
        (Some(Container::Matroska), _) => return matroska::read(scanner),
        (Some(Container::Other(name)), _) => format!(
            "its container is {name}, and only MP4, MOV, Matroska and WebM can be read; convert it, as with \
             `ffmpeg -i FILE new.mp4`"
        ),
        (None, Ok(format)) => format!("the file is a {format} image, not a video; use decode_image"),
        (None, Err(_)) => other_content(start, "a video"),
    }))
}
