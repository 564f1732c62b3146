@group(0) @binding(4) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(5) var<storage, read> spans: array<Span>;
@group(0) @binding(6) var<storage, read_write> index: array<vec2u>;
@group(0) @binding(7) var<storage, read_write> status: array<atomic<u32>>;

// The first block in the crop's rows, how many there are, and their place in the index.
var<private> first_indexed: u32;
var<private> indexed: u32;
var<private> index_at: u32;

fn enter(block: u32, position: u32, dc: u32) {
  if block - first_indexed < indexed { index[index_at + block - first_indexed] = vec2(position, dc); }
}

// A thread walks one span and enters the needed blocks that begin in it. It also checks where the
// segments end, so a span without a needed block is skipped only if the file has no restarts.
fn jpeg_index(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  sample = tile.sample;
  if atomicLoad(&status[sample]) != 0 { return; }
  let image = &images[sample];
  let at = tile.number * TILE_SPANS + me;
  if me >= TILE_SPANS || at >= span_count() { return; }

  let row = (*image).mcus_across * (*image).mcu_blocks;
  first_indexed = (*image).mcu_top * row;
  indexed = (*image).mcu_rows * row;
  index_at = (*image).index_at;
  var span = spans[(*image).spans_at + at];
  var after = (*image).blocks;
  if at + 1 < span_count() { after = spans[(*image).spans_at + at + 1].tally.blocks; }
  if (*image).segments == 1 && (after <= first_indexed || span.tally.blocks >= first_indexed + indexed) { return; }

  span.tally.flags = 0;
  span = walk_span(INDEX, at, span.entry, span.tally);
  if (span.tally.flags & MISCOUNTED) != 0 { atomicStore(&status[sample], BAD_COUNT); }
  if loops_are_cut() { atomicStore(&status[sample], NOT_CONVERGED); }
}
