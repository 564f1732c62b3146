//! Builds the Huffman tables of a batch, in the formats of [`huffman`](super::huffman).

use forebay_core::Twin;

use super::descriptor::Image;
use super::huffman::{ComponentTables, MAX_COMPONENTS};

/// The twin of `jpeg_tables`. As the first kernel, it also clears each image's status.
pub(super) fn tables_twin(mut launch: Twin<'_>) {
    let (images, tables, status) =
        (launch.read::<Image>(), launch.write::<[ComponentTables; MAX_COMPONENTS]>(), launch.write::<u32>());
    for (sample, image) in images.iter().enumerate() {
        status[sample] = 0;
        for (tables, codes) in tables[sample].iter_mut().zip(image.codes()) {
            *tables = ComponentTables::new(codes);
        }
    }
}
