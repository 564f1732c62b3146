// Upsamples chroma and converts to RGB, as color.rs does.
#pragma once
#include "descriptor.cuh"

constexpr u32 TILE_PIXELS = 1024;

// The second nearest chroma sample to a pixel, along an axis of `len` pixels that is subsampled by 2.
INLINE u32 far_sample(u32 pixel, u32 len) {
  return pixel % 2 ? min(pixel / 2 + 1, (len - 1) / 2) : max(pixel / 2, 1u) - 1;
}

// A tile is 1024 consecutive stored pixels of one view, and one thread converts every 256th of them. The
// thread reads those pixels' samples and the neighboring chroma in the image's planes. It writes only the
// output pixels that the view maps them to. A flagged image is skipped.
KERNEL(256) jpeg_colour(const Image* __restrict__ images, const u32* __restrict__ first_tiles,
                        const u8* __restrict__ planes, const u32* __restrict__ status,
                        u8* __restrict__ pixels, u32 samples) {
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  const Image& image = images[tile.sample];
  const View view = image.view;
  const u32 down = image.luma_down, across = image.luma_across, height = image.height, width = image.width;
  // With these offsets, coordinates in the whole image index each plane. The offsets may wrap below zero.
  const u32 pitch = image.mcu_columns * 8, chroma_len = image.mcu_rows * 8 * pitch;
  const u32 luma_offset = image.planes_offset - (image.mcu_top * down * pitch + image.mcu_left) * across * 8;
  const u32 blue_offset = image.planes_offset + chroma_len * down * across - (image.mcu_top * pitch + image.mcu_left) * 8;
  const bool gray = image.components == 1, repeated = across == 2 && width <= 4;
  pixels += image.pixels_offset;

  u32 first = tile.number * TILE_PIXELS + threadIdx.x;
  u32 row = first / view.width, column = first % view.width, rows = 256 / view.width, columns = 256 % view.width;
#pragma unroll 2
  for (u32 done = 0; done < TILE_PIXELS && row < view.height; done += 256) {
    u32 y = view.top + row, x = view.left + column;
    i32 luma = planes[luma_offset + y * pitch * across + x], chroma[2] = {128, 128};
    if (!gray) {
      u32 near_y = y >> (down - 1), near_x = x >> (across - 1);
      if (down * across == 1 || repeated) {
#pragma unroll
        for (u32 c = 0; c < 2; c++) chroma[c] = planes[blue_offset + c * chroma_len + near_y * pitch + near_x];
      } else {
        u32 far_y = down == 2 ? far_sample(y, height) : y, far_x = across == 2 ? far_sample(x, width) : x;
        u32 bias = across == 1 ? 4 + y % 2 * 4 : down == 1 ? 4 + x % 2 * 4 : 8 - x % 2;
#pragma unroll
        for (u32 c = 0; c < 2; c++) {
          u32 near = blue_offset + c * chroma_len + near_y * pitch, far = blue_offset + c * chroma_len + far_y * pitch;
          chroma[c] = (9 * planes[near + near_x] + 3 * (planes[near + far_x] + planes[far + near_x]) +
                       planes[far + far_x] + bias) >> 4;
        }
      }
    }
    i32 cb = chroma[0] - 128, cr = chroma[1] - 128;
    u32 red = clamp_to_byte(luma + ((91881 * cr + 32768) >> 16));
    u32 green = clamp_to_byte(luma + ((-22554 * cb - 46802 * cr + 32768) >> 16));
    u32 blue = clamp_to_byte(luma + ((116130 * cb + 32768) >> 16));
    write_pixel(view, pixels, row, column, red, green, blue, 255);
    row += rows, column += columns;
    if (column >= view.width) row++, column -= view.width;
  }
}
