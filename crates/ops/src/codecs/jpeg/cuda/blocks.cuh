// Decodes the needed blocks and inverts their DCT, as blocks.rs does.
#pragma once
#include "planes.cuh"
#include "scan.cuh"

// A tile is 128 consecutive blocks of one plane, and one thread decodes one block and inverts its DCT. The
// thread reads the block's entry of the index and the block's bits, which the walk has found flawless. It
// writes only the block's 8 x 8 samples in the plane. A flagged image is skipped.
KERNEL(TILE_BLOCKS) jpeg_blocks(const Image* __restrict__ images,
                                const ComponentTables* __restrict__ all_tables,
                                const u32* __restrict__ bits, const u32* __restrict__ first_tiles,
                                const BlockStart* __restrict__ index, const u32* __restrict__ status,
                                u8* __restrict__ planes, u32 samples) {
  __shared__ SymbolTable table;
  __shared__ Coefficients coefficients;
  __shared__ u32 quantization[64];
  Tile tile = find_tile(first_tiles, samples);
  if (status[tile.sample]) return;
  const Image& image = images[tile.sample];
  const PlaneBlock block = find_block(image, tile.number);
  const auto [component, down, across, first_slot, row, column, rows, columns] = block;
  if (threadIdx.x < 64) quantization[threadIdx.x] = image.quantization[component][threadIdx.x];
  load_tables(&table, &all_tables[tile.sample * MAX_COMPONENTS + component].single[1], 1);
  if (row >= rows) return;

  u32 mcu = (row >> (down - 1)) * image.mcus_across + image.mcu_left + (column >> (across - 1));
  u32 slot = first_slot + (row & (down - 1)) * across + (column & (across - 1));
  uint2 start = *(const uint2*)&index[image.index_offset + mcu * image.mcu_blocks + slot];
  coefficients.reset(start.y);
  BitReader reader = {bits + image.bits_offset / 4};
  reader.seek(start.x);
  for (u32 zigzag = 0; zigzag < 63;) {
    u32 window = reader.window(), entry = decode(table, &image.codes[component][1], window);
    reader.move_to(reader.position + bits_of(entry));
    zigzag += advance_of(entry);
    if (zigzag < 64) coefficients[zigzag] = value_of(entry, window);
  }
  write_block(image, block, coefficients, quantization, planes);
}
