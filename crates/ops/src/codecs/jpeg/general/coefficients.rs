//! Walks a scan, and adds what it holds to the blocks that are kept.

use std::ops::Range;

use multiversion::multiversion;

use super::unstuffed::Unstuffed;
use crate::codecs::jpeg::bands::{Block, Flaw, Walk};
use crate::codecs::jpeg::frame::{Component, Frame};
use crate::codecs::jpeg::huffman::{CodeTable, HuffmanCode};
use crate::codecs::jpeg::script::{Scan, TRUNCATED};

/// What the scans so far have given of one component.
pub(super) struct Coefficients {
    /// The rows and the columns of the blocks that are kept.
    pub(super) kept: [Range<usize>; 2],
    pub(super) blocks: Vec<Block>,
    /// For every block, a bit for each zigzag number whose AC coefficient is not zero.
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
    codes: &[HuffmanCode],
    all: &mut [Coefficients],
) -> Result<(), &'static str> {
    let Unstuffed { bytes, segment_ends } = Unstuffed::new(scan.data);
    let tables = scan
        .code_numbers
        .map(|numbers| numbers.map(|number| number.map(|number| Box::new(CodeTable::new(&codes[number])))));
    let Scan { band, segment_mcus, mcus, ref sampling, .. } = *scan;
    let walk = Walk { band, bytes: &bytes, segment_ends: &segment_ends, segment_mcus, mcus, sampling };
    let outcome = walk.run(
        #[inline(always)]
        |reader, component, row, column| {
            let [dc, ac] = &tables[component];
            let (mut block, nonzero) = all[component].at(&frame.components[component], row, column);
            if band.has_dc() {
                let bits = reader.read_dc(component, dc.as_deref())?;
                block.iter_mut().for_each(|block| block[0] |= bits);
            }
            match ac {
                Some(ac) => reader.read_ac(ac, block, nonzero),
                None => Some(()),
            }
        },
    );
    match outcome {
        // Nearly any bytes decode as blocks. Without an end marker, only an exact fit shows that they are the
        // file's.
        Ok(8..) if scan.ends_the_file => {
            Err("the JPEG is truncated or damaged: it has other data in place of its end")
        }
        Ok(_) => Ok(()),
        Err(Flaw::InvalidCode) => Err("the JPEG is damaged: a scan has an invalid code"),
        Err(Flaw::CutShort) if scan.ends_the_file => Err(TRUNCATED),
        Err(Flaw::CutShort) => {
            Err("the JPEG is truncated or damaged: the data of a scan ends before its last block")
        }
    }
}
