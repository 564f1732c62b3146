// What `jpeg_blocks` and `jpeg_assemble` share: finding a thread's block, and inverting its DCT into a plane.
#pragma once
#include "descriptor.cuh"

constexpr u32 TILE_BLOCKS = 128;

// The zigzag number of the coefficient in row y and column x. In unrolled loops it becomes a constant.
INLINE constexpr u32 zigzag_of(u32 y, u32 x) {
  u32 diagonal = y + x, along = diagonal % 2 ? y : x;
  return diagonal < 8 ? diagonal * (diagonal + 1) / 2 + along
                      : 64 - (15 - diagonal) * (16 - diagonal) / 2 + along - (diagonal - 7);
}

// Wraps a value to 16 bits. idct.rs says why.
INLINE u32 narrow(u32 value) { return (i32)(i16)value; }

// The 8-point inverse DCT of every STEP-th value, in place. The values are unsigned, so that overflow wraps.
template <u32 SHIFT, u32 STEP>
INLINE void transform(u32* v) {
  u32 v0 = v[0], v1 = v[STEP], v2 = v[2 * STEP], v3 = v[3 * STEP];
  u32 v4 = v[4 * STEP], v5 = v[5 * STEP], v6 = v[6 * STEP], v7 = v[7 * STEP];

  u32 half = 1 << (SHIFT - 1), sum = (narrow(v0 + v4) << 13) + half, difference = (narrow(v0 - v4) << 13) + half;
  u32 rotated = (v2 + v6) * 4433, outer = rotated + v2 * 6270, inner = rotated - v6 * 15137;
  u32 even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

  u32 s37 = narrow(v3 + v7), s15 = narrow(v1 + v5);
  u32 all = (s37 + s15) * 9633, p17 = (v1 + v7) * 7373, p35 = (v3 + v5) * 20995;
  u32 p37 = all - s37 * 16069, p15 = all - s15 * 3196;
  u32 odd[4] = {v1 * 12299 - p17 + p15, v3 * 25172 - p35 + p37, v5 * 16819 - p35 + p15, v7 * 2446 - p17 + p37};

#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    v[i * STEP] = (i32)(even[i] + odd[i]) >> SHIFT;
    v[(7 - i) * STEP] = (i32)(even[i] - odd[i]) >> SHIFT;
  }
}

// A thread's block, and the plane that holds it.
struct PlaneBlock {
  u32 component;
  // The component's blocks down and across one MCU, and the slot of the first.
  u32 down, across, first_slot;
  // The block's place in the plane, and the plane's size, in blocks.
  u32 row, column, rows, columns;
};

// A tile is 128 consecutive blocks of one plane. In a plane's last tile, `row` may be past its end.
INLINE PlaneBlock find_block(const Image& image, u32 tile) {
  u32 mcus = image.mcu_rows * image.mcu_columns, luma = image.luma_down * image.luma_across;
  u32 luma_tiles = (mcus * luma + TILE_BLOCKS - 1) / TILE_BLOCKS, chroma_tiles = (mcus + TILE_BLOCKS - 1) / TILE_BLOCKS;
  u32 component = 0, down = image.luma_down, across = image.luma_across, first_slot = 0;
  if (tile >= luma_tiles) {
    component = tile >= luma_tiles + chroma_tiles ? 2 : 1;
    tile -= luma_tiles + (component - 1) * chroma_tiles;
    down = across = 1, first_slot = luma + component - 1;
  }
  u32 block = tile * TILE_BLOCKS + threadIdx.x, columns = image.mcu_columns * across;
  return {component, down, across, first_slot, block / columns, block % columns, image.mcu_rows * down, columns};
}

// The coefficients of a tile's blocks, for shared memory. They are pairs in zigzag order, and each thread has its
// own column, which avoids bank conflicts.
struct __align__(4) Coefficients {
  i16 pairs[32][TILE_BLOCKS][2];

  INLINE i16& operator[](u32 zigzag) { return pairs[zigzag / 2][threadIdx.x][zigzag % 2]; }

  INLINE void reset(i32 dc) {
#pragma unroll
    for (u32 pair = 0; pair < 32; pair++) *(short2*)pairs[pair][threadIdx.x] = make_short2(pair ? 0 : dc, 0);
  }
};

// Dequantizes this thread's block, inverts its DCT, and writes its 8 x 8 samples.
INLINE void write_block(const Image& image, const PlaneBlock& block, Coefficients& coefficients,
                        const u32* quantization, u8* __restrict__ planes) {
  u32 values[64], below_first_row = 0;
#pragma unroll
  for (u32 at = 0; at < 64; at++) {
    u32 zigzag = zigzag_of(at / 8, at % 8), coefficient = (i32)coefficients[zigzag];
    values[at] = narrow(coefficient * quantization[zigzag]);
    if (at >= 8) below_first_row |= coefficient;
  }
#pragma unroll
  for (u32 x = 0; x < 8; x++) {
    if (!below_first_row) values[x] = (i32)(values[x] << 18) >> 18;
    transform<11, 8>(values + x);
  }
#pragma unroll
  for (u32 at = 0; at < 64; at++) values[at] = max(-32768, min((i32)values[at], 32767));
  u32 plane_offset = image.planes_offset + image.mcu_rows * image.mcu_columns * block.first_slot * 64;
  uint2* to = (uint2*)(planes + plane_offset) + (block.row * 8 * block.columns + block.column);
#pragma unroll
  for (u32 y = 0; y < 8; y++) {
    transform<18, 1>(values + y * 8);
    u32 words[2] = {};
#pragma unroll
    for (u32 x = 0; x < 8; x++) words[x / 4] |= clamp_to_byte(values[y * 8 + x] + 128) << x % 4 * 8;
    to[y * block.columns] = make_uint2(words[0], words[1]);
  }
}
