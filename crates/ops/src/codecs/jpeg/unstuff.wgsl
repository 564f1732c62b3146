@group(0) @binding(3) var<storage, read> counts: array<u32>;
// The unstuffed bits.
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> ends: array<u32>;
@group(0) @binding(6) var<storage, read_write> status: array<atomic<u32>>;

// Of the chunks before this one: the data bytes, the restart markers, and how many stop the scan.
var<workgroup> earlier: array<atomic<u32>, 3>;

// A tile writes the data bytes of one chunk behind those of the chunks before it, and the ends of
// the segments that end in it. No more data comes out than went in, so the bits always fit.
fn jpeg_unstuff(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  sample = tile.sample;
  let image = &images[sample];
  if me < 3 { atomicStore(&earlier[me], 0u); }
  let piece = read_piece(tile.number, me);
  for (var chunk = me; chunk < tile.number; chunk += 256) {
    let count = counts[launched - tile.number + chunk];
    atomicAdd(&earlier[0], count & 0xFFFF);
    atomicAdd(&earlier[1], (count >> 16) & 0x7FFF);
    atomicAdd(&earlier[2], count >> 31);
  }
  let before = sum_before(count_of(piece), me);
  if atomicLoad(&earlier[2]) != 0 { return; }

  var at = atomicLoad(&earlier[0]) + (before & 0xFFFF);
  var segment = atomicLoad(&earlier[1]) + (before >> 16);
  let last_segment = (*image).segments - 1;
  for (var left = piece.restarts; left != 0; left &= left - 1) {
    let i = firstTrailingBit(left);
    if segment < last_segment && file_byte(piece.at + i + 1) == 0xD0 + segment % 8 {
      ends[(*image).ends_at + segment] = 8 * (at + countOneBits(piece.data & ((1u << i) - 1)));
    } else {
      atomicStore(&status[sample], BAD_MARKERS);
    }
    segment++;
  }

  let first = (*image).bits_at;
  for (var word = 0u; word < 4; word++) {
    let data = (piece.data >> (4 * word)) & 15;
    var kept = piece.words[word];
    // Closes the gaps, from the last byte down.
    for (var gaps = data ^ 15; gaps != 0; gaps ^= 1u << firstLeadingBit(gaps)) {
      let below = (1u << (8 * firstLeadingBit(gaps))) - 1;
      kept = (kept & below) | ((kept >> 8) & ~below);
    }
    if data != 0 { write_bytes(first + at, kept, countOneBits(data)); }
    at += countOneBits(data);
  }
  flush();

  if me == 255 && piece.stop < CHUNK {
    if file_byte(piece.at - 255 * 16 + piece.stop + 1) == 0xD9 && segment == last_segment {
      ends[(*image).ends_at + last_segment] = 8 * at;
    } else {
      atomicStore(&status[sample], BAD_MARKERS);
    }
  }
}
