// What the kernels of all formats share.

// Byte `at` of an array, given the word that holds it.
fn byte_of(word: u32, at: u32) -> u32 { return (word >> (at % 4 * 8)) & 255; }

// Mesa's software Vulkan driver silently ends a thread's loops early after 65,535 iterations. This notices that by
// running loops of known length. They depend on `positive`, any number from a descriptor, so that the compiler cannot
// remove them. The kernel then flags the file for the CPU.
fn loops_are_cut(positive: u32) -> bool {
  var rest = positive * 4;
  while rest > 1 { rest /= 2; }
  var turns = 0u;
  for (; turns < rest + 1; turns++) {}
  return rest != 1 || turns != 2;
}
