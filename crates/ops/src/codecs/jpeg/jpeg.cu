// The JPEG kernels, as one module. mod.rs describes the stages.
#include "blocks.cuh"
#include "color.cuh"
#include "sync.cuh"
#include "unstuff.cuh"
