// Records where the blocks in the crop's rows start. sync.rs explains the method.

@group(0) @binding(4) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(5) var<storage, read> spans: array<Span>;
@group(0) @binding(6) var<storage, read_write> index: array<vec2u>;
@group(0) @binding(7) var<storage, read_write> status: array<atomic<u32>>;

// The number of the first block in the crop's rows, the count of such blocks, and their offset in the index.
var<private> first_indexed: u32;
var<private> indexed: u32;
var<private> index_offset: u32;

fn record_block(block: u32, position: u32, dc: u32) {
  if block - first_indexed < indexed { index[index_offset + block - first_indexed] = vec2(position, dc); }
}

// One thread walks one span, and records the start and the DC value of each block that begins there and lies
// in the crop's rows. It reads the image's tables, bits, segment ends and spans. It writes only those blocks'
// entries of the index, and perhaps the image's status.
//
// The walk also checks that each segment ends after the right block. So a span without a needed block is
// skipped only if the file has no restart markers.
fn jpeg_index(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  sample = tile.sample;
  if atomicLoad(&status[sample]) != 0 { return; }
  let image = &images[sample];
  let at = tile.number * TILE_SPANS + thread;
  if thread >= TILE_SPANS || at >= span_count() { return; }

  let row = (*image).mcus_across * (*image).mcu_blocks;
  first_indexed = (*image).mcu_top * row;
  indexed = (*image).mcu_rows * row;
  index_offset = (*image).index_offset;
  var span = spans[(*image).spans_offset + at];
  var after = (*image).blocks;
  if at + 1 < span_count() { after = spans[(*image).spans_offset + at + 1].tally.blocks; }
  if (*image).segments == 1 && (after <= first_indexed || span.tally.blocks >= first_indexed + indexed) { return; }

  span.tally.flags = 0;
  span = walk_span(INDEX, at, span.entry, span.tally);
  if (span.tally.flags & MISCOUNTED) != 0 { atomicStore(&status[sample], BAD_COUNT); }
  if loops_are_cut(images[sample].luma_down) { atomicStore(&status[sample], NOT_CONVERGED); }
}
