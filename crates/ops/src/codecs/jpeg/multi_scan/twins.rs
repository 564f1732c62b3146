//! The twins of `jpeg_walk` and `jpeg_assemble`.

use forebay_core::Twin;

use super::descriptors::{Chain, Member, PlacedScan};
use crate::codecs::jpeg::bands::{BlockReader, Walk};
use crate::codecs::jpeg::blocks;
use crate::codecs::jpeg::descriptor::{BAD_CODE, Image};
use crate::codecs::jpeg::huffman::CodeTable;
use crate::codecs::jpeg::idct::{in_row_order, inverse_dct};
use crate::kernels::launch::with_tiles;

impl Member {
    /// The number in the plane of the block at a row and column of the component, if the plane has it.
    fn place(&self, row: usize, column: usize) -> Option<usize> {
        let (row, column) = ((row as u32).wrapping_sub(self.top), (column as u32).wrapping_sub(self.left));
        (row < self.rows && column < self.columns).then(|| (row * self.columns + column) as usize)
    }
}

pub(crate) fn walk_twin(mut launch: Twin<'_>) {
    let (chains, tables, bits) = (launch.read::<Chain>(), launch.read::<CodeTable>(), launch.read::<u8>());
    let (scans, segment_ends) = (launch.read::<PlacedScan>(), launch.read::<u32>());
    let (masks, index, status) = (launch.write::<u64>(), launch.write::<u32>(), launch.write::<u32>());
    for chain in &chains[..launch.tiles() as usize] {
        let status = &mut status[chain.sample as usize];
        for (number, scan) in scans[chain.first_scan as usize..][..chain.scans as usize].iter().enumerate() {
            if *status != 0 {
                break;
            }
            let band = scan.band;
            let walk = Walk {
                band,
                bytes: &bits[scan.bits_offset as usize..],
                segment_ends: &segment_ends[scan.ends_offset as usize..][..scan.segments as usize],
                segment_mcus: scan.segment_mcus as usize,
                mcus: [scan.mcus_down as usize, scan.mcus_across as usize],
                sampling: &scan.members.map(|member| [member.down as usize, member.across as usize]),
            };
            let outcome = walk.run(|reader, component, row, column| {
                let member = &scan.members[component];
                let mut record = |offset: u32, word: u32| {
                    member
                        .place(row, column)
                        .into_iter()
                        .for_each(|place| index[offset as usize + place] = word);
                };
                let mut nonzero = &mut 0;
                if band.has_dc() {
                    let table = (band.refines == 0).then(|| &tables[member.dc_table as usize]);
                    record(member.dc_index, reader.read_dc(component, table)? as u32);
                } else {
                    nonzero = &mut masks[chain.masks_offset as usize + row * walk.mcus[1] + column];
                    *nonzero = if number == 0 { 0 } else { *nonzero };
                }
                if band.has_ac() {
                    record(member.ac_index, reader.position() << 1 | u32::from(reader.empty_blocks > 0));
                    reader.read_ac(&tables[member.ac_table as usize], None, nonzero)?;
                }
                Some(())
            });
            *status = if outcome.is_ok() { 0 } else { BAD_CODE };
        }
    }
}

pub(crate) fn assemble_twin(mut launch: Twin<'_>) {
    let (images, tables, bits) = (launch.read::<Image>(), launch.read::<CodeTable>(), launch.read::<u8>());
    let (first_tiles, scans, index) = (launch.read(), launch.read::<PlacedScan>(), launch.read::<u32>());
    let (status, planes) = (launch.read::<u32>(), launch.write::<u8>());
    // A block that holds nothing of the image is missing from the scans of one component, and stays unwritten.
    let assemble = |image: &Image, component: usize, row: usize, column: usize| {
        let (mut block, mut nonzero) = ([0; 64], 0);
        for scan in &scans[image.first_scan as usize..][..image.scans as usize] {
            let member = &scan.members[component];
            if member.down == 0 {
                continue;
            }
            if member.top + row as u32 >= scan.mcus_down * member.down
                || member.left + column as u32 >= scan.mcus_across * member.across
            {
                return None;
            }
            let word = |offset: u32| index[offset as usize + row * member.columns as usize + column];
            if scan.band.has_dc() {
                block[0] |= word(member.dc_index) as i16;
            }
            if scan.band.has_ac() {
                let start = word(member.ac_index);
                let mut reader = BlockReader::new(scan.band, &bits[scan.bits_offset as usize..], start >> 1);
                reader.empty_blocks = start & 1;
                let table = &tables[member.ac_table as usize];
                reader.read_ac(table, Some(&mut block), &mut nonzero).expect("the walk found no flaw");
            }
        }
        Some(inverse_dct(&block, &in_row_order(image.quantization[component])))
    };
    for ((image, launched), status) in with_tiles(images, first_tiles, launch.tiles()).zip(status) {
        if launched.is_empty() || *status != 0 {
            continue;
        }
        assert_eq!(launched.len(), blocks::tiles(image) as usize);
        for component in 0..image.components as usize {
            let plane = image.plane(component);
            let samples: &mut [[u8; 8]] = planes[image.planes_offset as usize + plane.at..].as_chunks_mut().0;
            for (row, column) in
                (0..plane.blocks()).map(|block| (block / plane.columns, block % plane.columns))
            {
                for (y, levels) in assemble(image, component, row, column).into_iter().flatten().enumerate() {
                    samples[(row * 8 + y) * plane.columns + column] = levels;
                }
            }
        }
    }
}
