// Converts pictures of video to RGB. The descriptor is documented in descriptor.rs.

struct Conversion {
  view: View,
  to: u32, planes: array<u32, 3>, pitches: array<u32, 3>,
  sample_size: u32, chroma_step: u32, unused_bits: u32, down: u32, across: u32,
  red: vec4i, green: vec4i, blue: vec4i,
}

@group(0) @binding(0) var<storage, read> conversions: array<Conversion>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> pictures: u32;

const TILE_PIXELS = 1024u;
const PRECISION = 20u;

fn read_sample(at: u32, size: u32, unused_bits: u32) -> i32 {
  return i32(extractBits(source[at / 4], at % 4 * 8, 8 * size) >> unused_bits);
}

// A tile is 1024 consecutive pixels of one picture's view, and a thread makes four in a row. It reads their samples and
// writes only their bytes.
fn yuv_to_rgb(launched: u32, me: u32) {
  let tile = find_tile(launched, pictures);
  let each = conversions[tile.sample];
  let view = each.view;
  let first = tile.number * TILE_PIXELS + 4 * me;
  for (var pixel = first; pixel < min(first + 4, view.height * view.width); pixel++) {
    let row = pixel / view.width;
    let column = pixel % view.width;
    let y = view.top + row;
    let x = view.left + column;
    let chroma = (y >> each.down) * each.pitches[1] + (x >> each.across) * each.chroma_step;
    let samples = vec4(
      read_sample(each.planes[0] + y * each.pitches[0] + x * each.sample_size, each.sample_size, each.unused_bits),
      read_sample(each.planes[1] + chroma, each.sample_size, each.unused_bits),
      read_sample(each.planes[2] + chroma, each.sample_size, each.unused_bits),
      1,
    );
    let sums = vec3(dot(each.red, samples), dot(each.green, samples), dot(each.blue, samples));
    let levels = vec3u(clamp(sums >> vec3(PRECISION), vec3(0), vec3(255)));
    write_bytes(each.to + 3 * (view.origin + row * view.down + column * view.across), levels.r | (levels.g << 8) | (levels.b << 16), 3);
  }
  flush();
}
