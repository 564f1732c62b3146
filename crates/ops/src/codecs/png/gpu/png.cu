// The PNG kernels, as one module. mod.rs says how they work.
#include "inflate.cuh"
#include "unfilter.cuh"
