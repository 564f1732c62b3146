@group(0) @binding(3) var<storage, read_write> counts: array<u32>;

// A tile reads one chunk of one scan and writes its count, which unstuff.rs documents.
fn jpeg_count(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  sample = tile.sample;
  let piece = read_piece(tile.number, me);
  let so_far = sum_before(count_of(piece), me) + count_of(piece);
  if me == 255 { counts[launched] = so_far | select(0u, STOPPED, piece.stop < CHUNK); }
}
