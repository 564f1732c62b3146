// The pointwise and the reducing kernel. sweep.rs, pointwise.rs and reduce.rs document the descriptors.
#include "lanes.cuh"

constexpr u32 THREADS = 256, TILE_ELEMENTS = 1024, AXES = 7, WALKS = 4, OUTPUT = 3;

struct Walk {
  i32 start, strides[AXES];
};
static_assert(sizeof(Walk) == 32, "as in Rust");

struct Sweep {
  u32 len, ndim, shape[AXES];
  Walk walks[WALKS];
};
static_assert(sizeof(Sweep) == 164, "as in Rust");

struct Params {
  u32 samples, function, common, checked, sources[WALKS], rounded[WALKS], immediates[WALKS][2];
};
static_assert(sizeof(Params) == 80, "as in Rust");

struct Teams {
  u32 size, parts, divisor;
};
static_assert(sizeof(Teams) == 12, "as in Rust");

struct FoldParams {
  u32 samples, function, mean, from, to;
};
static_assert(sizeof(FoldParams) == 20, "as in Rust");

struct Places {
  i32 of[WALKS];
};

INLINE Places locate(const Sweep& sweep, u32 index) {
  Places places;
#pragma unroll
  for (u32 walk = 0; walk < WALKS; walk++) places.of[walk] = sweep.walks[walk].start;
#pragma unroll 1
  for (u32 axis = 0; axis < sweep.ndim; axis++) {
    u32 outer = axis + 1 < sweep.ndim ? index / sweep.shape[axis] : 0, along = index - outer * sweep.shape[axis];
#pragma unroll
    for (u32 walk = 0; walk < WALKS; walk++) places.of[walk] += along * sweep.walks[walk].strides[axis];
    index = outer;
  }
  return places;
}

template <typename Lane, u32 WHICH>
INLINE Lane operand(const Params& params, const void* __restrict__ elements, Places places) {
  if (params.sources[WHICH] == OFFSET) return places.of[WHICH];
  if (params.sources[WHICH] == IMMEDIATE) {
    i64 bits = (u64)params.immediates[WHICH][1] << 32 | params.immediates[WHICH][0];
    return is_float(params.common) ? As<Lane>::from(__longlong_as_double(bits)) : (Lane)bits;
  }
  Lane value = load<Lane>(params.sources[WHICH], elements, places.of[WHICH]);
  return params.rounded[WHICH] ? round_to(params.common, value) : value;
}

template <typename Lane>
INLINE bool map_tile(const Sweep& sweep, u32 tile, const Params& params, const void* __restrict__ a,
                     const void* __restrict__ b, const void* __restrict__ c, void* __restrict__ output) {
  bool failed = false;
#pragma unroll 1
  for (u32 index = tile * TILE_ELEMENTS + threadIdx.x; index < min(sweep.len, (tile + 1) * TILE_ELEMENTS); index += THREADS) {
    Places places = locate(sweep, index);
    Lane result = compute(params.function, operand<Lane, 0>(params, a, places), operand<Lane, 1>(params, b, places),
                          operand<Lane, 2>(params, c, places), failed);
    store(params.sources[OUTPUT], output, places.of[OUTPUT], result);
  }
  return failed;
}

// A tile is 1024 consecutive steps of one sample's sweep, and a thread takes every 256th of them. It
// reads those elements of the operands, writes those of the output, and may flag its sample.
KERNEL(THREADS) pointwise(const Sweep* __restrict__ sweeps, const u32* __restrict__ first_tiles,
                          const void* __restrict__ a, const void* __restrict__ b, const void* __restrict__ c,
                          void* __restrict__ output, u32* __restrict__ status, Params params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Sweep& sweep = sweeps[tile.sample];
  bool failed = params.common == F64      ? map_tile<double>(sweep, tile.number, params, a, b, c, output)
                : is_float(params.common) ? map_tile<float>(sweep, tile.number, params, a, b, c, output)
                                          : map_tile<i64>(sweep, tile.number, params, a, b, c, output);
  if (failed && params.checked) status[tile.sample] = 1;
}

INLINE i64 fold(u32 function, i64 a, i64 b) { return function == Add ? (i64)((u64)a + b) : extreme(function, a, b); }
INLINE double fold(u32 function, double a, double b) { return function == Add ? a + b : extreme(function, a, b); }

template <typename Lane>
INLINE void fold_tile(const Sweep& kept, const Sweep& folded, Teams teams, u32 tile, FoldParams params,
                      const void* __restrict__ input, void* __restrict__ output) {
  __shared__ Lane partial[THREADS];
  u32 team = teams.size, member = threadIdx.x % team, job = tile * (THREADS / team) + threadIdx.x / team;
  u32 part = job % teams.parts, share = folded.len / teams.parts;
  bool inside = job / teams.parts < kept.len;
  Places places = locate(kept, inside ? job / teams.parts : 0);
  // A team is never larger than its part, so each member has a first input, or none has.
  u32 first = share * part + member, end = part + 1 == teams.parts ? folded.len : share * (part + 1);
  Lane result = 0;
#pragma unroll 1
  for (u32 step = first; inside && step < end; step += team) {
    Lane value = load<Lane>(params.from, input, places.of[0] + locate(folded, step).of[0]);
    result = step == first ? value : fold(params.function, result, value);
  }
  for (u32 half = team / 2; half > 0; half /= 2) {
    partial[threadIdx.x] = result;
    __syncthreads();
    if (member < half) result = fold(params.function, result, partial[threadIdx.x + half]);
    __syncthreads();
  }
  if (inside && member == 0) {
    store(params.to, output, places.of[OUTPUT] + part, params.mean ? result / (Lane)teams.divisor : result);
  }
}

// A tile is 256 threads in teams. A team folds one part of the inputs of one output, and writes that.
KERNEL(THREADS) reduce(const Sweep* __restrict__ sweeps, const u32* __restrict__ first_tiles, const Teams* __restrict__ teams,
                       const void* __restrict__ input, void* __restrict__ output, FoldParams params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Sweep &kept = sweeps[2 * tile.sample], &folded = sweeps[2 * tile.sample + 1];
  if (is_float(params.to)) fold_tile<double>(kept, folded, teams[tile.sample], tile.number, params, input, output);
  else fold_tile<i64>(kept, folded, teams[tile.sample], tile.number, params, input, output);
}
