// Huffman tables and the bit reader. huffman.rs documents the formats.
#pragma once
#include "image.cuh"

constexpr u32 TAIL = 0xFC00, END_OF_BLOCK = 64, INVALID = 16 | 127 << 9;

struct __align__(16) Table {
  u16 entries[2048];
};

INLINE u32 bits_of(u32 entry) { return entry & 31; }
INLINE u32 value_bits_of(u32 entry) { return entry >> 5 & 15; }
INLINE u32 advance_of(u32 entry) { return entry >> 9; }

INLINE i32 value_of(u32 entry, u32 window) {
  i32 mask = (1 << value_bits_of(entry)) - 1, raw = window >> (32 - bits_of(entry)) & mask;
  return raw > mask >> 1 ? raw : raw - mask;
}

// The entry of the code word of at most `longest` bits that starts a 16-bit prefix, or `otherwise`.
__device__ __noinline__ u32 search(const Code* __restrict__ code, u32 prefix, u32 longest, u32 otherwise) {
  u32 passed = 0;
#pragma unroll 1
  for (u32 len = 1; len <= longest; len++) {
    u32 count = code->counts[len - 1], nth = prefix >> (16 - len);
    if (nth < count) {
      u32 symbol = code->symbols[passed + nth], run = symbol >> 4, size = symbol & 15;
      if (!code->is_ac) return symbol <= 11 ? (len + size) | size << 5 | 1 << 9 : INVALID;
      if (symbol == 0) return len | END_OF_BLOCK << 9;
      return (size ? size <= 10 : run == 15) ? (len + size) | size << 5 | (run + 1) << 9 : INVALID;
    }
    prefix -= count << (16 - len);
    passed += count;
  }
  return otherwise;
}

// The symbol that `window` starts with, by table `which` of an image.
INLINE u32 decode(const Table* tables, const Code* __restrict__ codes, u32 which, u32 window) {
  u32 entry = tables[which].entries[window >= TAIL << 16 ? window >> 16 & 2047 : window >> 22];
  return entry ? entry : search(codes + which, window >> 16, 16, INVALID);
}

// Copies tables to shared memory. All threads must call it.
INLINE void load_tables(Table* to, const Table* __restrict__ from, u32 count) {
  for (u32 at = threadIdx.x; at < count * sizeof(Table) / 16; at += blockDim.x) ((uint4*)to)[at] = ((const uint4*)from)[at];
  __syncthreads();
}

// Holds the two words under the position, and has the next on its way. So it loads up to 12 bytes
// past the position, for which the buffer has room.
struct BitReader {
  const u32* __restrict__ words;
  u32 position, high, low, next;

  static INLINE u32 big_endian(u32 word) { return __byte_perm(word, 0, 0x0123); }

  INLINE void seek(u32 to) {
    position = to;
    high = big_endian(words[to / 32]), low = big_endian(words[to / 32 + 1]), next = words[to / 32 + 2];
  }

  INLINE u32 window() const { return __funnelshift_l(low, high, position); }

  // Moves on by less than 32 bits.
  INLINE void move_to(u32 to) {
    if ((to ^ position) & 32) high = low, low = big_endian(next), next = words[to / 32 + 2];
    position = to;
  }
};

// A tile fills one table of one image, and a thread every 256th entry of it. It also clears the
// image's status.
KERNEL(256) jpeg_tables(const Image* __restrict__ images, Table* __restrict__ tables, u32* __restrict__ status) {
  u32 sample = blockIdx.x / MAX_CODES, which = blockIdx.x % MAX_CODES;
  if (which == 0 && threadIdx.x == 0) status[sample] = 0;
  if (which >= images[sample].code_count) return;
  const Code* code = &images[sample].codes[which];
  for (u32 at = threadIdx.x; at < 1024; at += 256) {
    tables[blockIdx.x].entries[at] = search(code, at << 6, 10, 0);
    tables[blockIdx.x].entries[1024 + at] = search(code, TAIL + at, 16, INVALID);
  }
}
