// Deflate's bits, the headers of its blocks and its Huffman codes, as RFC 1951 defines them.
#pragma once
#include "descriptor.cuh"

// The words that a thread walks. The number is odd, which avoids bank conflicts.
constexpr u32 SPAN_WORDS = 9;
// The words of 256 spans, and of the token that may start at their last bit.
constexpr u32 STAGED_WORDS = 256 * SPAN_WORDS + 4;

constexpr u32 TABLE_BITS = 10;

// The stream from some position on, in shared memory.
struct StagedBits {
  u32 words[STAGED_WORDS], first;

  // Past the stream's end its last word repeats. All threads of the tile must call it.
  INLINE void load(const u32* __restrict__ data, u32 data_len, u32 position) {
    __syncthreads();
    for (u32 at = threadIdx.x; at < STAGED_WORDS; at += 256) words[at] = data[min(position / 32 + at, (data_len - 1) / 4)];
    if (threadIdx.x == 0) first = position / 32;
    __syncthreads();
  }
};

// Reads staged bits, each byte from its lowest bit up.
struct BitReader {
  const u32* words;
  u32 position;

  INLINE BitReader(const StagedBits& staged, u32 position) : words(staged.words - staged.first), position(position) {}

  // The next 32 bits.
  INLINE u32 window() const { return __funnelshift_r(words[position / 32], words[position / 32 + 1], position); }

  INLINE u32 take(u32 count) {
    u32 bits = window() & ((1 << count) - 1);
    position += count;
    return bits;
  }
};

// What a code word means. From the lowest bit up, an entry has the word's length (4 bits), the number of extra bits
// after it (4 bits), its kind (8 bits), and the value that the extra bits add to. A table holds 0 for a word that is
// too long for it.
enum Kind { LITERAL, MATCH, DISTANCE, END, INVALID };

INLINE u32 make_entry(Kind kind, u32 extra_bits, u32 base) { return extra_bits << 4 | kind << 8 | base << 16; }
INLINE u32 kind_of(u32 entry) { return entry >> 8 & 255; }

// A block has a code for tokens and one for the distances of matches. Its header gives the lengths of their words in
// a third code.
enum Alphabet { TOKENS, DISTANCES, LENGTHS };

template <Alphabet ALPHABET>
INLINE u32 meaning(u32 symbol) {
  if (ALPHABET == LENGTHS) {
    return symbol < 16 ? make_entry(LITERAL, 0, symbol) : symbol == 16 ? make_entry(MATCH, 2, 3)
         : symbol == 17 ? make_entry(END, 3, 3) : make_entry(END, 7, 11);
  }
  if (ALPHABET == DISTANCES) {
    u32 extra = max(symbol / 2, 1u) - 1;
    return make_entry(symbol < 30 ? DISTANCE : INVALID, extra, 1 + (symbol < 2 ? symbol : (2 + symbol % 2) << extra));
  }
  if (symbol <= 256) return make_entry(symbol < 256 ? LITERAL : END, 0, symbol);
  if (symbol >= 285) return make_entry(symbol == 285 ? MATCH : INVALID, 0, 258);
  u32 number = symbol - 257, extra = max(number / 4, 1u) - 1;
  return make_entry(MATCH, extra, 3 + (number < 4 ? number : (4 + number % 4) << extra));
}

// A Huffman code, for shared memory.
struct Code {
  u32 table[1 << TABLE_BITS];
  // For each length: the number of words, the place of the first in `sorted`, and the 15 bits after the last.
  u32 counts[16], places[16], limits[16];
  // The entries of all words in rising order.
  u32 sorted[288];

  // The entry of the word that `window` starts with, which has at least SHORTEST bits.
  template <u32 SHORTEST>
  INLINE u32 search(u32 window) const {
    u32 prefix = __brev(window) >> 17, len = SHORTEST;
#pragma unroll
    for (u32 shorter = SHORTEST; shorter < 15; shorter++) len += prefix >= limits[shorter];
    if (prefix >= limits[15]) return make_entry(INVALID, 0, 0) | 15;
    return sorted[places[len] + ((prefix - limits[len - 1]) >> (15 - len))];
  }

  // Takes a code word and its extra bits. Gives its kind, and sets `value`.
  INLINE u32 take(BitReader& reader, u32& value) const {
    u32 window = reader.window(), entry = table[window % (1 << TABLE_BITS)];
    if (entry == 0) entry = search<TABLE_BITS + 1>(window);
    u32 len = entry & 15, extra = entry >> 4 & 15;
    value = (entry >> 16) + (window >> len & ((1 << extra) - 1));
    reader.position += len + extra;
    return kind_of(entry);
  }

