// The walk over entropy-coded bits, as scan.rs documents it.
#pragma once
#include "huffman.cuh"

constexpr u32 RESTARTED = 1, FLAWED = 2, MISCOUNTED = 4;

struct State {
  u32 position, zigzag, slot;
};

struct Tally {
  u32 blocks;
  u32 dc[3];
  u32 flags;
};
static_assert(sizeof(Tally) == 20, "as in Rust");

struct BlockStart {
  u32 position;
  i32 dc;
};
static_assert(sizeof(BlockStart) == 8, "as in Rust");

struct Scan {
  const Image* __restrict__ image;
  // In shared memory.
  const Table* tables;
  const u32* __restrict__ words;
  const u32* __restrict__ ends;
  u32 len;
};

INLINE Scan open_scan(const Image* __restrict__ image, const Table* tables, const u32* __restrict__ bits,
                      const u32* __restrict__ ends) {
  return {image, tables, bits + image->bits_at / 4, ends + image->ends_at, ends[image->ends_at + image->segments - 1]};
}

// The tally of one walk followed by the next.
INLINE Tally then(Tally first, Tally next) {
  u32 kept = next.flags & RESTARTED ? 0 : ~0u;
  return {first.blocks + next.blocks,
          {(first.dc[0] & kept) + next.dc[0], (first.dc[1] & kept) + next.dc[1], (first.dc[2] & kept) + next.dc[2]},
          first.flags | next.flags};
}

// What a walk is for. Each does what the one before it does, and more.
enum Purpose { GUESS, TALLY, INDEX };

// One loop serves all symbols, so that the threads of a warp stay together whatever their blocks.
// Each step moves on by a bit or a segment, and none reads past the scan's end.
template <Purpose PURPOSE>
INLINE State walk(const Scan& scan, State from, u32 end, Tally& tally, BlockStart* __restrict__ index) {
  const Image& image = *scan.image;
  const u32 dc_codes = image.dc_codes, ac_codes = image.ac_codes;
  // Slots are counted in fours, which is their shift in the codes.
  const u32 slots = 4 * image.mcu_blocks, luma_slots = 4 * image.luma_down * image.luma_across;
  const u32 row = image.mcus_across * image.mcu_blocks, first_indexed = image.mcu_top * row, indexed = image.mcu_rows * row;

  u32 segment = 0;
  for (u32 high = image.segments - 1; segment < high;) {
    u32 middle = (segment + high) / 2;
    if (scan.ends[middle] < from.position) segment = middle + 1; else high = middle;
  }
  u32 limit = scan.ends[segment], zigzag = from.zigzag, slot = 4 * from.slot;
  BitReader reader = {scan.words};
  reader.seek(from.position);

  while (reader.position < end) {
    u32 window = reader.window();
    u32 entry = decode(scan.tables, image.codes, (zigzag ? ac_codes : dc_codes) >> slot & 7, window);
    u32 next = reader.position + bits_of(entry);
    if (next > limit) {
      segment++;
      if (PURPOSE != GUESS) {
        tally.flags |= zigzag == 0 && slot == 0 && limit - reader.position < 8 ? RESTARTED : RESTARTED | FLAWED;
        tally.dc[0] = tally.dc[1] = tally.dc[2] = 0;
      }
      if (PURPOSE == INDEX && tally.blocks != min(segment * image.segment_blocks, image.blocks)) tally.flags |= MISCOUNTED;
      reader.seek(limit);
      zigzag = slot = 0;
      limit = scan.ends[min(segment, image.segments - 1)];
      continue;
    }
    if (PURPOSE != GUESS && zigzag == 0) {
      u32 difference = value_of(entry, window), dc;
      if (slot < luma_slots) dc = tally.dc[0] += difference;
      else if (slot == luma_slots) dc = tally.dc[1] += difference;
      else dc = tally.dc[2] += difference;
      if (PURPOSE == INDEX && tally.blocks - first_indexed < indexed) {
        *(uint2*)&index[tally.blocks - first_indexed] = make_uint2(next, dc);
      }
      tally.blocks++;
    }
    zigzag += advance_of(entry);
    if (zigzag >= 64) {
      if (PURPOSE == TALLY && advance_of(entry) != END_OF_BLOCK && (zigzag > 64 || value_bits_of(entry) == 0)) {
        tally.flags |= FLAWED;
      }
      zigzag = 0;
      slot = slot + 4 == slots ? 0 : slot + 4;
    }
    reader.move_to(next);
  }
  return {reader.position, zigzag, slot / 4};
}
