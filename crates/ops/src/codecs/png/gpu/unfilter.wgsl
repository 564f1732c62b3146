// Undoes the filters of a PNG's rows, as mod.rs explains.

@group(0) @binding(1) var<storage, read> rows: array<u32>;
@group(0) @binding(2) var<storage, read> status: array<u32>;
@group(0) @binding(3) var<storage, read_write> last_rows: array<u32>;
// The pixels.
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;

const NONE = 0u;
const SUB = 1u;
const UP = 2u;
const AVERAGE = 3u;
const PAETH = 4u;

// Each thread's pixel of this step and of the step before.
var<workgroup> passed_down: array<array<u32, 256>, 2>;

fn to_levels(pixel: u32) -> vec4i { return vec4i((vec4(pixel) >> vec4(0u, 8, 16, 24)) & vec4(255u)); }
fn to_pixel(levels: vec4i) -> u32 { return dot(vec4u(levels) & vec4(255u), vec4(1u, 0x100, 0x10000, 0x1000000)); }

fn unfiltered(kind: u32, stored: u32, left: u32, up: u32, up_left: u32) -> u32 {
  // With zeros for the neighbors that a filter does not use, Paeth's prediction is that filter's.
  let a = to_levels(select(left, 0u, kind == NONE || kind == UP));
  let b = to_levels(select(up, 0u, kind == NONE || kind == SUB));
  let c = to_levels(select(0u, up_left, kind == PAETH));
  let from_b = abs(a - c);
  let from_c = abs(a + b - 2 * c);
  let nearest = select(select(c, b, from_b <= from_c), a, abs(b - c) <= min(from_b, from_c));
  return to_pixel(to_levels(stored) + select(nearest, (a + b) >> vec4(1u), kind == AVERAGE));
}

// Writes the stored pixel that is `row` rows and `column` columns into the view.
fn write_pixel(row: u32, column: u32, pixel: u32) {
  let view = image.view;
  var rgba = to_levels(pixel);
  if image.channels < 3 { rgba = rgba.xxxy; }
  if image.channels % 2 == 1 { rgba.w = 255; }
  if view.channels == 1 { rgba.x = (dot(rgba.xyz, vec3(19595, 38470, 7471)) + 32768) >> 16; }
  let at = view.origin + row * view.down + column * view.across;
  write_bytes(image.pixels_offset + at * view.channels, to_pixel(rgba), view.channels);
}

// A tile unfilters one image, in bands of 256 rows, and one thread takes one row of each band. It reads the image's
// filtered rows, and up to 4 bytes after them. It writes only the view's pixels, and each band's last row to
// `last_rows`, where the next band reads it. A flagged image is skipped.
fn png_unfilter(tile: u32, thread: u32) {
  if status[tile] != 0 { return; }
  image = images[tile];
  let bottom = image.view.top + image.view.height;
  let right = image.view.left + image.view.width;
  for (var top = 0u; top < bottom; top += 256) {
    let y = top + thread;
    let start = image.rows_offset * 4 + min(y, bottom - 1) * (1 + image.width * image.channels);
    let kind = byte_of(rows[start / 4], start);
    var left = 0u;
    var up_left = 0u;
    for (var step = 0u; step < right + min(bottom - top, 256) - 1; step++) {
      // Before the row's first pixel this wraps around.
      let x = step - thread;
      if y < bottom && x < right {
        var up = 0u;
        if thread > 0 { up = passed_down[(step + 1) % 2][thread - 1]; } else if top > 0 { up = last_rows[image.links_offset + x]; }
        let at = start + 1 + x * image.channels;
        let stored = (rows[at / 4] >> (at % 4 * 8)) | ((rows[at / 4 + 1] << 1) << (31 - at % 4 * 8));
        left = unfiltered(kind, stored, left, up, up_left);
        up_left = up;
        passed_down[step % 2][thread] = left;
        if thread == 255 { last_rows[image.links_offset + x] = left; }
        if y >= image.view.top && x >= image.view.left { write_pixel(y - image.view.top, x - image.view.left, left); }
      }
      storageBarrier();
      workgroupBarrier();
    }
  }
  flush();
}
