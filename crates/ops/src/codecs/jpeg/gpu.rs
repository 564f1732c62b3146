//! Queues the JPEG kernels for a batch, in the order that the [module above](super) lists.

use forebay_core::backend::Region;
use forebay_core::{Binding, Buffer, MemoryKind, Result, Stream, TensorList};

use super::descriptor::{Image, ScratchSizes};
use super::header::Baseline;
use super::huffman::{ComponentTables, MAX_COMPONENTS};
use super::kernels::{BLOCKS, COLOR, COUNT, INDEX, STITCH, SYNC, TABLES, UNSTUFF};
use super::scan::BlockStart;
use super::sync::{Span, TILE_SPANS};
use super::{blocks, color, unstuff};
use crate::kernels::launch::{Offsets, Upload};
use crate::pixels::View;

/// One image to decode: a view of the file that is sample `row`, and the byte offset that its pixels go to.
pub(crate) struct GpuImage<'a> {
    pub(crate) baseline: &'a Baseline<'a>,
    pub(crate) view: View,
    pub(crate) row: usize,
    pub(crate) to: u32,
}

impl Baseline<'_> {
    /// The bytes of all scratch that the kernels need, the uploaded file included.
    pub(crate) fn gpu_scratch(&self, view: &View) -> usize {
        let ScratchSizes { bits, segment_ends, spans, index, planes } =
            self.describe_without_tables(*view).scratch_sizes();
        let fixed = size_of::<Image>() + MAX_COMPONENTS * size_of::<ComponentTables>();
        self.scan.end
            + bits
            + 4 * segment_ends
            + spans * size_of::<Span>()
            + index * size_of::<BlockStart>()
            + planes
            + fixed
    }
}

fn read(buffer: &Buffer) -> Binding<'_> {
    Binding::read(buffer)
}

fn write(buffer: &mut Buffer) -> Binding<'_> {
    Binding::write(buffer)
}

