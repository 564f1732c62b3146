@group(0) @binding(4) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(5) var<storage, read_write> status: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> spans: array<Span>;

const RUN_UP_BITS = 1024u;
const LEAD_SPANS = 16u;
const THREADS = TILE_SPANS + LEAD_SPANS;
// The turns after which the bits are taken to repeat, so that wrong guesses never fall in step. Only
// the first wrong span is then worth redoing.
const HOPEFUL_TURNS = 12 * THREADS;

var<workgroup> entries: array<u32, THREADS>;
var<workgroup> exits: array<u32, THREADS>;
var<workgroup> queue: array<u32, THREADS>;
var<workgroup> queued: atomic<u32>;
var<workgroup> first_wrong: atomic<u32>;

fn enter(block: u32, position: u32, dc: u32) {}

// A tile writes 240 spans of one image, each of whose entries is the exit of the one before, and walks
// the 16 before them. Every round settles at least one more span, so there are 256 at most; a handful
// is usual. The spans to redo are queued, and threads take turns at them.
fn jpeg_sync(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  sample = tile.sample;
  if broadcast_first(me, atomicLoad(&status[sample])) != 0 { return; }
  let own = tile.number * TILE_SPANS;
  if own >= span_count() { return; }

  let first = own - min(own, LEAD_SPANS);
  let count = min(span_count(), own + TILE_SPANS) - first;
  if me < count {
    let begin = (first + me) * SPAN_BITS;
    var unused = Tally();
    entries[me] = pack(walk(GUESS, State(begin - min(begin, RUN_UP_BITS), 0, 0), begin, &unused), begin);
  }
  queue[me] = me;
  var turns = 0u;
  for (var jobs = count; jobs > 0;) {
    let turn = (me - turns) % THREADS;
    if turn < jobs {
      let job = queue[turn];
      let span = walk_span(TALLY, first + job, entries[job], Tally());
      if first + job >= own { spans[images[sample].spans_at + first + job] = span; }
      exits[job] = span.exit;
    }
    turns += (jobs + THREAD_GROUP - 1) / THREAD_GROUP * THREAD_GROUP;
    if me == 0 {
      atomicStore(&queued, 0u);
      atomicStore(&first_wrong, THREADS);
    }
    storageBarrier();
    workgroupBarrier();
    let entry = exits[max(me, 1) - 1];
    let wrong = me > 0 && me < count && entries[me] != entry;
    if wrong { atomicMin(&first_wrong, me); }
    workgroupBarrier();
    if wrong && (turns < HOPEFUL_TURNS || me == atomicLoad(&first_wrong)) {
      entries[me] = entry;
      queue[atomicAdd(&queued, 1u)] = me;
    }
    workgroupBarrier();
    jobs = broadcast_first(me, atomicLoad(&queued));
  }
  if loops_are_cut() { atomicStore(&status[sample], NOT_CONVERGED); }
}
