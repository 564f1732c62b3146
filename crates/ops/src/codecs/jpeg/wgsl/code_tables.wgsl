// Builds the Huffman tables of files that have several scans.

@group(0) @binding(0) var<storage, read> codes: array<HuffmanCode>;
@group(0) @binding(1) var<storage, read_write> tables: array<u32>;

// A tile builds the table of one code, and one thread fills every 256th pair of entries. It writes only that table.
fn jpeg_code_tables(tile: u32, thread: u32) {
  let table = table_at(tile);
  if thread < CODE_WORDS { tables[table + TABLE_WORDS + thread] = codes[tile][thread]; }
  storageBarrier();
  for (var word = thread; word < TABLE_WORDS; word += 256) { tables[table + word] = table_word(table, word); }
}
