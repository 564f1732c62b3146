// Removes byte stuffing and restart markers: one kernel counts each chunk, the next moves its bytes.
#pragma once
#include "image.cuh"

constexpr u32 CHUNK = 4096, STOPPED = 1u << 31;

// One thread's 16 bytes of a chunk, with a bit for each in the masks.
struct Piece {
  u32 words[4];
  // Where it starts in the files.
  u32 at;
  // The bytes that are data, and those that start a restart marker.
  u32 data, restarts;
  // Where in the chunk the first other marker starts, or CHUNK. The masks end there.
  u32 stop;
};

// All threads must call it.
INLINE Piece read_piece(const Image& image, const u8* __restrict__ files, u32 chunk) {
  __shared__ u32 stop;
  if (threadIdx.x == 0) stop = CHUNK;
  __syncthreads();

  Piece piece = {};
  u32 begin = image.scan_begin, end = image.scan_end, in_chunk = threadIdx.x * 16;
  piece.at = (begin & ~15u) + chunk * CHUNK + in_chunk;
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
    // The scan's last byte is no escape, so the byte after one is always inside it.
    for (; escapes; escapes &= escapes - 1) {
      u32 i = __ffs(escapes) - 1, marker = files[piece.at + i + 1];
      if (marker == 0) continue;
      piece.data &= ~(1u << i);
      if ((marker & 0xF8) == 0xD0) piece.restarts |= 1u << i;
      else atomicMin(&stop, in_chunk + i);
    }
  }
  __syncthreads();
  piece.stop = stop;
  u32 before_stop = (1u << min(piece.stop - min(piece.stop, in_chunk), 16u)) - 1;
  piece.data &= before_stop, piece.restarts &= before_stop;
  return piece;
}

INLINE u32 count_of(const Piece& piece) { return __popc(piece.data) | __popc(piece.restarts) << 16; }

// A tile reads one chunk of one scan and writes its count, which unstuff.rs documents.
KERNEL(256) jpeg_count(const Image* __restrict__ images, const u32* __restrict__ first_tiles,
                       const u8* __restrict__ files, u32* __restrict__ counts, u32 samples) {
  Tile tile = find_tile(first_tiles, samples);
  Piece piece = read_piece(images[tile.sample], files, tile.number);
  u32 total;
  sum_before(count_of(piece), total);
  if (threadIdx.x == 0) counts[blockIdx.x] = total | (piece.stop < CHUNK ? STOPPED : 0);
}

// A tile writes the data bytes of one chunk behind those of the chunks before it, and the ends of
// the segments that end in it. No more data comes out than went in, so the bits always fit.
KERNEL(256) jpeg_unstuff(const Image* __restrict__ images, const u32* __restrict__ first_tiles,
                         const u8* __restrict__ files, const u32* __restrict__ counts,
                         u8* __restrict__ bits, u32* __restrict__ ends, u32* __restrict__ status, u32 samples) {
  __shared__ u32 staged[CHUNK / 4 + 1];
  Tile tile = find_tile(first_tiles, samples);
  const Image& image = images[tile.sample];

  u32 bytes = 0, restarts = 0, stopped = 0, bytes_before, restarts_before;
  for (u32 chunk = threadIdx.x; chunk < tile.number; chunk += 256) {
    u32 count = counts[blockIdx.x - tile.number + chunk];
    bytes += count & 0xFFFF, restarts += count >> 16 & 0x7FFF, stopped |= count & STOPPED;
  }
  if (__syncthreads_or(stopped != 0)) return;
  sum_before(bytes, bytes_before);
  sum_before(restarts, restarts_before);

  Piece piece = read_piece(image, files, tile.number);
  u32 total, before = sum_before(count_of(piece), total);
  u32 len = total & 0xFFFF, last_segment = image.segments - 1;
  ends += image.ends_at;

  u32 segment = restarts_before + (before >> 16);
  for (u32 left = piece.restarts; left; left &= left - 1, segment++) {
    u32 i = __ffs(left) - 1;
    if (segment < last_segment && files[piece.at + i + 1] == 0xD0 + segment % 8) {
      ends[segment] = 8 * (bytes_before + (before & 0xFFFF) + __popc(piece.data & ((1u << i) - 1)));
    } else {
      status[tile.sample] = BAD_MARKERS;
    }
  }
  if (threadIdx.x == 0 && piece.stop < CHUNK) {
    bool ended = files[piece.at + piece.stop + 1] == 0xD9 && restarts_before + (total >> 16) == last_segment;
    if (ended) ends[last_segment] = 8 * (bytes_before + len);
    else status[tile.sample] = BAD_MARKERS;
  }

  // Staged at the alignment that they will have, so that all but the edges go out as whole words.
  u32 skew = bytes_before % 4, at = skew + (before & 0xFFFF);
#pragma unroll
  for (u32 i = 0; i < 16; i++) {
    if (piece.data >> i & 1) ((u8*)staged)[at++] = piece.words[i / 4] >> i % 4 * 8;
  }
  __syncthreads();
  u8* to = bits + (image.bits_at + bytes_before - skew);
  for (at = threadIdx.x * 4; at < skew + len; at += 1024) {
    if (at >= skew && at + 4 <= skew + len) {
      *(u32*)(to + at) = staged[at / 4];
    } else {
      for (u32 i = max(at, skew); i < min(at + 4, skew + len); i++) to[i] = ((u8*)staged)[i];
    }
  }
}
