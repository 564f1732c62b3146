//! Decodes the needed blocks into planes of samples.

use forebay_core::Twin;

use super::bit_reader::BitReader;
use super::descriptor::{Image, Plane};
use super::huffman::{ComponentTables, MAX_COMPONENTS};
use super::idct::{NATURAL, in_row_order, inverse_dct};
use super::scan::{BlockStart, Visitor};
use crate::kernels::launch::with_tiles;

/// The blocks in a tile, all of one component.
pub(super) const TILE_BLOCKS: u32 = 128;

/// The number of tiles that `jpeg_blocks` or `jpeg_assemble` needs for an image.
pub(super) fn tiles(image: &Image) -> u32 {
    let planes = (0..image.components as usize).map(|component| image.plane(component));
    planes.map(|plane| (plane.blocks() as u32).div_ceil(TILE_BLOCKS)).sum()
}

/// A visitor that decodes the needed blocks into their planes. It keeps count of its place in the image, so
/// it must be shown every block from `next` on.
pub(super) struct PlaneWriter<'a> {
    image: &'a Image,
    planes: &'a mut [u8],
    layouts: [Plane; MAX_COMPONENTS],
    /// For each component, row by row.
    quantization: [[i32; 64]; MAX_COMPONENTS],
    /// The next block: the row and column of its MCU, and its slot there.
    next: [u32; 3],
    /// The current block's component, the offset of its samples in the planes, and its coefficients.
    component: usize,
    at: usize,
    coefficients: [i16; 256],
}

impl<'a> PlaneWriter<'a> {
    pub(super) fn new(image: &'a Image, planes: &'a mut [u8]) -> Self {
        let quantization = image.quantization.map(in_row_order);
        let layouts = std::array::from_fn(|component| image.plane(component));
        Self {
            image,
            planes,
            layouts,
            quantization,
            next: [0; 3],
            component: 0,
            at: 0,
            coefficients: [0; 256],
        }
    }
}

impl Visitor for PlaneWriter<'_> {
    #[inline(always)]
    fn begin(&mut self, _: u32, start: BlockStart) -> bool {
        let (image, [row, column, slot]) = (self.image, self.next);
        self.next = match (slot + 1 < image.mcu_blocks, column + 1 < image.mcus_across) {
            (true, _) => [row, column, slot + 1],
            (_, true) => [row, column + 1, 0],
            _ => [row + 1, 0, 0],
        };
        let (row, column) = (row.wrapping_sub(image.mcu_top), column.wrapping_sub(image.mcu_left));
        if row >= image.mcu_rows || column >= image.mcu_columns {
            return false;
        }
        self.component = image.component(slot);
        let plane = &self.layouts[self.component];
        // Sampling factors are 1 or 2, so a shift divides and a mask gives the remainder.
        let within = slot as usize - plane.first_slot;
        let row = row as usize * plane.down + (within >> (plane.across - 1));
        let column = column as usize * plane.across + (within & (plane.across - 1));
        self.at = plane.at + (row * 8 * plane.columns + column) * 8;
        // libjpeg keeps coefficients in 16 bits.
        self.coefficients[0] = start.dc as i16;
        true
    }

    #[inline(always)]
    fn coefficient(&mut self, zigzag: u32, value: i32) {
        self.coefficients[usize::from(NATURAL[zigzag as usize % 256])] = value as i16;
    }

    #[inline(always)]
    fn end(&mut self) {
        let (pitch, coefficients) =
            (self.layouts[self.component].columns * 8, &mut self.coefficients.as_chunks_mut().0[0]);
        let samples = &mut self.planes[self.at..][..7 * pitch + 8];
        for (y, levels) in inverse_dct(coefficients, &self.quantization[self.component]).iter().enumerate() {
            samples[y * pitch..][..8].copy_from_slice(levels);
        }
        *coefficients = [0; 64];
    }
}

/// The twin of `jpeg_blocks`.
pub(super) fn blocks_twin(mut launch: Twin<'_>) {
    let (images, tables, bits) =
        (launch.read::<Image>(), launch.read::<[ComponentTables; MAX_COMPONENTS]>(), launch.read::<u8>());
    let (first_tiles, index, status, planes) =
        (launch.read(), launch.read::<BlockStart>(), launch.read::<u32>(), launch.write::<u8>());
    for (sample, (image, launched)) in
        with_tiles(images, first_tiles, launch.tiles()).enumerate().filter(|(at, _)| status[*at] == 0)
    {
        assert_eq!(launched.len(), tiles(image) as usize);
        let mut writer = PlaneWriter::new(image, &mut planes[image.planes_offset as usize..]);
        writer.next = [image.mcu_top, 0, 0];
        for (number, &start) in image.indexed_blocks().zip(&index[image.index_offset as usize..]) {
            if !writer.begin(number, start) {
                continue;
            }
            let (table, code) = (&tables[sample][writer.component].ac, &image.codes[writer.component][1]);
            let (mut reader, mut zigzag) =
                (BitReader::new(&bits[image.bits_offset as usize..], start.position), 0);
            while zigzag < 63 {
                reader.refill();
                let entry = table.decode(code, reader.window());
                zigzag += entry.advance();
                writer.coefficient(zigzag, entry.value(reader.window()));
                reader.skip(entry.bits());
            }
            writer.end();
        }
    }
}
