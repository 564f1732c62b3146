//! Walks a scan, and adds what it holds to the blocks that are kept.

use std::ops::Range;

use multiversion::multiversion;

use super::frame::{Component, Frame};
use super::script::{Kind, Scan, TRUNCATED};
use super::symbols::{Table, Unstuffed, take_bits, take_value};
use crate::codecs::jpeg::bit_reader::BitReader;
use crate::codecs::jpeg::idct::NATURAL;

/// A block's quantized coefficients, row by row.
pub(super) type Block = [i16; 64];

/// What the scans so far have given of one component.
pub(super) struct Coefficients {
    /// The rows and the columns of the blocks that are kept.
    pub(super) kept: [Range<usize>; 2],
    pub(super) blocks: Vec<Block>,
    /// For every block, a bit for each zigzag number whose AC coefficient is not zero. That is all that a
    /// refinement has to know to walk past the block.
    nonzero: Vec<u64>,
}

impl Coefficients {
    pub(super) fn new(component: &Component, kept: [Range<usize>; 2]) -> Result<Self, String> {
        let no_room = |()| "there is no room for the coefficients of the JPEG".to_owned();
        Ok(Self {
            blocks: bytemuck::try_zeroed_vec(kept[0].len() * kept[1].len()).map_err(no_room)?,
            nonzero: bytemuck::try_zeroed_vec(component.grid[0] * component.grid[1]).map_err(no_room)?,
            kept,
        })
    }

    /// The block at a row and column of the grid if it is kept, and its nonzero coefficients.
    #[inline(always)]
    fn at(&mut self, component: &Component, row: usize, column: usize) -> (Option<&mut Block>, &mut u64) {
        let [rows, columns] = &self.kept;
        let block = (rows.contains(&row) && columns.contains(&column))
            .then(|| &mut self.blocks[(row - rows.start) * columns.len() + column - columns.start]);
        (block, &mut self.nonzero[row * component.grid[1] + column])
    }
}

/// Decodes one scan into `all`, which has an entry for each of the frame's components.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
pub(super) fn read_scan(
    frame: &Frame,
    scan: &Scan<'_>,
    all: &mut [Coefficients],
) -> Result<(), &'static str> {
    let cut_short = if scan.ends_the_file {
        TRUNCATED
    } else {
        "the JPEG is truncated or damaged: the data of a scan ends before its last block"
    };
    let Unstuffed { bytes, segment_ends } = Unstuffed::new(scan.data);
    let tables: Vec<_> = scan
        .members
        .iter()
        .map(|(_, codes)| codes.each_ref().map(|code| Table::new(code.as_ref())))
        .collect();
    // In a scan of one component, each block is an MCU of its own.
    let is_alone = scan.members.len() == 1;
    let [mcu_rows, mcu_columns] =
        if is_alone { frame.components[scan.members[0].0].used } else { frame.mcus };
    let interval = if scan.restart_interval == 0 { usize::MAX } else { scan.restart_interval };

    let (mut walk, mut segment, mut until_restart) = (Walk::new(scan, &bytes, 0), 0, interval);
    let mut limit = segment_ends[0];
    for mcu_row in 0..mcu_rows {
        for mcu_column in 0..mcu_columns {
            if until_restart == 0 {
                // Like libjpeg, this passes over stray bytes before the marker.
                (walk, segment, until_restart) = (Walk::new(scan, &bytes, limit), segment + 1, interval);
                limit = *segment_ends.get(segment).ok_or(cut_short)?;
            }
            until_restart -= 1;
            for (&(place, _), tables) in scan.members.iter().zip(&tables) {
                let component = &frame.components[place];
                let [down, across] = if is_alone { [1, 1] } else { component.sampling };
                for row in mcu_row * down..(mcu_row + 1) * down {
                    for column in mcu_column * across..(mcu_column + 1) * across {
                        let (block, nonzero) = all[place].at(component, row, column);
                        let outcome = walk.read_block(place, tables, block, nonzero);
                        if walk.reader.position() > limit {
                            return Err(cut_short);
                        }
                        outcome.ok_or("the JPEG is damaged: a scan has an invalid code")?;
                    }
                }
            }
        }
    }
    // Nearly any bytes decode as blocks. Without an end marker, only an exact fit shows that they are the file's.
    if scan.ends_the_file && limit - walk.reader.position() >= 8 {
        return Err("the JPEG is truncated or damaged: it has other data in place of its end");
    }
    Ok(())
}

