//! Walks a scan's symbols to find each block. AC values are read only for the blocks that a visitor wants.

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

use super::bit_reader::BitReader;
use super::descriptor::Image;
use super::huffman::{ComponentTables, Entry, HuffmanCode, MAX_COMPONENTS, SymbolTable};

/// All that a decoder has to know to continue from a position in the bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct State {
    pub(super) position: u32,
    /// The next coefficient of the block, in zigzag order; 0 between blocks.
    pub(super) zigzag: u32,
    /// The current block's place in its MCU.
    pub(super) slot: u32,
}

/// The running totals of a walk.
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
    /// The walk met something that a flawless file does not hold.
    pub(super) const FLAWED: u32 = 2;
    /// A segment ended after the wrong number of blocks. This is meaningful only if the tally counts from the
    /// start of the scan.
    pub(super) const MISCOUNTED: u32 = 4;

    /// The tally of this walk followed by `next`.
    pub(super) fn followed_by(self, next: Self) -> Self {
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
    pub(super) tables: [&'a ComponentTables; MAX_COMPONENTS],
    pub(super) bits: &'a [u8],
    /// The bit at which each segment ends.
    pub(super) segment_ends: &'a [u32],
}

impl Scan<'_> {
    pub(super) fn len(&self) -> u32 {
        self.segment_ends[self.segment_ends.len() - 1]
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

/// Receives the blocks that begin during a walk.
pub(super) trait Visitor {
    /// Starts a block, and tells whether its AC coefficients are wanted.
    fn begin(&mut self, number: u32, start: BlockStart) -> bool;

    /// Receives a coefficient of a wanted block. A call with `zigzag` 64 or more must be ignored.
    #[inline(always)]
    fn coefficient(&mut self, _zigzag: u32, _value: i32) {}

    /// Ends a wanted block.
    #[inline(always)]
    fn end(&mut self) {}
}

/// Records where the blocks from number `first` on start, until `starts` is full.
#[derive(Default)]
pub(super) struct BlockIndex<'a> {
    pub(super) first: u32,
    pub(super) starts: &'a mut [BlockStart],
}

impl Visitor for BlockIndex<'_> {
    #[inline(always)]
    fn begin(&mut self, number: u32, start: BlockStart) -> bool {
        if let Some(entry) = self.starts.get_mut(number.wrapping_sub(self.first) as usize) {
            *entry = start;
        }
        false
    }
}

/// More than the bits of any two steps, where a step is one symbol or one skip.
const TWO_STEPS: u32 = 56;

/// Decodes the symbols that start before bit `end`, and adds them to `tally`. `from` may be any state, even a
/// wrongly guessed one.
///
/// A symbol that would cross the end of its segment counts as padding, and the walk continues with the next
/// segment. So every step moves forward, and no bit past the scan affects the result.
#[multiversion(targets("x86_64+avx2+bmi2"))]
pub(super) fn walk<V: Visitor>(
    scan: &Scan<'_>,
    from: State,
    end: u32,
    mut tally: Tally,
    visitor: &mut V,
) -> (State, Tally) {
    let Scan { image, bits, segment_ends, .. } = *scan;
    let State { position, mut zigzag, mut slot } = from;
    let mut segment = segment_ends.partition_point(|&end| end < position);
    let mut reader = BitReader::new(bits, position);
    while reader.position() < end {
        let (limit, component) = (segment_ends[segment], image.component(slot));
        let (tables, [dc_code, ac_code]) = (scan.tables[component], &image.codes[component]);
        let (mut crossed, mut wanted) = (false, false);
        // The last symbol that was decoded singly. Skips need no check, as they never overrun a block.
        let mut last = Entry::END;
        if zigzag == 0 {
            match take_symbol(&tables.dc, dc_code, &mut reader, limit) {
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

        // Before this position, two steps can cross neither the end of the walk nor the end of the segment.
        let unchecked_end = end.min(limit).saturating_sub(TWO_STEPS);
        macro_rules! in_pairs {
            ($step:block) => {
                while zigzag < 64 && reader.position() < unchecked_end {
                    reader.refill();
                    $step
                    if zigzag < 64 {
                        $step
                    }
                }
            };
        }
        if wanted {
            // Each coefficient is stored after the next lookup, which might otherwise have to wait for the
            // store.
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
            match take_symbol(&tables.ac, ac_code, &mut reader, limit) {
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
fn take_symbol(
    table: &SymbolTable,
    code: &HuffmanCode,
    reader: &mut BitReader<'_>,
    limit: u32,
) -> Option<(Entry, i32)> {
    reader.refill();
    let window = reader.window();
    let entry = table.decode(code, window);
    if reader.position() + entry.bits() > limit {
        return None;
    }
    reader.skip(entry.bits());
    Some((entry, entry.value(window)))
}
