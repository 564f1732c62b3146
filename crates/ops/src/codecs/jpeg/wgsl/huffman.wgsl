// Huffman tables, which huffman.rs documents. A word of `tables` holds two entries, and a table is named by
// the index of its first word. The kernel must define `code_word`, which gives a word of a table's code.

const TAIL = 0xFC00u;
const HEAD = TAIL >> 6;
const SKIP_BITS = 11u;
const END_OF_BLOCK = 64u;
const INVALID = 16u | (127u << 9);
const NO_SKIP = 63u << 9;

const TABLE_WORDS = 1024u;

// The first word of each field of a code.
const IS_AC = 0u;
const LARGEST_SIZE = 1u;
const COUNTS_EMPTY_BLOCKS = 2u;
const COUNTS = 3u;
const SYMBOLS = 7u;

fn bits_of(entry: u32) -> u32 { return entry & 31; }
fn value_bits_of(entry: u32) -> u32 { return (entry >> 5) & 15; }
fn advance_of(entry: u32) -> u32 { return entry >> 9; }

fn value_of(entry: u32, window: u32) -> u32 {
  let mask = (1u << value_bits_of(entry)) - 1;
  let raw = (window >> (32 - bits_of(entry))) & mask;
  return select(raw - mask, raw, raw > (mask >> 1));
}

// Searches the code for a word of at most `longest` bits that the 16-bit `prefix` starts with. Gives that
// word's entry, or `otherwise` if there is none.
fn search(table: u32, prefix: u32, longest: u32, otherwise: u32) -> u32 {
  var rest = prefix;
  var passed = 0u;
  var len = 1u;
  for (; len <= longest; len++) {
    let count = byte_of(code_word(table, COUNTS + (len - 1) / 4), len - 1);
    if (rest >> (16 - len)) < count { break; }
    rest -= count << (16 - len);
    passed += count;
  }
  if len > longest { return otherwise; }
  passed += rest >> (16 - len);
  let symbol = byte_of(code_word(table, SYMBOLS + passed / 4), passed);
  let run = symbol >> 4;
  var size = symbol & 15;
  if size > code_word(table, LARGEST_SIZE) { return INVALID; }
  let ends = code_word(table, IS_AC) != 0 && size == 0 && run < 15;
  if ends { size = run * code_word(table, COUNTS_EMPTY_BLOCKS); }
  return (len + size) | (size << 5) | (select(run + 1, END_OF_BLOCK, ends) << 9);
}

fn table_entry(table: u32, at: u32) -> u32 {
  if at < HEAD { return search(table, at << 6, 10, 0); }
  return search(table, min(at - HEAD + TAIL, 0xFFFF), 16, INVALID);
}

// Works out word `at` of a table from its code.
fn table_word(table: u32, at: u32) -> u32 { return table_entry(table, 2 * at) | (table_entry(table, 2 * at + 1) << 16); }

fn entry_at(table: u32, at: u32) -> u32 { return (tables[table + at / 2] >> (at % 2 * 16)) & 0xFFFF; }

// The first index is into the table's head and the second into its tail. The greater is always the right one,
// which saves a branch.
fn look_up(table: u32, window: u32) -> u32 {
  return entry_at(table, u32(max(i32(window >> 22), i32((window >> 16) - TAIL + HEAD))));
}

// The symbol that `window` starts with.
fn decode(table: u32, window: u32) -> u32 {
  let entry = look_up(table, window);
  if entry != 0 { return entry; }
  return search(table, window >> 16, 16, INVALID);
}
