// Decodes the needed blocks of files that have several scans, as multi_scan/mod.rs explains.
#pragma once
#include "multi_scan.cuh"
#include "planes.cuh"

// Adds one band of AC coefficients to this thread's block. `start` is the block's word of the index.
INLINE void read_band(Coefficients& coefficients, Band band, const CodeTable& table, BitReader reader, u32 start) {
  const bool is_empty = start & 1;
  reader.seek(start >> 1);
  if (!band.refines) {
    for (u32 zigzag = max(band.first, 1u) - 1; !is_empty && zigzag < band.last;) {
      u32 window = reader.window(), entry = table(window);
      reader.move_to(reader.position + bits_of(entry));
      zigzag += advance_of(entry);
      if (zigzag <= band.last) coefficients[zigzag] = value_of(entry, window) << band.shift;
    }
    return;
  }
  // Each iteration takes one coefficient, so that the threads of a warp stay together. An end of block passes more
  // zeros than a block has.
  u32 zeros_to_pass = is_empty ? END_OF_BLOCK : 0;
  i32 new_value = 0;
  for (u32 zigzag = band.first; zigzag <= band.last; zigzag++) {
    if (zeros_to_pass == 0) {
      u32 window = reader.window(), entry = table(window);
      reader.move_to(reader.position + bits_of(entry));
      zeros_to_pass = advance_of(entry), new_value = value_of(entry, window) << band.shift;
    }
    i32 value = coefficients[zigzag];
    if (value != 0) {
      coefficients[zigzag] = value + (value >> 31 | 1) * (i32)(reader.window() >> 31 << band.shift);
      reader.move_to(reader.position + 1);
    } else if (--zeros_to_pass == 0) {
      coefficients[zigzag] = new_value;
    }
  }
}

// A tile is 128 consecutive blocks of one plane, and one thread decodes one block and inverts its DCT. For each scan
// of the component, the thread reads the block's words of the index and the block's bits, which the walk has found
// flawless. It writes only the block's 8 x 8 samples in the plane. A flagged image is skipped.
KERNEL(TILE_BLOCKS) jpeg_assemble(const Image* __restrict__ images, const CodeTable* __restrict__ tables,
                                  const u32* __restrict__ bits, const u32* __restrict__ first_tiles,
                                  const PlacedScan* __restrict__ scans, const u32* __restrict__ index,
                                  const u32* __restrict__ status, u8* __restrict__ planes, u32 samples) {
  __shared__ Coefficients coefficients;
  __shared__ u32 quantization[64];
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  const Image& image = images[tile.sample];
  const PlaneBlock block = find_block(image, tile.number);
  if (threadIdx.x < 64) quantization[threadIdx.x] = image.quantization[block.component][threadIdx.x];
  __syncthreads();
  if (block.row >= block.rows) return;

  coefficients.reset(0);
  index += block.row * block.columns + block.column;
  for (u32 number = 0; number < image.scans; number++) {
    const PlacedScan& scan = scans[image.first_scan + number];
    const Member& member = scan.members[block.component];
    if (member.down == 0) continue;
    // A block that holds nothing of the image is missing from the scans of one component.
    if (member.top + block.row >= scan.mcus_down * member.down ||
        member.left + block.column >= scan.mcus_across * member.across) return;
    if (scan.band.first == 0) coefficients[0] |= index[member.dc_index];
    if (scan.band.last > 0) {
      read_band(coefficients, scan.band, tables[member.ac_table], {bits + scan.bits_offset / 4}, index[member.ac_index]);
    }
  }
  write_block(image, block, coefficients, quantization, planes);
}
