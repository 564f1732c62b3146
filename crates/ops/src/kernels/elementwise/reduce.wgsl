// The reducing kernel. reduce.rs documents its descriptors.

struct Teams { size: u32, parts: u32, divisor: u32 }
struct FoldParams { samples: u32, function: u32, mean: u32, from_: u32, to: u32 }

@group(0) @binding(2) var<storage, read> all_teams: array<Teams>;
@group(0) @binding(3) var<storage, read> input: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<atomic<u32>>;
@group(0) @binding(8) var<uniform> params: FoldParams;

var<workgroup> partial: array<Wide, 256>;

fn fold(lane: u32, a: Wide, b: Wide) -> Wide {
  if params.function != ADD { return select(a, b, takes_second(params.function, lane, a, b)); }
  if lane == I64 { return plus(a, b); }
  return encoded(added(decoded(a, format_of(F64)), decoded(b, format_of(F64))), format_of(F64));
}

// A tile is 256 threads in teams. A team folds one part of the inputs of one output, and writes that.
fn reduce(launched: u32, me: u32) {
  let tile = find_tile(launched, params.samples);
  let lane = select(I64, F64, is_float(params.to));
  let teams = all_teams[tile.sample];
  let kept = 2 * tile.sample;
  let member = me % teams.size;
  let job = tile.number * (256 / teams.size) + me / teams.size;
  let part = job % teams.parts;
  let inside = job / teams.parts < sweeps[kept].len;
  let places = locate(kept, select(0u, job / teams.parts, inside));

  // A team is never larger than its part, so each member has a first input, or none has.
  let len = sweeps[kept + 1].len;
  let first = len / teams.parts * part + member;
  let end = select(len / teams.parts * (part + 1), len, part + 1 == teams.parts);
  var result = Wide();
  for (var step = first; inside && step < end; step += teams.size) {
    let at = places.x + locate(kept + 1, step).x;
    let words = words_of(params.from_, at);
    let value = converted(element(params.from_, at, vec2(input[words.x], input[words.y])), params.from_, lane);
    result = select(fold(lane, result, value), value, step == first);
  }
  for (var half = teams.size / 2; half > 0; half /= 2) {
    partial[me] = result;
    workgroupBarrier();
    if member < half { result = fold(lane, result, partial[me + half]); }
    workgroupBarrier();
  }
  if inside && member == 0 {
    if params.mean != 0 {
      let mean = quotient(decoded(result, format_of(F64)), from_integer(wide(teams.divisor)), false);
      result = encoded(mean, format_of(F64));
    }
    store(params.to, places.w + i32(part), lane, result);
    flush();
  }
}
