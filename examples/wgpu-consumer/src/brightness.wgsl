@group(0) @binding(0) var<storage, read> images: array<f32>;
@group(0) @binding(1) var<storage, read_write> means: array<f32>;

override ELEMENTS: u32;

// A thread averages one image.
@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {
  var sum = 0.0;
  for (var at = 0u; at < ELEMENTS; at++) { sum += images[id.x * ELEMENTS + at]; }
  means[id.x] = sum / f32(ELEMENTS);
}
