// Inflates a zlib stream, as mod.rs explains.
#pragma once
#include "codes.cuh"

constexpr u32 MAX_LINKS = 40960;
constexpr u32 SPAN_BITS = 32 * SPAN_WORDS, ADLER_MODULUS = 65521;
// A link below this is a literal. Any other is this much more than the place of the byte that it repeats.
constexpr u32 FIRST_PLACE = 256;
// In `exits`, a span after which the block does not go on.
constexpr u32 STOPPED = ~0u;

// The result of walking a span.
struct Span {
  // The position after its last token, the bytes that it makes, and the kind of its last token.
  u32 exit, len, last_kind;
};

// Walks the tokens that start before bit `end`. With WRITES, it writes a link for each byte, the first of which has
// the place `first`. Every token takes at least a bit, so the loop ends on any data. All threads of a warp must
// call it; one that has nothing to walk passes an `end` of 0.
template <bool WRITES>
INLINE Span walk_span(const Block& block, BitReader reader, u32 end, u32* links = nullptr, u32 first = 0) {
  u32 len = 0, kind = LITERAL, match_len = 0;
  // An iteration takes a word of either code, and ends in a vote, so that the threads of a warp stay together.
  auto goes_on = [&] { return kind == MATCH || (reader.position < end && kind < END); };
  while (__any_sync(~0u, goes_on())) {
    if (!goes_on()) continue;
    u32 value;
    kind = block.codes[kind == MATCH].take(reader, value);
    if (WRITES && kind == LITERAL) links[len] = value;
    if (WRITES && kind == DISTANCE && value > first + len) kind = INVALID;
    if (WRITES && kind == DISTANCE) {
      // A match that overlaps itself links to the bytes before it, which keeps the chains of links short.
#pragma unroll 1
      for (u32 at = 0, back = value; at < match_len; at++, back = back == 1 ? value : back - 1) {
        links[len + at] = FIRST_PLACE + first + len - back;
      }
    }
    len += kind == DISTANCE ? match_len : kind == LITERAL;
    match_len = value;
  }
  return {reader.position, len, kind};
}

// One thread's share of the two sums of an Adler-32 checksum.
struct Adler {
  u32 plain = 0, weighted = 0;
};

// Accesses that may race with other threads of the tile. Unlike volatile ones, they can stay in the L1 cache.
INLINE u32 load_link(const u32* link) {
  u32 value;
  asm volatile("ld.relaxed.cta.u32 %0, [%1];" : "=r"(value) : "l"(link) : "memory");
  return value;
}

INLINE void store_link(u32* link, u32 value) {
  asm volatile("st.relaxed.cta.u32 [%0], %1;" : : "l"(link), "r"(value) : "memory");
}

// Turns the links of the places from `begin` to `end` into bytes. A thread makes one word at a time. Threads shorten
// links while others follow them, which is harmless, as the old and the new link lead to the same literal. All
// threads of the tile must call it.
INLINE void follow_links(u32* links, u32* rows, u32 begin, u32 end, u32 rows_len, Adler& adler) {
  for (u32 base = begin / 4; base * 4 < end; base += 256) {
    __syncthreads();
    const u32 first = (base + threadIdx.x) * 4;
    if (first >= end) continue;
    u32 own[4];
#pragma unroll
    for (u32 i = 0; i < 4; i++) own[i] = first + i < begin ? FIRST_PLACE + first + i : first + i < end ? links[first + i - begin] : 0;
    while ((own[0] | own[1] | own[2] | own[3]) >= FIRST_PLACE) {
      u32 next[4];
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        u32 place = own[i] - FIRST_PLACE;
        next[i] = own[i] < FIRST_PLACE ? own[i] : place < begin ? ((u8*)rows)[place] : load_link(links + (place - begin));
      }
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        if (next[i] != own[i] && first + i >= begin) store_link(links + (first + i - begin), next[i]);
        own[i] = next[i];
      }
    }
    rows[first / 4] = own[0] | own[1] << 8 | own[2] << 16 | own[3] << 24;
    const u32 weight = (rows_len - first) % ADLER_MODULUS + ADLER_MODULUS;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (first + i >= begin) adler.plain += own[i], adler.weighted += own[i] * (weight - i);
    }
    adler.plain %= ADLER_MODULUS, adler.weighted %= ADLER_MODULUS;
  }
}

