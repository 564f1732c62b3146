//! Queues the JPEG kernels for a batch.

use forebay_core::backend::Region;
use forebay_core::{Binding, Buffer, MemoryKind, Result, Stream, TensorList};

use super::header::Baseline;
use super::huffman::{self, MAX_COMPONENTS};
use super::image::Image;
use super::kernels::{BLOCKS, COLOR, COUNT, INDEX, STITCH, SYNC, TABLES, UNSTUFF};
use super::scan::BlockStart;
use super::sync::{Span, TILE_SPANS};
use super::{blocks, color, unstuff};
use crate::kernels::launch::{Offsets, Upload};
use crate::pixels::View;

/// A view of the file that is sample `row`, and the byte offset that its pixels go to.
pub(crate) struct GpuJob<'a> {
    pub(crate) baseline: &'a Baseline<'a>,
    pub(crate) view: View,
    pub(crate) row: usize,
    pub(crate) to: u32,
}

fn read(buffer: &Buffer) -> Binding<'_> {
    Binding::read(buffer)
}

fn write(buffer: &mut Buffer) -> Binding<'_> {
    Binding::write(buffer)
}

/// Uploads the jobs' files, and gives the offset of each. Neighbours in a buffer go in one copy.
fn upload_files(
    stream: &mut Stream,
    files: &TensorList,
    jobs: &[GpuJob<'_>],
) -> Result<(Buffer, Vec<usize>)> {
    let mut places: Vec<_> = jobs.iter().enumerate().map(|(at, job)| (files.place(job.row), at)).collect();
    places.sort_by_key(|((buffer, range), _)| (*buffer, range.start));
    let mut regions = vec![Vec::<Region>::new(); files.buffers().len()];
    let (mut offsets, mut len) = (vec![0; jobs.len()], 0);
    for ((buffer, range), at) in places {
        let needed = jobs[at].baseline.scan.end;
        offsets[at] = len;
        match regions[buffer].last_mut() {
            Some(last) if last.from + last.len == range.start => last.len += needed,
            _ => regions[buffer].push(Region { from: range.start, to: len, len: needed }),
        }
        len += needed;
    }
    // The kernels load aligned groups of 16 bytes.
    let mut uploaded = stream.allocate(len.next_multiple_of(16))?;
    for (buffer, regions) in files.buffers().iter().zip(&regions) {
        stream.copy(buffer, &mut uploaded, regions)?;
    }
    Ok((uploaded, offsets))
}

/// Queues the decoding of `jobs` into `pixels`. Gives a host buffer that will hold a `u32` for each
/// job: 0 if its pixels are being written, or else why they are not.
pub(crate) fn queue(
    stream: &mut Stream,
    files: &TensorList,
    jobs: &[GpuJob<'_>],
    pixels: Binding<'_>,
) -> Result<Buffer> {
    let (files, file_offsets) = upload_files(stream, files, jobs)?;
    let [mut bits, mut ends, mut spans, mut index, mut planes] = <[Offsets; 5]>::default();
    let describe = |(job, file_at): (&GpuJob<'_>, usize)| {
        let image = job.baseline.describe(job.view);
        let needs = image.needs();
        Image {
            scan_begin: (file_at + job.baseline.scan.start) as u32,
            scan_end: (file_at + job.baseline.scan.end) as u32,
            bits_at: bits.take(needs.bits),
            ends_at: ends.take(needs.ends),
            spans_at: spans.take(needs.spans),
            index_at: index.take(needs.index),
            planes_at: planes.take(needs.planes),
            pixels_at: job.to,
            ..image
        }
    };
    let images: Vec<Image> = jobs.iter().zip(file_offsets).map(describe).collect();

    let mut upload = Upload::default();
    let chunks = upload.push_grid(images.iter().map(unstuff::chunks));
    let walks =
        upload.push_grid(images.iter().map(|image| (image.needs().spans as u32).div_ceil(TILE_SPANS)));
    let transforms = upload.push_grid(images.iter().map(blocks::tiles));
    let conversions =
        upload.push_grid(images.iter().map(|image| image.view.pixels().div_ceil(color::TILE_PIXELS) as u32));
    let images = upload.push(&images);
    let uploaded = upload.send(stream)?;
    let images = || images.bind(&uploaded);
    let samples = jobs.len() as u32;

    let mut codes = stream.allocate(jobs.len() * MAX_COMPONENTS * size_of::<huffman::Tables>())?;
    let mut status = stream.allocate(jobs.len() * 4)?;
    stream.launch(
        &TABLES,
        samples * MAX_COMPONENTS as u32,
        &(),
        &[images(), write(&mut codes), write(&mut status)],
    )?;

    let mut counts = stream.allocate(chunks.tiles as usize * 4)?;
    let (mut bits, mut ends) = (stream.allocate(bits.end())?, stream.allocate(ends.end() * 4)?);
    let first_tiles = || chunks.first_tiles.bind(&uploaded);
    stream.launch(
        &COUNT,
        chunks.tiles,
        &samples,
        &[images(), first_tiles(), read(&files), write(&mut counts)],
    )?;
    let bindings = [
        images(),
        first_tiles(),
        read(&files),
        read(&counts),
        write(&mut bits),
        write(&mut ends),
        write(&mut status),
    ];
    stream.launch(&UNSTUFF, chunks.tiles, &samples, &bindings)?;
    drop((files, counts));

    let mut spans = stream.allocate(spans.end() * size_of::<Span>())?;
    let mut index = stream.allocate(index.end() * size_of::<BlockStart>())?;
    let first_tiles = || walks.first_tiles.bind(&uploaded);
    let bindings = [
        images(),
        read(&codes),
        read(&bits),
        read(&ends),
        first_tiles(),
        write(&mut status),
        write(&mut spans),
    ];
    stream.launch(&SYNC, walks.tiles, &samples, &bindings)?;
    let bindings = [images(), read(&codes), read(&bits), read(&ends), write(&mut spans), write(&mut status)];
    stream.launch(&STITCH, samples, &(), &bindings)?;
    let bindings = [
        images(),
        read(&codes),
        read(&bits),
        read(&ends),
        first_tiles(),
        read(&spans),
        write(&mut index),
        write(&mut status),
    ];
    stream.launch(&INDEX, walks.tiles, &samples, &bindings)?;
    let verdicts = stream.duplicate(&status, MemoryKind::Pinned)?;

    let mut planes = stream.allocate(planes.end())?;
    let first_tiles = transforms.first_tiles.bind(&uploaded);
    let bindings =
        [images(), read(&codes), read(&bits), first_tiles, read(&index), read(&status), write(&mut planes)];
    stream.launch(&BLOCKS, transforms.tiles, &samples, &bindings)?;
    let bindings = [images(), conversions.first_tiles.bind(&uploaded), read(&planes), read(&status), pixels];
    stream.launch(&COLOR, conversions.tiles, &samples, &bindings)?;
    Ok(verdicts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = [include_str!("image.cuh"), include_str!("scan.cuh"), include_str!("sync.cuh")].concat();
        assert_mirrored::<View>(&source);
        assert_mirrored::<huffman::Code>(&source);
        assert_mirrored::<Image>(&source);
        assert_mirrored::<super::super::scan::Tally>(&source);
        assert_mirrored::<BlockStart>(&source);
        assert_mirrored::<Span>(&source);
        assert!(source.contains(&format!("SPAN_BITS = {},", super::super::sync::SPAN_BITS)));
        assert!(source.contains(&format!("TILE_SPANS = {TILE_SPANS},")));
    }
}
