// The descriptors and the tables for files of several scans, which multi_scan/descriptors.rs, bands.rs and
// huffman.rs document.
#pragma once
#include "huffman.cuh"

constexpr u32 CHAIN_WARPS = 4;

struct Band {
  u32 first, last, shift, refines;
};
static_assert(sizeof(Band) == 16, "as in Rust");

struct Member {
  u32 down, across, top, left, rows, columns, dc_table, ac_table, dc_index, ac_index;
};
static_assert(sizeof(Member) == 40, "as in Rust");

struct PlacedScan {
  Band band;
  u32 bits_offset, ends_offset, segments, segment_mcus, mcus_down, mcus_across;
  Member members[MAX_COMPONENTS];
};
static_assert(sizeof(PlacedScan) == 160, "as in Rust");

struct Chain {
  u32 sample, first_scan, scans, component, masks_offset;
};
static_assert(sizeof(Chain) == 20, "as in Rust");

struct CodeTable {
  SymbolTable symbols;
  HuffmanCode code;

  INLINE u32 operator()(u32 window) const { return decode(symbols, &code, window); }
};
static_assert(sizeof(CodeTable) == 4384, "as in Rust");

// A tile builds the table of one code, and one thread fills every 256th entry. It writes only that table.
KERNEL(256) jpeg_code_tables(const HuffmanCode* __restrict__ codes, CodeTable* __restrict__ tables) {
  const HuffmanCode* code = codes + blockIdx.x;
  CodeTable& own = tables[blockIdx.x];
  if (threadIdx.x < sizeof(HuffmanCode) / 4) ((u32*)&own.code)[threadIdx.x] = ((const u32*)code)[threadIdx.x];
  for (u32 at = threadIdx.x; at < 2048; at += 256) own.symbols.entries[at] = table_entry(code, at);
}
