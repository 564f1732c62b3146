// What both effect kernels share. Each defines `make(place)`, which gives one pixel of the output.

@group(0) @binding(3) var<storage, read> words: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;

const TILE_PIXELS = 1024u;

fn entry(at: i32) -> i32 { return i32(words[own.table + u32(at)]); }

// Points are (x, y).
fn point_of(place: u32) -> vec2i { return vec2i(vec2(place % own.width, place / own.width)); }
fn pixel_at(point: vec2i) -> vec4i { return nth(u32(point.y) * own.from_width + u32(point.x)); }
fn last_point() -> vec2i { return vec2i(vec2(own.from_width, own.from_height)) - 1; }
fn clamped(point: vec2i) -> vec4i { return pixel_at(clamp(point, vec2(0), last_point())); }

// A tile is 1024 consecutive output pixels of one image, and a thread makes four in a row. It reads
// that image and its table, and writes only those pixels.
fn make_tile(launched: u32, me: u32) {
  let tile = find_tile(launched, samples);
  own = descriptors[tile.sample];
  let first = tile.number * TILE_PIXELS + 4 * me;
  for (var place = first; place < min(first + 4, own.height * own.width); place++) {
    let levels = vec4u(clamp(make(place), vec4(0), vec4(255))) << BYTE_SHIFTS;
    write_bytes(own.to + place * own.channels, levels.r | levels.g | levels.b | levels.a, own.channels);
  }
  flush();
}
