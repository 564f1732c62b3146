@group(0) @binding(4) var<storage, read_write> spans: array<Span>;
@group(0) @binding(5) var<storage, read_write> status: array<atomic<u32>>;

// How many tiles in a row a wrong guess may spoil before the file is left to the CPU.
const MAX_STITCH_ROUNDS = 8u;
// No packed state has these bits.
const SETTLED = 0xFFFFFFFFu;

// For each boundary, the entry of its next span to redo.
var<workgroup> entries: array<u32, 256>;
var<workgroup> running: array<Tally, 256>;

fn enter(block: u32, position: u32, dc: u32) {}

// Redoes spans from each of 256 boundaries, the first at span `base`, until they agree. Tells whether
// any was wrong.
fn mend(base: u32, me: u32) -> bool {
  let spans_at = images[sample].spans_at;
  let own = base + me * TILE_SPANS;
  entries[me] = SETTLED;
  if own < span_count() { entries[me] = spans[spans_at + own - 1].exit; }
  var step = 0u;
  for (; step < TILE_SPANS; step++) {
    storageBarrier();
    workgroupBarrier();
    let boundary = (me - step * THREAD_GROUP) % 256;
    let at = base + boundary * TILE_SPANS + step;
    let entry = entries[boundary];
    let wrong = entry != SETTLED && at < span_count() && spans[spans_at + at].entry != entry;
    entries[boundary] = SETTLED;
    if wrong {
      let span = walk_span(TALLY, at, entry, Tally());
      spans[spans_at + at] = span;
      entries[boundary] = span.exit;
    }
    if !any_thread(me, wrong) { break; }
  }
  storageBarrier();
  return step > 0;
}

// A tile is one image. First it makes the spans agree across the boundaries between their tiles. Then
// it turns the tallies into running ones.
fn jpeg_stitch(tile: u32, me: u32) {
  sample = tile;
  if broadcast_first(me, atomicLoad(&status[sample])) != 0 { return; }
  let spans_at = images[sample].spans_at;
  let count = span_count();

  var converged = true;
  for (var base = TILE_SPANS; base < count && converged; base += 256 * TILE_SPANS) {
    converged = false;
    for (var round = 0u; round <= MAX_STITCH_ROUNDS && !converged; round++) { converged = !mend(base, me); }
  }

  var before = Tally();
  for (var base = 0u; base < count; base += 256) {
    var tally = Tally();
    if base + me < count { tally = spans[spans_at + base + me].tally; }
    for (var distance = 1u; distance <= 256; distance *= 2) {
      workgroupBarrier();
      running[me] = tally;
      workgroupBarrier();
      if me >= distance { tally = then(running[me - distance], tally); }
    }
    tally = before;
    if me > 0 { tally = then(before, running[me - 1]); }
    if base + me < count { spans[spans_at + base + me].tally = tally; }
    before = then(before, running[255]);
  }
  if loops_are_cut() || !converged {
    atomicStore(&status[sample], NOT_CONVERGED);
  } else if me == 0 && (before.flags & FLAWED) != 0 {
    atomicStore(&status[sample], BAD_CODE);
  } else if me == 0 && (before.blocks != images[sample].blocks || (spans[spans_at + count - 1].exit & 0xFFFF) != 0) {
    atomicStore(&status[sample], BAD_COUNT);
  }
}
