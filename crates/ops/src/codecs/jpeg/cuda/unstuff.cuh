// Removes the stuffing and the restart markers from scans, as unstuff.rs explains.
#pragma once
#include "descriptor.cuh"

constexpr u32 SECTION_BYTES = 4096, STOPPED = 1u << 31;

struct StuffedScan {
  u32 begin, end, bits_offset, ends_offset, segments, sample;
};
static_assert(sizeof(StuffedScan) == 24, "as in Rust");

// A piece is one thread's 16 bytes of a section. Each mask has one bit for each byte.
struct Piece {
  u32 words[4];
  // The piece's offset in the uploaded files.
  u32 at;
  // Masks of the bytes that are data, and of the bytes that start a restart marker.
  u32 data, restarts;
  // The offset in the section of the first marker that is no restart, or SECTION_BYTES. Such a marker stops
  // the scan, so the masks leave out all bytes from there on.
  u32 stop;
};

// Loads this thread's piece and classifies its bytes. All threads of the tile must call it.
INLINE Piece read_piece(const StuffedScan& scan, const u8* __restrict__ files, u32 section) {
  __shared__ u32 stop;
  if (threadIdx.x == 0) stop = SECTION_BYTES;
  __syncthreads();

  Piece piece = {};
  u32 begin = scan.begin, end = scan.end, in_section = threadIdx.x * 16;
  piece.at = (begin & ~15u) + section * SECTION_BYTES + in_section;
  if (piece.at < end) {
    uint4 loaded = *(const uint4*)(files + piece.at);
    piece.words[0] = loaded.x, piece.words[1] = loaded.y, piece.words[2] = loaded.z, piece.words[3] = loaded.w;
    u32 inside = (0xFFFFu << (begin - min(begin, piece.at))) & (0xFFFFu >> (16 - min(end - piece.at, 16u)));
    u32 escapes = 0;
#pragma unroll
    for (u32 i = 0; i < 16; i++) escapes |= ((piece.words[i / 4] >> i % 4 * 8 & 255) == 255) << i;
    escapes &= inside;
    u32 escaped = escapes << 1 | (piece.at > begin && files[piece.at - 1] == 255);
    piece.data = inside & ~escaped;
    // An escape is a byte 0xFF. The scan never ends with one, so the byte after an escape is inside the scan.
    for (; escapes; escapes &= escapes - 1) {
      u32 i = __ffs(escapes) - 1, marker = files[piece.at + i + 1];
      if (marker == 0) continue;
      piece.data &= ~(1u << i);
      if ((marker & 0xF8) == 0xD0) piece.restarts |= 1u << i;
      else atomicMin(&stop, in_section + i);
    }
  }
  __syncthreads();
  piece.stop = stop;
  u32 before_stop = (1u << min(piece.stop - min(piece.stop, in_section), 16u)) - 1;
  piece.data &= before_stop, piece.restarts &= before_stop;
  return piece;
}

INLINE u32 count_of(const Piece& piece) { return __popc(piece.data) | __popc(piece.restarts) << 16; }

// A tile counts one section of one scan, and one thread looks at 16 bytes. The tile reads the section and the
// byte on either side. It writes only its own word of `counts`, whose format unstuff.rs documents, and clears the
// image's status.
KERNEL(256) jpeg_count(const StuffedScan* __restrict__ scans, const u32* __restrict__ first_tiles,
                       const u8* __restrict__ files, u32* __restrict__ counts, u32* __restrict__ status,
                       u32 scan_count) {
  Tile tile = find_tile(first_tiles, scan_count);
  Piece piece = read_piece(scans[tile.sample], files, tile.number);
  if (threadIdx.x == 0 && tile.number == 0) status[scans[tile.sample].sample] = 0;
  u32 total;
  sum_before(count_of(piece), total);
  if (threadIdx.x == 0) counts[blockIdx.x] = total | (piece.stop < SECTION_BYTES ? STOPPED : 0);
}

// A tile unstuffs one section of one scan, and one thread moves 16 bytes. The tile reads the section, the
// byte on either side, and the counts of the scan's earlier sections. It writes its data bytes after those of
// the earlier sections, the ends of the segments that end in the section, and perhaps the image's status. No
// more bytes come out than went in, so the data always fits the scan's part of the buffer.
KERNEL(256) jpeg_unstuff(const StuffedScan* __restrict__ scans, const u32* __restrict__ first_tiles,
                         const u8* __restrict__ files, const u32* __restrict__ counts,
                         u8* __restrict__ bits, u32* __restrict__ segment_ends, u32* __restrict__ status,
                         u32 scan_count) {
  __shared__ u32 staged[SECTION_BYTES / 4 + 1];
  Tile tile = find_tile(first_tiles, scan_count);
  const StuffedScan scan = scans[tile.sample];

  u32 bytes = 0, restarts = 0, stopped = 0, bytes_before, restarts_before;
  for (u32 section = threadIdx.x; section < tile.number; section += 256) {
    u32 count = counts[blockIdx.x - tile.number + section];
    bytes += count & 0xFFFF, restarts += count >> 16 & 0x7FFF, stopped |= count & STOPPED;
  }
  if (__syncthreads_or(stopped != 0)) return;
  sum_before(bytes, bytes_before);
  sum_before(restarts, restarts_before);

  Piece piece = read_piece(scan, files, tile.number);
  u32 total, before = sum_before(count_of(piece), total);
  u32 len = total & 0xFFFF, last_segment = scan.segments - 1;
  segment_ends += scan.ends_offset;

  u32 segment = restarts_before + (before >> 16);
  for (u32 left = piece.restarts; left; left &= left - 1, segment++) {
    u32 i = __ffs(left) - 1;
    if (segment < last_segment && files[piece.at + i + 1] == 0xD0 + segment % 8) {
      segment_ends[segment] = 8 * (bytes_before + (before & 0xFFFF) + __popc(piece.data & ((1u << i) - 1)));
    } else {
      status[scan.sample] = BAD_MARKERS;
    }
  }
  if (threadIdx.x == 0 && piece.stop < SECTION_BYTES) {
    bool ended = files[piece.at + piece.stop + 1] == files[scan.end - 1] && restarts_before + (total >> 16) == last_segment;
    if (ended) segment_ends[last_segment] = 8 * (bytes_before + len);
    else status[scan.sample] = BAD_MARKERS;
  }

  // The bytes are gathered in shared memory at the alignment that they will have in `bits`, so that all but
  // the first and last few are stored as whole words.
  u32 skew = bytes_before % 4, at = skew + (before & 0xFFFF);
#pragma unroll
  for (u32 i = 0; i < 16; i++) {
    if (piece.data >> i & 1) ((u8*)staged)[at++] = piece.words[i / 4] >> i % 4 * 8;
  }
  __syncthreads();
  u8* to = bits + (scan.bits_offset + bytes_before - skew);
  for (at = threadIdx.x * 4; at < skew + len; at += 1024) {
    if (at >= skew && at + 4 <= skew + len) {
      *(u32*)(to + at) = staged[at / 4];
    } else {
      for (u32 i = max(at, skew); i < min(at + 4, skew + len); i++) to[i] = ((u8*)staged)[i];
    }
  }
}
