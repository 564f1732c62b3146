// The descriptor of an image, which descriptor.rs documents.

struct Image {
  first_scan: u32, scans: u32,
  bits_offset: u32, ends_offset: u32, spans_offset: u32, index_offset: u32, planes_offset: u32, pixels_offset: u32,
  height: u32, width: u32, components: u32, luma_down: u32, luma_across: u32, mcu_blocks: u32,
  mcus_across: u32, blocks: u32, segments: u32, segment_blocks: u32,
  mcu_top: u32, mcu_left: u32, mcu_rows: u32, mcu_columns: u32,
  view: View,
  // The DC and the AC code of each component in turn.
  codes: array<HuffmanCode, 2 * MAX_COMPONENTS>,
  quantization: array<array<u32, 32>, MAX_COMPONENTS>,
}

@group(0) @binding(0) var<storage, read> images: array<Image>;
@group(0) @binding(8) var<uniform> samples: u32;

// The image that the tile works on.
var<private> sample: u32;
