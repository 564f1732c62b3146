// Finds a scan's blocks in parallel. sync.rs explains the method.
#pragma once
#include "scan.cuh"

constexpr u32 SPAN_BITS = 2048, WARM_UP_BITS = 1024, TILE_SPANS = 240, OVERLAP_SPANS = 16;
// If a wrong guess spoils more tiles in a row than this, the file is left to the CPU.
constexpr u32 MAX_STITCH_ROUNDS = 8;
// No packed state has this value.
constexpr u32 NO_STATE = ~0u;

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

// A tile makes 240 spans of one image agree with each other, and also walks the 16 spans before those. One
// thread guesses the entry of one span and walks that span. Then, in rounds, each span whose entry differs
// from the previous span's exit is walked again. Every round settles at least one more span, so there are at
// most 256 rounds, and usually a handful. The spans to redo are queued and go to the first threads, so that
// they occupy few warps. A span that gets an entry which it had before passes its exit on within the same round.
//
// The tile reads the image's tables, bits and segment ends, and writes only its own 240 spans.
KERNEL(256) jpeg_sync(const Image* __restrict__ images, const ComponentTables* __restrict__ all_tables,
                      const uint4* __restrict__ bits, const u32* __restrict__ segment_ends,
                      const u32* __restrict__ first_tiles, const u32* __restrict__ status,
                      Span* __restrict__ spans, u32 samples) {
  __shared__ ComponentTables tables[MAX_COMPONENTS];
  __shared__ u32 entries[256], exits[256], queued;
  __shared__ u8 queue[256];
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  Scan scan = open_scan(images + tile.sample, tables, bits, segment_ends);
  u32 first_written = tile.number * TILE_SPANS, first = first_written - min(first_written, OVERLAP_SPANS);
  u32 thread = threadIdx.x;
  if (first_written >= span_count(scan)) return;
  load_tables(tables, all_tables + tile.sample * MAX_COMPONENTS, scan.image->components);

  u32 count = min(span_count(scan), first_written + TILE_SPANS) - first;
  if (thread < count) {
    u32 begin = (first + thread) * SPAN_BITS;
    Tally unused;
    entries[thread] = pack(walk<GUESS>(scan, {begin - min(begin, WARM_UP_BITS), 0, 0}, begin, unused, nullptr), begin);
  }
  // The entry and the exit of the last two walks of this thread's span.
  uint2 latest = {NO_STATE, 0}, earlier = latest;
  bool is_stale = thread < count;
  for (u32 pending = count, redo = thread; pending; redo = queue[thread]) {
    if (thread < pending) {
      Span span = walk_span<TALLY>(scan, first + redo, entries[redo]);
      if (first + redo >= first_written) spans[scan.image->spans_offset + first + redo] = span;
      exits[redo] = span.exit;
    }
    if (thread == 0) queued = 0;
    __syncthreads();
    if (is_stale && entries[thread] != latest.x) earlier = latest, latest = {entries[thread], exits[thread]};
    is_stale = false;
    for (bool any_recalled = true; any_recalled;) {
      const u32 entry = exits[max(thread, 1u) - 1];
      const bool is_wrong = thread > 0 && thread < count && entries[thread] != entry;
      const bool recalls = is_wrong && (entry == latest.x || entry == earlier.x);
      __syncthreads();
      if (is_wrong) entries[thread] = entry, is_stale = true;
      if (recalls) exits[thread] = entry == latest.x ? latest.y : earlier.y;
      any_recalled = __syncthreads_or(recalls);
    }
    if (is_stale) queue[atomicAdd(&queued, 1)] = thread;
    pending = __syncthreads_count(is_stale);
  }
}

// A tile finishes one image. First, each boundary between two tiles of `jpeg_sync` gets a thread, which walks
// spans again from there until they agree. Then all threads replace each span's tally with the sum of the
// tallies before it.
//
// The tile reads the image's tables, bits and segment ends, and writes only that image's spans and status.
KERNEL(256) jpeg_stitch(const Image* __restrict__ images, const ComponentTables* __restrict__ all_tables,
                        const uint4* __restrict__ bits, const u32* __restrict__ segment_ends, Span* spans,
                        u32* status) {
  __shared__ ComponentTables tables[MAX_COMPONENTS];
  __shared__ Tally running[256];
  u32 sample = blockIdx.x, thread = threadIdx.x;
  if (status[sample]) return;
  Scan scan = open_scan(images + sample, tables, bits, segment_ends);
  load_tables(tables, all_tables + sample * MAX_COMPONENTS, scan.image->components);
  spans += scan.image->spans_offset;
  u32 count = span_count(scan);

  for (u32 base = TILE_SPANS; base < count; base += 256 * TILE_SPANS) {
    u32 first = base + thread * TILE_SPANS;
    for (u32 round = 0;; round++) {
      u32 entry = first < count ? spans[first - 1].exit : 0;
      if (!__syncthreads_or(first < count && spans[first].entry != entry)) break;
      if (round == MAX_STITCH_ROUNDS) {
        if (thread == 0) status[sample] = NOT_CONVERGED;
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
    Tally tally = base + thread < count ? spans[base + thread].tally : Tally{};
    for (u32 distance = 1; distance <= 256; distance *= 2) {
      __syncthreads();
      running[thread] = tally;
      __syncthreads();
      if (thread >= distance) tally = followed_by(running[thread - distance], tally);
    }
    if (base + thread < count) spans[base + thread].tally = thread ? followed_by(before, running[thread - 1]) : before;
    before = followed_by(before, running[255]);
  }
  if (thread == 0) {
    if (before.flags & FLAWED) status[sample] = BAD_CODE;
    else if (before.blocks != scan.image->blocks || spans[count - 1].exit & 0xFFFF) status[sample] = BAD_COUNT;
  }
}

// One thread walks one span, and records the start and the DC value of each block that begins there and lies
// in the crop's rows. It reads the image's tables, bits, segment ends and spans. It writes only those blocks'
// entries of the index, and perhaps the image's status.
//
// The walk also checks that each segment ends after the right block. So a span without a needed block is
// skipped only if the file has no restart markers.
KERNEL(256) jpeg_index(const Image* __restrict__ images, const ComponentTables* __restrict__ all_tables,
                       const uint4* __restrict__ bits, const u32* __restrict__ segment_ends,
                       const u32* __restrict__ first_tiles, const Span* __restrict__ spans,
                       BlockStart* __restrict__ index, u32* status, u32 samples) {
  __shared__ ComponentTables tables[MAX_COMPONENTS];
  Tile tile = find_tile(first_tiles, samples);
  // Another tile may be setting the status right now, so the threads vote, and all return or none does.
  if (__syncthreads_or(status[tile.sample])) return;
  const Image& image = images[tile.sample];
  Scan scan = open_scan(&image, tables, bits, segment_ends);
  spans += image.spans_offset;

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
  span = walk_span<INDEX>(scan, at, span.entry, span.tally, index + image.index_offset);
  if (span.tally.flags & MISCOUNTED) status[tile.sample] = BAD_COUNT;
}
