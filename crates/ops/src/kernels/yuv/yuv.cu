// Converts pictures of video to RGB. The descriptor is documented in descriptor.rs.
#include "../launch/view.cuh"

struct Conversion {
  View view;
  u32 to, planes[3], pitches[3], sample_size, chroma_step, unused_bits, shifts[2];
  i32 to_rgb[3][4];
};
static_assert(sizeof(Conversion) == 128, "as in Rust");

constexpr u32 THREADS = 256, TILE_PIXELS = 1024, PRECISION = 20;

// A tile is 1024 consecutive pixels of one picture's view, and a thread makes every 256th. It reads their samples and
// writes only their bytes.
KERNEL(THREADS) yuv_to_rgb(const Conversion* __restrict__ conversions, const u32* __restrict__ first_tiles,
                           const u8* __restrict__ source, u8* __restrict__ output, u32 pictures) {
  Tile tile = find_tile(first_tiles, pictures);
  const Conversion each = conversions[tile.sample];
  const u32 end = min((tile.number + 1) * TILE_PIXELS, each.view.height * each.view.width);
  for (u32 pixel = tile.number * TILE_PIXELS + threadIdx.x; pixel < end; pixel += THREADS) {
    const u32 row = pixel / each.view.width, column = pixel - row * each.view.width;
    const u32 y = each.view.top + row, x = each.view.left + column;
    u32 samples[3], levels[3];
#pragma unroll
    for (u32 plane = 0; plane < 3; plane++) {
      const u32 at = plane == 0 ? y * each.pitches[0] + x * each.sample_size
                                : (y >> each.shifts[0]) * each.pitches[plane] + (x >> each.shifts[1]) * each.chroma_step;
      const u8* from = source + (each.planes[plane] + at);
      samples[plane] = each.sample_size == 1 ? *from : *(const u16*)from >> each.unused_bits;
    }
#pragma unroll
    for (u32 c = 0; c < 3; c++) {
      const i32* weights = each.to_rgb[c];
      const u32 sum = weights[0] * samples[0] + weights[1] * samples[1] + weights[2] * samples[2] + weights[3];
      levels[c] = clamp_to_byte((i32)sum >> PRECISION);
    }
    write_pixel(each.view, output + each.to, row, column, levels[0], levels[1], levels[2], 255);
  }
}
