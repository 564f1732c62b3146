// What all CUDA kernels share. NVRTC has no standard headers, so the integer types are named here.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;

#define INLINE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

// A tile is a thread block. This is the sample that the tile works on, and the tile's number among the tiles
// of that sample.
struct Tile {
  u32 sample, number;
};

// Finds this tile's sample by counting the samples that start at or before this tile. All threads of the tile
// must call it.
INLINE Tile find_tile(const u32* __restrict__ first_tiles, u32 samples) {
  u32 started = 0;
  for (u32 base = 0; base < samples && started == base; base += blockDim.x) {
    u32 sample = base + threadIdx.x;
    started += __syncthreads_count(sample < samples && first_tiles[sample] <= blockIdx.x);
  }
  return {started - 1, blockIdx.x - first_tiles[started - 1]};
}

INLINE u32 clamp_to_byte(i32 value) { return min(max(value, 0), 255); }

// An exclusive prefix sum over a tile of 256 threads. Gives the sum of `value` over the threads before this
// one, and sets `total` to the sum over all threads. All threads of the tile must call it.
INLINE u32 sum_before(u32 value, u32& total) {
  __shared__ u32 warp_sums[8];
  u32 in_warp = threadIdx.x % 32, warp = threadIdx.x / 32, sum = value;
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u32 other = __shfl_up_sync(~0u, sum, distance);
    if (in_warp >= distance) sum += other;
  }
  __syncthreads();  // An earlier call may still be reading the sums.
  if (in_warp == 31) warp_sums[warp] = sum;
  __syncthreads();
  total = 0;
  for (u32 other = 0; other < 8; other++) {
    if (other == warp) sum += total;
    total += warp_sums[other];
  }
  return sum - value;
}
