// Decodes the needed blocks and inverts their DCT, as blocks.rs does.

@group(0) @binding(3) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(4) var<storage, read> index: array<vec2u>;
@group(0) @binding(5) var<storage, read> status: array<u32>;
@group(0) @binding(6) var<storage, read_write> planes: array<vec2u>;

// A tile is 128 consecutive blocks of one plane, and one thread decodes one block and inverts its DCT. The
// thread reads the block's entry of the index and the block's bits, which the walk has found flawless. It
// writes only the block's 8 x 8 samples in the plane. A flagged image is skipped.
fn jpeg_blocks(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  sample = tile.sample;
  if status[sample] != 0 { return; }
  let image = &images[sample];
  let block = find_block(tile.number, thread);
  if block.row >= block.rows { return; }

  let mcu_row = block.row >> (block.down - 1);
  let mcu = mcu_row * (*image).mcus_across + (*image).mcu_left + (block.column >> (block.across - 1));
  let slot = block.first_slot + (block.row & (block.down - 1)) * block.across + (block.column & (block.across - 1));
  let start = index[(*image).index_offset + mcu * (*image).mcu_blocks + slot];
  set_bits(0, start.y);
  seek((*image).bits_offset, start.x);
  for (var zigzag = 0u; zigzag < 63;) {
    let window = next_bits();
    let entry = decode(table_at(component, AC), window);
    move_to(reader.position + bits_of(entry));
    zigzag += advance_of(entry);
    if zigzag < 64 { set_bits(zigzag, value_of(entry, window)); }
  }
  write_block(block);
}
