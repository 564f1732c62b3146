// The elementwise kernel. mod.rs documents its parameters.
#include "../strided/compute.cuh"
#include "../strided/sweep.cuh"

constexpr u32 THREADS = 256, TILE_ELEMENTS = 1024;

struct Params {
  u32 samples, function, common, checked, sources[ARRAYS], rounded[ARRAYS], immediates[ARRAYS][2];
};
static_assert(sizeof(Params) == 80, "as in Rust");

// The value of operand WHICH at one step.
template <typename Value, u32 WHICH>
INLINE Value operand(const Params& params, const void* __restrict__ elements, ElementOffsets offsets) {
  if (params.sources[WHICH] == OFFSET) return offsets.of[WHICH];
  if (params.sources[WHICH] == IMMEDIATE) {
    i64 bits = (u64)params.immediates[WHICH][1] << 32 | params.immediates[WHICH][0];
    return is_float(params.common) ? As<Value>::from(__longlong_as_double(bits)) : (Value)bits;
  }
  Value value = load<Value>(params.sources[WHICH], elements, offsets.of[WHICH]);
  return params.rounded[WHICH] ? round_to(params.common, value) : value;
}

// Computes this thread's steps of a tile, and tells whether any had no result.
template <typename Value>
INLINE bool map_tile(const Sweep& sweep, u32 tile, const Params& params, const void* __restrict__ a,
                     const void* __restrict__ b, const void* __restrict__ c, void* __restrict__ output) {
  bool failed = false;
#pragma unroll 1
  for (u32 index = tile * TILE_ELEMENTS + threadIdx.x; index < min(sweep.len, (tile + 1) * TILE_ELEMENTS);
       index += THREADS) {
    ElementOffsets offsets = locate(sweep, index);
    Value result = compute(params.function, operand<Value, 0>(params, a, offsets), operand<Value, 1>(params, b, offsets),
                          operand<Value, 2>(params, c, offsets), failed);
    store(params.sources[OUTPUT], output, offsets.of[OUTPUT], result);
  }
  return failed;
}

// A tile is 1024 consecutive steps of one sample's sweep, and one thread computes every 256th of them. At
// each step the thread reads one element of each operand, and writes one element of the output. If an element
// has no result, the thread also writes its sample's status.
KERNEL(THREADS) elementwise(const Sweep* __restrict__ sweeps, const u32* __restrict__ first_tiles,
                            const void* __restrict__ a, const void* __restrict__ b,
                            const void* __restrict__ c, void* __restrict__ output, u32* __restrict__ status,
                            Params params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Sweep& sweep = sweeps[tile.sample];
  bool failed = params.common == F64      ? map_tile<double>(sweep, tile.number, params, a, b, c, output)
                : is_float(params.common) ? map_tile<float>(sweep, tile.number, params, a, b, c, output)
                                          : map_tile<i64>(sweep, tile.number, params, a, b, c, output);
  if (failed && params.checked) status[tile.sample] = 1;
}
