// For kernels that bind `firsts`, the first tile of each sample.

// A tile's place in a ragged launch: its sample, and its number among that sample's tiles.
struct Tile { sample: u32, number: u32 }

// Finds the last sample whose first tile is not after this one.
fn find_tile(tile: u32, samples: u32) -> Tile {
  var low = 0u;
  for (var high = samples - 1; low < high;) {
    let middle = (low + high + 1) / 2;
    if firsts[middle] <= tile { low = middle; } else { high = middle - 1; }
  }
  return Tile(low, tile - firsts[low]);
}
