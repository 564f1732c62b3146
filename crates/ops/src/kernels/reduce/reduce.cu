// The reducing kernel. mod.rs documents its descriptors.

#include "../strided/compute.cuh"
#include "../strided/sweep.cuh"

constexpr u32 THREADS = 256;

struct Teams {
  u32 size, parts, divisor;
};
static_assert(sizeof(Teams) == 12, "as in Rust");

struct ReduceParams {
  u32 samples, function, mean, from, to;
};
static_assert(sizeof(ReduceParams) == 20, "as in Rust");

INLINE i64 fold(u32 function, i64 a, i64 b) { return function == Add ? (i64)((u64)a + b) : extreme(function, a, b); }
INLINE double fold(u32 function, double a, double b) { return function == Add ? a + b : extreme(function, a, b); }

template <typename Value>
INLINE void fold_tile(const Sweep& kept, const Sweep& folded, Teams teams, u32 tile, ReduceParams params,
                      const void* __restrict__ input, void* __restrict__ output) {
  __shared__ Value partial[THREADS];
  u32 team = teams.size, member = threadIdx.x % team, team_index = tile * (THREADS / team) + threadIdx.x / team;
  u32 part = team_index % teams.parts, share = folded.len / teams.parts;
  bool inside = team_index / teams.parts < kept.len;
  ElementOffsets offsets = locate(kept, inside ? team_index / teams.parts : 0);
  // A team has no more members than its part has inputs, unless there are no inputs at all. So no member
  // brings an empty result into a minimum or a maximum.
  u32 first = share * part + member, end = part + 1 == teams.parts ? folded.len : share * (part + 1);
  Value result = 0;
#pragma unroll 1
  for (u32 step = first; inside && step < end; step += team) {
    Value value = load<Value>(params.from, input, offsets.of[0] + locate(folded, step).of[0]);
    result = step == first ? value : fold(params.function, result, value);
  }
  for (u32 half = team / 2; half > 0; half /= 2) {
    partial[threadIdx.x] = result;
    __syncthreads();
    if (member < half) result = fold(params.function, result, partial[threadIdx.x + half]);
    __syncthreads();
  }
  if (inside && member == 0) {
    store(params.to, output, offsets.of[OUTPUT] + part, params.mean ? result / (Value)teams.divisor : result);
  }
}

// A tile is 256 threads of one sample, in teams of 1, 32 or 256. A team folds one part of the inputs of one
// output element. Each member reads an equal share of those inputs, and the members then combine their
// results in shared memory. Only the team's first member writes, and only the team's one element of the
// output.
KERNEL(THREADS) reduce(const Sweep* __restrict__ sweeps, const u32* __restrict__ first_tiles,
                       const Teams* __restrict__ teams, const void* __restrict__ input,
                       void* __restrict__ output, ReduceParams params) {
  Tile tile = find_tile(first_tiles, params.samples);
  const Sweep &kept = sweeps[2 * tile.sample], &folded = sweeps[2 * tile.sample + 1];
  if (is_float(params.to)) fold_tile<double>(kept, folded, teams[tile.sample], tile.number, params, input, output);
  else fold_tile<i64>(kept, folded, teams[tile.sample], tile.number, params, input, output);
}
