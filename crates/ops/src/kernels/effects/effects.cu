// The kernels of effects and of histograms.
#include "float.cuh"
#include "integer.cuh"

constexpr u32 THREADS = 256, TILE_PIXELS = 1024, HISTOGRAM_PIXELS = 1 << 16;

// A tile is 1024 consecutive output pixels of one image, and a thread makes every 256th of them. It
// reads that image and its table, and writes only those pixels.
template <typename Effect>
INLINE void make_tile(const Descriptor* __restrict__ effects, const u32* __restrict__ first_tiles,
                      const u8* __restrict__ source, const u32* __restrict__ words, u8* __restrict__ output,
                      u32 samples) {
  Tile tile = find_tile(first_tiles, samples);
  const Descriptor own = effects[tile.sample];
  const Effect image = {{own, words + own.table, source + own.from}};
  u32 end = min((tile.number + 1) * TILE_PIXELS, own.height * own.width);
#pragma unroll 1
  for (u32 place = tile.number * TILE_PIXELS + threadIdx.x; place < end; place += THREADS) {
    Pixel pixel = image.make(place);
    EACH(c, 4) if (c < own.channels) output[own.to + place * own.channels + c] = clamp_to_byte(pixel[c]);
  }
}

KERNEL(THREADS) effect(const Descriptor* __restrict__ effects, const u32* __restrict__ first_tiles,
                       const u8* __restrict__ source, const u32* __restrict__ words, u8* __restrict__ output,
                       u32 samples) {
  make_tile<IntegerEffect>(effects, first_tiles, source, words, output, samples);
}

KERNEL(THREADS) float_effect(const Descriptor* __restrict__ effects, const u32* __restrict__ first_tiles,
                             const u8* __restrict__ source, const u32* __restrict__ words,
                             u8* __restrict__ output, u32 samples) {
  make_tile<FloatEffect>(effects, first_tiles, source, words, output, samples);
}

// A tile counts the levels of 65536 consecutive pixels of one image, and writes a histogram of its own.
KERNEL(THREADS) histogram(const Descriptor* __restrict__ images, const u32* __restrict__ first_tiles,
                          const u8* __restrict__ source, u32* __restrict__ histograms, u32 samples) {
  __shared__ u32 counts[4][256];
  EACH(c, 4) counts[c][threadIdx.x] = 0;
  Tile tile = find_tile(first_tiles, samples);  // It also waits for the zeros.
  const Descriptor own = images[tile.sample];
  const Source image = {own, nullptr, source + own.from};
  u32 end = min((tile.number + 1) * HISTOGRAM_PIXELS, own.height * own.width);
  const bool of_gray = own.params[0];
  u32 channels = of_gray && own.channels >= 3 ? 1 : own.channels;
#pragma unroll 8
  for (u32 place = tile.number * HISTOGRAM_PIXELS + threadIdx.x; place < end; place += THREADS) {
    Pixel pixel = image.nth(place);
    if (of_gray) pixel[0] = image.gray(pixel);
    EACH(c, 4) if (c < channels) atomicAdd(&counts[c][pixel[c]], 1);
  }
  __syncthreads();
  EACH(c, 4) histograms[(blockIdx.x * 4 + c) * 256 + threadIdx.x] = counts[c][threadIdx.x];
}
