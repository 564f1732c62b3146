//! Builds the Huffman tables of a batch, in the formats of [`huffman`](super::huffman).

use forebay_core::Twin;

use super::descriptor::Image;
use super::huffman::{CodeTable, ComponentTables, HuffmanCode, MAX_COMPONENTS};

/// The twin of `jpeg_tables`.
pub(super) fn tables_twin(mut launch: Twin<'_>) {
    let (images, tables) = (launch.read::<Image>(), launch.write::<[ComponentTables; MAX_COMPONENTS]>());
    for (image, tables) in images.iter().zip(tables) {
        for (tables, codes) in tables.iter_mut().zip(image.codes()) {
            *tables = ComponentTables::new(codes);
        }
    }
}

/// The twin of `jpeg_code_tables`.
pub(super) fn code_tables_twin(mut launch: Twin<'_>) {
    let (codes, tables) = (launch.read::<HuffmanCode>(), launch.write::<CodeTable>());
    for (code, table) in codes.iter().zip(tables) {
        *table = CodeTable::new(code);
    }
}
