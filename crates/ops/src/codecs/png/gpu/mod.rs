//! Decodes the usual kind of PNG on the GPU: 8-bit levels, not interlaced, and without any flaw.
//!
//! The host checks each file's chunks and joins their data. Then one tile takes one file through two kernels:
//!
//! | Kernel | Does |
//! |---|---|
//! | `png_inflate` | Inflates the whole file, checks it, and flags it for the CPU unless it is flawless |
//! | `png_unfilter` | Undoes the filters as far as the crop depends on them, and writes the crop in its mode and orientation |
//!
//! A deflate stream is a row of blocks, each with its own Huffman codes. A token is a literal byte, a match that
//! repeats earlier bytes, or the end of the block. One thread reads a block's header. Its tokens then go in rounds:
//!
//! 1. Each of 256 threads walks a span of the bits, from a guessed start. As in a JPEG, a wrong guess soon falls in
//!    step. A span is walked again until it starts where the span before it ended.
//! 2. A sum over the spans tells each where its bytes go. It writes a link for each: the literal, or the place that
//!    the byte repeats.
//! 3. All threads follow links until they reach literals, and shorten the links as they go.
//!
//! A filter predicts a pixel from those to its left and above. So `png_unfilter` gives each of 256 rows a thread,
//! which stays one pixel behind the thread above it.

mod kernels;

use forebay_core::{Binding, Buffer, Context, MemoryKind, Result, Stream};
use png::Info;
use rayon::prelude::*;

use self::kernels::{INFLATE, MAX_LINKS, PlacedPng, UNFILTER};
use super::chunks::data_chunks;
use crate::kernels::launch::Offsets;
use crate::pixels::View;

/// The most bytes of compressed data, as bit positions are counted in 31 bits.
const MAX_DATA: usize = 128 << 20;
/// The bytes of zlib's header and of its checksum.
const ZLIB_FRAME: usize = 2 + 4;
/// A row's reader loads up to this many bytes past its last pixel.
const READ_AHEAD: usize = 16;

/// A file that the kernels can decode.
pub(crate) struct GpuFile<'a> {
    file: &'a [u8],
    size: [usize; 2],
    pub(crate) channels: usize,
    /// The bytes of its zlib stream.
    data_len: usize,
}

/// One image to decode, and the byte offset that its pixels go to.
pub(crate) struct GpuImage<'a> {
    pub(crate) file: &'a GpuFile<'a>,
    pub(crate) view: View,
    pub(crate) to: u32,
}

impl<'a> GpuFile<'a> {
    pub(super) fn new(file: &'a [u8], header: &Info<'_>, channels: usize) -> Option<Self> {
        let data_len = data_chunks(file).map(|chunk| chunk.data.len()).sum();
        let usual = Self { file, size: [header.height as usize, header.width as usize], channels, data_len };
        // Deflate shrinks nothing by more than this. The check keeps a false size from sizing any buffer.
        let is_plausible =
            (ZLIB_FRAME + 1..=MAX_DATA).contains(&data_len) && usual.rows_len() / 1032 <= data_len;
        is_plausible.then_some(usual)
    }

    /// The bytes of the filtered rows.
    fn rows_len(&self) -> usize {
        self.size[0].saturating_mul(1 + self.size[1] * self.channels)
    }

    /// The words that its data, its filtered rows and its links take. `png_unfilter` keeps a row of pixels in the
    /// links' place.
    fn words(&self) -> [usize; 3] {
        let links = self.rows_len().min(MAX_LINKS).max(self.size[1]);
        [self.data_len.div_ceil(4), (self.rows_len() + READ_AHEAD).div_ceil(4), links]
    }

    /// The bytes of all scratch that the kernels need, the uploaded data included.
    pub(crate) fn scratch(&self) -> usize {
        4 * self.words().iter().sum::<usize>() + size_of::<PlacedPng>()
    }

