// Removes the stuffing and the restart markers from scans, as unstuff.rs explains.

@group(0) @binding(3) var<storage, read> counts: array<u32>;
// The unstuffed bits.
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> segment_ends: array<u32>;
@group(0) @binding(6) var<storage, read_write> status: array<atomic<u32>>;

// Totals of the earlier sections: their data bytes, their restart markers, and how many of them stop the
// scan.
var<workgroup> earlier: array<atomic<u32>, 3>;

// A tile unstuffs one section of one scan, and one thread moves 16 bytes. The tile reads the section, the
// byte on either side, and the counts of the scan's earlier sections. It writes its data bytes after those of
// the earlier sections, the ends of the segments that end in the section, and perhaps the image's status. No
// more bytes come out than went in, so the data always fits the scan's part of the buffer.
fn jpeg_unstuff(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, scan_count);
  let scan = scans[tile.sample];
  if thread < 3 { atomicStore(&earlier[thread], 0u); }
  let piece = read_piece(scan, tile.number, thread);
  for (var section = thread; section < tile.number; section += 256) {
    let count = counts[tile_index - tile.number + section];
    atomicAdd(&earlier[0], count & 0xFFFF);
    atomicAdd(&earlier[1], (count >> 16) & 0x7FFF);
    atomicAdd(&earlier[2], count >> 31);
  }
  let before = sum_before(count_of(piece), thread);
  if atomicLoad(&earlier[2]) != 0 { return; }

  var at = atomicLoad(&earlier[0]) + (before & 0xFFFF);
  var segment = atomicLoad(&earlier[1]) + (before >> 16);
  let last_segment = scan.segments - 1;
  for (var left = piece.restarts; left != 0; left &= left - 1) {
    let i = firstTrailingBit(left);
    if segment < last_segment && file_byte(piece.at + i + 1) == 0xD0 + segment % 8 {
      segment_ends[scan.ends_offset + segment] = 8 * (at + countOneBits(piece.data & ((1u << i) - 1)));
    } else {
      atomicStore(&status[scan.sample], BAD_MARKERS);
    }
    segment++;
  }

  let first = scan.bits_offset;
  for (var word = 0u; word < 4; word++) {
    let data = (piece.data >> (4 * word)) & 15;
    var kept = piece.words[word];
    // Removes the bytes that are not data from the word, starting with the last.
    for (var gaps = data ^ 15; gaps != 0; gaps ^= 1u << firstLeadingBit(gaps)) {
      let below = (1u << (8 * firstLeadingBit(gaps))) - 1;
      kept = (kept & below) | ((kept >> 8) & ~below);
    }
    if data != 0 { write_bytes(first + at, kept, countOneBits(data)); }
    at += countOneBits(data);
  }
  flush();

  if thread == 255 && piece.stop < SECTION_BYTES {
    if file_byte(piece.at - 255 * 16 + piece.stop + 1) == file_byte(scan.end - 1) && segment == last_segment {
      segment_ends[scan.ends_offset + last_segment] = 8 * at;
    } else {
      atomicStore(&status[scan.sample], BAD_MARKERS);
    }
  }
}
