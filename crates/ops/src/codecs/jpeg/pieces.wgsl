// Finds the data and the markers in a chunk of a scan, for counting and for unstuffing.

@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> files: array<vec4u>;

const CHUNK = 4096u;
const STOPPED = 0x80000000u;

// One thread's 16 bytes of a chunk, with a bit for each in the masks.
struct Piece {
  words: vec4u,
  // Where it starts in the files.
  at: u32,
  // The bytes that are data, and those that start a restart marker.
  data: u32, restarts: u32,
  // Where in the chunk the first other marker starts, or CHUNK. The masks end there.
  stop: u32,
}

var<workgroup> first_stop: atomic<u32>;
var<workgroup> own_counts: array<u32, 256>;
var<workgroup> group_counts: array<u32, 16>;

fn file_byte(at: u32) -> u32 { return byte_of(files[at / 16][at / 4 % 4], at); }

// All threads must call it.
fn read_piece(chunk: u32, me: u32) -> Piece {
  if me == 0 { atomicStore(&first_stop, CHUNK); }
  workgroupBarrier();

  let begin = images[sample].scan_begin;
  let end = images[sample].scan_end;
  let in_chunk = me * 16;
  var piece = Piece(vec4u(), begin / 16 * 16 + chunk * CHUNK + in_chunk, 0, 0, 0);
  if piece.at < end {
    piece.words = files[piece.at / 16];
    let inside = (0xFFFFu << (begin - min(begin, piece.at))) & (0xFFFFu >> (16 - min(end - piece.at, 16)));
    // The top bit of each byte that is 255, and then those four bits of each word side by side.
    let full = ((piece.words & vec4(0x7F7F7F7Fu)) + 0x01010101u) & piece.words & vec4(0x80808080u);
    let nibbles = ((full >> vec4(7u)) * 0x10204080u) >> vec4(28u);
    var escapes = dot(nibbles, vec4(1u, 16, 256, 4096)) & inside;
    let escaped = (escapes << 1) | u32(piece.at > begin && file_byte(piece.at - 1) == 255);
    piece.data = inside & ~escaped;
    // The scan's last byte is no escape, so the byte after one is always inside it.
    for (; escapes != 0; escapes &= escapes - 1) {
      let i = firstTrailingBit(escapes);
      let marker = file_byte(piece.at + i + 1);
      if marker != 0 {
        piece.data &= ~(1u << i);
        if (marker & 0xF8) == 0xD0 { piece.restarts |= 1u << i; } else { atomicMin(&first_stop, in_chunk + i); }
      }
    }
  }
  workgroupBarrier();
  piece.stop = atomicLoad(&first_stop);
  let before_stop = (1u << min(piece.stop - min(piece.stop, in_chunk), 16)) - 1;
  piece.data &= before_stop;
  piece.restarts &= before_stop;
  return piece;
}

fn count_of(piece: Piece) -> u32 { return countOneBits(piece.data) | (countOneBits(piece.restarts) << 16); }

// The sum of `count` over the threads before this one. All threads must call it, once.
fn sum_before(count: u32, me: u32) -> u32 {
  own_counts[me] = count;
  workgroupBarrier();
  var sum = 0u;
  for (var other = me / 16 * 16; other < me; other++) { sum += own_counts[other]; }
  if me % 16 == 15 { group_counts[me / 16] = sum + count; }
  workgroupBarrier();
  for (var group = 0u; group < me / 16; group++) { sum += group_counts[group]; }
  return sum;
}
