@group(0) @binding(3) var<storage, read_write> histograms: array<u32>;

const HISTOGRAM_PIXELS = 65536u;

var<workgroup> counts: array<atomic<u32>, 1024>;

// A tile counts the levels of 65536 consecutive pixels of one image, and writes a histogram of its own.
fn histogram(launched: u32, me: u32) {
  for (var at = me; at < 1024; at += 256) { atomicStore(&counts[at], 0u); }
  workgroupBarrier();
  let tile = find_tile(launched, samples);
  own = descriptors[tile.sample];
  let end = min((tile.number + 1) * HISTOGRAM_PIXELS, own.height * own.width);
  let of_gray = own.params[0] != 0;
  let channels = select(own.channels, 1, of_gray && own.channels >= 3);
  for (var place = tile.number * HISTOGRAM_PIXELS + me; place < end; place += 256) {
    var pixel = nth(place);
    if of_gray { pixel.r = gray(pixel); }
    for (var channel = 0u; channel < channels; channel++) { atomicAdd(&counts[channel * 256 + u32(pixel[channel])], 1u); }
  }
  workgroupBarrier();
  for (var at = me; at < 1024; at += 256) { histograms[launched * 1024 + at] = atomicLoad(&counts[at]); }
}
