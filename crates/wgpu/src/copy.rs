//! Copies at any byte offset. wgpu copies only whole words, so a kernel does the rest.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use forebay_core::Access::{Read, Write};
use forebay_core::backend::{ALIGNMENT, Region};
use forebay_core::{Kernel, Result, Twin};
use wgpu::{Buffer, MapMode};

use crate::recorder::Recorder;
use crate::staging::{HostCopy, MAX_SLOT};

/// The most pieces in one launch.
const MAX_PIECES: usize = 256;
/// The most bytes in one piece.
const MAX_PIECE_BYTES: usize = 64 << 10;

static COPY_BYTES: Kernel =
    Kernel::new("copy_bytes", 256, &[Read, Write], twin).with_wgsl(&[include_str!("copy.wgsl")]);

/// A run of bytes that one tile copies, with offsets into the bindings. A literal piece lies within one word
/// of the destination, and its `from` holds the bytes themselves instead of an offset.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Piece {
    from: u32,
    to: u32,
    len: u32,
    is_literal: u32,
}

fn twin(mut launch: Twin<'_>) {
    let (source, destination) = (launch.read::<u8>(), launch.write::<u8>());
    for piece in &launch.params::<[Piece; MAX_PIECES]>()[..launch.tiles() as usize] {
        let literal = piece.from.to_le_bytes();
        let bytes = if piece.is_literal == 0 { &source[piece.from as usize..] } else { &literal };
        destination[piece.to as usize..][..piece.len as usize].copy_from_slice(&bytes[..piece.len as usize]);
    }
}

/// Cuts a region into parts of at most `longest` bytes.
fn cut(region: Region, longest: usize) -> impl Iterator<Item = Region> {
    let part =
        move |at| Region { from: region.from + at, to: region.to + at, len: longest.min(region.len - at) };
    (0..region.len).step_by(longest).map(part)
}

/// The bytes before the destination's first whole word, the whole words, and the bytes after them.
fn split_at_words(Region { from, to, len }: Region) -> [Region; 3] {
    let head = (to.wrapping_neg() % 4).min(len);
    let body = (len - head) / 4 * 4;
    [(0, head), (head, body), (head + body, len - head - body)].map(|(at, len)| Region {
        from: from + at,
        to: to + at,
        len,
    })
}

/// Cuts regions into parts, and groups the parts so that each group fits in one staging slot. `size` gives
/// the bytes that a part takes in a slot. Each group comes with its total size.
fn group_into_slots(
    regions: impl Iterator<Item = Region>,
    size: fn(&Region) -> usize,
) -> Vec<(Vec<Region>, usize)> {
    let mut groups: Vec<(Vec<Region>, usize)> = Vec::new();
    for part in regions.flat_map(|region| cut(region, MAX_SLOT - ALIGNMENT)) {
        match groups.last_mut().filter(|(_, len)| len + size(&part) <= MAX_SLOT) {
            Some((parts, len)) => {
                parts.push(part);
                *len += size(&part);
            }
            None => groups.push((vec![part], size(&part))),
        }
    }
    groups
}

/// The aligned range to bind so that it covers all regions. `start` picks a region's offset in the source or
/// in the destination.
fn window(regions: &[Region], start: fn(&Region) -> usize) -> Range<usize> {
    let first = regions.iter().map(start).min().unwrap_or(0);
    first - first % ALIGNMENT..regions.iter().map(|region| start(region) + region.len).max().unwrap_or(0)
}

/// Where the kernel takes its bytes from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Device(&'a Buffer),
    /// Gives a region's bytes on the host, which are passed as a literal piece. Each region must lie within
    /// one word.
    Host(&'a dyn Fn(&Region) -> &'a [u8]),
}

