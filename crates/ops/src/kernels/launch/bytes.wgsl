// Writes single bytes, although WGSL can store nothing smaller than a word. The kernel must bind `output`, an
// array of atomic words. A thread gathers its bytes until it moves on to another word. It then stores a full
// word at once, and merges a partial word atomically, since other threads may write the other bytes.

// The index of the word being gathered, its bits so far, and a mask of the bytes that are set.
var<private> pending_word: u32;
var<private> pending_bits: u32;
var<private> pending_mask: u32;

// Stores the pending bytes. Every thread that writes must call this last.
fn flush() {
  if pending_mask == 0xFFFFFFFFu {
    atomicStore(&output[pending_word], pending_bits);
  } else if pending_mask != 0 {
    atomicAnd(&output[pending_word], ~pending_mask);
    atomicOr(&output[pending_word], pending_bits);
  }
  pending_bits = 0;
  pending_mask = 0;
}

fn gather_bytes(word: u32, bits: u32, mask: u32) {
  if word != pending_word { flush(); }
  pending_word = word;
  pending_bits |= bits & mask;
  pending_mask |= mask;
}

// Writes the low `count` bytes of `value` from byte `at` of the output on. `count` is from 1 to 4.
fn write_bytes(at: u32, value: u32, count: u32) {
  let mask = 0xFFFFFFFFu >> (32 - 8 * count);
  let shift = at % 4 * 8;
  gather_bytes(at / 4, value << shift, mask << shift);
  if at % 4 + count > 4 { gather_bytes(at / 4 + 1, value >> (32 - shift), mask >> (32 - shift)); }
}
