// The walk over a scan's symbols, which scan.rs documents, and the spans of sync.rs.

@group(0) @binding(3) var<storage, read> segment_ends: array<u32>;

const RESTARTED = 1u;
const FLAWED = 2u;
const MISCOUNTED = 4u;
const SPAN_BITS = 2048u;
const TILE_SPANS = 240u;

// What a walk is for. GUESS only finds the exit state. TALLY also counts blocks, sums DC differences and
// looks for flaws. INDEX counts and sums too, records block starts, and checks where segments end.
const GUESS = 0u;
const TALLY = 1u;
const INDEX = 2u;

// Mesa's software driver runs this many threads as one, and counts their loop iterations against one limit
// (see `loops_are_cut`). When only a few threads walk in a round, the next round uses the next such group,
// which spreads the iterations over all groups.
const THREAD_GROUP = 8u;

// No packed state has this value.
const NO_STATE = 0xFFFFFFFFu;

struct State { position: u32, zigzag: u32, slot: u32 }
struct Tally { blocks: u32, luma: u32, blue: u32, red: u32, flags: u32 }
struct Span { entry: u32, exit: u32, tally: Tally }

// The tally of one walk followed by the next.
fn followed_by(first: Tally, next: Tally) -> Tally {
  let kept = select(0u, 0xFFFFFFFFu, (next.flags & RESTARTED) == 0);
  return Tally(first.blocks + next.blocks, (first.luma & kept) + next.luma, (first.blue & kept) + next.blue,
               (first.red & kept) + next.red, first.flags | next.flags);
}

fn scan_len() -> u32 { return segment_ends[images[sample].ends_offset + images[sample].segments - 1]; }
fn span_count() -> u32 { return (scan_len() + SPAN_BITS - 1) / SPAN_BITS; }

fn pack(state: State, boundary: u32) -> u32 {
  return ((state.position - boundary) << 16) | (state.slot << 8) | state.zigzag;
}

// Takes a skip if it fits the block, and gives the coefficients that it advances by. No skip passes `stop`,
// so every walk ends at the same symbol, whichever skips it took before.
fn skip(component: u32, zigzag: u32, stop: u32) -> u32 {
  let entry = entry_at(table_at(component, SKIPS), next_bits() >> (32 - SKIP_BITS));
  let fits = (zigzag + advance_of(entry) % END_OF_BLOCK < 64) & (reader.position + bits_of(entry) <= stop);
  let taken = select(0u, entry, fits);
  move_to(reader.position + bits_of(taken));
  return advance_of(taken);
}

// Walks from a state to bit `end`, and gives the exit state. An INDEX walk passes each block to
// `record_block`, which every kernel defines.
//
// One loop handles every kind of symbol, so that neighboring threads stay together whatever their blocks
// hold. An iteration decodes one symbol of any kind, and then takes a few skips. Every iteration advances by
// at least a bit or a segment, so the loop ends on any data.
fn walk(purpose: u32, start: State, end: u32, tally: ptr<function, Tally>) -> State {
  let image = &images[sample];
  let slots = (*image).mcu_blocks;
  let last_luma = (*image).luma_down * (*image).luma_across - 1;

  var segment = 0u;
  for (var high = (*image).segments - 1; segment < high;) {
    let middle = (segment + high) / 2;
    if segment_ends[(*image).ends_offset + middle] < start.position { segment = middle + 1; } else { high = middle; }
  }
  var limit = segment_ends[(*image).ends_offset + segment];
  var zigzag = start.zigzag;
  var slot = start.slot;
  seek((*image).bits_offset, start.position);

  while reader.position < end {
    let window = next_bits();
    let component = max(slot, last_luma) - last_luma;
    let entry = decode(table_at(component, min(zigzag, AC)), window);
    let next = reader.position + bits_of(entry);
    if next > limit {
      segment++;
      let clean = zigzag == 0 && slot == 0 && limit - reader.position < 8;
      var flags = (*tally).flags | select(RESTARTED | FLAWED, RESTARTED, clean);
      if purpose == INDEX && (*tally).blocks != min(segment * (*image).segment_blocks, (*image).blocks) {
        flags |= MISCOUNTED;
      }
      *tally = Tally((*tally).blocks, 0, 0, 0, flags);
      seek((*image).bits_offset, limit);
      zigzag = 0;
      slot = 0;
      limit = segment_ends[(*image).ends_offset + min(segment, (*image).segments - 1)];
    } else {
      if purpose != GUESS && zigzag == 0 {
        let difference = value_of(entry, window);
        (*tally).luma += select(0u, difference, component == 0);
        (*tally).blue += select(0u, difference, component == 1);
        (*tally).red += select(0u, difference, component == 2);
        if purpose == INDEX {
          let chroma = select((*tally).red, (*tally).blue, component == 1);
          record_block((*tally).blocks, next, select(chroma, (*tally).luma, component == 0));
        }
        (*tally).blocks++;
      }
      zigzag += advance_of(entry);
      if purpose == TALLY && advance_of(entry) != END_OF_BLOCK && zigzag + u32(value_bits_of(entry) == 0) > 64 {
        (*tally).flags |= FLAWED;
      }
      move_to(next);
      let stop = min(end, limit);
      zigzag += skip(component, zigzag, stop);
      zigzag += skip(component, zigzag, stop);
      zigzag += skip(component, zigzag, stop);
      if zigzag >= 64 {
        zigzag = 0;
        slot = select(slot + 1, 0u, slot + 1 == slots);
      }
    }
  }
  return State(reader.position, zigzag, slot);
}

fn walk_span(purpose: u32, span: u32, entry: u32, before: Tally) -> Span {
  let begin = span * SPAN_BITS;
  let end = min(begin + SPAN_BITS, scan_len());
  var tally = before;
  let exit = walk(purpose, State(begin + (entry >> 16), entry & 255, (entry >> 8) & 255), end, &tally);
  return Span(entry, pack(exit, end), tally);
}
