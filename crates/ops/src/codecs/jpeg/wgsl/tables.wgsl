// Builds the Huffman tables, in the formats that huffman.rs documents.

@group(0) @binding(1) var<storage, read_write> tables: array<u32>;

// Builds a skip: one entry that passes all the AC symbols whose code words lie within `prefix`.
fn skip_of(component: u32, prefix: u32) -> u32 {
  var bits = 0u;
  var advance = 0u;
  while bits < SKIP_BITS && advance < END_OF_BLOCK {
    let entry = look_up(table_at(component, AC), prefix << (32 - SKIP_BITS + bits));
    let known = entry != 0 && bits + bits_of(entry) - value_bits_of(entry) <= SKIP_BITS;
    if !known || advance + advance_of(entry) % END_OF_BLOCK >= 63 { break; }
    bits += bits_of(entry);
    advance += advance_of(entry);
  }
  return select(bits | (advance << 9), NO_SKIP, bits == 0);
}

// A tile builds the tables of one component of one image, and one thread fills every 256th pair of entries.
// The tile reads that component's codes, and writes only that component's tables.
fn jpeg_tables(tile: u32, thread: u32) {
  sample = tile / MAX_COMPONENTS;
  let component = tile % MAX_COMPONENTS;
  if component >= images[sample].components { return; }
  for (var word = thread; word < 2048; word += 256) {
    tables[table_at(component, DC) + word] = table_word(table_at(component, word / TABLE_WORDS), word % TABLE_WORDS);
  }
  storageBarrier();
  for (var word = thread; word < 1024; word += 256) {
    tables[table_at(component, SKIPS) + word] = skip_of(component, 2 * word) | (skip_of(component, 2 * word + 1) << 16);
  }
}
