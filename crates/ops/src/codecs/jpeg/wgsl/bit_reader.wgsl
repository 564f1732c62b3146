// Reads a scan's unstuffed bits. The reader holds the two words at its position, and loads the next word
// ahead of its use. So it reads up to 12 bytes past the position, for which the buffer is padded.

@group(0) @binding(1) var<storage, read> tables: array<u32>;
@group(0) @binding(2) var<storage, read> bits: array<u32>;

struct Reader { first_word: u32, position: u32, high: u32, low: u32, next: u32 }

var<private> reader: Reader;

fn big_endian(word: u32) -> u32 {
  let halves = (word << 16) | (word >> 16);
  return ((halves & 0x00FF00FF) << 8) | ((halves >> 8) & 0x00FF00FF);
}

// Goes to bit `to` of the scan that starts at byte `bits_offset`.
fn seek(bits_offset: u32, to: u32) {
  let first = bits_offset / 4;
  let at = first + to / 32;
  reader = Reader(first, to, big_endian(bits[at]), big_endian(bits[at + 1]), bits[at + 2]);
}

fn next_bits() -> u32 {
  let used = reader.position % 32;
  return (reader.high << used) | ((reader.low >> 1) >> (31 - used));
}

// Moves on by less than 32 bits.
fn move_to(to: u32) {
  if ((to ^ reader.position) & 32) != 0 {
    reader.high = reader.low;
    reader.low = big_endian(reader.next);
    reader.next = bits[reader.first_word + to / 32 + 2];
  }
  reader.position = to;
}
