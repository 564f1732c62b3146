// Makes the spans agree across tiles, and sums their tallies. sync.rs explains the method.

@group(0) @binding(4) var<storage, read_write> spans: array<Span>;
@group(0) @binding(5) var<storage, read_write> status: array<atomic<u32>>;

// If a wrong guess spoils more tiles in a row than this, the file is left to the CPU.
const MAX_STITCH_ROUNDS = 8u;
// Marks a boundary with nothing left to redo.
const SETTLED = NO_STATE;

// For each boundary, the entry of its next span to redo.
var<workgroup> entries: array<u32, 256>;
var<workgroup> running: array<Tally, 256>;

// This kernel records no blocks.
fn record_block(block: u32, position: u32, dc: u32) {}

// Walks spans again from each of 256 boundaries between tiles, until they agree. The first boundary is at
// span `base`. Tells whether any span was wrong.
fn redo_boundaries(base: u32, thread: u32) -> bool {
  let spans_offset = images[sample].spans_offset;
  let own_boundary = base + thread * TILE_SPANS;
  entries[thread] = SETTLED;
  if own_boundary < span_count() { entries[thread] = spans[spans_offset + own_boundary - 1].exit; }
  var step = 0u;
  for (; step < TILE_SPANS; step++) {
    storageBarrier();
    workgroupBarrier();
    let boundary = (thread - step * THREAD_GROUP) % 256;
    let at = base + boundary * TILE_SPANS + step;
    let entry = entries[boundary];
    let wrong = entry != SETTLED && at < span_count() && spans[spans_offset + at].entry != entry;
    entries[boundary] = SETTLED;
    if wrong {
      let span = walk_span(TALLY, at, entry, Tally());
      spans[spans_offset + at] = span;
      entries[boundary] = span.exit;
    }
    if !any_thread(thread, wrong) { break; }
  }
  storageBarrier();
  return step > 0;
}

// A tile finishes one image. First, each boundary between two tiles of `jpeg_sync` gets a thread, which walks
// spans again from there until they agree. Then all threads replace each span's tally with the sum of the
// tallies before it.
//
// The tile reads the image's tables, bits and segment ends, and writes only that image's spans and status.
fn jpeg_stitch(tile: u32, thread: u32) {
  sample = tile;
  if broadcast_first(thread, atomicLoad(&status[sample])) != 0 { return; }
  let spans_offset = images[sample].spans_offset;
  let count = span_count();

  var converged = true;
  for (var base = TILE_SPANS; base < count && converged; base += 256 * TILE_SPANS) {
    converged = false;
    for (var round = 0u; round <= MAX_STITCH_ROUNDS && !converged; round++) {
      converged = !redo_boundaries(base, thread);
    }
  }

  var before = Tally();
  for (var base = 0u; base < count; base += 256) {
    var tally = Tally();
    if base + thread < count { tally = spans[spans_offset + base + thread].tally; }
    for (var distance = 1u; distance <= 256; distance *= 2) {
      workgroupBarrier();
      running[thread] = tally;
      workgroupBarrier();
      if thread >= distance { tally = followed_by(running[thread - distance], tally); }
    }
    tally = before;
    if thread > 0 { tally = followed_by(before, running[thread - 1]); }
    if base + thread < count { spans[spans_offset + base + thread].tally = tally; }
    before = followed_by(before, running[255]);
  }
  if loops_are_cut(images[sample].luma_down) || !converged {
    atomicStore(&status[sample], NOT_CONVERGED);
  } else if thread == 0 && (before.flags & FLAWED) != 0 {
    atomicStore(&status[sample], BAD_CODE);
  } else if thread == 0 && (before.blocks != images[sample].blocks ||
                            (spans[spans_offset + count - 1].exit & 0xFFFF) != 0) {
    atomicStore(&status[sample], BAD_COUNT);
  }
}
