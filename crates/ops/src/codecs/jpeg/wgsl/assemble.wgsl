// Decodes the needed blocks of files that have several scans, as multi_scan/mod.rs explains.

@group(0) @binding(3) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(4) var<storage, read> scans: array<PlacedScan>;
@group(0) @binding(5) var<storage, read> index: array<u32>;
@group(0) @binding(6) var<storage, read> status: array<u32>;
@group(0) @binding(7) var<storage, read_write> planes: array<vec2u>;

// Adds one band of AC coefficients to this thread's block, from the reader's position on.
fn read_band(band: Band, table: u32, is_empty: bool) {
  if band.refines == 0 {
    for (var zigzag = max(band.first, 1) - 1; !is_empty && zigzag < band.last;) {
      let window = next_bits();
      let entry = decode(table, window);
      move_to(reader.position + bits_of(entry));
      zigzag += advance_of(entry);
      if zigzag <= band.last { set_bits(zigzag, value_of(entry, window) << band.shift); }
    }
    return;
  }
  // Each iteration takes one coefficient, so that neighboring threads stay together. An end of block passes more
  // zeros than a block has.
  var zeros_to_pass = select(0u, END_OF_BLOCK, is_empty);
  var new_value = 0u;
  for (var zigzag = band.first; zigzag <= band.last; zigzag++) {
    if zeros_to_pass == 0 {
      let window = next_bits();
      let entry = decode(table, window);
      move_to(reader.position + bits_of(entry));
      zeros_to_pass = advance_of(entry);
      new_value = value_of(entry, window) << band.shift;
    }
    let half = zigzag % 2 * 16;
    let pair = pairs[zigzag / 2][own_column];
    let value = extractBits(i32(pair), half, 16);
    if value != 0 {
      let refined = value + sign(value) * i32((next_bits() >> 31) << band.shift);
      pairs[zigzag / 2][own_column] = insertBits(pair, u32(refined), half, 16);
      move_to(reader.position + 1);
    } else {
      zeros_to_pass--;
      if zeros_to_pass == 0 { set_bits(zigzag, new_value); }
    }
  }
}

// A tile is 128 consecutive blocks of one plane, and one thread decodes one block and inverts its DCT. For each scan
// of the component, the thread reads the block's words of the index and the block's bits, which the walk has found
// flawless. It writes only the block's 8 x 8 samples in the plane. A flagged image is skipped.
fn jpeg_assemble(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  sample = tile.sample;
  if status[sample] != 0 { return; }
  let block = find_block(tile.number, thread);
  if block.row >= block.rows { return; }

  let place = block.row * block.columns + block.column;
  for (var number = 0u; number < images[sample].scans; number++) {
    let scan = &scans[images[sample].first_scan + number];
    let member = (*scan).members[component];
    if member.down == 0 { continue; }
    // A block that holds nothing of the image is missing from the scans of one component.
    if member.top + block.row >= (*scan).mcus_down * member.down ||
       member.left + block.column >= (*scan).mcus_across * member.across { return; }
    if (*scan).band.first == 0 { set_bits(0, index[member.dc_index + place]); }
    if (*scan).band.last > 0 {
      let start = index[member.ac_index + place];
      seek((*scan).bits_offset, start >> 1);
      read_band((*scan).band, table_at(member.ac_table), (start & 1) != 0);
    }
  }
  write_block(block);
}
