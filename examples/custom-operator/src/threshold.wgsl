struct Params { len: u32, level: u32 }

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> mask: array<u32>;
@group(0) @binding(8) var<uniform> params: Params;

// WGSL has no bytes, so a quarter of the threads each read a word and write one.
fn threshold(tile: u32, me: u32) {
  let word = tile * 64 + me;
  if me < 64 && word * 4 < params.len {
    mask[word] = pack4xU8(select(vec4(0u), vec4(255u), unpack4xU8(source[word]) >= vec4(params.level)));
  }
}
