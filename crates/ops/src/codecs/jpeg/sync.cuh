// Indexes a scan in parallel. sync.rs explains the method.
#pragma once
#include "scan.cuh"

constexpr u32 SPAN_BITS = 2048, RUN_UP_BITS = 1024, TILE_SPANS = 240, LEAD_SPANS = 16;
// How many tiles in a row a wrong guess may spoil before the file is left to the CPU.
constexpr u32 MAX_STITCH_ROUNDS = 8;

struct Span {
  u32 entry, exit;
  Tally tally;
};
static_assert(sizeof(Span) == 28, "as in Rust");

INLINE u32 pack(State state, u32 boundary) { return (state.position - boundary) << 16 | state.slot << 8 | state.zigzag; }
INLINE State unpack(u32 packed, u32 boundary) { return {boundary + (packed >> 16), packed & 255, packed >> 8 & 255}; }
INLINE u32 span_count(const Scan& scan) { return (scan.len + SPAN_BITS - 1) / SPAN_BITS; }

template <Purpose PURPOSE>
INLINE Span walk_span(const Scan& scan, u32 span, u32 entry, Tally tally = {}, BlockStart* index = nullptr) {
  u32 begin = span * SPAN_BITS, end = min(begin + SPAN_BITS, scan.len);
  State exit = walk<PURPOSE>(scan, unpack(entry, begin), end, tally, index);
  return {entry, pack(exit, end), tally};
}

// A tile writes 240 spans of one image, each of whose entries is the exit of the one before, and walks
// the 16 before them. Every round settles at least one more span, so there are 256 at most; a handful
// is usual. The spans to redo are queued, so that they fill few warps.
KERNEL(256) jpeg_sync(const Image* __restrict__ images, const Tables* __restrict__ all_tables,
                             const uint4* __restrict__ bits, const u32* __restrict__ ends,
                             const u32* __restrict__ first_tiles, const u32* __restrict__ status,
                             Span* __restrict__ spans, u32 samples) {
  __shared__ Tables tables[MAX_COMPONENTS];
  __shared__ u32 entries[256], exits[256], queued;
  __shared__ u8 queue[256];
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  Scan scan = open_scan(images + tile.sample, tables, bits, ends);
  u32 own = tile.number * TILE_SPANS, first = own - min(own, LEAD_SPANS), me = threadIdx.x;
  if (own >= span_count(scan)) return;
  load_tables(tables, all_tables + tile.sample * MAX_COMPONENTS, scan.image->components);

  u32 count = min(span_count(scan), own + TILE_SPANS) - first;
  if (me < count) {
    u32 begin = (first + me) * SPAN_BITS;
    Tally unused;
    entries[me] = pack(walk<GUESS>(scan, {begin - min(begin, RUN_UP_BITS), 0, 0}, begin, unused, nullptr), begin);
  }
  for (u32 jobs = count, job = me; jobs; job = queue[me]) {
    if (me < jobs) {
      Span span = walk_span<TALLY>(scan, first + job, entries[job]);
      if (first + job >= own) spans[scan.image->spans_at + first + job] = span;
      exits[job] = span.exit;
    }
    if (me == 0) queued = 0;
    __syncthreads();
    bool wrong = me > 0 && me < count && entries[me] != exits[me - 1];
    if (wrong) entries[me] = exits[me - 1], queue[atomicAdd(&queued, 1)] = me;
    jobs = __syncthreads_count(wrong);
  }
}

// A tile is one image. First a thread takes each boundary between tiles of spans, and redoes spans
// from there until they agree. Then all threads turn the tallies into running ones.
KERNEL(256) jpeg_stitch(const Image* __restrict__ images, const Tables* __restrict__ all_tables,
                        const uint4* __restrict__ bits, const u32* __restrict__ ends, Span* spans, u32* status) {
  __shared__ Tables tables[MAX_COMPONENTS];
  __shared__ Tally running[256];
  u32 sample = blockIdx.x, me = threadIdx.x;
  if (status[sample]) return;
  Scan scan = open_scan(images + sample, tables, bits, ends);
  load_tables(tables, all_tables + sample * MAX_COMPONENTS, scan.image->components);
  spans += scan.image->spans_at;
  u32 count = span_count(scan);

  for (u32 base = TILE_SPANS; base < count; base += 256 * TILE_SPANS) {
    u32 first = base + me * TILE_SPANS;
    for (u32 round = 0;; round++) {
      u32 entry = first < count ? spans[first - 1].exit : 0;
      if (!__syncthreads_or(first < count && spans[first].entry != entry)) break;
      if (round == MAX_STITCH_ROUNDS) {
        if (me == 0) status[sample] = NOT_CONVERGED;
        return;
      }
      for (u32 at = first; at < min(first + TILE_SPANS, count) && spans[at].entry != entry; at++) {
        Span span = walk_span<TALLY>(scan, at, entry);
        spans[at] = span, entry = span.exit;
      }
      __syncthreads();
    }
  }

  Tally before = {};
  for (u32 base = 0; base < count; base += 256) {
    Tally tally = base + me < count ? spans[base + me].tally : Tally{};
    for (u32 distance = 1; distance <= 256; distance *= 2) {
      __syncthreads();
      running[me] = tally;
      __syncthreads();
      if (me >= distance) tally = then(running[me - distance], tally);
    }
    if (base + me < count) spans[base + me].tally = me ? then(before, running[me - 1]) : before;
    before = then(before, running[255]);
  }
  if (me == 0) {
    if (before.flags & FLAWED) status[sample] = BAD_CODE;
    else if (before.blocks != scan.image->blocks || spans[count - 1].exit & 0xFFFF) status[sample] = BAD_COUNT;
  }
}

// A thread walks one span and enters the needed blocks that begin in it. It also checks where the
// segments end, so a span without a needed block is skipped only if the file has no restarts.
KERNEL(256) jpeg_index(const Image* __restrict__ images, const Tables* __restrict__ all_tables,
                              const uint4* __restrict__ bits, const u32* __restrict__ ends,
                              const u32* __restrict__ first_tiles, const Span* __restrict__ spans,
                              BlockStart* __restrict__ index, u32* status, u32 samples) {
  __shared__ Tables tables[MAX_COMPONENTS];
  Tile tile = find_tile(first_tiles, samples);
  // Another tile may be setting the status, so the threads agree on what they saw.
  if (__syncthreads_or(status[tile.sample])) return;
  const Image& image = images[tile.sample];
  Scan scan = open_scan(&image, tables, bits, ends);
  spans += image.spans_at;

  u32 at = tile.number * TILE_SPANS + threadIdx.x, count = span_count(scan);
  bool needed = threadIdx.x < TILE_SPANS && at < count;
  if (needed && image.segments == 1) {
    u32 row = image.mcus_across * image.mcu_blocks, after = at + 1 < count ? spans[at + 1].tally.blocks : image.blocks;
    needed = after > image.mcu_top * row && spans[at].tally.blocks < (image.mcu_top + image.mcu_rows) * row;
  }
  if (!__syncthreads_or(needed)) return;
  load_tables(tables, all_tables + tile.sample * MAX_COMPONENTS, image.components);
  if (!needed) return;

  Span span = spans[at];
  span.tally.flags = 0;
  span = walk_span<INDEX>(scan, at, span.entry, span.tally, index + image.index_at);
  if (span.tally.flags & MISCOUNTED) status[tile.sample] = BAD_COUNT;
}
