//! MP4 and MOV. `mp4-atom` parses the tables. The boxes around them are walked here, so that nothing in
//! another track or in the metadata can keep a video from being read.

use std::iter::repeat_n;
use std::ops::Range;

use forebay_core::video::Codec;
use mp4_atom::{Co64, Ctts, Elst, Matrix, Mdhd, Mvhd, Stco, Stsc, Stss, Stsz, StszSamples, Stts, Tkhd};

use super::boxes::{Body, Kind, damaged, header};
use super::fragments::Fragments;
use super::track::{
    MAX_FRAMES, Sample, Track, changed_encoding, joined_files, no_video_track, odd_rotation, too_many_frames,
    unknown_codec,
};
use crate::codecs::video::file::{Fault, Scanner};
use crate::pixels::ColorSpace;

/// The most bytes of the box that describes all tracks, or a fragment.
const MAX_HEADER_BOX: u64 = 256 << 20;
/// The bytes of a video's description before the boxes inside it.
const VISUAL_FIELDS: usize = 78;

pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Track, Fault> {
    let (mut at, end) = (0, scanner.file.size());
    let mut found: Option<(Track, Option<Fragments>)> = None;
    while let Some((kind, header, size)) = header(scanner.up_to(at, 16)?, end - at) {
        if found.is_none() && size > end - at && &kind != b"moov" {
            break;
        }
        scanner.file.check_reaches(at.saturating_add(size))?;
        if matches!(&kind, b"moov" | b"moof") {
            if size > MAX_HEADER_BOX {
                return Err(
                    format!("its headers have {size} bytes, above the limit of {MAX_HEADER_BOX}").into()
                );
            }
            let body = Body(scanner.exactly(at + header, size - header)?);
            match (&kind, &mut found) {
                (b"moov", None) => found = Some(read_movie(body)?),
                (b"moov", Some(_)) => return Err(joined_files()),
                (b"moof", Some((track, Some(fragments)))) => fragments.add(body, at, track)?,
                _ => {}
            }
        }
        at += size;
        if let Some((_, None)) = found {
            break;
        }
    }
    match found {
        // Whatever follows a damaged header may be further fragments.
        Some((_, Some(_))) if at < end => Err(damaged(b"moof")),
        Some((track, _)) => Ok(track),
        None => {
            Err("it has no moov box, which lists the frames: the file is cut short, or was never finished"
                .into())
        }
    }
}

fn read_movie(movie: Body<'_>) -> Result<(Track, Option<Fragments>), Fault> {
    let is_video = |track: &Body<'_>| {
        let handler = track.child(b"mdia").and_then(|media| media.child(b"hdlr"));
        handler.is_ok_and(|handler| handler.0.get(8..12) == Some(b"vide"))
    };
    let track = movie.all(b"trak")?.into_iter().find(is_video).ok_or_else(no_video_track)?;
    let (media, movie_header, track_header) =
        (track.child(b"mdia")?, movie.parse_child::<Mvhd>()?, track.parse_child::<Tkhd>()?);
    let tables = media.child(b"minf")?.child(b"stbl")?;
    let ticks_per_second = media.parse_child::<Mdhd>()?.timescale;
    if ticks_per_second == 0 {
        return Err(damaged(b"mdhd"));
    }
    let (codec, config, color) = describe(tables.child(b"stsd")?)?;
    let (samples, durations) = list_samples(tables)?;
    let fragments = movie.optional(b"mvex")?;
    let fragments = fragments
        .map(|extends| Fragments::new(extends, track_header.track_id, durations.total))
        .transpose()?;
    let list = track.optional(b"edts")?.map(Body::parse_optional::<Elst>).transpose()?.flatten();
    let edits =
        edits(&list.unwrap_or_default(), [ticks_per_second, movie_header.timescale], fragments.is_some())?;
    let track = Track {
        codec,
        config,
        samples,
        ticks_per_second: ticks_per_second.into(),
        edits,
        last_duration: durations.last,
        orientation: orientation(&track_header.matrix, &movie_header.matrix)?,
        color,
    };
    Ok((track, fragments))
}

