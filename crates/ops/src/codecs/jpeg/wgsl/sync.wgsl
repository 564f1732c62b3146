// Makes the spans within each tile agree. sync.rs explains the method.

@group(0) @binding(4) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(5) var<storage, read_write> status: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> spans: array<Span>;

const WARM_UP_BITS = 1024u;
const OVERLAP_SPANS = 16u;
const THREADS = TILE_SPANS + OVERLAP_SPANS;
// A turn is one thread's walk of one span. After this many turns the bits are assumed to be periodic, so that
// wrong guesses never fall in step. Only the first wrong span is then worth redoing in each round.
const PARALLEL_TURNS = 12 * THREADS;

var<workgroup> entries: array<u32, THREADS>;
var<workgroup> exits: array<u32, THREADS>;
var<workgroup> queue: array<u32, THREADS>;
var<workgroup> queued: atomic<u32>;
var<workgroup> first_wrong: atomic<u32>;

// This kernel records no blocks.
fn record_block(block: u32, position: u32, dc: u32) {}

// A tile makes 240 spans of one image agree with each other, and also walks the 16 spans before those. One
// thread guesses the entry of one span and walks that span. Then, in rounds, each span whose entry differs
// from the previous span's exit is walked again. Every round settles at least one more span, so there are at
// most 256 rounds, and usually a handful. The spans to redo are queued, and go to different threads in each
// round. A span that gets an entry which it had before passes its exit on within the same round.
//
// The tile reads the image's tables, bits and segment ends, and writes only its own 240 spans and perhaps the
// image's status.
fn jpeg_sync(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  sample = tile.sample;
  if broadcast_first(thread, atomicLoad(&status[sample])) != 0 { return; }
  let first_written = tile.number * TILE_SPANS;
  if first_written >= span_count() { return; }

  let first = first_written - min(first_written, OVERLAP_SPANS);
  let count = min(span_count(), first_written + TILE_SPANS) - first;
  if thread < count {
    let begin = (first + thread) * SPAN_BITS;
    var unused = Tally();
    entries[thread] = pack(walk(GUESS, State(begin - min(begin, WARM_UP_BITS), 0, 0), begin, &unused), begin);
  }
  queue[thread] = thread;
  var turns = 0u;
  // The entry and the exit of the last two walks of this thread's span.
  var latest = vec2(NO_STATE);
  var earlier = latest;
  var is_stale = thread < count;
  for (var pending = count; pending > 0;) {
    let turn = (thread - turns) % THREADS;
    if turn < pending {
      let redo = queue[turn];
      let span = walk_span(TALLY, first + redo, entries[redo], Tally());
      if first + redo >= first_written { spans[images[sample].spans_offset + first + redo] = span; }
      exits[redo] = span.exit;
    }
    turns += (pending + THREAD_GROUP - 1) / THREAD_GROUP * THREAD_GROUP;
    if thread == 0 {
      atomicStore(&queued, 0u);
      atomicStore(&first_wrong, THREADS);
    }
    storageBarrier();
    workgroupBarrier();
    if is_stale && entries[thread] != latest.x {
      earlier = latest;
      latest = vec2(entries[thread], exits[thread]);
    }
    is_stale = false;
    let is_parallel = turns < PARALLEL_TURNS;
    for (var any_recalled = true; any_recalled;) {
      let entry = exits[max(thread, 1) - 1];
      let is_wrong = thread > 0 && thread < count && entries[thread] != entry;
      let recalls = is_wrong && is_parallel && (entry == latest.x || entry == earlier.x);
      if is_wrong && !is_parallel { atomicMin(&first_wrong, thread); }
      workgroupBarrier();
      if is_wrong && (is_parallel || thread == atomicLoad(&first_wrong)) {
        entries[thread] = entry;
        is_stale = true;
      }
      if recalls { exits[thread] = select(earlier.y, latest.y, entry == latest.x); }
      any_recalled = any_thread(thread, recalls);
    }
    if is_stale { queue[atomicAdd(&queued, 1u)] = thread; }
    workgroupBarrier();
    pending = broadcast_first(thread, atomicLoad(&queued));
  }
  if loops_are_cut(images[sample].luma_down) { atomicStore(&status[sample], NOT_CONVERGED); }
}
