// Huffman tables and the bit reader. huffman.rs documents the formats.
#pragma once
#include "descriptor.cuh"

constexpr u32 TAIL = 0xFC00, HEAD = TAIL >> 6, SKIP_BITS = 11;
constexpr u32 END_OF_BLOCK = 64, INVALID = 16 | 127 << 9, NO_SKIP = 63 << 9;

struct __align__(16) SymbolTable {
  u16 entries[2048];
};

struct ComponentTables {
  // The DC table, and the AC table.
  SymbolTable single[2];
  u16 skips[1 << SKIP_BITS];
};

INLINE u32 bits_of(u32 entry) { return entry & 31; }
INLINE u32 value_bits_of(u32 entry) { return entry >> 5 & 15; }
INLINE u32 advance_of(u32 entry) { return entry >> 9; }

INLINE i32 value_of(u32 entry, u32 window) {
  i32 mask = (1 << value_bits_of(entry)) - 1, raw = window >> (32 - bits_of(entry)) & mask;
  return raw > mask >> 1 ? raw : raw - mask;
}

// Searches the code for a word of at most `longest` bits that the 16-bit `prefix` starts with. Gives that
// word's entry, or `otherwise` if there is none.
__device__ __noinline__ u32 search(const HuffmanCode* __restrict__ code, u32 prefix, u32 longest, u32 otherwise) {
  u32 passed = 0;
#pragma unroll 1
  for (u32 len = 1; len <= longest; len++) {
    u32 count = code->counts[len - 1], nth = prefix >> (16 - len);
    if (nth < count) {
      u32 symbol = code->symbols[passed + nth], run = symbol >> 4, size = symbol & 15;
      if (size > code->largest_size) return INVALID;
      bool ends = code->is_ac && size == 0 && run < 15;
      if (ends) size = run * code->counts_empty_blocks;
      return (len + size) | size << 5 | (ends ? END_OF_BLOCK : run + 1) << 9;
    }
    prefix -= count << (16 - len);
    passed += count;
  }
  return otherwise;
}

// Entry `at` of a code's table.
INLINE u32 table_entry(const HuffmanCode* __restrict__ code, u32 at) {
  return at < HEAD ? search(code, at << 6, 10, 0) : search(code, min(at - HEAD + TAIL, 0xFFFF), 16, INVALID);
}

// The first index is into the table's head and the second into its tail. The greater is always the right one,
// which saves a branch.
INLINE u32 look_up(const SymbolTable& table, u32 window) {
  return table.entries[max((i32)(window >> 22), (i32)((window >> 16) - TAIL + HEAD))];
}

// The symbol that `window` starts with.
INLINE u32 decode(const SymbolTable& table, const HuffmanCode* __restrict__ code, u32 window) {
  u32 entry = look_up(table, window);
  return entry ? entry : search(code, window >> 16, 16, INVALID);
}

// Copies tables to shared memory. All threads of the tile must call it.
template <typename T>
INLINE void load_tables(T* to, const T* __restrict__ from, u32 count) {
  for (u32 at = threadIdx.x; at < count * sizeof(T) / 16; at += blockDim.x) ((uint4*)to)[at] = ((const uint4*)from)[at];
  __syncthreads();
}

INLINE u32 big_endian(u32 word) { return __byte_perm(word, 0, 0x0123); }

// Holds the two words at the position, and loads the next word ahead of its use. So it reads up to 12 bytes
// past the position, for which the buffer is padded.
struct BitReader {
  const u32* __restrict__ words;
  u32 position, high, low, next;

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

// Builds a skip: one entry that passes all the AC symbols whose code words lie within `prefix`.
INLINE u32 skip_of(const SymbolTable& ac, u32 prefix) {
  u32 bits = 0, advance = 0;
  while (bits < SKIP_BITS && advance < END_OF_BLOCK) {
    u32 entry = look_up(ac, prefix << (32 - SKIP_BITS + bits));
    bool known = entry && bits + bits_of(entry) - value_bits_of(entry) <= SKIP_BITS;
    if (!known || advance + advance_of(entry) % END_OF_BLOCK >= 63) break;
    bits += bits_of(entry), advance += advance_of(entry);
  }
  return bits ? bits | advance << 9 : NO_SKIP;
}

// A tile builds the tables of one component of one image, and one thread fills every 256th entry. The tile
// reads that component's codes, and writes only that component's tables.
KERNEL(256) jpeg_tables(const Image* __restrict__ images, ComponentTables* __restrict__ tables) {
  __shared__ SymbolTable ac;
  u32 sample = blockIdx.x / MAX_COMPONENTS, component = blockIdx.x % MAX_COMPONENTS;
  if (component >= images[sample].components) return;
  ComponentTables& own = tables[blockIdx.x];
  for (u32 at = threadIdx.x; at < 2048; at += 256) {
    const HuffmanCode* codes = images[sample].codes[component];
    own.single[0].entries[at] = table_entry(codes, at);
    own.single[1].entries[at] = ac.entries[at] = table_entry(codes + 1, at);
  }
  __syncthreads();
  for (u32 at = threadIdx.x; at < 1 << SKIP_BITS; at += 256) own.skips[at] = skip_of(ac, at);
}
