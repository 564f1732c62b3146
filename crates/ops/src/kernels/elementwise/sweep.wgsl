// Walking several strided arrays in step, as sweep.rs documents it.

struct Walk { start: i32, strides: array<i32, 7> }
struct Sweep { len: u32, ndim: u32, shape: array<u32, 7>, walks: array<Walk, 4> }

@group(0) @binding(0) var<storage, read> sweeps: array<Sweep>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;

// The element of each array at the `index`-th step of a sweep. The output's is the last.
fn locate(which: u32, index: u32) -> vec4i {
  let sweep = &sweeps[which];
  let walks = &(*sweep).walks;
  var places = vec4((*walks)[0].start, (*walks)[1].start, (*walks)[2].start, (*walks)[3].start);
  var rest = index;
  for (var axis = 0u; axis < (*sweep).ndim; axis++) {
    var outer = 0u;
    if axis + 1 < (*sweep).ndim { outer = rest / (*sweep).shape[axis]; }
    places += i32(rest - outer * (*sweep).shape[axis]) *
              vec4((*walks)[0].strides[axis], (*walks)[1].strides[axis], (*walks)[2].strides[axis], (*walks)[3].strides[axis]);
    rest = outer;
  }
  return places;
}
