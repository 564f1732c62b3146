// Undoes the filters of a PNG's rows, as mod.rs explains. A pixel is a word, with a byte for each channel.
#pragma once
#include "descriptor.cuh"

enum Filter { NONE, SUB, UP, AVERAGE, PAETH };

INLINE u32 unfiltered(u32 filter, u32 stored, u32 left, u32 up, u32 up_left) {
  // With zeros for the neighbors that a filter does not use, Paeth's prediction is that filter's.
  if (filter == NONE || filter == UP) left = 0;
  if (filter == NONE || filter == SUB) up = 0;
  if (filter != PAETH) up_left = 0;
  u32 pixel = 0;
#pragma unroll
  for (u32 shift = 0; shift < 32; shift += 8) {
    i32 a = left >> shift & 255, b = up >> shift & 255, c = up_left >> shift & 255;
    i32 from_a = abs(b - c), from_b = abs(a - c), from_c = abs(a + b - 2 * c);
    i32 nearest = from_a <= min(from_b, from_c) ? a : from_b <= from_c ? b : c;
    pixel |= (((stored >> shift) + (filter == AVERAGE ? (a + b) >> 1 : nearest)) & 255) << shift;
  }
  return pixel;
}

// A tile unfilters one image, in bands of 256 rows, and one thread takes one row of each band. It reads the image's
// filtered rows, and up to 16 bytes after them. It writes only the view's pixels, and each band's last row to
// `last_rows`, where the next band reads it. A flagged image is skipped.
KERNEL(256) png_unfilter(const PlacedPng* __restrict__ images, const u32* __restrict__ rows,
                         const u32* __restrict__ status, u32* last_rows, u8* __restrict__ pixels) {
  // Each thread's pixel of this step and of the step before.
  __shared__ u32 passed_down[2][256];
  if (status[blockIdx.x]) return;
  const PlacedPng image = images[blockIdx.x];
  const View view = image.view;
  const u32 thread = threadIdx.x, bottom = view.top + view.height, right = view.left + view.width;
  rows += image.rows_offset, pixels += image.pixels_offset, last_rows += image.links_offset;

  for (u32 top = 0; top < bottom; top += 256) {
    const u32 y = top + thread;
    u32 at = min(y, bottom - 1) * (1 + image.width * image.channels);
    const u32 filter = ((const u8*)rows)[at++];
    // The two words at the row's position. The next one is loaded ahead of its use, as is the band above.
    u32 low = rows[at / 4], high = rows[at / 4 + 1], next = rows[at / 4 + 2], left = 0, up_left = 0;
    u32 from_last_band = thread == 0 && top > 0 ? last_rows[0] : 0;
    for (u32 step = 0; step < right + min(bottom - top, 256u) - 1; step++) {
      // Before the row's first pixel this wraps around.
      const u32 x = step - thread;
      if (y < bottom && x < right) {
        const u32 up = thread == 0 ? from_last_band : passed_down[~step % 2][thread - 1];
        if (thread == 0 && top > 0) from_last_band = last_rows[min(x + 1, right - 1)];
        const u32 stored = __funnelshift_r(low, high, at * 8);
        if ((at + image.channels) / 4 != at / 4) low = high, high = next, next = rows[at / 4 + 3];
        at += image.channels;
        left = unfiltered(filter, stored, left, up, up_left), up_left = up;
        passed_down[step % 2][thread] = left;
        if (thread == 255) last_rows[x] = left;
        if (y >= view.top && x >= view.left) {
          const u32 first = left & 255, second = left >> 8 & 255, third = left >> 16 & 255;
          const bool is_gray = image.channels < 3;
          const u32 alpha = image.channels == 2 ? second : image.channels == 4 ? left >> 24 : 255;
          write_pixel(view, pixels, y - view.top, x - view.left, first, is_gray ? first : second, is_gray ? first : third, alpha);
        }
      }
      __syncthreads();
    }
  }
}
