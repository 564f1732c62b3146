// The descriptor that kernels.rs documents.

struct PlacedPng {
  data_offset: u32, data_len: u32, rows_offset: u32, links_offset: u32, pixels_offset: u32,
  height: u32, width: u32, channels: u32,
  view: View,
}

@group(0) @binding(0) var<storage, read> images: array<PlacedPng>;

// The image that the tile works on.
var<private> image: PlacedPng;
