// What all JPEG kernels share. WGSL has no integers of less than 32 bits, so arrays of bytes and of 16-bit values
// are packed into words.

const MAX_COMPONENTS = 3u;
const BAD_MARKERS = 1u;
const BAD_CODE = 2u;
const BAD_COUNT = 3u;
const NOT_CONVERGED = 4u;

// The words of the struct that huffman.rs documents.
const CODE_WORDS = 71u;
alias HuffmanCode = array<u32, CODE_WORDS>;
