// The yardstick: the rate of the GPU's hardware JPEG engines, which is also what bounds DALI.
// It only decodes, from memory, and prints its best rate over several thread counts as JSON.
//
//   nvcc -O2 -std=c++17 nvjpeg.cu -lnvjpeg -o nvjpeg && ./nvjpeg PHOTOS SECONDS
#include <nvjpeg.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

using File = std::vector<unsigned char>;

#define CHECK(call) \
  if (int code = (call)) std::fprintf(stderr, "%s failed with code %d\n", #call, code), std::exit(1)

// Decodes, as one batch, all files that the engines take.
class Decoder {
 public:
  explicit Decoder(const std::vector<File>& files) {
    nvjpegJpegStream_t header;
    CHECK(nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, 0, &library));
    CHECK(nvjpegJpegStateCreate(library, &state));
    CHECK(nvjpegJpegStreamCreate(library, &header));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (const File& file : files) {
      int refused = 0;
      unsigned width = 0, height = 0;
      CHECK(nvjpegJpegStreamParseHeader(library, file.data(), file.size(), header));
      CHECK(nvjpegDecodeBatchedSupported(library, header, &refused));
      if (refused) continue;
      CHECK(nvjpegJpegStreamGetFrameDimensions(header, &width, &height));
      nvjpegImage_t& image = images.emplace_back();
      image.pitch[0] = 3 * width;
      CHECK(cudaMalloc(&image.channel[0], image.pitch[0] * height));
      starts.push_back(file.data());
      lengths.push_back(file.size());
    }
    CHECK(nvjpegDecodeBatchedInitialize(library, state, images.size(), 1, NVJPEG_OUTPUT_RGBI));
    images_per_second(0.1);
  }

  double images_per_second(double seconds) {
    auto start = std::chrono::steady_clock::now();
    for (size_t done = images.size();; done += images.size()) {
      CHECK(nvjpegDecodeBatched(library, state, starts.data(), lengths.data(), images.data(), stream));
      CHECK(cudaStreamSynchronize(stream));
      std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      if (elapsed.count() >= seconds) return done / elapsed.count();
    }
  }

 private:
  nvjpegHandle_t library;
  nvjpegJpegState_t state;
  cudaStream_t stream;
  std::vector<const unsigned char*> starts;
  std::vector<size_t> lengths;
  std::vector<nvjpegImage_t> images;
};

int main(int count, char** arguments) {
  if (count != 3) return std::fprintf(stderr, "usage: nvjpeg PHOTOS SECONDS\n"), 2;
  std::vector<File> files;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    if (!entry.is_regular_file()) continue;
    File& file = files.emplace_back(entry.file_size());
    std::ifstream(entry.path(), std::ios::binary).read(reinterpret_cast<char*>(file.data()), file.size());
  }

  std::vector<Decoder> decoders;
  double best = 0;
  for (size_t threads : {1, 2, 4}) {
    while (decoders.size() < threads) decoders.emplace_back(files);
    std::vector<std::future<double>> rates;
    for (Decoder& decoder : decoders) {
      rates.push_back(std::async(std::launch::async, &Decoder::images_per_second, &decoder, std::atof(arguments[2]) / 2));
    }
    double total = 0;
    for (auto& rate : rates) total += rate.get();
    best = std::max(best, total);
  }
  std::printf("{\"images/s\": %.0f}\n", best);
}