// Inflates one file, and tells whether it is flawless. All threads of the tile must call it, and all get the same
// answer.
INLINE bool inflate(const PlacedPng& image, const u32* __restrict__ data, u32* links, u32* rows) {
  __shared__ StagedBits staged;
  __shared__ Block block;
  __shared__ u32 exits[256], last_taken;
  __shared__ Span round;
  if (image.data_len == 0) return false;
  const u32 thread = threadIdx.x, pitch = 1 + image.width * image.channels, rows_len = image.height * pitch;
  // The blocks lie between two bytes of header and four of checksum.
  const u32 data_end = (image.data_len - 4) * 8;
  // A stream of countless blocks, or whose guesses never fall in step, is quicker on the CPU.
  i32 patience = 600 + image.data_len / 256 + rows_len / 1024;
  u32 position = 16, made = 0;
  Adler adler;

  for (bool is_last = false; !is_last;) {
    staged.load(data, image.data_len, position);
    BitReader reader(staged, position);
    is_last = reader.take(1);
    const u32 type = reader.take(2);
    u32 stop = data_end;
    if (type == 0) {
      reader.position = (reader.position + 7) / 8 * 8;
      u32 len = reader.take(16);
      if ((len ^ reader.take(16)) != 0xFFFF) return false;
      stop = reader.position + len * 8;
      block.use_bytes_as_code();
    } else if (type == 3 || !block.read_codes(reader, type == 1)) {
      return false;
    }
    position = reader.position, patience -= 4;
    if (position > stop || stop > data_end) return false;

    for (bool has_ended = false; !has_ended;) {
      staged.load(data, image.data_len, position);
      u32 entry = position + thread * SPAN_BITS;
      const u32 end = min(entry + SPAN_BITS, stop);
      Span span;
      if (thread == 0) last_taken = 255;
      for (bool is_wrong = true; __syncthreads_or(is_wrong);) {
        if (--patience < 0) return false;
        const Span walked = walk_span<false>(block, BitReader(staged, entry), is_wrong ? end : 0);
        if (is_wrong) {
          span = walked;
          if (span.last_kind < END && span.exit >= stop) span.last_kind = type == 0 ? END : INVALID;
          exits[thread] = span.last_kind < END ? span.exit : STOPPED;
        }
        __syncthreads();
        is_wrong = thread > 0 && exits[thread - 1] != STOPPED && exits[thread - 1] != entry;
        if (is_wrong) entry = exits[thread - 1];
      }

      // The round takes the spans up to the block's end, as far as their links have room.
      u32 all, before = sum_before(span.len, all);
      if (before + span.len > MAX_LINKS) atomicMin(&last_taken, thread - 1);
      else if (span.last_kind >= END) atomicMin(&last_taken, thread);
      __syncthreads();
      if (thread == last_taken) round = {span.exit, before + span.len, span.last_kind};
      __syncthreads();
      if (round.last_kind == INVALID || round.len > rows_len - made) return false;
      span = walk_span<true>(block, BitReader(staged, entry), thread <= last_taken ? end : 0, links + before, made + before);
      if (__syncthreads_or(span.last_kind == INVALID)) return false;
      follow_links(links, rows, made, made + round.len, rows_len, adler);
      position = round.exit, made += round.len, has_ended = round.last_kind == END;
    }
  }
  if (made != rows_len || (position + 7) / 8 * 8 != data_end) return false;

  u32 plain, weighted;
  sum_before(adler.plain, plain), sum_before(adler.weighted, weighted);
  const u8* stored = (const u8*)data + data_end / 8;
  bool is_flawed = (stored[0] << 8 | stored[1]) != (weighted + rows_len) % ADLER_MODULUS ||
                   (stored[2] << 8 | stored[3]) != (plain + 1) % ADLER_MODULUS;
  for (u32 row = thread; row < image.height; row += 256) is_flawed |= ((u8*)rows)[row * pitch] > 4;
  return !__syncthreads_or(is_flawed);
}

// A tile inflates one file. It reads only that file's data, and writes only its links, its rows and its status.
KERNEL(256) png_inflate(const PlacedPng* __restrict__ images, const u32* __restrict__ data, u32* links, u32* rows,
                        u32* __restrict__ status) {
  const PlacedPng& image = images[blockIdx.x];
  bool is_sound = inflate(image, data + image.data_offset, links + image.links_offset, rows + image.rows_offset);
  if (threadIdx.x == 0) status[blockIdx.x] = !is_sound;
}
