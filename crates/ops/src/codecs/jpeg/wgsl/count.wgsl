// Counts the data bytes and the restart markers in each section of a scan.

@group(0) @binding(3) var<storage, read_write> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> status: array<atomic<u32>>;

// A tile counts one section of one scan, and one thread looks at 16 bytes. The tile reads the section and the
// byte on either side. It writes only its own word of `counts`, whose format unstuff.rs documents, and clears the
// image's status.
fn jpeg_count(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, scan_count);
  let scan = scans[tile.sample];
  let piece = read_piece(scan, tile.number, thread);
  if thread == 0 && tile.number == 0 { atomicStore(&status[scan.sample], 0u); }
  let so_far = sum_before(count_of(piece), thread) + count_of(piece);
  if thread == 255 { counts[tile_index] = so_far | select(0u, STOPPED, piece.stop < SECTION_BYTES); }
}
