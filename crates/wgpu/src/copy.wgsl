// Copies bytes at any alignment. copy.rs documents the pieces.

struct Piece { from_: u32, to: u32, len: u32, is_literal: u32 }

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> pieces: array<Piece, 256>;

// A tile is one piece, and a thread writes every 256th of the words that it covers. The first and
// the last may be shared with other pieces.
fn copy_bytes(tile: u32, me: u32) {
  let piece = pieces[tile];
  let end = piece.to + piece.len;
  for (var word = piece.to / 4 + me; word * 4 < end; word += 256) {
    let first = max(word * 4, piece.to);
    let count = min(word * 4 + 4, end) - first;
    var value = piece.from_;
    if piece.is_literal == 0 {
      let at = piece.from_ + first - piece.to;
      let shift = at % 4 * 8;
      value = (source[at / 4] >> shift) | ((source[(at + count - 1) / 4] << 1) << (31 - shift));
    }
    if count == 4 {
      atomicStore(&destination[word], value);
    } else {
      let mask = ((1u << (8 * count)) - 1) << (first % 4 * 8);
      atomicAnd(&destination[word], ~mask);
      atomicOr(&destination[word], (value << (first % 4 * 8)) & mask);
    }
  }
}
