// Counts the data bytes and the restart markers in each section of a scan.

@group(0) @binding(3) var<storage, read_write> counts: array<u32>;

// A tile counts one section of one scan, and one thread looks at 16 bytes. The tile reads the section and the
// byte on either side, and writes only its own word of `counts`, whose format unstuff.rs documents.
fn jpeg_count(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  sample = tile.sample;
  let piece = read_piece(tile.number, thread);
  let so_far = sum_before(count_of(piece), thread) + count_of(piece);
  if thread == 255 { counts[tile_index] = so_far | select(0u, STOPPED, piece.stop < SECTION_BYTES); }
}
