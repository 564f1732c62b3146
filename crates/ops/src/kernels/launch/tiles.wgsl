// Finds a tile's sample. The kernel must bind `first_tiles`, the index of each sample's first tile.

// The sample that a tile works on, and the tile's number among the tiles of that sample.
struct Tile { sample: u32, number: u32 }

// A binary search for the last sample that starts at or before `tile`.
fn find_tile(tile: u32, samples: u32) -> Tile {
  var low = 0u;
  for (var high = samples - 1; low < high;) {
    let middle = (low + high + 1) / 2;
    if first_tiles[middle] <= tile { low = middle; } else { high = middle - 1; }
  }
  return Tile(low, tile - first_tiles[low]);
}
