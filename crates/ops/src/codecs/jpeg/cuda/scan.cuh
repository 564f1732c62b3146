// The walk over a scan's symbols, which scan.rs documents.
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
  const ComponentTables* tables;
  const uint4* __restrict__ pieces;
  const u32* __restrict__ segment_ends;
  u32 len;
};

INLINE Scan open_scan(const Image* __restrict__ image, const ComponentTables* tables, const uint4* __restrict__ bits,
                      const u32* __restrict__ segment_ends) {
  return {image, tables, bits + image->bits_offset / 16, segment_ends + image->ends_offset,
          segment_ends[image->ends_offset + image->segments - 1]};
}

// The tally of one walk followed by the next.
INLINE Tally followed_by(Tally first, Tally next) {
  u32 kept = next.flags & RESTARTED ? 0 : ~0u;
  return {first.blocks + next.blocks,
          {(first.dc[0] & kept) + next.dc[0], (first.dc[1] & kept) + next.dc[1], (first.dc[2] & kept) + next.dc[2]},
          first.flags | next.flags};
}

// What a walk is for. GUESS only finds the exit state. TALLY also counts blocks, sums DC differences and
// looks for flaws. INDEX counts and sums too, records block starts, and checks where segments end.
enum Purpose { GUESS, TALLY, INDEX };

// The skips that a walk tries after each single symbol.
constexpr u32 SKIPS = 4;

// Walks from a state to bit `end`, and gives the exit state. The walk must start within 32 bits after a
// multiple of 128, and loads up to 48 bytes past `end`.
//
// One loop handles every kind of symbol, so that the threads of a warp stay together whatever their blocks
// hold. An iteration decodes one symbol of any kind, and then takes a few skips, which cost far less. Every
// iteration advances by at least a bit or a segment, so the loop ends on any data.
//
// The bits come in pieces of 128, which all threads of a warp load at the same time and well ahead. If each
// thread loaded in the inner loop, some thread would stall the whole warp at nearly every step.
template <Purpose PURPOSE>
INLINE State walk(const Scan& scan, State from, u32 end, Tally& tally, BlockStart* __restrict__ index) {
  const Image& image = *scan.image;
  const u32 slots = image.mcu_blocks, last_luma = image.luma_down * image.luma_across - 1;
  const u32 row = image.mcus_across * slots, first_indexed = image.mcu_top * row, indexed = image.mcu_rows * row;

  u32 segment = 0;
  for (u32 high = image.segments - 1; segment < high;) {
    u32 middle = (segment + high) / 2;
    if (scan.segment_ends[middle] < from.position) segment = middle + 1; else high = middle;
  }
  u32 limit = scan.segment_ends[segment], position = from.position, zigzag = from.zigzag, slot = from.slot;
  u32 component = max(slot, last_luma) - last_luma, flawed = 0;
  const uint4* __restrict__ pieces = scan.pieces + position / 128;
  uint4 piece = pieces[0], next = pieces[1];

  for (u32 piece_end = position / 128 * 128 + 128; position < end; piece_end += 128, pieces++) {
    const uint4 later = pieces[2];
    u32 w0 = big_endian(piece.x), w1 = big_endian(piece.y), w2 = big_endian(piece.z), w3 = big_endian(piece.w);
    u32 w4 = big_endian(next.x);
    // Shifts the bits in w0 to w4 left. Only the low five bits of `by` count, so `by` may be a whole entry.
    auto shift = [&](u32 by) {
      w0 = __funnelshift_l(w1, w0, by), w1 = __funnelshift_l(w2, w1, by), w2 = __funnelshift_l(w3, w2, by);
      w3 = __funnelshift_l(w4, w3, by), w4 = __funnelshift_l(0, w4, by);
    };
    shift(position);
    // Near the end of the walk or of the segment no skip is allowed. So every walk stops at the same symbol,
    // whichever skips it took before.
    const u32 stop = min(piece_end, end), last_skip_end = piece_end + 32 <= min(end, limit) ? 63 : 0;

    while (position < stop) {
      const ComponentTables& tables = scan.tables[component];
      u32 entry = look_up(tables.single[zigzag != 0], w0);
      if (__builtin_expect(entry == 0 || position + bits_of(entry) > limit, 0)) {
        if (entry == 0) entry = search(&image.codes[component][zigzag != 0], w0 >> 16, 16, INVALID);
        if (position + bits_of(entry) > limit) {
          segment++;
          if (PURPOSE != GUESS) {
            tally.flags |= zigzag == 0 && slot == 0 && limit - position < 8 ? RESTARTED : RESTARTED | FLAWED;
            tally.dc[0] = tally.dc[1] = tally.dc[2] = 0;
          }
          if (PURPOSE == INDEX && tally.blocks != min(segment * image.segment_blocks, image.blocks)) {
            tally.flags |= MISCOUNTED;
          }
          shift(limit - position);
          position = limit, zigzag = slot = component = 0;
          limit = scan.segment_ends[min(segment, image.segments - 1)];
          continue;
        }
      }
      position += bits_of(entry);
      if (PURPOSE != GUESS) {
        u32 difference = value_of(entry, w0), dc_component = zigzag == 0 ? component : 3;
        if (dc_component == 0) tally.dc[0] += difference;
        if (dc_component == 1) tally.dc[1] += difference;
        if (dc_component == 2) tally.dc[2] += difference;
        if (PURPOSE == INDEX && zigzag == 0 && tally.blocks - first_indexed < indexed) {
          *(uint2*)&index[tally.blocks - first_indexed] = make_uint2(
              position, dc_component == 0 ? tally.dc[0] : dc_component == 1 ? tally.dc[1] : tally.dc[2]);
        }
        tally.blocks += zigzag == 0;
      }
      shift(entry);
      zigzag += advance_of(entry);
      // A run of zeros must not reach the end of its block, and a symbol with a value must not pass that end.
      if (PURPOSE == TALLY) flawed |= (advance_of(entry) != END_OF_BLOCK) & (zigzag + (value_bits_of(entry) == 0) > 64);
#pragma unroll
      for (u32 turn = 0; turn < SKIPS; turn++) {
        u32 skip = tables.skips[w0 >> (32 - SKIP_BITS)];
        skip = (zigzag + advance_of(skip) % END_OF_BLOCK <= last_skip_end) & (position < stop) ? skip : 0;
        shift(skip);
        position += bits_of(skip), zigzag += advance_of(skip);
      }
      bool ended = zigzag >= 64;
      slot = ended ? (slot + 1 == slots ? 0 : slot + 1) : slot;
      zigzag = ended ? 0 : zigzag;
      component = max(slot, last_luma) - last_luma;
    }
    piece = next, next = later;
  }
  if (flawed) tally.flags |= FLAWED;
  return {position, zigzag, slot};
}
