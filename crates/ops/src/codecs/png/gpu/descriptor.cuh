// The descriptor that kernels.rs documents.
#pragma once
#include "../../../kernels/launch/view.cuh"

struct PlacedPng {
  u32 data_offset, data_len, rows_offset, links_offset, pixels_offset, height, width, channels;
  View view;
};
static_assert(sizeof(PlacedPng) == 64, "as in Rust");
