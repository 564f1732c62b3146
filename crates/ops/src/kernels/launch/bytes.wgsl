// Writes bytes to `output`, an array of atomic words, as WGSL has no narrower stores. A thread gathers
// the bytes of one word. It stores a whole word plainly, and merges a part with other threads' parts.

var<private> held_word: u32;
var<private> held_bits: u32;
var<private> held_mask: u32;

// Every thread that writes must call this last.
fn flush() {
  if held_mask == 0xFFFFFFFFu {
    atomicStore(&output[held_word], held_bits);
  } else if held_mask != 0 {
    atomicAnd(&output[held_word], ~held_mask);
    atomicOr(&output[held_word], held_bits);
  }
  held_bits = 0;
  held_mask = 0;
}

fn hold(word: u32, bits: u32, mask: u32) {
  if word != held_word { flush(); }
  held_word = word;
  held_bits |= bits & mask;
  held_mask |= mask;
}

// Writes the low `count` bytes of `value`, 1 to 4, from byte `at` on.
fn write_bytes(at: u32, value: u32, count: u32) {
  let mask = 0xFFFFFFFFu >> (32 - 8 * count);
  let shift = at % 4 * 8;
  hold(at / 4, value << shift, mask << shift);
  if at % 4 + count > 4 { hold(at / 4 + 1, value >> (32 - shift), mask >> (32 - shift)); }
}