/// The state within one segment. Its methods give `None` for a code that is invalid where it stands.
struct Walk<'a> {
    reader: BitReader<'a>,
    kind: Kind,
    band: [u32; 2],
    shift: u32,
    /// The last DC value of each component.
    dc: [i32; 4],
    /// How many more blocks have no new coefficient in the band.
    empty_blocks: u32,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    fn new(scan: &Scan<'_>, bytes: &'a [u8], position: u32) -> Self {
        let Scan { kind, band, shift, .. } = *scan;
        Self { reader: BitReader::new(bytes, position), kind, band, shift, dc: [0; 4], empty_blocks: 0 }
    }

    #[inline(always)]
    fn read_block(
        &mut self,
        component: usize,
        [dc, ac]: &[Table; 2],
        mut block: Option<&mut Block>,
        nonzero: &mut u64,
    ) -> Option<()> {
        if let Kind::Sequential | Kind::FirstDc = self.kind {
            let (0, size @ 0..=11) = dc.take(&mut self.reader)? else { return None };
            self.dc[component] = self.dc[component].wrapping_add(take_value(&mut self.reader, size));
            if let Some(block) = &mut block {
                block[0] = (self.dc[component] << self.shift) as i16;
            }
        }
        match self.kind {
            Kind::FirstDc => Some(()),
            Kind::RefinedDc => {
                self.reader.refill();
                let bit = take_bits(&mut self.reader, 1) as i16;
                if let Some(block) = block {
                    block[0] |= bit << self.shift;
                }
                Some(())
            }
            Kind::Sequential | Kind::FirstAc => self.read_first_ac(ac, block, nonzero),
            Kind::RefinedAc => self.refine_ac(ac, block, nonzero),
        }
    }

    /// A symbol is a run of zeros and the size of the value after it. With size 0, a run of 15 stands for 16
    /// zeros, and any other for the end of this block and, in a progressive file, of some that follow.
    #[inline(always)]
    fn read_first_ac(
        &mut self,
        table: &Table,
        mut block: Option<&mut Block>,
        nonzero: &mut u64,
    ) -> Option<()> {
        if self.empty_blocks > 0 {
            self.empty_blocks -= 1;
            return Some(());
        }
        let (mut zigzag, last) = (self.band[0].max(1), self.band[1]);
        // No coefficient of an 8-bit image has more bits.
        let largest_size = 11_u32.saturating_sub(self.shift);
        while zigzag <= last {
            match table.take(&mut self.reader)? {
                (15, 0) => zigzag += 16,
                (run, 0) => {
                    if self.kind == Kind::FirstAc {
                        self.empty_blocks = (1 << run) + take_bits(&mut self.reader, run) - 1;
                    }
                    break;
                }
                (run, size) if zigzag + run <= last && size <= largest_size => {
                    let value = take_value(&mut self.reader, size) << self.shift;
                    if let Some(block) = &mut block {
                        *coefficient(block, zigzag + run) = value as i16;
                    }
                    *nonzero |= 1 << (zigzag + run);
                    zigzag += run + 1;
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// As in a first scan, but a new value is only a sign, and a run counts just the coefficients that are
    /// still zero. After each symbol comes one bit for each nonzero coefficient that its run passed.
    #[inline(always)]
    fn refine_ac(&mut self, table: &Table, mut block: Option<&mut Block>, nonzero: &mut u64) -> Option<()> {
        let earlier = *nonzero;
        // The zigzag numbers that the walk has yet to pass.
        let mut ahead = u64::MAX << self.band[0] & u64::MAX >> (63 - self.band[1]);
        while self.empty_blocks == 0 && ahead != 0 {
            let (run, value) = match table.take(&mut self.reader)? {
                (run, 1) => (run, take_value(&mut self.reader, 1) << self.shift),
                (15, 0) => (15, 0),
                (run, 0) => {
                    self.empty_blocks = (1 << run) + take_bits(&mut self.reader, run);
                    break;
                }
                _ => return None,
            };
            let zeros = (0..run).fold(ahead & !earlier, |zeros, _| zeros & zeros.wrapping_sub(1));
            if zeros == 0 {
                return None;
            }
            let (zigzag, passed) = (zeros.trailing_zeros(), zeros ^ (zeros - 1));
            self.add_a_bit(ahead & passed & earlier, &mut block);
            ahead &= !passed;
            if let Some(block) = &mut block {
                *coefficient(block, zigzag) = value as i16;
            }
            *nonzero |= u64::from(value != 0) << zigzag;
        }
        if self.empty_blocks > 0 {
            self.add_a_bit(ahead & earlier, &mut block);
            self.empty_blocks -= 1;
        }
        Some(())
    }

    /// Takes a bit for each of these zigzag numbers, and adds it to that coefficient's magnitude.
    #[inline(always)]
    fn add_a_bit(&mut self, mut zigzags: u64, block: &mut Option<&mut Block>) {
        let mut remaining = zigzags.count_ones();
        loop {
            let count = remaining.min(32);
            self.reader.refill();
            let mut bits = self.reader.window();
            self.reader.skip(count);
            if let Some(block) = block {
                for _ in 0..count {
                    let value = coefficient(block, zigzags.trailing_zeros());
                    *value += (*value >> 15 | 1) * (((bits >> 31) as i16) << self.shift);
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
