@group(0) @binding(1) var<storage, read_write> tables: array<u32>;
@group(0) @binding(2) var<storage, read_write> status: array<u32>;

// A tile fills one table of one image, and a thread every 256th pair of entries. It also clears the
// image's status.
fn jpeg_tables(tile: u32, me: u32) {
  sample = tile / MAX_CODES;
  let which = tile % MAX_CODES;
  if which == 0 && me == 0 { status[sample] = 0; }
  if which >= images[sample].code_count { return; }
  for (var pair = me; pair < 512; pair += 256) {
    let at = 2 * pair;
    tables[tile * 1024 + pair] = search(which, at << 6, 10, 0) | (search(which, (at + 1) << 6, 10, 0) << 16);
    tables[tile * 1024 + 512 + pair] =
        search(which, TAIL + at, 16, INVALID) | (search(which, TAIL + at + 1, 16, INVALID) << 16);
  }
}
