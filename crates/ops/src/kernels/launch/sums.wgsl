// A prefix sum over a tile of 256 threads.

var<workgroup> own_counts: array<u32, 256>;
var<workgroup> group_counts: array<u32, 16>;

// The sum of `count` over the threads before this one. All threads of the tile must call it, with a barrier between
// two calls.
fn sum_before(count: u32, thread: u32) -> u32 {
  own_counts[thread] = count;
  workgroupBarrier();
  var sum = 0u;
  for (var other = thread / 16 * 16; other < thread; other++) { sum += own_counts[other]; }
  if thread % 16 == 15 { group_counts[thread / 16] = sum + count; }
  workgroupBarrier();
  for (var group = 0u; group < thread / 16; group++) { sum += group_counts[group]; }
  return sum;
}
