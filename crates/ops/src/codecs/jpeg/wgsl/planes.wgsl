// What `jpeg_blocks` and `jpeg_assemble` share: finding a thread's block, and inverting its DCT into a plane. The
// kernel must bind `planes`.

const TILE_BLOCKS = 128u;

// Pairs of 16-bit coefficients in zigzag order. Each thread has its own column, which avoids bank conflicts.
// The array fills the 16 KiB of workgroup memory that WebGPU guarantees.
var<workgroup> pairs: array<array<u32, TILE_BLOCKS>, 32>;

var<private> own_column: u32;
var<private> component: u32;
// The high bits that a dequantized coefficient loses. idct.rs says why.
var<private> lost_bits: u32;

// Wraps values to 16 bits.
fn narrow(values: vec4i) -> vec4i { return (values << vec4(16)) >> vec4(16); }

// A dequantized coefficient of this thread's block.
fn coefficient(zigzag: u32) -> i32 {
  let shift = zigzag % 2 * 16;
  let quantization = (images[sample].quantization[component][zigzag / 2] >> shift) & 0xFFFF;
  return (i32(pairs[zigzag / 2][own_column] << (16 - shift)) >> 16) * i32(quantization);
}

// Four dequantized coefficients, by their zigzag numbers.
fn load4(a: u32, b: u32, c: u32, d: u32) -> vec4i {
  let values = vec4(coefficient(a), coefficient(b), coefficient(c), coefficient(d));
  return (values << vec4(lost_bits)) >> vec4(lost_bits);
}

// Four rows or four columns of a block, one in each component of the vectors.
alias Lines = array<vec4i, 8>;

fn scaled(values: vec4i, bits: u32) -> vec4i { return clamp(values >> vec4(bits), vec4(-32768), vec4(32767)); }

// The 8-point inverse DCT of each line, shifted right by `bits` and saturated at 16 bits.
fn transform(v: Lines, bits: u32) -> Lines {
  let half = 1i << (bits - 1);
  let sum = narrow(v[0] + v[4]) * 8192 + half;
  let difference = narrow(v[0] - v[4]) * 8192 + half;
  let rotated = (v[2] + v[6]) * 4433;
  let outer = rotated + v[2] * 6270;
  let inner = rotated - v[6] * 15137;
  let even = array(sum + outer, difference + inner, difference - inner, sum - outer);

  let s37 = narrow(v[3] + v[7]);
  let s15 = narrow(v[1] + v[5]);
  let whole = (s37 + s15) * 9633;
  let p17 = (v[1] + v[7]) * 7373;
  let p35 = (v[3] + v[5]) * 20995;
  let p37 = whole - s37 * 16069;
  let p15 = whole - s15 * 3196;
  let odd = array(v[1] * 12299 - p17 + p15, v[3] * 25172 - p35 + p37, v[5] * 16819 - p35 + p15, v[7] * 2446 - p17 + p37);

  return Lines(scaled(even[0] + odd[0], bits), scaled(even[1] + odd[1], bits), scaled(even[2] + odd[2], bits),
               scaled(even[3] + odd[3], bits), scaled(even[3] - odd[3], bits), scaled(even[2] - odd[2], bits),
               scaled(even[1] - odd[1], bits), scaled(even[0] - odd[0], bits));
}

// Transposes four rows, given as their left and right halves, so that `transform` runs along the rows.
fn transposed(l: array<vec4i, 4>, r: array<vec4i, 4>) -> Lines {
  return Lines(vec4(l[0].x, l[1].x, l[2].x, l[3].x), vec4(l[0].y, l[1].y, l[2].y, l[3].y),
               vec4(l[0].z, l[1].z, l[2].z, l[3].z), vec4(l[0].w, l[1].w, l[2].w, l[3].w),
               vec4(r[0].x, r[1].x, r[2].x, r[3].x), vec4(r[0].y, r[1].y, r[2].y, r[3].y),
               vec4(r[0].z, r[1].z, r[2].z, r[3].z), vec4(r[0].w, r[1].w, r[2].w, r[3].w));
}

fn levels(values: vec4i) -> vec4u { return vec4u(clamp(values + 128, vec4(0), vec4(255))); }

