// Decisions that all threads of a tile take alike, so that barriers may follow. All must call these.

var<workgroup> agreed: u32;
var<workgroup> votes: atomic<u32>;

// The value of thread 0.
fn agree(me: u32, value: u32) -> u32 {
  if me == 0 { agreed = value; }
  return workgroupUniformLoad(&agreed);
}

fn any_thread(me: u32, holds: bool) -> bool {
  if me == 0 { atomicStore(&votes, 0u); }
  workgroupBarrier();
  if holds { atomicStore(&votes, 1u); }
  workgroupBarrier();
  return agree(me, atomicLoad(&votes)) != 0;
}
