// The descriptors, which image.rs, huffman.rs and decode/view.rs document.
#pragma once
#include "../../kernels/launch/common.cuh"

constexpr u32 MAX_COMPONENTS = 3;
constexpr u32 BAD_MARKERS = 1, BAD_CODE = 2, BAD_COUNT = 3, NOT_CONVERGED = 4;

struct View {
  u32 top, left, height, width, origin;
  i32 down, across;
  u32 channels;
};
static_assert(sizeof(View) == 32, "as in Rust");

struct Code {
  u32 is_ac;
  u8 counts[16], symbols[256];
};
static_assert(sizeof(Code) == 276, "as in Rust");

struct Image {
  u32 scan_begin, scan_end;
  u32 bits_at, ends_at, spans_at, index_at, planes_at, pixels_at;
  u32 height, width, components, luma_down, luma_across, mcu_blocks, mcus_across, blocks;
  u32 segments, segment_blocks;
  u32 mcu_top, mcu_left, mcu_rows, mcu_columns;
  View view;
  Code codes[MAX_COMPONENTS][2];
  u16 quantisation[MAX_COMPONENTS][64];
};
static_assert(sizeof(Image) == 2160, "as in Rust");
