// The elementwise kernel. mod.rs documents its parameters.
#include "../strided/compute.cuh"
#include "../strided/sweep.cuh"

constexpr u32 THREADS = 256, TILE_ELEMENTS = 1024, SCALED = 2;

struct Params {
  u32 samples, function, common, checked, sources[ARRAYS], rounded[ARRAYS], immediates[ARRAYS][2];
};
static_assert(sizeof(Params) == 80, "as in Rust");

template <typename Value>
INLINE Value immediate(const Params& params, u32 which) {
  i64 bits = (u64)params.immediates[which][1] << 32 | params.immediates[which][0];
  return is_float(params.common) ? As<Value>::from(__longlong_as_double(bits)) : (Value)bits;
}

// The value of operand WHICH at one step.
template <typename Value, u32 WHICH>
INLINE Value operand(const Params& params, const void* __restrict__ elements, ElementOffsets offsets) {
  if (params.sources[WHICH] == OFFSET) return offsets.of[WHICH];
  if (params.sources[WHICH] == IMMEDIATE) return immediate<Value>(params, WHICH);
  Value value = load<Value>(params.sources[WHICH], elements, offsets.of[WHICH]);
  if (params.rounded[WHICH] == SCALED) value *= immediate<Value>(params, WHICH);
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

// Erasing and mixing copy or blend whole images of floats. If that is the work, this does a thread's steps of it in a
// quarter of the instructions, and gives true.
template <DType DTYPE>
INLINE bool map_image_tile(const Sweep& sweep, u32 tile, const Params& params, const void* __restrict__ a,
                           const void* __restrict__ b, void* __restrict__ output) {
  const bool blends = params.function == Add && params.sources[1] == DTYPE && params.rounded[0] == SCALED &&
                      params.rounded[1] == SCALED;
  const bool copies = params.function == Copy && !params.rounded[0];
  if (sweep.ndim != 1 || params.common != DTYPE || params.sources[0] != DTYPE || params.sources[OUTPUT] != DTYPE ||
      !(blends || copies)) return false;
  const float first_factor = immediate<float>(params, 0), second_factor = immediate<float>(params, 1);
#pragma unroll
  for (u32 done = 0; done < TILE_ELEMENTS; done += THREADS) {
    const u32 index = tile * TILE_ELEMENTS + done + threadIdx.x;
    auto at = [&](u32 array) -> i32 { return sweep.arrays[array].start + index * sweep.arrays[array].strides[0]; };
    if (index >= sweep.len) continue;
    float value = load<float>(DTYPE, a, at(0));
    if (blends) value = round_to(DTYPE, value * first_factor) + round_to(DTYPE, load<float>(DTYPE, b, at(1)) * second_factor);
    store(DTYPE, output, at(OUTPUT), value);
  }
  return true;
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
  if (map_image_tile<F32>(sweep, tile.number, params, a, b, output) ||
      map_image_tile<F16>(sweep, tile.number, params, a, b, output) ||
      map_image_tile<BF16>(sweep, tile.number, params, a, b, output)) return;
  bool failed = params.common == F64      ? map_tile<double>(sweep, tile.number, params, a, b, c, output)
                : is_float(params.common) ? map_tile<float>(sweep, tile.number, params, a, b, c, output)
                                          : map_tile<i64>(sweep, tile.number, params, a, b, c, output);
  if (failed && params.checked) status[tile.sample] = 1;
}