impl Recorder {
    /// Writes the host bytes of each region into staging slots now, and queues the copies from the slots to
    /// `to`.
    pub(crate) fn upload<'a>(
        &mut self,
        bytes: &'a dyn Fn(&Region) -> &'a [u8],
        to: &Buffer,
        regions: &[Region],
    ) -> Result<()> {
        let split = || regions.iter().copied().map(split_at_words);
        for (parts, len) in group_into_slots(split().map(|[_, body, _]| body), |part| part.len) {
            let (gpu, slot) = (self.gpu.clone(), self.slot(MapMode::Write, len)?);
            let encoder = self.encoder()?;
            let stage = || {
                let (mut view, mut at) = (slot.get_mapped_range_mut(..)?, 0);
                for part in &parts {
                    view.slice(at..at + part.len).copy_from_slice(bytes(part));
                    encoder.copy_buffer_to_buffer(&slot, at as u64, to, part.to as u64, part.len as u64);
                    at += part.len;
                }
                drop(view);
                slot.unmap();
                Ok::<_, wgpu::MapRangeError>(())
            };
            gpu.checked("queue a copy", stage)?.map_err(|why| gpu.failure("queue a copy", why))?;
            self.mark_in_use(slot, Vec::new());
        }
        let edges: Vec<_> =
            split().flat_map(|[head, _, tail]| [head, tail]).filter(|edge| edge.len > 0).collect();
        self.copy_bytes(Source::Host(bytes), to, &edges)
    }

    /// Queues copies of whole words into staging slots. Once the GPU is done, the host copies the wanted
    /// bytes from the slots to the host address `to`.
    pub(crate) fn download(&mut self, from: &Buffer, to: usize, regions: &[Region]) -> Result<()> {
        let words = |part: &Region| (part.from % 4 + part.len).next_multiple_of(4);
        for (parts, len) in group_into_slots(regions.iter().copied(), words) {
            let slot = self.slot(MapMode::Read, len)?;
            let (encoder, mut at, mut host_copies) = (self.encoder()?, 0, Vec::new());
            for part in &parts {
                encoder.copy_buffer_to_buffer(
                    from,
                    part.from as u64 / 4 * 4,
                    &slot,
                    at as u64,
                    words(part) as u64,
                );
                host_copies
                    .push(HostCopy { from: at + part.from % 4, to: to + part.to..to + part.to + part.len });
                at += words(part);
            }
            self.mark_in_use(slot, host_copies);
        }
        Ok(())
    }

    pub(crate) fn copy_on_device(&mut self, from: &Buffer, to: &Buffer, regions: &[Region]) -> Result<()> {
        let mut rest = Vec::new();
        for &region in regions {
            let [head, body, tail] = split_at_words(region);
            if body.len > 0 && body.from % 4 == 0 {
                self.encoder()?.copy_buffer_to_buffer(
                    from,
                    body.from as u64,
                    to,
                    body.to as u64,
                    body.len as u64,
                );
                rest.extend([head, tail].into_iter().filter(|edge| edge.len > 0));
            } else {
                rest.extend(cut(region, MAX_PIECE_BYTES));
            }
        }
        self.copy_bytes(Source::Device(from), to, &rest)
    }

    /// Launches the kernel on as many regions at a time as its bindings can cover.
    fn copy_bytes(&mut self, source: Source<'_>, to: &Buffer, mut regions: &[Region]) -> Result<()> {
        let limit = self.gpu.max_binding() - 4;
        let windows = |regions: &[Region]| match source {
            Source::Device(_) => [window(regions, |region| region.from), window(regions, |region| region.to)],
            Source::Host(_) => [0..0, window(regions, |region| region.to)],
        };
        while !regions.is_empty() {
            let mut count = regions.len().min(MAX_PIECES);
            while count > 1 && windows(&regions[..count]).iter().any(|window| window.len() > limit) {
                count /= 2;
            }
            let [read, written] = windows(&regions[..count]);
            let mut pieces = [Piece::zeroed(); MAX_PIECES];
            for (piece, region) in pieces.iter_mut().zip(&regions[..count]) {
                let (from, is_literal) = match source {
                    Source::Device(_) => ((region.from - read.start) as u32, 0),
                    Source::Host(bytes) => {
                        (bytes(region).iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)), 1)
                    }
                };
                *piece = Piece {
                    from,
                    to: (region.to - written.start) as u32,
                    len: region.len as u32,
                    is_literal,
                };
            }
            let from = if let Source::Device(from) = source { from.clone() } else { self.unread_buffer() };
            self.launch(
                &COPY_BYTES,
                count as u32,
                bytemuck::bytes_of(&pieces),
                &[(&from, read), (to, written)],
            )?;
            regions = &regions[count..];
        }
        Ok(())
    }
}
