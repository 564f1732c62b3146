// Walks the scans of files that have several, as multi_scan/mod.rs explains. A warp is 32 threads here too. Its
// first thread walks, and between steps all share out what is not serial.

struct Chain { sample: u32, first_scan: u32, scans: u32, component: u32, masks_offset: u32 }

@group(0) @binding(0) var<storage, read> chains: array<Chain>;
@group(0) @binding(3) var<storage, read> scans: array<PlacedScan>;
@group(0) @binding(4) var<storage, read> segment_ends: array<u32>;
@group(0) @binding(5) var<storage, read_write> masks: array<vec2u>;
@group(0) @binding(6) var<storage, read_write> index: array<u32>;
@group(0) @binding(7) var<storage, read_write> status: array<atomic<u32>>;

const CHAIN_WARPS = 4u;
const THREADS = 32 * CHAIN_WARPS;

// Each thread has one block in a step. For a refinement it lists bytes here: the number of the band's coefficients
// that are still zero, and then the zigzag number of each. The spare word avoids bank conflicts.
var<workgroup> zeros: array<array<u32, 17>, THREADS>;
// What the walk finds for each thread's block: its word of the index, and its newly nonzero coefficients.
var<workgroup> starts: array<u32, THREADS>;
var<workgroup> additions: array<vec2u, THREADS>;

// Where a walking thread is in its scan, besides `reader`.
struct Walker {
  bits_offset: u32, next_end: u32, segment_mcus: u32, limit: u32, until_restart: u32, empty_blocks: u32, flawed: bool,
}

var<private> walker: Walker;

fn begin_scan(number: u32) {
  let scan = &scans[number];
  walker = Walker((*scan).bits_offset, (*scan).ends_offset, (*scan).segment_mcus, 0, 0, 0, walker.flawed);
}

// Tells whether the MCU starts a segment.
fn begin_mcu() -> bool {
  let restarts = walker.until_restart == 0;
  if restarts {
    seek(walker.bits_offset, walker.limit);
    walker.limit = segment_ends[walker.next_end];
    walker.next_end++;
    walker.until_restart = walker.segment_mcus;
    walker.empty_blocks = 0;
  }
  walker.until_restart--;
  return restarts;
}

fn pass_bits(count: u32) {
  if count < 32 { move_to(reader.position + count); } else { seek(walker.bits_offset, reader.position + count); }
}

// Walks past one block's AC coefficients, and gives a bit for each zigzag number that becomes nonzero. `block` is the
// block's row of `zeros`. In a first scan all coefficients are zero, so it needs none.
//
// A symbol passes some zeros. In a refinement, one bit follows for each nonzero coefficient among them. Every symbol
// passes at least one zero or ends the loop, so the loop ends on any data.
fn pass_ac(band: Band, table: u32, block: u32) -> vec2u {
  let before_first = max(band.first, 1) - 1;
  var zero_count = band.last - before_first;
  if band.refines != 0 { zero_count = zeros[block][0] & 255; }
  var passed = 0u;
  var zigzag = before_first;
  var added = vec2u();
  while walker.empty_blocks == 0 && zigzag < band.last {
    let window = next_bits();
    let entry = decode(table, window);
    if passed + advance_of(entry) > zero_count {
      walker.flawed |= advance_of(entry) != END_OF_BLOCK;
      let least = 1u << value_bits_of(entry);
      walker.empty_blocks = least + ((window >> (32 - bits_of(entry))) & (least - 1));
      pass_bits(bits_of(entry));
      break;
    }
    passed += advance_of(entry);
    var reached = before_first + passed;
    if band.refines != 0 { reached = byte_of(zeros[block][passed / 4], passed); }
    pass_bits(bits_of(entry) + reached - zigzag - advance_of(entry));
    zigzag = reached;
    let bit = u32(value_bits_of(entry) != 0) << (zigzag % 32);
    added |= select(vec2(bit, 0), vec2(0, bit), zigzag >= 32);
  }
  pass_bits(band.last - zigzag - (zero_count - passed));
  walker.empty_blocks -= min(walker.empty_blocks, 1);
  return added;
}

// Writes a block's word to the part of the index at `offset`, if the plane has the block.
fn record(offset: u32, member: Member, row: u32, column: u32, word: u32) {
  let place = vec2(row - member.top, column - member.left);
  if place.x < member.rows && place.y < member.columns { index[offset + place.x * member.columns + place.y] = word; }
}

