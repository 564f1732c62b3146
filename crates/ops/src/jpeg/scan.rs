//! Walks entropy-coded bits to find each block, without keeping any AC coefficient.

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

use super::huffman::{BitReader, Code, Entry, Table};
use super::image::Image;

/// All that a decoder has to know to go on from a place in the bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct State {
    pub(super) position: u32,
    /// The next coefficient of the block, in zigzag order; 0 between blocks.
    pub(super) zigzag: u32,
    /// Which block of its MCU this is.
    pub(super) slot: u32,
}

/// What a walk adds up.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tally {
    /// The blocks that have begun.
    pub(super) blocks: u32,
    /// For each component, the sum of the DC differences since the last restart.
    pub(super) dc: [i32; 3],
    pub(super) flags: u32,
}

impl Tally {
    /// The walk passed the end of a segment.
    pub(super) const RESTARTED: u32 = 1;
    /// It met something that a flawless file does not hold.
    pub(super) const FLAWED: u32 = 2;
    /// A segment ended after the wrong block. Meaningful only if counting began with the scan.
    pub(super) const MISCOUNTED: u32 = 4;

    /// The tally of this walk followed by `next`.
    pub(super) fn then(self, next: Self) -> Self {
        let kept = if next.flags & Self::RESTARTED == 0 { self.dc } else { [0; 3] };
        let dc = [0, 1, 2].map(|component| kept[component].wrapping_add(next.dc[component]));
        Self { blocks: self.blocks + next.blocks, dc, flags: self.flags | next.flags }
    }
}

/// Where a block's AC coefficients start, and its DC value.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockStart {
    pub(super) position: u32,
    pub(super) dc: i32,
}

/// One image's unstuffed bits and what is needed to read them.
#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    pub(super) image: &'a Image,
    pub(super) tables: &'a [Table],
    pub(super) bits: &'a [u8],
    /// The bit at which each segment ends.
    pub(super) ends: &'a [u32],
}

impl Scan<'_> {
    pub(super) fn len(&self) -> u32 {
        self.ends[self.ends.len() - 1]
    }

    /// Indexes the needed blocks in one walk over the whole scan. `None` unless it is flawless.
    pub(super) fn index_whole(&self, index: &mut [BlockStart]) -> Option<()> {
        let (state, tally) = walk(self, State::default(), self.len(), Tally::default(), index);
        (self.is_complete(state, tally) && tally.flags & (Tally::FLAWED | Tally::MISCOUNTED) == 0)
            .then_some(())
    }

    /// Whether a walk over the whole scan ended with its last block.
    pub(super) fn is_complete(&self, end: State, tally: Tally) -> bool {
        (end.zigzag, end.slot, tally.blocks) == (0, 0, self.image.blocks)
    }
}

/// Decodes the symbols that start before `end`, from any state at all, and adds them to `tally`.
/// Blocks that `index` covers are entered there; it may be empty.
///
/// A symbol that would cross the end of its segment is taken for padding, and the walk goes on with
/// the next segment. So every step moves forward, and no bit past the scan affects the result.
#[multiversion(targets("x86_64+bmi2"))]
pub(super) fn walk(
    scan: &Scan<'_>,
    from: State,
    end: u32,
    mut tally: Tally,
    index: &mut [BlockStart],
) -> (State, Tally) {
    let Scan { image, tables, bits, ends } = *scan;
    let State { mut position, mut zigzag, mut slot } = from;
    let first_indexed = image.indexed_blocks().start;
    let mut segment = ends.partition_point(|&end| end < position);
    let mut reader = BitReader::new(bits, position);
    while position < end {
        let limit = ends[segment];
        let mut crossed = false;
        let code_of = |codes: u32| {
            let code = (codes >> (4 * slot) & 15) as usize;
            (&tables[code], &image.codes[code])
        };
        let (dc_code, ac_code) = (code_of(image.dc_codes), code_of(image.ac_codes));
        let mut last = None;
        if zigzag == 0 {
            match take(dc_code, &mut reader, &mut position, limit) {
                Some((entry, window)) => {
                    let dc = &mut tally.dc[image.component(slot)];
                    *dc = dc.wrapping_add(entry.value(window));
                    if let Some(start) = index.get_mut(tally.blocks.wrapping_sub(first_indexed) as usize) {
                        *start = BlockStart { position, dc: *dc };
                    }
                    tally.blocks += 1;
                    (zigzag, last) = (entry.advance(), Some(entry));
                }
                None => crossed = true,
            }
        }
        while !crossed && zigzag < 64 && position < end {
            match take(ac_code, &mut reader, &mut position, limit) {
                Some((entry, _)) => (zigzag, last) = (zigzag + entry.advance(), Some(entry)),
                None => crossed = true,
            }
        }

        if crossed {
            let clean = zigzag == 0 && slot == 0 && limit - position < 8;
            segment += 1;
            let expected = (segment as u32 * image.segment_blocks).min(image.blocks);
            tally.flags |= Tally::RESTARTED
                | if clean { 0 } else { Tally::FLAWED }
                | if tally.blocks == expected { 0 } else { Tally::MISCOUNTED };
            (position, zigzag, slot, tally.dc) = (limit, 0, 0, [0; 3]);
            reader = BitReader::new(bits, position);
        } else if let Some(entry) = last.filter(|_| zigzag >= 64) {
            if entry.advance() != Entry::END_OF_BLOCK && (zigzag > 64 || entry.value_bits() == 0) {
                tally.flags |= Tally::FLAWED;
            }
            (zigzag, slot) = (0, if slot + 1 == image.mcu_blocks { 0 } else { slot + 1 });
        }
    }
    (State { position, zigzag, slot }, tally)
}

/// Takes the next symbol, with the bits that it starts, unless it would cross `limit`.
#[inline(always)]
fn take(
    (table, code): (&Table, &Code),
    reader: &mut BitReader<'_>,
    position: &mut u32,
    limit: u32,
) -> Option<(Entry, u32)> {
    let window = reader.window();
    let entry = table.decode(code, window);
    if *position + entry.bits() > limit {
        return None;
    }
    *position += entry.bits();
    reader.skip(entry.bits());
    Some((entry, window))
}
