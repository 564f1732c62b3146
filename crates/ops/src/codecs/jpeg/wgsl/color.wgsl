// Upsamples chroma and converts to RGB, as color.rs does.

@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;
@group(0) @binding(2) var<storage, read> planes: array<u32>;
@group(0) @binding(3) var<storage, read> status: array<u32>;
// The pixels.
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;

fn sample_at(at: u32) -> u32 { return byte_of(planes[at / 4], at); }

// The blue chroma sample at byte `at`, and the red one, which is `apart` bytes later.
fn chroma_at(at: u32, apart: u32) -> vec2u { return vec2(sample_at(at), sample_at(at + apart)); }

// The second nearest chroma sample to a pixel, along an axis of `len` pixels that is subsampled by 2.
fn far_sample(pixel: u32, len: u32) -> u32 {
  return select(max(pixel / 2, 1) - 1, min(pixel / 2 + 1, (len - 1) / 2), pixel % 2 == 1);
}

// A tile is 256 groups of one view, and one thread converts one group: the four stored pixels from a column that is
// a multiple of 4. It reads those pixels' samples and the neighboring chroma in the image's planes. It writes only
// the output pixels that the view maps them to. A flagged image is skipped.
fn jpeg_colour(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, samples);
  if status[tile.sample] != 0 { return; }
  let image = &images[tile.sample];
  let view = (*image).view;
  let down = (*image).luma_down;
  let across = (*image).luma_across;
  // With these offsets, coordinates in the whole image index each plane. The offsets may wrap below zero.
  let pitch = (*image).mcu_columns * 8;
  let chroma_len = (*image).mcu_rows * 8 * pitch;
  let luma_offset = (*image).planes_offset - ((*image).mcu_top * down * pitch + (*image).mcu_left) * across * 8;
  let blue_offset = (*image).planes_offset + chroma_len * down * across -
                    ((*image).mcu_top * pitch + (*image).mcu_left) * 8;
  let is_gray = (*image).components == 1;
  let is_blended = down * across > 1 && (across == 1 || (*image).width > 4);

  let groups_across = (view.left + view.width + 3) / 4 - view.left / 4;
  let row = (tile.number * 256 + thread) / groups_across;
  if row >= view.height { return; }
  let y = view.top + row;
  let first = (view.left / 4 + (tile.number * 256 + thread) % groups_across) * 4;
  for (var x = max(first, view.left); x < min(first + 4, view.left + view.width); x++) {
    let column = x - view.left;
    var chroma = vec2(128u);
    let near = blue_offset + (y >> (down - 1)) * pitch;
    let near_x = x >> (across - 1);
    if !is_gray { chroma = chroma_at(near + near_x, chroma_len); }
    if is_blended {
      let far = blue_offset + select(y, far_sample(y, (*image).height), down == 2) * pitch;
      let far_x = select(x, far_sample(x, (*image).width), across == 2);
      let bias = select(select(8 - x % 2, 4 + x % 2 * 4, down == 1), 4 + y % 2 * 4, across == 1);
      let beside = chroma_at(near + far_x, chroma_len) + chroma_at(far + near_x, chroma_len);
      chroma = (9 * chroma + 3 * beside + chroma_at(far + far_x, chroma_len) + bias) / 16;
    }
    let c = vec2i(chroma) - 128;
    let offsets = (vec3(91881 * c.y, -22554 * c.x - 46802 * c.y, 116130 * c.x) + 32768) >> vec3(16u);
    let luma = i32(sample_at(luma_offset + y * pitch * across + x));
    let rgb = vec3u(clamp(luma + offsets, vec3(0), vec3(255)));

    var value = rgb.r | (rgb.g << 8) | (rgb.b << 16);
    if view.channels == 1 { value = (dot(rgb, vec3(19595u, 38470, 7471)) + 32768) >> 16; }
    let at = view.origin + row * view.down + column * view.across;
    write_bytes((*image).pixels_offset + at * view.channels, value, view.channels);
  }
  flush();
}
