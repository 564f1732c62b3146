//! The walk over one scan of a file that has several. The CPU decoder and the kernels' twins share it.
//!
//! A progressive file sends its coefficients in several scans. Each holds a band, which is a range of zigzag
//! numbers. A band's first scan may leave out its lowest bits, and each refinement then adds one bit.

use bytemuck::{Pod, Zeroable};

use super::bit_reader::BitReader;
use super::huffman::{CodeTable, Entry};
use super::idct::NATURAL;

/// The bytes that must follow a scan's bits. They outlast the longest block, so the position needs checking only
/// between blocks.
pub(super) const PADDING: usize = 320;

/// A block's quantized coefficients, row by row.
pub(super) type Block = [i16; 64];

/// What a scan holds of each block. A sequential scan has all coefficients, whole.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    /// The first and last zigzag number.
    pub(super) first: u32,
    pub(super) last: u32,
    /// The low bits of each coefficient that are left for later scans.
    pub(super) shift: u32,
    /// 1 for a refinement, 0 for a first scan.
    pub(super) refines: u32,
}

impl Band {
    pub(super) fn has_dc(&self) -> bool {
        self.first == 0
    }

    pub(super) fn has_ac(&self) -> bool {
        self.last > 0
    }
}

/// Why a walk stopped.
pub(super) enum Flaw {
    /// The bits, or the segments, ended before the blocks.
    CutShort,
    InvalidCode,
}

/// One scan's unstuffed bits, and the order of its blocks.
pub(super) struct Walk<'a> {
    pub(super) band: Band,
    /// The bits, followed by [`PADDING`].
    pub(super) bytes: &'a [u8],
    /// The bit at which each segment ends.
    pub(super) segment_ends: &'a [u32],
    /// The MCUs in each segment but the last.
    pub(super) segment_mcus: usize,
    /// The MCUs down and across.
    pub(super) mcus: [usize; 2],
    /// For each component of the frame, its blocks down and across one MCU; zeros if the scan lacks it.
    pub(super) sampling: &'a [[usize; 2]],
}

impl<'a> Walk<'a> {
    /// Calls `read_block` with each block's component, row and column. Gives the number of bits left over.
    #[inline(always)]
    pub(super) fn run(
        &self,
        mut read_block: impl FnMut(&mut BlockReader<'a>, usize, usize, usize) -> Option<()>,
    ) -> Result<u32, Flaw> {
        let members = self.sampling.iter().copied().enumerate().filter(|(_, [down, _])| *down > 0);
        let (members, mut segment_ends) = (Vec::from_iter(members), self.segment_ends.iter());
        let (mut reader, mut limit, mut until_restart) = (BlockReader::new(self.band, self.bytes, 0), 0, 0);
        for mcu_row in 0..self.mcus[0] {
            for mcu_column in 0..self.mcus[1] {
                if until_restart == 0 {
                    // Like libjpeg, this passes over stray bytes before a restart marker.
                    reader = BlockReader::new(self.band, self.bytes, limit);
                    (limit, until_restart) = (*segment_ends.next().ok_or(Flaw::CutShort)?, self.segment_mcus);
                }
                until_restart -= 1;
                for &(component, [down, across]) in &members {
                    for row in mcu_row * down..(mcu_row + 1) * down {
                        for column in mcu_column * across..(mcu_column + 1) * across {
                            let outcome = read_block(&mut reader, component, row, column);
                            if reader.position() > limit {
                                return Err(Flaw::CutShort);
                            }
                            outcome.ok_or(Flaw::InvalidCode)?;
                        }
                    }
                }
            }
        }
        Ok(limit - reader.position())
    }
}

/// Reads the blocks of one segment. Its methods give `None` for a code that is invalid where it stands.
pub(super) struct BlockReader<'a> {
    bits: BitReader<'a>,
    band: Band,
    /// The last DC value of each component.
    dc: [i32; 4],
    /// How many more blocks have no new coefficient in the band.
    pub(super) empty_blocks: u32,
}

impl<'a> BlockReader<'a> {
    #[inline(always)]
    pub(super) fn new(band: Band, bytes: &'a [u8], position: u32) -> Self {
        Self { bits: BitReader::new(bytes, position), band, dc: [0; 4], empty_blocks: 0 }
    }

    #[inline(always)]
    pub(super) fn position(&self) -> u32 {
        self.bits.position()
    }

    /// Takes a symbol, and gives it with the window that it starts.
    #[inline(always)]
    fn take(&mut self, table: &CodeTable) -> (Entry, u32) {
        self.bits.refill();
        let window = self.bits.window();
        let entry = table.decode(window);
        self.bits.skip(entry.bits());
        (entry, window)
    }

