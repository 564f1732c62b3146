// Sweeps, which visit the elements of several strided arrays in step. sweep.rs documents them.

struct Addressing { start: i32, strides: array<i32, 7> }
struct Sweep { len: u32, ndim: u32, shape: array<u32, 7>, arrays: array<Addressing, 4> }

@group(0) @binding(0) var<storage, read> sweeps: array<Sweep>;
@group(0) @binding(1) var<storage, read> first_tiles: array<u32>;

// The offset of each array's element at step `index` of sweep `which`. The output's offset is the last.
fn locate(which: u32, index: u32) -> vec4i {
  let sweep = &sweeps[which];
  let arrays = &(*sweep).arrays;
  var offsets = vec4((*arrays)[0].start, (*arrays)[1].start, (*arrays)[2].start, (*arrays)[3].start);
  var rest = index;
  for (var axis = 0u; axis < (*sweep).ndim; axis++) {
    var outer = 0u;
    if axis + 1 < (*sweep).ndim { outer = rest / (*sweep).shape[axis]; }
    offsets += i32(rest - outer * (*sweep).shape[axis]) *
              vec4((*arrays)[0].strides[axis], (*arrays)[1].strides[axis],
                   (*arrays)[2].strides[axis], (*arrays)[3].strides[axis]);
    rest = outer;
  }
  return offsets;
}
