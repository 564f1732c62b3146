//! Queues the JPEG kernels for a batch, in the order that the [module above](super) lists.

use forebay_core::backend::Region;
use forebay_core::{Binding, Buffer, MemoryKind, Result, Stream, TensorList};

use super::descriptor::{Image, ScratchSizes};
use super::header::Baseline;
use super::huffman::{CodeTable, ComponentTables, MAX_COMPONENTS};
use super::kernels::{
    ASSEMBLE, BLOCKS, CODE_TABLES, COLOR, COUNT, INDEX, STITCH, SYNC, TABLES, UNSTUFF, WALK,
};
use super::multi_scan::{MultiScan, MultiScanBatch};
use super::scan::BlockStart;
use super::sync::{Span, TILE_SPANS};
use super::unstuff::{ScanBatch, StuffedScan};
use super::{blocks, color};
use crate::kernels::launch::{Grid, Offsets, Upload, UploadPart};
use crate::pixels::View;

/// A file that the kernels can decode.
#[derive(Clone, Copy)]
pub(crate) enum GpuFile<'a> {
    Baseline(&'a Baseline<'a>),
    MultiScan(&'a MultiScan<'a>),
}

/// One image to decode: a view of the file that is sample `row`, and the byte offset that its pixels go to.
pub(crate) struct GpuImage<'a> {
    pub(crate) file: GpuFile<'a>,
    pub(crate) view: View,
    pub(crate) row: usize,
    pub(crate) to: u32,
}