  // Builds the code from its words' lengths, and tells whether zlib accepts it. All threads of the tile must call it.
  template <Alphabet ALPHABET>
  INLINE bool build(const u8* lengths, u32 symbols) {
    if (threadIdx.x < 16) counts[threadIdx.x] = 0;
    __syncthreads();
    for (u32 symbol = threadIdx.x; symbol < symbols; symbol += 256) atomicAdd(&counts[lengths[symbol]], 1);
    __syncthreads();
    if (threadIdx.x < 16) {
      u32 place = 0, limit = 0;
      for (u32 len = 1; len <= threadIdx.x; len++) place += len < threadIdx.x ? counts[len] : 0, limit += counts[len] << (15 - len);
      places[threadIdx.x] = place, limits[threadIdx.x] = limit;
    }
    __syncthreads();
    for (u32 symbol = threadIdx.x; symbol < symbols; symbol += 256) {
      u32 len = lengths[symbol], place = places[len];
      if (len == 0) continue;
      for (u32 other = 0; other < symbol; other++) place += lengths[other] == len;
      sorted[place] = meaning<ALPHABET>(symbol) | len;
    }
    __syncthreads();
    for (u32 at = threadIdx.x; at < 1 << TABLE_BITS; at += 256) {
      u32 entry = search<1>(at);
      table[at] = (entry & 15) <= TABLE_BITS ? entry : 0;
    }
    const u32 used = limits[15], short_words = counts[1];
    __syncthreads();
    // A block may use no distance, or only one.
    return used == 1 << 15 || (ALPHABET == DISTANCES && used == short_words << 14 && short_words < 2);
  }
};

// The block that the tile is in, for shared memory.
struct Block {
  // The codes of the tokens and of the distances. While the header is read, the second is that of the lengths.
  Code codes[2];
  u8 lengths[320];
  // What one thread found in the header: where it ends, and whether it is flawed.
  u32 header_end, is_flawed;

  // Reads the lengths of `count` code words.
  INLINE void read_lengths(BitReader reader, u32 count) {
    u32 done = 0, flawed = 0;
    while (done < count && !flawed) {
      u32 value, kind = codes[1].take(reader, value);
      if (kind == LITERAL) {
        lengths[done++] = value;
        continue;
      }
      // A match repeats the last length, and an end stands for zeros.
      flawed = done + value > count || (kind == MATCH && done == 0);
      for (u32 end = done + value; done < end && !flawed; done++) lengths[done] = kind == MATCH ? lengths[done - 1] : 0;
    }
    header_end = reader.position, is_flawed = flawed;
  }

  // Reads the codes of a block of type 1 or 2, and tells whether they are valid. All threads of the tile must call it.
  INLINE bool read_codes(BitReader& reader, bool are_fixed) {
    u32 token_count = 288, distance_count = 32;
    if (are_fixed) {
      for (u32 at = threadIdx.x; at < 320; at += 256) lengths[at] = at < 144 ? 8 : at < 256 ? 9 : at < 280 ? 7 : at < 288 ? 8 : 5;
    } else {
      token_count = 257 + reader.take(5), distance_count = 1 + reader.take(5);
      u32 listed = 4 + reader.take(4), nth = threadIdx.x;
      if (nth < 19) {
        // The order is 16, 17, 18, 0, 8, 7, 9, 6, 10 and so on.
        u32 symbol = nth < 4 ? (nth + 16) % 19 : nth % 2 ? 8 - (nth - 3) / 2 : 6 + nth / 2;
        BitReader own = reader;
        own.position += 3 * nth;
        lengths[symbol] = nth < listed ? own.take(3) : 0;
      }
      reader.position += 3 * listed;
      if (token_count > 286 || distance_count > 30 || !codes[1].build<LENGTHS>(lengths, 19)) return false;
      if (threadIdx.x == 0) read_lengths(reader, token_count + distance_count);
      __syncthreads();
      reader.position = header_end;
      if (is_flawed) return false;
    }
    return codes[0].build<TOKENS>(lengths, token_count) && codes[1].build<DISTANCES>(lengths + token_count, distance_count);
  }

  // A stored block is read as one whose code has a word of 8 bits for each byte.
  INLINE void use_bytes_as_code() {
    for (u32 at = threadIdx.x; at < 1 << TABLE_BITS; at += 256) codes[0].table[at] = make_entry(LITERAL, 0, at % 256) | 8;
  }
};