fn walk_dc_scan(number: u32) {
  begin_scan(number);
  let scan = &scans[number];
  let band = (*scan).band;
  var dc = vec3u();
  for (var mcu = 0u; mcu < (*scan).mcus_down * (*scan).mcus_across && !walker.flawed; mcu++) {
    if begin_mcu() { dc = vec3u(); }
    for (var component = 0u; component < MAX_COMPONENTS; component++) {
      let member = (*scan).members[component];
      // Sampling factors are 1 or 2, so a shift divides and a mask gives the remainder.
      for (var slot = 0u; slot < member.down * member.across && !walker.flawed; slot++) {
        let row = mcu / (*scan).mcus_across * member.down + (slot >> (member.across - 1));
        let column = mcu % (*scan).mcus_across * member.across + (slot & (member.across - 1));
        let window = next_bits();
        if band.refines != 0 {
          dc[component] = window >> 31;
          pass_bits(1);
        } else {
          let entry = decode(table_at(member.dc_table), window);
          walker.flawed |= entry == INVALID;
          dc[component] += value_of(entry, window);
          pass_bits(bits_of(entry));
        }
        record(member.dc_index, member, row, column, dc[component] << band.shift);
        if band.last > 0 {
          record(member.ac_index, member, row, column, reader.position << 1);
          pass_ac(band, table_at(member.ac_table), 0);
        }
        walker.flawed |= reader.position > walker.limit;
      }
    }
  }
}

fn list_zeros(band: Band, mask: vec2u, thread: u32) {
  var found = 0u;
  var word = 0u;
  for (var zigzag = band.first; zigzag <= band.last; zigzag++) {
    if ((select(mask.x, mask.y, zigzag >= 32) >> (zigzag % 32)) & 1) != 0 { continue; }
    found++;
    word = select(word, 0u, found % 4 == 0) | (zigzag << (found % 4 * 8));
    zeros[thread][found / 4] = word;
  }
  zeros[thread][0] = insertBits(zeros[thread][0], found, 0, 8);
}

// Walks four AC scans of a chain, from its scan `first` on.
fn walk_ac_scans(chain: Chain, first: u32, thread: u32) {
  let columns = scans[chain.first_scan].mcus_across;
  let blocks = scans[chain.first_scan].mcus_down * columns;
  let warp = thread / 32;
  let number = min(first + warp, chain.scans - 1);
  let band = scans[chain.first_scan + number].band;
  let member = scans[chain.first_scan + number].members[chain.component];
  begin_scan(chain.first_scan + number);
  for (var step = 0u; step < (blocks + 31) / 32 + min(chain.scans - first, CHAIN_WARPS) - 1; step++) {
    // Before the warp's first step this wraps around.
    let block = (step - warp) * 32 + thread % 32;
    let has_block = first + warp < chain.scans && block < blocks;
    var mask = vec2u();
    if has_block && number > 0 { mask = masks[chain.masks_offset + block]; }
    if has_block && band.refines != 0 { list_zeros(band, mask, thread); }
    workgroupBarrier();
    if has_block && thread % 32 == 0 {
      for (var owner = thread; owner < thread + min(blocks - block, 32) && !walker.flawed; owner++) {
        begin_mcu();
        starts[owner] = (reader.position << 1) | u32(walker.empty_blocks != 0);
        additions[owner] = pass_ac(band, table_at(member.ac_table), owner);
        walker.flawed |= reader.position > walker.limit;
      }
    }
    workgroupBarrier();
    if has_block {
      masks[chain.masks_offset + block] = mask | additions[thread];
      record(member.ac_index, member, block / columns, block % columns, starts[thread]);
    }
    storageBarrier();
  }
}

// A tile walks the scans of one chain, four at a time, and one warp walks one scan. AC scans go in steps of 32
// blocks, and each warp is one step behind the warp before it, whose masks it needs.
//
// The tile reads its scans' tables, bits and segment ends. It writes only the chain's masks, its scans' words of the
// index, and perhaps the image's status.
fn jpeg_walk(tile: u32, thread: u32) {
  let chain = chains[tile];
  if broadcast_first(thread, atomicLoad(&status[chain.sample])) != 0 { return; }
  for (var first = 0u; first < chain.scans; first += CHAIN_WARPS) {
    if chain.component < MAX_COMPONENTS {
      walk_ac_scans(chain, first, thread);
    } else if thread % 32 == 0 && first + thread / 32 < chain.scans {
      walk_dc_scan(chain.first_scan + first + thread / 32);
    }
  }
  if walker.flawed { atomicStore(&status[chain.sample], BAD_CODE); }
  if loops_are_cut(chain.scans) { atomicStore(&status[chain.sample], NOT_CONVERGED); }
}
