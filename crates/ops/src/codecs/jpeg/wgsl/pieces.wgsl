// Finds the data and the markers in a section of a scan, for `jpeg_count` and `jpeg_unstuff`.

struct StuffedScan { begin: u32, end: u32, bits_offset: u32, ends_offset: u32, segments: u32, sample: u32 }

@group(0) @binding(0) var<storage, read> scans: array<StuffedScan>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> files: array<vec4u>;
@group(0) @binding(8) var<uniform> scan_count: u32;

const SECTION_BYTES = 4096u;
const STOPPED = 0x80000000u;

// A piece is one thread's 16 bytes of a section. Each mask has one bit for each byte.
struct Piece {
  words: vec4u,
  // The piece's offset in the uploaded files.
  at: u32,
  // Masks of the bytes that are data, and of the bytes that start a restart marker.
  data: u32, restarts: u32,
  // The offset in the section of the first marker that is no restart, or SECTION_BYTES. Such a marker stops
  // the scan, so the masks leave out all bytes from there on.
  stop: u32,
}

var<workgroup> first_stop: atomic<u32>;

fn file_byte(at: u32) -> u32 { return byte_of(files[at / 16][at / 4 % 4], at); }

// Loads this thread's piece and classifies its bytes. All threads of the tile must call it.
fn read_piece(scan: StuffedScan, section: u32, thread: u32) -> Piece {
  if thread == 0 { atomicStore(&first_stop, SECTION_BYTES); }
  workgroupBarrier();

  let begin = scan.begin;
  let end = scan.end;
  let in_section = thread * 16;
  var piece = Piece(vec4u(), begin / 16 * 16 + section * SECTION_BYTES + in_section, 0, 0, 0);
  if piece.at < end {
    piece.words = files[piece.at / 16];
    let inside = (0xFFFFu << (begin - min(begin, piece.at))) & (0xFFFFu >> (16 - min(end - piece.at, 16)));
    // Marks each byte that is 0xFF in its top bit, and then gathers each word's four marks into a nibble.
    let full = ((piece.words & vec4(0x7F7F7F7Fu)) + 0x01010101u) & piece.words & vec4(0x80808080u);
    let nibbles = ((full >> vec4(7u)) * 0x10204080u) >> vec4(28u);
    var escapes = dot(nibbles, vec4(1u, 16, 256, 4096)) & inside;
    let escaped = (escapes << 1) | u32(piece.at > begin && file_byte(piece.at - 1) == 255);
    piece.data = inside & ~escaped;
    // An escape is a byte 0xFF. The scan never ends with one, so the byte after an escape is inside the scan.
    for (; escapes != 0; escapes &= escapes - 1) {
      let i = firstTrailingBit(escapes);
      let marker = file_byte(piece.at + i + 1);
      if marker != 0 {
        piece.data &= ~(1u << i);
        if (marker & 0xF8) == 0xD0 { piece.restarts |= 1u << i; } else { atomicMin(&first_stop, in_section + i); }
      }
    }
  }
  workgroupBarrier();
  piece.stop = atomicLoad(&first_stop);
  let before_stop = (1u << min(piece.stop - min(piece.stop, in_section), 16)) - 1;
  piece.data &= before_stop;
  piece.restarts &= before_stop;
  return piece;
}

fn count_of(piece: Piece) -> u32 { return countOneBits(piece.data) | (countOneBits(piece.restarts) << 16); }
