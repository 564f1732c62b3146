// Huffman tables, which huffman.rs documents. A word of `tables` holds two entries.

const TAIL = 0xFC00u;
const HEAD = TAIL >> 6;
const SKIP_BITS = 11u;
const END_OF_BLOCK = 64u;
const INVALID = 16u | (127u << 9);
const NO_SKIP = 63u << 9;

// The three tables of a component.
const DC = 0u;
const AC = 1u;
const SKIPS = 2u;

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
fn search(component: u32, kind: u32, prefix: u32, longest: u32, otherwise: u32) -> u32 {
  let code = &images[sample].codes[2 * component + kind];
  var rest = prefix;
  var passed = 0u;
  var len = 1u;
  for (; len <= longest; len++) {
    let count = byte_of((*code).counts[(len - 1) / 4], len - 1);
    if (rest >> (16 - len)) < count { break; }
    rest -= count << (16 - len);
    passed += count;
  }
  if len > longest { return otherwise; }
  passed += rest >> (16 - len);
  let symbol = byte_of((*code).symbols[passed / 4], passed);
  let run = symbol >> 4;
  let size = symbol & 15;
  let entry = (len + size) | (size << 5) | ((run + 1) << 9);
  if (*code).is_ac == 0 { return select(INVALID, entry, symbol <= 11); }
  if symbol == 0 { return len | (END_OF_BLOCK << 9); }
  return select(INVALID, entry, select(size <= 10, run == 15, size == 0));
}

// The index in `tables` of a table's first word.
fn table_at(component: u32, kind: u32) -> u32 { return ((sample * MAX_COMPONENTS + component) * 3 + kind) * 1024; }

fn entry_at(component: u32, kind: u32, at: u32) -> u32 {
  return (tables[table_at(component, kind) + at / 2] >> (at % 2 * 16)) & 0xFFFF;
}

// The first index is into the table's head and the second into its tail. The greater is always the right one,
// which saves a branch.
fn look_up(component: u32, kind: u32, window: u32) -> u32 {
  return entry_at(component, kind, u32(max(i32(window >> 22), i32((window >> 16) - TAIL + HEAD))));
}

// The symbol that `window` starts with.
fn decode(component: u32, kind: u32, window: u32) -> u32 {
  let entry = look_up(component, kind, window);
  if entry != 0 { return entry; }
  return search(component, kind, window >> 16, 16, INVALID);
}
