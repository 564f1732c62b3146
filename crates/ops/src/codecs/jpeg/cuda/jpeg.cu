// The JPEG kernels, as one module. ../mod.rs says how they work together.
#include "assemble.cuh"
#include "blocks.cuh"
#include "color.cuh"
#include "sync.cuh"
#include "unstuff.cuh"
#include "walk.cuh"