    /// The loop iterations of one thread of `png_unfilter`.
    pub(crate) fn unfilter_steps(&self) -> usize {
        self.size[0].div_ceil(256) * (self.size[1] + 260)
    }

    /// Roughly the nanoseconds for which the file keeps the kernels running, going by photos on an H100.
    pub(crate) fn serial_cost(&self) -> usize {
        7 * self.data_len + self.rows_len() + 850 * self.unfilter_steps()
    }

    /// Joins the file's data in `to`, and tells whether its checksums and its zlib header hold.
    fn join_data(&self, to: &mut [u8]) -> bool {
        let mut rest = &mut *to;
        let is_intact = data_chunks(self.file).all(|chunk| {
            rest.split_off_mut(..chunk.data.len()).unwrap_or_default().copy_from_slice(chunk.data);
            chunk.is_intact()
        });
        // The method is deflate with a window of at most 32 KiB, and there is no preset dictionary.
        let header = u16::from_be_bytes([to[0], to[1]]);
        is_intact && header & 0x8F20 == 0x0800 && header.is_multiple_of(31)
    }
}

/// A batch that has been inflated, or soon will be.
pub(crate) struct Started {
    /// A host buffer that will hold a `u32` for each request. The kernels write the pixels of those with status 0.
    pub(crate) host_status: Buffer,
    status: Buffer,
    images: Buffer,
    rows: Buffer,
    links: Buffer,
}

/// Uploads the files' data, and queues the kernel that can flag a file.
pub(crate) fn start(
    context: &Context<'_>,
    stream: &mut Stream,
    requests: &[GpuImage<'_>],
) -> Result<Started> {
    let [mut data, mut rows, mut links] = <[Offsets; 3]>::default();
    let mut images = Vec::from_iter(requests.iter().map(|&GpuImage { file, view, to }| {
        let [data_words, rows_words, links_words] = file.words();
        PlacedPng {
            data_offset: data.take(data_words),
            data_len: file.data_len as u32,
            rows_offset: rows.take(rows_words),
            links_offset: links.take(links_words),
            pixels_offset: to,
            height: file.size[0] as u32,
            width: file.size[1] as u32,
            channels: file.channels as u32,
            view,
        }
    }));
    let mut joined = context.memory().allocate_staging(MemoryKind::Pinned, 4 * data.end())?;
    let mut rest = joined.bytes_mut()?;
    let parts =
        requests.iter().map(|request| rest.split_off_mut(..4 * request.file.words()[0]).unwrap_or_default());
    let jobs = Vec::from_iter(requests.iter().zip(&mut images).zip(parts));
    context.parallel(|| {
        jobs.into_par_iter().with_min_len(4).for_each(|((request, image), to)| {
            if !request.file.join_data(to) {
                image.data_len = 0;
            }
        });
    });

    let (data, images) = (stream.duplicate(&joined, MemoryKind::Device)?, stream.upload(&images)?);
    let (mut rows, mut links) = (stream.allocate(4 * rows.end())?, stream.allocate(4 * links.end())?);
    let mut status = stream.allocate(4 * requests.len())?;
    let bindings = [
        Binding::read(&images),
        Binding::read(&data),
        Binding::write(&mut links),
        Binding::write(&mut rows),
        Binding::write(&mut status),
    ];
    stream.launch(&INFLATE, requests.len() as u32, &(), &bindings)?;
    Ok(Started { host_status: stream.duplicate(&status, MemoryKind::Pinned)?, status, images, rows, links })
}

impl Started {
    /// Queues the kernel that makes the pixels.
    pub(crate) fn finish(mut self, stream: &mut Stream, pixels: Binding<'_>) -> Result<()> {
        let [images, rows, status] = [&self.images, &self.rows, &self.status].map(Binding::read);
        let bindings = [images, rows, status, Binding::write(&mut self.links), pixels];
        stream.launch(&UNFILTER, (self.status.len() / 4) as u32, &(), &bindings)
    }
}