/// The codec, its configuration record and the colors, from the track's first description.
fn describe(descriptions: Body<'_>) -> Result<(Codec, Vec<u8>, ColorSpace), Fault> {
    let entries = Body(descriptions.0.get(8..).unwrap_or_default()).children()?;
    let (kind, entry) = entries.first().ok_or_else(|| damaged(b"stsd"))?;
    let (codec, config): (_, &Kind) = match kind {
        b"avc1" | b"avc3" | b"dva1" | b"dvav" => (Codec::H264, b"avcC"),
        b"hvc1" | b"hev1" | b"dvh1" | b"dvhe" => (Codec::Hevc, b"hvcC"),
        b"vp08" => (Codec::Vp8, b"vpcC"),
        b"vp09" => (Codec::Vp9, b"vpcC"),
        b"av01" => (Codec::Av1, b"av1C"),
        b"encv" | b"drmi" => return Err("the video is encrypted".into()),
        _ => return Err(unknown_codec(&codec_name(kind, *entry))),
    };
    let boxes = Body(entry.0.get(VISUAL_FIELDS..).unwrap_or_default());
    let config = boxes.child(config)?.0;
    let color = boxes.all(b"colr")?.iter().find_map(|color| match *color.0 {
        [b'n', b'c', b'l', b'x' | b'c', _, _, _, _, 0, matrix, ref range @ ..] => {
            Some(ColorSpace::new(matrix, range.first().map(|range| range >> 7 == 1)))
        }
        _ => None,
    });
    Ok((codec, config.to_vec(), color.unwrap_or_default()))
}

fn codec_name(kind: &Kind, entry: Body<'_>) -> String {
    // `mp4v` stands for several codecs. Its descriptor with the tag 4 has a length of 1 to 4 bytes, and then
    // says which.
    let object_type = || {
        let descriptors = Body(entry.0.get(VISUAL_FIELDS..)?).child(b"esds").ok()?.0.get(5..)?;
        let after_length = |bytes: &'_ [u8]| bytes.iter().position(|byte| byte >> 7 == 0).map(|at| at + 1);
        let decoder = descriptors.get(after_length(descriptors)? + 4..)?;
        decoder.get(after_length(decoder)?).copied()
    };
    let name = match (kind, object_type()) {
        (b"mp4v", Some(0x60..=0x65)) | (b"m2v1" | b"mp2v", _) => "MPEG-2",
        (b"mp4v", Some(0x6A)) => "MPEG-1",
        (b"mp4v", Some(0x6C)) | (b"jpeg" | b"mjpa" | b"mjpb", _) => "Motion JPEG",
        (b"mp4v", _) => "MPEG-4 Part 2",
        (b"s263" | b"h263", _) => "H.263",
        (b"vvc1" | b"vvi1", _) => "VVC",
        ([b'a', b'p', b'c' | b'4', _], _) => "ProRes",
        _ => return format!("\"{}\"", kind.escape_ascii()),
    };
    format!("{name} ({})", kind.escape_ascii())
}

/// In ticks.
#[derive(Default)]
struct Durations {
    total: i64,
    last: i64,
}

fn list_samples(tables: Body<'_>) -> Result<(Vec<Sample>, Durations), Fault> {
    let sizes = match tables.parse_child::<Stsz>()?.samples {
        StszSamples::Different { sizes } if sizes.len() <= MAX_FRAMES => sizes,
        StszSamples::Identical { count, size } if count as usize <= MAX_FRAMES => vec![size; count as usize],
        _ => return Err(too_many_frames()),
    };
    let check_count = |count: u64, what: &str| match count == sizes.len() as u64 {
        true => Ok(()),
        false => Err(format!(
            "its frame count is false: it has sizes for {} frames, but {what} for {count}",
            sizes.len()
        )),
    };
    let (steps, shifts) =
        (tables.parse_child::<Stts>()?.entries, tables.parse_optional::<Ctts>()?.unwrap_or_default());
    check_count(steps.iter().map(|run| u64::from(run.sample_count)).sum(), "times")?;
    if !shifts.entries.is_empty() {
        check_count(shifts.entries.iter().map(|run| u64::from(run.sample_count)).sum(), "an order")?;
    }
    let chunks = chunks(tables)?;
    check_count(chunks.iter().map(|&(_, count)| u64::from(count)).sum(), "places")?;

    // Writers put negative numbers into both tables, whatever their version.
    let steps =
        steps.iter().flat_map(|run| repeat_n(i64::from(run.sample_delta as i32), run.sample_count as usize));
    let shifts = (shifts.entries.iter())
        .flat_map(|run| repeat_n(i64::from(run.sample_offset as i32), run.sample_count as usize))
        .chain(std::iter::repeat(0));
    let starts =
        chunks.iter().flat_map(|&(start, count)| (0..count).map(move |at| (at == 0).then_some(start)));
    let keys = tables.parse_optional::<Stss>()?;
    let (mut samples, mut durations, mut next) = (Vec::with_capacity(sizes.len()), Durations::default(), 0);
    for (((&size, step), shift), start) in sizes.iter().zip(steps).zip(shifts).zip(starts) {
        let (offset, time) = (start.unwrap_or(next), durations.total + shift);
        samples.push(Sample { offset, time, tie: 0, size, is_key: keys.is_none(), has_picture: true });
        (next, durations) =
            (offset.saturating_add(size.into()), Durations { total: durations.total + step, last: step });
    }
    for number in keys.iter().flat_map(|keys| &keys.entries) {
        samples.get_mut(number.wrapping_sub(1) as usize).into_iter().for_each(|sample| sample.is_key = true);
    }
    Ok((samples, durations))
}