impl GpuFile<'_> {
    /// The bytes at the start of the file that the kernels read.
    fn needed_len(self) -> usize {
        match self {
            Self::Baseline(file) => file.scan.end,
            Self::MultiScan(file) => file.needed_len(),
        }
    }

    /// The bytes of all scratch that the kernels need, the uploaded file included.
    pub(crate) fn scratch(self, view: View) -> usize {
        let (image, for_scans);
        match self {
            Self::Baseline(file) => {
                image = file.layout.describe(view);
                let ScratchSizes { bits, spans, index } = file.scratch_sizes(&image);
                for_scans = bits
                    + 4 * file.segments()
                    + spans * size_of::<Span>()
                    + index * size_of::<BlockStart>()
                    + size_of::<(StuffedScan, [ComponentTables; MAX_COMPONENTS])>();
            }
            Self::MultiScan(file) => {
                image = file.layout.describe(view);
                for_scans = file.scratch(&image);
            }
        }
        self.needed_len() + size_of::<Image>() + for_scans + image.planes_len()
    }

    /// Roughly the nanoseconds for which this one file keeps a kernel running. A baseline file spreads over the
    /// whole GPU, and counts as 0.
    pub(crate) fn serial_cost(self) -> usize {
        match self {
            Self::Baseline(_) => 0,
            Self::MultiScan(file) => file.walk_cost(),
        }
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
        let needed = requests[at].file.needed_len();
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

/// The descriptors of a batch, and the sizes of its scratch buffers.
#[derive(Default)]
struct Descriptors {
    images: Vec<Image>,
    stuffed: ScanBatch,
    multi_scan: MultiScanBatch,
    /// The tiles of `jpeg_sync` for each baseline image.
    span_tiles: Vec<u32>,
    spans: Offsets,
    index: Offsets,
    planes: Offsets,
}

impl Descriptors {
    fn add(&mut self, &GpuImage { file, view, to, .. }: &GpuImage<'_>, file_offset: usize) {
        let sample = self.images.len() as u32;
        let image = match file {
            GpuFile::Baseline(file) => {
                let image = file.describe(view);
                let sizes = file.scratch_sizes(&image);
                let bytes = file_offset + file.scan.start..file_offset + file.scan.end;
                let StuffedScan { bits_offset, ends_offset, .. } =
                    self.stuffed.add(sample, bytes, sizes.bits, file.segments());
                self.span_tiles.push((sizes.spans as u32).div_ceil(TILE_SPANS));
                let (spans_offset, index_offset) =
                    (self.spans.take(sizes.spans), self.index.take(sizes.index));
                Image { bits_offset, ends_offset, spans_offset, index_offset, ..image }
            }
            GpuFile::MultiScan(file) => {
                self.multi_scan.add(file, view, sample, file_offset, &mut self.stuffed)
            }
        };
        self.images.push(Image {
            planes_offset: self.planes.take(image.planes_len()),
            pixels_offset: to,
            ..image
        });
    }
}

/// The buffers that the kernels of both kinds of file use.
struct Shared {
    /// The descriptors and the grids.
    uploaded: Buffer,
    images: UploadPart,
    bits: Buffer,
    segment_ends: Buffer,
}

/// A batch whose blocks have been found, or soon will be.
pub(crate) struct Started {
    /// A host buffer that will hold a `u32` for each request. The kernels write the pixels of those with status 0.
    pub(crate) host_status: Buffer,
    status: Buffer,
    shared: Shared,
    baseline: Option<Indexed>,
    multi_scan: Option<Indexed>,
    scans: UploadPart,
    planes_len: usize,
    block_tiles: Grid,
    assembly_tiles: Grid,
    pixel_tiles: Grid,
}

/// Queues all kernels that can flag a file. Baseline files must come first in `requests`.
pub(crate) fn start(stream: &mut Stream, files: &TensorList, requests: &[GpuImage<'_>]) -> Result<Started> {
    let (files, file_offsets) = upload_files(stream, files, requests)?;
    let mut batch = Descriptors { images: Vec::with_capacity(requests.len()), ..Descriptors::default() };
    requests.iter().zip(file_offsets).for_each(|(request, file_offset)| batch.add(request, file_offset));
    let (baselines, chains) = (batch.span_tiles.len(), batch.multi_scan.chains());
    assert!(batch.images[..baselines].iter().all(|image| image.scans == 0), "baseline files come first");

    let mut upload = Upload::default();
    let sections = upload.push_grid(batch.stuffed.scans.iter().map(StuffedScan::sections));
    let span_tiles = upload.push_grid(batch.span_tiles.iter().copied());
    let block_tiles = upload.push_grid(batch.images[..baselines].iter().map(blocks::tiles));
    let assembly_tiles = upload
        .push_grid(batch.images.iter().map(|image| if image.scans > 0 { blocks::tiles(image) } else { 0 }));
    let pixel_tiles = upload.push_grid(batch.images.iter().map(color::tiles));
    let (images, stuffed) = (upload.push(&batch.images), upload.push(&batch.stuffed.scans));
    let (codes, scans) = (upload.push(&batch.multi_scan.codes), upload.push(&batch.multi_scan.scans));
    let walked = (upload.push(&chains), chains.len() as u32);
    let uploaded = upload.send(stream)?;

    let mut status = stream.allocate(requests.len() * 4)?;
    let [bits, segment_ends] =
        unstuff(stream, &batch.stuffed, files, stuffed.bind(&uploaded), (&sections, &uploaded), &mut status)?;
    let shared = Shared { uploaded, images, bits, segment_ends };
    let baseline = (baselines > 0)
        .then(|| index_baseline(stream, &shared, &batch, &span_tiles, &mut status))
        .transpose()?;
    let multi_scan = (!chains.is_empty())
        .then(|| index_multi_scan(stream, &shared, &batch.multi_scan, &codes, &scans, walked, &mut status))
        .transpose()?;
    let host_status = stream.duplicate(&status, MemoryKind::Pinned)?;
    let planes_len = batch.planes.end();
    Ok(Started {
        host_status,
        status,
        shared,
        baseline,
        multi_scan,
        scans,
        planes_len,
        block_tiles,
        assembly_tiles,
        pixel_tiles,
    })
}

impl Started {
    /// Queues the kernels that make the pixels.
    pub(crate) fn finish(self, stream: &mut Stream, pixels: Binding<'_>) -> Result<()> {
        let (Shared { uploaded, images, bits, .. }, status) = (&self.shared, &self.status);
        let (images, first_tiles) = (|| images.bind(uploaded), |grid: &Grid| grid.first_tiles.bind(uploaded));
        let mut planes = stream.allocate(self.planes_len)?;
        if let Some(Indexed { tables, index }) = &self.baseline {
            let grid = &self.block_tiles;
            let bindings = [
                images(),
                read(tables),
                read(bits),
                first_tiles(grid),
                read(index),
                read(status),
                write(&mut planes),
            ];
            stream.launch(&BLOCKS, grid.tiles, &grid.samples, &bindings)?;
        }
        if let Some(Indexed { tables, index }) = &self.multi_scan {
            let grid = &self.assembly_tiles;
            let bindings = [
                images(),
                read(tables),
                read(bits),
                first_tiles(grid),
                self.scans.bind(uploaded),
                read(index),
                read(status),
                write(&mut planes),
            ];
            stream.launch(&ASSEMBLE, grid.tiles, &grid.samples, &bindings)?;
        }
        let grid = &self.pixel_tiles;
        let bindings = [images(), first_tiles(grid), read(&planes), read(status), pixels];
        stream.launch(&COLOR, grid.tiles, &grid.samples, &bindings)
    }
}

/// Clears the status and unstuffs all scans. Gives the bits and the ends of the segments.
fn unstuff(
    stream: &mut Stream,
    batch: &ScanBatch,
    files: Buffer,
    mut scans: Binding<'_>,
    (sections, uploaded): (&Grid, &Buffer),
    status: &mut Buffer,
) -> Result<[Buffer; 2]> {
    let mut counts = stream.allocate(sections.tiles as usize * 4)?;
    let mut bits = stream.allocate(batch.bits.end())?;
    let mut segment_ends = stream.allocate(batch.segment_ends.end() * 4)?;
    let (first_tiles, count) = (|| sections.first_tiles.bind(uploaded), sections.samples);
    let bindings = [scans.reborrow(), first_tiles(), read(&files), write(&mut counts), write(status)];
    stream.launch(&COUNT, sections.tiles, &count, &bindings)?;
    let bindings = [
        scans,
        first_tiles(),
        read(&files),
        read(&counts),
        write(&mut bits),
        write(&mut segment_ends),
        write(status),
    ];
    stream.launch(&UNSTUFF, sections.tiles, &count, &bindings)?;
    Ok([bits, segment_ends])
}

/// What it takes to decode each block of one kind of file by itself.
struct Indexed {
    tables: Buffer,
    index: Buffer,
}

fn index_baseline(
    stream: &mut Stream,
    Shared { uploaded, images, bits, segment_ends }: &Shared,
    batch: &Descriptors,
    span_tiles: &Grid,
    status: &mut Buffer,
) -> Result<Indexed> {
    let (images, first_tiles) = (|| images.bind(uploaded), || span_tiles.first_tiles.bind(uploaded));
    let samples = span_tiles.samples;
    let mut tables =
        stream.allocate(batch.span_tiles.len() * size_of::<[ComponentTables; MAX_COMPONENTS]>())?;
    stream.launch(&TABLES, samples * MAX_COMPONENTS as u32, &(), &[images(), write(&mut tables)])?;

    let mut spans = stream.allocate(batch.spans.end() * size_of::<Span>())?;
    let mut index = stream.allocate(batch.index.end() * size_of::<BlockStart>())?;
    let bindings = [
        images(),
        read(&tables),
        read(bits),
        read(segment_ends),
        first_tiles(),
        write(status),
        write(&mut spans),
    ];
    stream.launch(&SYNC, span_tiles.tiles, &samples, &bindings)?;
    let bindings =
        [images(), read(&tables), read(bits), read(segment_ends), write(&mut spans), write(status)];
    stream.launch(&STITCH, samples, &(), &bindings)?;
    let bindings = [
        images(),
        read(&tables),
        read(bits),
        read(segment_ends),
        first_tiles(),
        read(&spans),
        write(&mut index),
        write(status),
    ];
    stream.launch(&INDEX, span_tiles.tiles, &samples, &bindings)?;
    Ok(Indexed { tables, index })
}

fn index_multi_scan(
    stream: &mut Stream,
    Shared { uploaded, bits, segment_ends, .. }: &Shared,
    batch: &MultiScanBatch,
    codes: &UploadPart,
    scans: &UploadPart,
    (chains, chain_count): (UploadPart, u32),
    status: &mut Buffer,
) -> Result<Indexed> {
    let mut tables = stream.allocate(batch.codes.len() * size_of::<CodeTable>())?;
    stream.launch(
        &CODE_TABLES,
        batch.codes.len() as u32,
        &(),
        &[codes.bind(uploaded), write(&mut tables)],
    )?;
    let mut masks = stream.allocate(batch.masks.end().max(1) * size_of::<u64>())?;
    let mut index = stream.allocate(batch.index.end() * 4)?;
    let bindings = [
        chains.bind(uploaded),
        read(&tables),
        read(bits),
        scans.bind(uploaded),
        read(segment_ends),
        write(&mut masks),
        write(&mut index),
        write(status),
    ];
    stream.launch(&WALK, chain_count, &(), &bindings)?;
    Ok(Indexed { tables, index })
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
            include_str!("../../kernels/launch/view.cuh"),
            include_str!("cuda/descriptor.cuh"),
            include_str!("cuda/scan.cuh"),
            include_str!("cuda/sync.cuh"),
            include_str!("cuda/unstuff.cuh"),
        ]
        .concat();
        assert_mirrored::<View>(&source);
        assert_mirrored::<HuffmanCode>(&source);
        assert_mirrored::<Image>(&source);
        assert_mirrored::<StuffedScan>(&source);
        assert_mirrored::<Tally>(&source);
        assert_mirrored::<BlockStart>(&source);
        assert_mirrored::<Span>(&source);
        assert!(source.contains(&format!("SPAN_BITS = {SPAN_BITS},")));
        assert!(source.contains(&format!("TILE_SPANS = {TILE_SPANS},")));
    }
}
