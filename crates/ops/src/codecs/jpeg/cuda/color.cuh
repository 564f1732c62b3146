// Upsamples chroma and converts to RGB, as color.rs does.
#pragma once
#include "descriptor.cuh"

// The second nearest chroma sample to a pixel, along an axis of `len` pixels that is subsampled by 2.
INLINE u32 far_sample(u32 pixel, u32 len) {
  return pixel % 2 ? min(pixel / 2 + 1, (len - 1) / 2) : max(pixel / 2, 1u) - 1;
}

// One chroma component for the four pixels from column `x` on, which is a multiple of 4. `near` and `far` are the
// nearest and the second nearest row of samples, as offsets to which a column of the whole image is added.
INLINE void upsample(const Image& image, const u8* __restrict__ planes, u32 near, u32 far, u32 y, u32 x, i32* chroma) {
  if (image.luma_across == 1) {
    const u32 nearest = *(const u32*)(planes + (near + x)), second = *(const u32*)(planes + (far + x));
#pragma unroll
    for (u32 i = 0; i < 4; i++) chroma[i] = (3 * (nearest >> 8 * i & 255) + (second >> 8 * i & 255) + 1 + y % 2) >> 2;
    return;
  }
  // A pixel outside the view may lack a neighbor in the plane.
  const u32 first = image.mcu_left * 8, last = min((image.width - 1) / 2, first + image.mcu_columns * 8 - 1);
  const u32 columns[4] = {max(x / 2, first + 1) - 1, x / 2, min(x / 2 + 1, last), min(x / 2 + 2, last)};
  u32 sums[4];
#pragma unroll
  for (u32 i = 0; i < 4; i++) sums[i] = 3 * planes[near + columns[i]] + planes[far + columns[i]];
  const u32 biases[2] = {image.luma_down == 1 ? 4u : 8u, image.luma_down == 1 ? 8u : 7u};
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    const u32 own = sums[1 + i / 2], beside = image.width <= 4 ? own : sums[i % 2 ? 2 + i / 2 : i / 2];
    chroma[i] = (3 * own + beside + biases[i % 2]) >> 4;
  }
}

// Writes four RGB pixels that follow each other in memory, mostly as whole words.
INLINE void write_four(u8* to, const u32* rgb) {
  const u32 words[3] = {rgb[0] | rgb[1] << 24, rgb[1] >> 8 | rgb[2] << 16, rgb[2] >> 16 | rgb[3] << 8};
  const u32 head = -(u32)(u64)to % 4, rest = words[2] >> 8 * head;
  u32* aligned = (u32*)(to + head);
  aligned[0] = __funnelshift_r(words[0], words[1], 8 * head), aligned[1] = __funnelshift_r(words[1], words[2], 8 * head);
  if (head == 0) aligned[2] = rest;
#pragma unroll
  for (u32 i = 0; i < 3; i++) {
    if (i < head) to[i] = words[0] >> 8 * i;
    if (head > 0 && i < 4 - head) ((u8*)aligned)[8 + i] = rest >> 8 * i;
  }
}

// A tile is 256 groups of one view, and one thread converts one group: the four stored pixels from a column that is
// a multiple of 4. It reads those pixels' samples and the neighboring chroma in the image's planes. It writes only
// the output pixels that the view maps them to. A flagged image is skipped.
KERNEL(256) jpeg_colour(const Image* __restrict__ images, const u32* __restrict__ first_tiles,
                        const u8* __restrict__ planes, const u32* __restrict__ status,
                        u8* __restrict__ pixels, u32 samples) {
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  const Image& image = images[tile.sample];
  const View view = image.view;
  const u32 down = image.luma_down, across = image.luma_across;
  // With these offsets, coordinates in the whole image index each plane. The offsets may wrap below zero.
  const u32 pitch = image.mcu_columns * 8, chroma_len = image.mcu_rows * 8 * pitch;
  const u32 luma_offset = image.planes_offset - (image.mcu_top * down * pitch + image.mcu_left) * across * 8;
  const u32 blue_offset = image.planes_offset + chroma_len * down * across - (image.mcu_top * pitch + image.mcu_left) * 8;
  // libjpeg only repeats the chroma of so narrow an image.
  const bool blends_rows = down == 2 && (across == 1 || image.width > 4);
  pixels += image.pixels_offset;

  const u32 groups_across = (view.left + view.width + 3) / 4 - view.left / 4;
  const u32 group = tile.number * 256 + threadIdx.x;
  if (group >= view.height * groups_across) return;
  const u32 row = group / groups_across, y = view.top + row, x = (view.left / 4 + group % groups_across) * 4;
  const u32 lumas = *(const u32*)(planes + (luma_offset + y * pitch * across + x));
  i32 blues[4] = {128, 128, 128, 128}, reds[4] = {128, 128, 128, 128};
  if (image.components > 1) {
    const u32 near = blue_offset + (y >> (down - 1)) * pitch;
    const u32 far = blends_rows ? blue_offset + far_sample(y, image.height) * pitch : near;
    upsample(image, planes, near, far, y, x, blues);
    upsample(image, planes, near + chroma_len, far + chroma_len, y, x, reds);
  }
  u32 rgb[4];
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    const i32 luma = (lumas >> 8 * i & 255) << 16 | 32768, cb = blues[i] - 128, cr = reds[i] - 128;
    rgb[i] = clamp_to_byte((luma + 91881 * cr) >> 16) | clamp_to_byte((luma - 22554 * cb - 46802 * cr) >> 16) << 8 |
             clamp_to_byte((luma + 116130 * cb) >> 16) << 16;
  }

  // Left of the view this wraps around.
  const u32 column = x - view.left;
  if (view.channels == 3 && view.across == 1) {
    u8* to = pixels + (i32)((view.origin + row * view.down + column) * 3);
    if (x >= view.left && column + 4 <= view.width) {
      write_four(to, rgb);
      return;
    }
#pragma unroll
    for (u32 i = 0; i < 12; i++) {
      if (column + i / 3 < view.width) to[i] = rgb[i / 3] >> i % 3 * 8;
    }
    return;
  }
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    if (column + i < view.width) write_pixel(view, pixels, row, column + i, rgb[i] & 255, rgb[i] >> 8 & 255, rgb[i] >> 16, 255);
  }
}
