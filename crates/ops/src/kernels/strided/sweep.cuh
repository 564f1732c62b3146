// Sweeps, which visit the elements of several strided arrays in step. sweep.rs documents them.

#pragma once
#include "../launch/common.cuh"

constexpr u32 AXES = 7, ARRAYS = 4, OUTPUT = 3;

struct Addressing {
  i32 start, strides[AXES];
};
static_assert(sizeof(Addressing) == 32, "as in Rust");

struct Sweep {
  u32 len, ndim, shape[AXES];
  Addressing arrays[ARRAYS];
};
static_assert(sizeof(Sweep) == 164, "as in Rust");

struct ElementOffsets {
  i32 of[ARRAYS];
};

// The offset of each array's element at step `index`.
INLINE ElementOffsets locate(const Sweep& sweep, u32 index) {
  ElementOffsets offsets;
#pragma unroll
  for (u32 array = 0; array < ARRAYS; array++) offsets.of[array] = sweep.arrays[array].start;
#pragma unroll 1
  for (u32 axis = 0; axis < sweep.ndim; axis++) {
    u32 outer = axis + 1 < sweep.ndim ? index / sweep.shape[axis] : 0, along = index - outer * sweep.shape[axis];
#pragma unroll
    for (u32 array = 0; array < ARRAYS; array++) offsets.of[array] += along * sweep.arrays[array].strides[axis];
    index = outer;
  }
  return offsets;
}
