// The descriptors, which descriptor.rs, huffman.rs and pixels/view.rs document. WGSL has no integers of less
// than 32 bits, so arrays of bytes and of 16-bit values are packed into words.

const MAX_COMPONENTS = 3u;
const BAD_MARKERS = 1u;
const BAD_CODE = 2u;
const BAD_COUNT = 3u;
const NOT_CONVERGED = 4u;

struct View { top: u32, left: u32, height: u32, width: u32, origin: u32, down: u32, across: u32, channels: u32 }

struct HuffmanCode { is_ac: u32, counts: array<u32, 4>, symbols: array<u32, 64> }

struct Image {
  scan_begin: u32, scan_end: u32,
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

// Byte `at` of an array, given the word that holds it.
fn byte_of(word: u32, at: u32) -> u32 { return (word >> (at % 4 * 8)) & 255; }