/// Uploads the requested files, and gives the offset of each. Files that are adjacent on the host share a
/// copy.
fn upload_files(
    stream: &mut Stream,
    files: &TensorList,
    requests: &[GpuImage<'_>],
) -> Result<(Buffer, Vec<usize>)> {
    let mut places: Vec<_> =
        requests.iter().enumerate().map(|(at, request)| (files.place(request.row), at)).collect();
    places.sort_by_key(|((buffer, range), _)| (*buffer, range.start));
    let mut regions = vec![Vec::<Region>::new(); files.buffers().len()];
    let (mut offsets, mut len) = (vec![0; requests.len()], 0);
    for ((buffer, range), at) in places {
        let needed = requests[at].baseline.scan.end;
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

/// Queues the decoding of `requests` into `pixels`. Gives a host buffer that will hold a `u32` status for
/// each request. With status 0 the kernels write the image's pixels, and with any other they write none.
pub(crate) fn queue(
    stream: &mut Stream,
    files: &TensorList,
    requests: &[GpuImage<'_>],
    pixels: Binding<'_>,
) -> Result<Buffer> {
    let (files, file_offsets) = upload_files(stream, files, requests)?;
    let [mut bits, mut segment_ends, mut spans, mut index, mut planes] = <[Offsets; 5]>::default();
    let describe = |(request, file_offset): (&GpuImage<'_>, usize)| {
        let image = request.baseline.describe(request.view);
        let sizes = image.scratch_sizes();
        Image {
            scan_begin: (file_offset + request.baseline.scan.start) as u32,
            scan_end: (file_offset + request.baseline.scan.end) as u32,
            bits_offset: bits.take(sizes.bits),
            ends_offset: segment_ends.take(sizes.segment_ends),
            spans_offset: spans.take(sizes.spans),
            index_offset: index.take(sizes.index),
            planes_offset: planes.take(sizes.planes),
            pixels_offset: request.to,
            ..image
        }
    };
    let images: Vec<Image> = requests.iter().zip(file_offsets).map(describe).collect();

    let mut upload = Upload::default();
    let sections = upload.push_grid(images.iter().map(unstuff::sections));
    let span_tiles = upload
        .push_grid(images.iter().map(|image| (image.scratch_sizes().spans as u32).div_ceil(TILE_SPANS)));
    let block_tiles = upload.push_grid(images.iter().map(blocks::tiles));
    let pixel_tiles =
        upload.push_grid(images.iter().map(|image| image.view.pixels().div_ceil(color::TILE_PIXELS) as u32));
    let images = upload.push(&images);
    let uploaded = upload.send(stream)?;
    let images = || images.bind(&uploaded);
    let samples = requests.len() as u32;

    let mut tables = stream.allocate(requests.len() * MAX_COMPONENTS * size_of::<ComponentTables>())?;
    let mut status = stream.allocate(requests.len() * 4)?;
    stream.launch(
        &TABLES,
        samples * MAX_COMPONENTS as u32,
        &(),
        &[images(), write(&mut tables), write(&mut status)],
    )?;

    let mut counts = stream.allocate(sections.tiles as usize * 4)?;
    let (mut bits, mut segment_ends) =
        (stream.allocate(bits.end())?, stream.allocate(segment_ends.end() * 4)?);
    let first_tiles = || sections.first_tiles.bind(&uploaded);
    stream.launch(
        &COUNT,
        sections.tiles,
        &samples,
        &[images(), first_tiles(), read(&files), write(&mut counts)],
    )?;
    let bindings = [
        images(),
        first_tiles(),
        read(&files),
        read(&counts),
        write(&mut bits),
        write(&mut segment_ends),
        write(&mut status),
    ];
    stream.launch(&UNSTUFF, sections.tiles, &samples, &bindings)?;
    drop((files, counts));

    let mut spans = stream.allocate(spans.end() * size_of::<Span>())?;
    let mut index = stream.allocate(index.end() * size_of::<BlockStart>())?;
    let first_tiles = || span_tiles.first_tiles.bind(&uploaded);
    let bindings = [
        images(),
        read(&tables),
        read(&bits),
        read(&segment_ends),
        first_tiles(),
        write(&mut status),
        write(&mut spans),
    ];
    stream.launch(&SYNC, span_tiles.tiles, &samples, &bindings)?;
    let bindings =
        [images(), read(&tables), read(&bits), read(&segment_ends), write(&mut spans), write(&mut status)];
    stream.launch(&STITCH, samples, &(), &bindings)?;
    let bindings = [
        images(),
        read(&tables),
        read(&bits),
        read(&segment_ends),
        first_tiles(),
        read(&spans),
        write(&mut index),
        write(&mut status),
    ];
    stream.launch(&INDEX, span_tiles.tiles, &samples, &bindings)?;
    // The status is final here, so the lane can read it while the last two kernels run.
    let host_status = stream.duplicate(&status, MemoryKind::Pinned)?;

    let mut planes = stream.allocate(planes.end())?;
    let first_tiles = block_tiles.first_tiles.bind(&uploaded);
    let bindings =
        [images(), read(&tables), read(&bits), first_tiles, read(&index), read(&status), write(&mut planes)];
    stream.launch(&BLOCKS, block_tiles.tiles, &samples, &bindings)?;
    let bindings = [images(), pixel_tiles.first_tiles.bind(&uploaded), read(&planes), read(&status), pixels];
    stream.launch(&COLOR, pixel_tiles.tiles, &samples, &bindings)?;
    Ok(host_status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codecs::jpeg::descriptor::SPAN_BITS;
    use crate::codecs::jpeg::huffman::HuffmanCode;
    use crate::codecs::jpeg::scan::Tally;
    use crate::kernels::launch::mirror::assert_mirrored;

    #[test]
    fn descriptors_match_cuda() {
        let source = [
            include_str!("cuda/descriptor.cuh"),
            include_str!("cuda/scan.cuh"),
            include_str!("cuda/sync.cuh"),
        ]
        .concat();
        assert_mirrored::<View>(&source);
        assert_mirrored::<HuffmanCode>(&source);
        assert_mirrored::<Image>(&source);
        assert_mirrored::<Tally>(&source);
        assert_mirrored::<BlockStart>(&source);
        assert_mirrored::<Span>(&source);
        assert!(source.contains(&format!("SPAN_BITS = {SPAN_BITS},")));
        assert!(source.contains(&format!("TILE_SPANS = {TILE_SPANS},")));
    }
}
