struct Params {
  unsigned len, level;
};

// A thread reads one element and writes one. The arguments are the bindings, then the parameters.
extern "C" __global__ void threshold(const unsigned char* from, unsigned char* to, Params params) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < params.len) to[at] = from[at] >= params.level ? 255 : 0;
}
