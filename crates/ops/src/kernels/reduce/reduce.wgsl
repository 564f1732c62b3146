// The reducing kernel. mod.rs documents its descriptors.

struct Teams { size: u32, parts: u32, divisor: u32 }
struct ReduceParams { samples: u32, function: u32, mean: u32, from_: u32, to: u32 }

@group(0) @binding(2) var<storage, read> all_teams: array<Teams>;
@group(0) @binding(3) var<storage, read> input: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> params: ReduceParams;

var<workgroup> partial: array<Wide, 256>;

fn fold(compute_type: u32, a: Wide, b: Wide) -> Wide {
  if params.function != ADD { return select(a, b, takes_second(params.function, compute_type, a, b)); }
  if compute_type == I64 { return plus(a, b); }
  return encoded(added(decoded(a, format_of(F64)), decoded(b, format_of(F64))), format_of(F64));
}

// A tile is 256 threads of one sample, in teams of 1, 32 or 256. A team folds one part of the inputs of one
// output element. Each member reads an equal share of those inputs, and the members then combine their
// results in workgroup memory. Only the team's first member writes, and only the team's one element of the
// output.
fn reduce(tile_index: u32, thread: u32) {
  let tile = find_tile(tile_index, params.samples);
  let compute_type = select(I64, F64, is_float(params.to));
  let teams = all_teams[tile.sample];
  let kept = 2 * tile.sample;
  let member = thread % teams.size;
  let team_index = tile.number * (256 / teams.size) + thread / teams.size;
  let part = team_index % teams.parts;
  let inside = team_index / teams.parts < sweeps[kept].len;
  let offsets = locate(kept, select(0u, team_index / teams.parts, inside));

  // A team has no more members than its part has inputs, unless there are no inputs at all. So no member
  // brings an empty result into a minimum or a maximum.
  let len = sweeps[kept + 1].len;
  let first = len / teams.parts * part + member;
  let end = select(len / teams.parts * (part + 1), len, part + 1 == teams.parts);
  var result = Wide();
  for (var step = first; inside && step < end; step += teams.size) {
    let at = offsets.x + locate(kept + 1, step).x;
    let words = words_of(params.from_, at);
    let value = converted(element(params.from_, at, vec2(input[words.x], input[words.y])), params.from_, compute_type);
    result = select(fold(compute_type, result, value), value, step == first);
  }
  for (var half = teams.size / 2; half > 0; half /= 2) {
    partial[thread] = result;
    workgroupBarrier();
    if member < half { result = fold(compute_type, result, partial[thread + half]); }
    workgroupBarrier();
  }
  if inside && member == 0 {
    if params.mean != 0 {
      let mean = quotient(decoded(result, format_of(F64)), from_integer(wide(teams.divisor)), false);
      result = encoded(mean, format_of(F64));
    }
    store(params.to, offsets.w + i32(part), compute_type, result);
    flush();
  }
}
