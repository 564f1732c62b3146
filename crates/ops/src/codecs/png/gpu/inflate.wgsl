// Inflates a zlib stream, as mod.rs explains.

@group(0) @binding(2) var<storage, read_write> links: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> rows: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> status: array<atomic<u32>>;

const MAX_LINKS = 40960u;
const SPAN_BITS = 288u;
const ADLER_MODULUS = 65521u;
// A link below this is a literal. Any other is this much more than the place of the byte that it repeats.
const FIRST_PLACE = 256u;
// In `exits`, a span after which the block does not go on.
const STOPPED = 0xFFFFFFFFu;

// The position after a span's last token, the bytes that it makes, and the kind of its last token.
struct Span { exit: u32, len: u32, last_kind: u32 }

var<workgroup> exits: array<u32, 256>;
var<workgroup> last_taken: atomic<u32>;
var<workgroup> whole_round: Span;

// This thread's share of the plain and the weighted sum of an Adler-32 checksum.
var<private> adler: vec2u;

fn row_pitch() -> u32 { return 1 + image.width * image.channels; }
fn row_byte(place: u32) -> u32 { return byte_of(atomicLoad(&rows[image.rows_offset + place / 4]), place); }

// Walks the tokens from bit `entry` that start before bit `end`. If it `writes`, it writes a link for each byte from
// `first_link` on. The first byte has the place `first`. Every token takes at least a bit, so the loop ends on any data.
fn walk_span(entry: u32, end: u32, writes: bool, first_link: u32, first: u32) -> Span {
  var position = entry;
  var len = 0u;
  var kind = LITERAL;
  var match_len = 0u;
  // An iteration takes a word of either code, so that neighboring threads stay together.
  while kind == MATCH || (position < end && kind < END) {
    let symbol = take_symbol(select(TOKENS, DISTANCES, kind == MATCH), &position);
    kind = symbol.kind;
    if writes && kind == LITERAL { atomicStore(&links[first_link + len], symbol.value); }
    if writes && kind == DISTANCE && symbol.value > first + len { kind = INVALID; }
    if writes && kind == DISTANCE {
      // A match that overlaps itself links to the bytes before it, which keeps the chains of links short.
      var back = symbol.value;
      for (var at = 0u; at < match_len; at++) {
        atomicStore(&links[first_link + len + at], FIRST_PLACE + first + len - back);
        back = select(back - 1, symbol.value, back == 1);
      }
    }
    len += select(u32(kind == LITERAL), match_len, kind == DISTANCE);
    match_len = symbol.value;
  }
  return Span(position, len, kind);
}

// The first link of a place, in a round that makes the places from `begin` to `end`.
fn link_at(place: u32, begin: u32, end: u32) -> u32 {
  if place < begin { return row_byte(place); }
  if place >= end { return 0; }
  return atomicLoad(&links[image.links_offset + place - begin]);
}

// Takes a place's link one step further, and stores that shorter link.
fn follow(link: u32, place: u32, begin: u32, end: u32) -> u32 {
  if link < FIRST_PLACE { return link; }
  let next = link_at(link - FIRST_PLACE, begin, end);
  atomicStore(&links[image.links_offset + place - begin], next);
  return next;
}

// Turns the links of the places from `begin` to `end` into bytes. A thread makes one word at a time. Threads shorten
// links while others follow them, which is harmless, as the old and the new link lead to the same literal. All
// threads of the tile must call it.
fn follow_links(begin: u32, end: u32, thread: u32) {
  for (var base = begin / 4; base * 4 < end; base += 256) {
    storageBarrier();
    let at = (base + thread) * 4 + vec4(0u, 1, 2, 3);
    if at.x < end {
      var own = vec4(link_at(at.x, begin, end), link_at(at.y, begin, end), link_at(at.z, begin, end), link_at(at.w, begin, end));
      while any(own >= vec4(FIRST_PLACE)) {
        own = vec4(follow(own.x, at.x, begin, end), follow(own.y, at.y, begin, end), follow(own.z, at.z, begin, end),
                   follow(own.w, at.w, begin, end));
      }
      atomicStore(&rows[image.rows_offset + at.x / 4], own.x | (own.y << 8) | (own.z << 16) | (own.w << 24));
      let fresh = select(vec4u(), own, at >= vec4(begin));
      let weights = (image.height * row_pitch() - at.x) % ADLER_MODULUS + ADLER_MODULUS - vec4(0u, 1, 2, 3);
      adler = (adler + vec2(dot(fresh, vec4(1u)), dot(fresh, weights))) % ADLER_MODULUS;
    }
  }
  storageBarrier();
}

