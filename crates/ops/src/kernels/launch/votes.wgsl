// Decisions that all threads of a tile take together. WGSL allows a barrier only where it can prove that all
// threads take the same branch, which it can for these results. All threads of the tile must call these
// functions.

var<workgroup> broadcast_value: u32;
var<workgroup> votes: atomic<u32>;

// Gives every thread the `value` of thread 0.
fn broadcast_first(thread: u32, value: u32) -> u32 {
  if thread == 0 { broadcast_value = value; }
  return workgroupUniformLoad(&broadcast_value);
}

// Whether `condition` holds in at least one thread.
fn any_thread(thread: u32, condition: bool) -> bool {
  if thread == 0 { atomicStore(&votes, 0u); }
  workgroupBarrier();
  if condition { atomicStore(&votes, 1u); }
  workgroupBarrier();
  return broadcast_first(thread, atomicLoad(&votes)) != 0;
}
