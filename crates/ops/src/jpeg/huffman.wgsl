// Huffman tables, which huffman.rs documents. A word of `tables` holds two entries.

const TAIL = 0xFC00u;
const END_OF_BLOCK = 64u;
const INVALID = 16u | (127u << 9);

fn bits_of(entry: u32) -> u32 { return entry & 31; }
fn value_bits_of(entry: u32) -> u32 { return (entry >> 5) & 15; }
fn advance_of(entry: u32) -> u32 { return entry >> 9; }

fn value_of(entry: u32, window: u32) -> u32 {
  let mask = (1u << value_bits_of(entry)) - 1;
  let raw = (window >> (32 - bits_of(entry))) & mask;
  return select(raw - mask, raw, raw > (mask >> 1));
}

// The entry of the code word of at most `longest` bits that starts a 16-bit prefix, or `otherwise`.
fn search(which: u32, prefix: u32, longest: u32, otherwise: u32) -> u32 {
  let code = &images[sample].codes[which];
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

// The symbol that `window` starts with, by table `which` of the image.
fn decode(which: u32, window: u32) -> u32 {
  let at = select(window >> 22, (window >> 16) & 2047, window >= (TAIL << 16));
  let entry = (tables[(sample * MAX_CODES + which) * 1024 + at / 2] >> (at % 2 * 16)) & 0xFFFF;
  if entry != 0 { return entry; }
  return search(which, window >> 16, 16, INVALID);
}
