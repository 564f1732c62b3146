// The descriptors, which descriptor.rs, huffman.rs and pixels/view.rs document.
#pragma once
#include "../../../kernels/launch/view.cuh"

constexpr u32 MAX_COMPONENTS = 3;
// The statuses of a flagged file. NOT_CONVERGED means that the kernels gave up on finding the blocks.
constexpr u32 BAD_MARKERS = 1, BAD_CODE = 2, BAD_COUNT = 3, NOT_CONVERGED = 4;

struct HuffmanCode {
  u32 is_ac, largest_size, counts_empty_blocks;
  u8 counts[16], symbols[256];
};
static_assert(sizeof(HuffmanCode) == 284, "as in Rust");

struct Image {
  u32 first_scan, scans;
  u32 bits_offset, ends_offset, spans_offset, index_offset, planes_offset, pixels_offset;
  u32 height, width, components, luma_down, luma_across, mcu_blocks, mcus_across, blocks;
  u32 segments, segment_blocks;
  u32 mcu_top, mcu_left, mcu_rows, mcu_columns;
  View view;
  HuffmanCode codes[MAX_COMPONENTS][2];
  u16 quantization[MAX_COMPONENTS][64];
};
static_assert(sizeof(Image) == 2208, "as in Rust");