// Transforms four rows, and writes them from `at` on.
fn write_rows(rows: Lines, at: u32, pitch: u32) {
  let v = transform(rows, 18);
  let left = levels(v[0]) + levels(v[1]) * 0x100 + levels(v[2]) * 0x10000 + levels(v[3]) * 0x1000000;
  let right = levels(v[4]) + levels(v[5]) * 0x100 + levels(v[6]) * 0x10000 + levels(v[7]) * 0x1000000;
  planes[at] = vec2(left.x, right.x);
  planes[at + pitch] = vec2(left.y, right.y);
  planes[at + 2 * pitch] = vec2(left.z, right.z);
  planes[at + 3 * pitch] = vec2(left.w, right.w);
}

// A thread's block, and the plane that holds it.
struct PlaneBlock {
  // The component's blocks down and across one MCU, and the slot of the first.
  down: u32, across: u32, first_slot: u32,
  // The block's place in the plane, and the plane's size, in blocks.
  row: u32, column: u32, rows: u32, columns: u32,
}

// A tile is 128 consecutive blocks of one plane. In a plane's last tile, `row` may be past its end. This also sets
// `component` and `own_column`, and clears the block's coefficients.
fn find_block(tile: u32, thread: u32) -> PlaneBlock {
  let image = &images[sample];
  let mcus = (*image).mcu_rows * (*image).mcu_columns;
  var down = (*image).luma_down;
  var across = (*image).luma_across;
  let luma_tiles = (mcus * down * across + TILE_BLOCKS - 1) / TILE_BLOCKS;
  let chroma_tiles = (mcus + TILE_BLOCKS - 1) / TILE_BLOCKS;
  var first_slot = 0u;
  var block = tile * TILE_BLOCKS + thread;
  if tile >= luma_tiles {
    component = select(1u, 2u, tile >= luma_tiles + chroma_tiles);
    block -= (luma_tiles + (component - 1) * chroma_tiles) * TILE_BLOCKS;
    first_slot = down * across + component - 1;
    down = 1;
    across = 1;
  }
  own_column = thread;
  for (var pair = 0u; pair < 32; pair++) { pairs[pair][thread] = 0; }
  let columns = (*image).mcu_columns * across;
  return PlaneBlock(down, across, first_slot, block / columns, block % columns, (*image).mcu_rows * down, columns);
}

// Sets the low 16 bits of `bits` in a coefficient.
fn set_bits(zigzag: u32, bits: u32) { pairs[zigzag / 2][own_column] |= (bits & 0xFFFF) << (zigzag % 2 * 16); }

// Dequantizes this thread's block, inverts its DCT, and writes its 8 x 8 samples.
fn write_block(block: PlaneBlock) {
  let image = &images[sample];
  let thread = own_column;
  let columns = block.columns;
  // The first row has the zigzag numbers 0, 1, 5, 6, 14, 15, 27 and 28.
  var below_first_row = ((pairs[2][thread] | pairs[13][thread]) & 0xFFFF) | ((pairs[3][thread] | pairs[14][thread]) >> 16);
  for (var pair = 1u; pair < 32; pair++) {
    if pair != 2 && pair != 3 && pair != 7 && pair != 13 && pair != 14 { below_first_row |= pairs[pair][thread]; }
  }
  lost_bits = select(16u, 18u, below_first_row == 0);

  // The numbers are the zigzag order, row by row.
  let l = transform(Lines(
      load4(0, 1, 5, 6), load4(2, 4, 7, 13), load4(3, 8, 12, 17), load4(9, 11, 18, 24),
      load4(10, 19, 23, 32), load4(20, 22, 33, 38), load4(21, 34, 37, 47), load4(35, 36, 48, 49)), 11);
  let r = transform(Lines(
      load4(14, 15, 27, 28), load4(16, 26, 29, 42), load4(25, 30, 41, 43), load4(31, 40, 44, 53),
      load4(39, 45, 52, 54), load4(46, 51, 55, 60), load4(50, 56, 59, 61), load4(57, 58, 62, 63)), 11);
  let plane = (*image).planes_offset / 8 + (*image).mcu_rows * (*image).mcu_columns * block.first_slot * 8;
  let at = plane + block.row * 8 * columns + block.column;
  write_rows(transposed(array(l[0], l[1], l[2], l[3]), array(r[0], r[1], r[2], r[3])), at, columns);
  write_rows(transposed(array(l[4], l[5], l[6], l[7]), array(r[4], r[5], r[6], r[7])), at + 4 * columns, columns);
}
