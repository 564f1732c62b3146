//! Walks entropy-coded bits to find each block, and reads the AC coefficients only of those asked for.

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

use super::huffman::{BitReader, Code, Entry, MAX_COMPONENTS, Table, Tables};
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
    pub(super) tables: [&'a Tables; MAX_COMPONENTS],
    pub(super) bits: &'a [u8],
    /// The bit at which each segment ends.
    pub(super) ends: &'a [u32],
}

impl Scan<'_> {
    pub(super) fn len(&self) -> u32 {
        self.ends[self.ends.len() - 1]
    }

    /// Shows every block to `visitor`. `None` unless the scan is flawless.
    pub(super) fn walk_whole(&self, visitor: &mut impl Visitor) -> Option<()> {
        let (state, tally) = walk(self, State::default(), self.len(), Tally::default(), visitor);
        (self.is_complete(state, tally) && tally.flags & (Tally::FLAWED | Tally::MISCOUNTED) == 0)
            .then_some(())
    }

    /// Whether a walk over the whole scan ended with its last block.
    pub(super) fn is_complete(&self, end: State, tally: Tally) -> bool {
        (end.zigzag, end.slot, tally.blocks) == (0, 0, self.image.blocks)
    }
}

/// What is done with the blocks that begin during a walk.
pub(super) trait Visitor {
    /// Tells whether the block's AC coefficients are wanted.
    fn begin(&mut self, number: u32, start: BlockStart) -> bool;

    /// Takes a coefficient of a wanted block. What is at `zigzag` 64 or later is none.
    #[inline(always)]
    fn coefficient(&mut self, _zigzag: u32, _value: i32) {}

    /// Ends a wanted block.
    #[inline(always)]
    fn end(&mut self) {}
}

/// Notes where the blocks from number `first` on start, as far as it has room.
#[derive(Default)]
pub(super) struct Index<'a> {
    pub(super) first: u32,
    pub(super) starts: &'a mut [BlockStart],
}

impl Visitor for Index<'_> {
    #[inline(always)]
    fn begin(&mut self, number: u32, start: BlockStart) -> bool {
        if let Some(noted) = self.starts.get_mut(number.wrapping_sub(self.first) as usize) {
            *noted = start;
        }
        false
    }
}

/// More than the bits of two steps.
const TWO_STEPS: u32 = 56;

/// Decodes the symbols that start before `end`, from any state at all, and adds them to `tally`.
///
/// A symbol that would cross the end of its segment is taken for padding, and the walk goes on with
/// the next segment. So every step moves forward, and no bit past the scan affects the result.
#[multiversion(targets("x86_64+avx2+bmi2"))]
pub(super) fn walk<V: Visitor>(
    scan: &Scan<'_>,
    from: State,
    end: u32,
    mut tally: Tally,
    visitor: &mut V,
) -> (State, Tally) {
    let Scan { image, bits, ends, .. } = *scan;
    let State { position, mut zigzag, mut slot } = from;
    let mut segment = ends.partition_point(|&end| end < position);
    let mut reader = BitReader::new(bits, position);
    while reader.position() < end {
        let (limit, component) = (ends[segment], image.component(slot));
        let (tables, [dc_code, ac_code]) = (scan.tables[component], &image.codes[component]);
        let (mut crossed, mut wanted) = (false, false);
        // The last symbol that was taken by itself, as only those can overrun a block.
        let mut last = Entry::END;
        if zigzag == 0 {
            match take(&tables.dc, dc_code, &mut reader, limit) {
                Some((entry, value)) => {
                    let dc = &mut tally.dc[component];
                    *dc = dc.wrapping_add(value);
                    wanted = visitor.begin(tally.blocks, BlockStart { position: reader.position(), dc: *dc });
                    tally.blocks += 1;
                    (zigzag, last) = (entry.advance(), entry);
                }
                None => crossed = true,
            }
        }

        // Far from both ends, no step needs to look out for them.
        let safe = end.min(limit).saturating_sub(TWO_STEPS);
        macro_rules! in_pairs {
            ($step:block) => {
                while zigzag < 64 && reader.position() < safe {
                    reader.refill();
                    $step
                    if zigzag < 64 {
                        $step
                    }
                }
            };
        }
        if wanted {
            // Each coefficient is stored a step late, as the next lookup may have to wait for that.
            let (mut at, mut value) = (64, 0);
            in_pairs!({
                last = tables.ac.decode(ac_code, reader.window());
                visitor.coefficient(at, value);
                zigzag += last.advance();
                (at, value) = (zigzag - 1, last.value(reader.window()));
                reader.skip(last.bits());
            });
            visitor.coefficient(at, value);
        } else {
            in_pairs!({
                let mut entry = tables.skip(reader.window());
                last = Entry::END;
                if !entry.fits(zigzag) {
                    std::hint::cold_path();
                    entry = tables.ac.decode(ac_code, reader.window());
                    last = entry;
                }
                zigzag += entry.advance();
                reader.skip(entry.bits());
            });
        }
        while !crossed && zigzag < 64 && reader.position() < end {
            match take(&tables.ac, ac_code, &mut reader, limit) {
                Some((entry, value)) => {
                    (zigzag, last) = (zigzag + entry.advance(), entry);
                    if wanted {
                        visitor.coefficient(zigzag - 1, value);
                    }
                }
                None => crossed = true,
            }
        }
        if wanted {
            visitor.end();
        }

        if crossed {
            let clean = zigzag == 0 && slot == 0 && limit - reader.position() < 8;
            segment += 1;
            let expected = (segment as u32 * image.segment_blocks).min(image.blocks);
            tally.flags |= Tally::RESTARTED
                | if clean { 0 } else { Tally::FLAWED }
                | if tally.blocks == expected { 0 } else { Tally::MISCOUNTED };
            (zigzag, slot, tally.dc) = (0, 0, [0; 3]);
            reader = BitReader::new(bits, limit);
        } else if zigzag >= 64 {
            let overran =
                (last.advance() != Entry::END_OF_BLOCK) & ((zigzag > 64) | (last.value_bits() == 0));
            tally.flags |= u32::from(overran) * Tally::FLAWED;
            (zigzag, slot) = (0, if slot + 1 == image.mcu_blocks { 0 } else { slot + 1 });
        }
    }
    (State { position: reader.position(), zigzag, slot }, tally)
}

/// Takes the next symbol and its value, unless it would cross `limit`.
#[inline(always)]
fn take(table: &Table, code: &Code, reader: &mut BitReader<'_>, limit: u32) -> Option<(Entry, i32)> {
    reader.refill();
    let window = reader.window();
    let entry = table.decode(code, window);
    if reader.position() + entry.bits() > limit {
        return None;
    }
    reader.skip(entry.bits());
    Some((entry, entry.value(window)))
}
