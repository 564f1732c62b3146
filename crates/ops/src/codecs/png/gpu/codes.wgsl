// Deflate's bits, the headers of its blocks and its Huffman codes, as RFC 1951 defines them.

@group(0) @binding(1) var<storage, read> data: array<u32>;

// The 32 bits from a position on, each byte from its lowest bit up. Past the stream's end its last word repeats.
fn window_at(position: u32) -> u32 {
  let at = image.data_offset + min(vec2(position / 32, position / 32 + 1), vec2((image.data_len - 1) / 4));
  return (data[at.x] >> (position % 32)) | ((data[at.y] << 1) << (31 - position % 32));
}

fn take_bits(position: ptr<function, u32>, count: u32) -> u32 {
  *position += count;
  return extractBits(window_at(*position - count), 0, count);
}

// What a code word means. From the lowest bit up, an entry has the word's length (4 bits), the number of extra bits
// after it (4 bits), its kind (8 bits), and the value that the extra bits add to. A table holds 0 for a word that is
// too long for it.
const LITERAL = 0u;
const MATCH = 1u;
const DISTANCE = 2u;
const END = 3u;
const INVALID = 4u;

fn make_entry(kind: u32, extra_bits: u32, base: u32) -> u32 { return (extra_bits << 4) | (kind << 8) | (base << 16); }

// A block has a code for tokens and one for the distances of matches. Its header gives the lengths of their words in
// a third code.
const TOKENS = 0u;
const DISTANCES = 1u;
const LENGTHS = 2u;

const TABLE_BITS = 10u;

struct Code {
  table: array<u32, 1u << TABLE_BITS>,
  // For each length: the number of words, the place of the first in `sorted`, and the 15 bits after the last.
  counts: array<u32, 16>, places: array<u32, 16>, limits: array<u32, 16>,
  // The entries of all words in rising order.
  sorted: array<u32, 288>,
}

// The codes of the tokens and of the distances. While the header is read, the first is that of the lengths.
var<workgroup> codes: array<Code, 2>;
var<workgroup> lengths: array<u32, 320>;

fn meaning(alphabet: u32, symbol: u32) -> u32 {
  if alphabet == LENGTHS {
    if symbol < 16 { return make_entry(LITERAL, 0, symbol); }
    return select(make_entry(select(END, MATCH, symbol == 16), symbol - 14, 3), make_entry(END, 7, 11), symbol == 18);
  }
  if alphabet == DISTANCES {
    let extra = max(symbol / 2, 1) - 1;
    return make_entry(select(INVALID, DISTANCE, symbol < 30), extra, 1 + select((2 + symbol % 2) << extra, symbol, symbol < 2));
  }
  if symbol <= 256 { return make_entry(select(END, LITERAL, symbol < 256), 0, symbol); }
  if symbol >= 285 { return make_entry(select(INVALID, MATCH, symbol == 285), 0, 258); }
  let number = symbol - 257;
  let extra = max(number / 4, 1) - 1;
  return make_entry(MATCH, extra, 3 + select((4 + number % 4) << extra, number, number < 4));
}

// The entry of the word that `window` starts with, which has at least `shortest` bits.
fn search(code: u32, window: u32, shortest: u32) -> u32 {
  let prefix = reverseBits(window) >> 17;
  if prefix >= codes[code].limits[15] { return make_entry(INVALID, 0, 0) | 15; }
  var len = shortest;
  for (var shorter = shortest; shorter < 15; shorter++) { len += u32(prefix >= codes[code].limits[shorter]); }
  return codes[code].sorted[codes[code].places[len] + ((prefix - codes[code].limits[len - 1]) >> (15 - len))];
}

struct Symbol { kind: u32, value: u32 }

// Takes a code word and its extra bits.
fn take_symbol(code: u32, position: ptr<function, u32>) -> Symbol {
  let window = window_at(*position);
  var entry = codes[code].table[window % (1u << TABLE_BITS)];
  if entry == 0 { entry = search(code, window, TABLE_BITS + 1); }
  let len = entry & 15;
  let extra = (entry >> 4) & 15;
  *position += len + extra;
  return Symbol((entry >> 8) & 255, (entry >> 16) + extractBits(window, len, extra));
}