/// The offset of each chunk of packets, and how many it has.
fn chunks(tables: Body<'_>) -> Result<Vec<(u64, u32)>, Fault> {
    let offsets = match tables.parse_optional::<Co64>()? {
        Some(wide) => wide.entries,
        None => tables.parse_child::<Stco>()?.entries.into_iter().map(u64::from).collect(),
    };
    let runs = tables.parse_child::<Stsc>()?.entries;
    if runs.iter().any(|run| run.sample_description_index != 1) {
        return Err(changed_encoding());
    }
    let count = |number: u32| runs[..runs.partition_point(|run| run.first_chunk <= number)].last();
    Ok((1..)
        .zip(offsets)
        .map(|(number, offset)| (offset, count(number).map_or(0, |run| run.samples_per_chunk)))
        .collect())
}

/// An edit's length is in the movie's ticks, and its start in the track's.
fn edits(
    list: &Elst,
    [track, movie]: [u32; 2],
    is_fragmented: bool,
) -> Result<Vec<(Range<i64>, i64)>, Fault> {
    const LONGEST: u128 = 1 << 60;
    let (mut edits, mut shown_at) = (Vec::new(), 0i64);
    for (at, edit) in list.entries.iter().enumerate() {
        let ticks = u128::from(edit.segment_duration) * u128::from(track) + u128::from(movie / 2);
        let mut length = ticks.checked_div(movie.into()).ok_or_else(|| damaged(b"mvhd"))?.min(LONGEST) as i64;
        // A writer of fragments does not know how many will follow.
        if at + 1 == list.entries.len() && (is_fragmented || (length == 0 && edits.is_empty())) {
            length = LONGEST as i64;
        }
        if let Some(start) = edit.media_time.map(|start| u128::from(start).min(LONGEST) as i64) {
            if (edit.media_rate.integer(), edit.media_rate.decimal()) != (1, 0) {
                return Err("its edit list changes the speed, which is not supported; convert it".into());
            }
            edits.push((start..start + length, shown_at));
        }
        shown_at = (shown_at + length).min(LONGEST as i64);
    }
    Ok(edits)
}

/// The EXIF orientation that the track's matrix and then the movie's come to.
fn orientation(track: &Matrix, movie: &Matrix) -> Result<u32, Fault> {
    let linear = |matrix: &Matrix| match [matrix.a, matrix.b, matrix.c, matrix.d] {
        [0, 0, 0, 0] => [1, 0, 0, 1],
        given => given.map(i128::from),
    };
    let ([a, b, c, d], [e, f, g, h]) = (linear(track), linear(movie));
    Ok(match [a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h].map(i128::signum) {
        [1, 0, 0, 1] => 1,
        [-1, 0, 0, 1] => 2,
        [-1, 0, 0, -1] => 3,
        [1, 0, 0, -1] => 4,
        [0, 1, 1, 0] => 5,
        [0, 1, -1, 0] => 6,
        [0, -1, -1, 0] => 7,
        [0, -1, 1, 0] => 8,
        _ => return Err(odd_rotation()),
    })
}