    /// Gives the bits that the scan sets in the block's DC coefficient. A refinement has no table.
    #[inline(always)]
    pub(super) fn read_dc(&mut self, component: usize, table: Option<&CodeTable>) -> Option<i16> {
        let Some(table) = table else {
            self.bits.refill();
            let bit = self.bits.window() >> 31;
            self.bits.skip(1);
            return Some((bit << self.band.shift) as i16);
        };
        let (entry, window) = self.take(table);
        self.dc[component] = self.dc[component].wrapping_add(entry.value(window));
        (entry.advance() == 1).then_some((self.dc[component] << self.band.shift) as i16)
    }

    /// Adds the band's AC coefficients to `block`, if there is one. `nonzero` has a bit for each zigzag number
    /// whose AC coefficient is not zero, which is all that a refinement has to know to walk past the block.
    #[inline(always)]
    pub(super) fn read_ac(
        &mut self,
        table: &CodeTable,
        block: Option<&mut Block>,
        nonzero: &mut u64,
    ) -> Option<()> {
        match self.band.refines {
            0 => self.read_first_ac(table, block, nonzero)?,
            _ => self.refine_ac(table, block, nonzero)?,
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
        Some(())
    }

    #[inline(always)]
    fn read_first_ac(
        &mut self,
        table: &CodeTable,
        mut block: Option<&mut Block>,
        nonzero: &mut u64,
    ) -> Option<()> {
        if self.empty_blocks > 0 {
            return Some(());
        }
        let mut zigzag = self.band.first.saturating_sub(1);
        while zigzag < self.band.last {
            let (entry, window) = self.take(table);
            zigzag += entry.advance();
            if zigzag > self.band.last {
                if entry.advance() == Entry::END_OF_BLOCK {
                    self.empty_blocks = entry.ended_blocks(window);
                    return Some(());
                }
                // Like libjpeg, this lets a run of 16 zeros pass the band's end.
                return (entry.advance() == 16 && entry.value_bits() == 0).then_some(());
            }
            if let Some(block) = &mut block {
                *coefficient(block, zigzag) = (entry.value(window) << self.band.shift) as i16;
            }
            *nonzero |= u64::from(entry.value_bits() != 0) << zigzag;
        }
        Some(())
    }

    /// As in a first scan, but a new value is only a sign, and a run counts just the coefficients that are
    /// still zero. After each symbol comes one bit for each nonzero coefficient that its run passed.
    #[inline(always)]
    fn refine_ac(
        &mut self,
        table: &CodeTable,
        mut block: Option<&mut Block>,
        nonzero: &mut u64,
    ) -> Option<()> {
        let earlier = *nonzero;
        // The zigzag numbers that the walk has yet to pass.
        let mut ahead = u64::MAX << self.band.first & u64::MAX >> (63 - self.band.last);
        while self.empty_blocks == 0 && ahead != 0 {
            let (entry, window) = self.take(table);
            if entry.advance() == Entry::END_OF_BLOCK {
                self.empty_blocks = entry.ended_blocks(window);
                break;
            }
            let zeros = (1..entry.advance()).fold(ahead & !earlier, |zeros, _| zeros & zeros.wrapping_sub(1));
            if zeros == 0 {
                return None;
            }
            let (zigzag, passed) = (zeros.trailing_zeros(), zeros ^ (zeros - 1));
            self.add_a_bit(ahead & passed & earlier, &mut block);
            ahead &= !passed;
            if let Some(block) = &mut block {
                *coefficient(block, zigzag) = (entry.value(window) << self.band.shift) as i16;
            }
            *nonzero |= u64::from(entry.value_bits()) << zigzag;
        }
        if self.empty_blocks > 0 {
            self.add_a_bit(ahead & earlier, &mut block);
        }
        Some(())
    }

    /// Takes a bit for each of these zigzag numbers, and adds it to that coefficient's magnitude.
    #[inline(always)]
    fn add_a_bit(&mut self, mut zigzags: u64, block: &mut Option<&mut Block>) {
        let mut remaining = zigzags.count_ones();
        loop {
            let count = remaining.min(32);
            self.bits.refill();
            let mut bits = self.bits.window();
            self.bits.skip(count);
            if let Some(block) = block {
                for _ in 0..count {
                    let value = coefficient(block, zigzags.trailing_zeros());
                    *value += (*value >> 15 | 1) * (((bits >> 31) as i16) << self.band.shift);
                    (zigzags, bits) = (zigzags & (zigzags - 1), bits << 1);
                }
            }
            remaining -= count;
            if remaining == 0 {
                return;
            }
        }
    }
}

#[inline(always)]
fn coefficient(block: &mut Block, zigzag: u32) -> &mut i16 {
    &mut block[usize::from(NATURAL[zigzag as usize % 64]) % 64]
}