// Builds a code from the lengths of its words, which start at `first`, and tells whether zlib accepts it. All threads
// of the tile must call it.
fn build_code(alphabet: u32, first: u32, symbols: u32, thread: u32) -> bool {
  let code = &codes[alphabet % 2];
  workgroupBarrier();
  if thread < 16 {
    var count = 0u;
    for (var symbol = 0u; symbol < symbols; symbol++) { count += u32(lengths[first + symbol] == thread); }
    (*code).counts[thread] = count;
  }
  workgroupBarrier();
  if thread < 16 {
    var place = 0u;
    var limit = 0u;
    for (var len = 1u; len <= thread; len++) {
      place += select(0u, (*code).counts[len], len < thread);
      limit += (*code).counts[len] << (15 - len);
    }
    (*code).places[thread] = place;
    (*code).limits[thread] = limit;
  }
  workgroupBarrier();
  for (var symbol = thread; symbol < symbols; symbol += 256) {
    let len = lengths[first + symbol];
    if len == 0 { continue; }
    var place = (*code).places[len];
    for (var other = 0u; other < symbol; other++) { place += u32(lengths[first + other] == len); }
    (*code).sorted[place] = meaning(alphabet, symbol) | len;
  }
  workgroupBarrier();
  for (var at = thread; at < (1u << TABLE_BITS); at += 256) {
    let entry = search(alphabet % 2, at, 1);
    (*code).table[at] = select(0u, entry, (entry & 15) <= TABLE_BITS);
  }
  // A block may use no distance, or only one.
  let used = (*code).limits[15];
  let short_words = (*code).counts[1];
  let is_valid = used == 1u << 15 || (alphabet == DISTANCES && used == short_words << 14 && short_words < 2);
  return broadcast_first(thread, u32(is_valid)) != 0;
}

// Reads the lengths of `count` code words. Gives the position after them, or 0 if they are flawed.
fn read_lengths(start: u32, count: u32) -> u32 {
  var position = start;
  for (var done = 0u; done < count;) {
    let symbol = take_symbol(LENGTHS % 2, &position);
    // A match repeats the last length, and an end stands for zeros.
    let end = done + select(symbol.value, 1u, symbol.kind == LITERAL);
    if end > count || (symbol.kind == MATCH && done == 0) { return 0; }
    var len = select(0u, symbol.value, symbol.kind == LITERAL);
    if symbol.kind == MATCH { len = lengths[done - 1]; }
    for (; done < end; done++) { lengths[done] = len; }
  }
  return position;
}

// Reads the codes of a block of type 1 or 2, and tells whether they are valid. All threads of the tile must call it.
fn read_codes(position: ptr<function, u32>, are_fixed: bool, thread: u32) -> bool {
  var token_count = 288u;
  var distance_count = 32u;
  if are_fixed {
    for (var at = thread; at < 320; at += 256) {
      lengths[at] = select(8 + u32(at >= 144 && at < 256) - u32(at >= 256 && at < 280), 5u, at >= 288);
    }
  } else {
    token_count = 257 + take_bits(position, 5);
    distance_count = 1 + take_bits(position, 5);
    let listed = 4 + take_bits(position, 4);
    if thread < 19 {
      // The order is 16, 17, 18, 0, 8, 7, 9, 6, 10 and so on.
      let symbol = select(select(6 + thread / 2, 8 - (thread - 3) / 2, thread % 2 == 1), (thread + 16) % 19, thread < 4);
      lengths[symbol] = select(0u, window_at(*position + 3 * thread) & 7, thread < listed);
    }
    if token_count > 286 || distance_count > 30 || !build_code(LENGTHS, 0, 19, thread) { return false; }
    var end = 0u;
    if thread == 0 { end = read_lengths(*position + 3 * listed, token_count + distance_count); }
    *position = broadcast_first(thread, end);
    if *position == 0 { return false; }
  }
  return build_code(TOKENS, 0, token_count, thread) && build_code(DISTANCES, token_count, distance_count, thread);
}

// A stored block is read as one whose code has a word of 8 bits for each byte.
fn use_bytes_as_code(thread: u32) {
  for (var at = thread; at < (1u << TABLE_BITS); at += 256) { codes[TOKENS].table[at] = make_entry(LITERAL, 0, at % 256) | 8; }
}