// The sum of `count` over all threads, which only the last thread gets.
fn sum_in_last_thread(count: u32, thread: u32) -> u32 {
  workgroupBarrier();
  return sum_before(count, thread) + count;
}

// Inflates the image, and tells whether it is flawless. All threads of the tile must call it, and all get the same
// answer.
fn inflate(thread: u32) -> bool {
  if image.data_len == 0 { return false; }
  let rows_len = image.height * row_pitch();
  // The blocks lie between two bytes of header and four of checksum.
  let data_end = (image.data_len - 4) * 8;
  // A stream of countless blocks, or whose guesses never fall in step, is quicker on the CPU.
  var patience = i32(600 + image.data_len / 256 + rows_len / 1024);
  var position = 16u;
  var made = 0u;

  for (var is_last = false; !is_last;) {
    is_last = take_bits(&position, 1) != 0;
    let block_type = take_bits(&position, 2);
    var stop = data_end;
    if block_type == 0 {
      position = (position + 7) / 8 * 8;
      let len = take_bits(&position, 16);
      if (len ^ take_bits(&position, 16)) != 0xFFFF { return false; }
      stop = position + len * 8;
      use_bytes_as_code(thread);
    } else if block_type == 3 || !read_codes(&position, block_type == 1, thread) {
      return false;
    }
    patience -= 4;
    if position > stop || stop > data_end { return false; }

    for (var has_ended = false; !has_ended;) {
      var entry = position + thread * SPAN_BITS;
      let end = min(entry + SPAN_BITS, stop);
      var span = Span();
      if thread == 0 { atomicStore(&last_taken, 255u); }
      for (var is_wrong = true; any_thread(thread, is_wrong);) {
        patience--;
        if patience < 0 { return false; }
        if is_wrong {
          span = walk_span(entry, end, false, 0, 0);
          if span.last_kind < END && span.exit >= stop { span.last_kind = select(INVALID, END, block_type == 0); }
          exits[thread] = select(STOPPED, span.exit, span.last_kind < END);
        }
        workgroupBarrier();
        let exit_before = exits[max(thread, 1) - 1];
        is_wrong = thread > 0 && exit_before != STOPPED && exit_before != entry;
        entry = select(entry, exit_before, is_wrong);
      }

      // The round takes the spans up to the block's end, as far as their links have room.
      let before = sum_before(span.len, thread);
      if before + span.len > MAX_LINKS {
        atomicMin(&last_taken, thread - 1);
      } else if span.last_kind >= END {
        atomicMin(&last_taken, thread);
      }
      workgroupBarrier();
      let last = atomicLoad(&last_taken);
      if thread == last { whole_round = Span(span.exit, before + span.len, span.last_kind); }
      let taken = workgroupUniformLoad(&whole_round);
      if taken.last_kind == INVALID || taken.len > rows_len - made { return false; }
      if thread <= last { span = walk_span(entry, end, true, image.links_offset + before, made + before); }
      if any_thread(thread, thread <= last && span.last_kind == INVALID) { return false; }
      follow_links(made, made + taken.len, thread);
      position = taken.exit;
      made += taken.len;
      has_ended = taken.last_kind == END;
    }
  }
  if made != rows_len || (position + 7) / 8 * 8 != data_end { return false; }

  let sums = vec2(sum_in_last_thread(adler.x, thread) + 1, sum_in_last_thread(adler.y, thread) + rows_len) % ADLER_MODULUS;
  let stored = (sums.y >> 8) | ((sums.y & 255) << 8) | ((sums.x >> 8) << 16) | (sums.x << 24);
  var is_flawed = thread == 255 && stored != window_at(data_end);
  for (var row = thread; row < image.height; row += 256) { is_flawed |= row_byte(row * row_pitch()) > 4; }
  return !any_thread(thread, is_flawed);
}

// A tile inflates one file. It reads only that file's data, and writes only its links, its rows and its status.
fn png_inflate(tile: u32, thread: u32) {
  image = images[tile];
  if thread == 0 { atomicStore(&status[tile], 0u); }
  storageBarrier();
  let is_sound = inflate(thread);
  if !is_sound || loops_are_cut(image.channels) { atomicStore(&status[tile], 1u); }
}
