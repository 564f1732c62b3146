// Walks the scans of files that have several, as multi_scan/mod.rs explains.
//
// A walk is a chain of dependent lookups, so this code is written for latency. All 32 threads of a warp make the same
// walk, which costs no more than one doing it. Between blocks they then share out what is not serial.
#pragma once
#include "multi_scan.cuh"

// The words of a scan that a warp keeps in shared memory.
constexpr u32 STAGED_WORDS = 256;
// More than the bits of any block, and of the window after it.
constexpr u32 BLOCK_BITS = 2048;

// A warp's shared memory.
struct WarpMemory {
  // For each of 32 blocks in a refinement, the number of the band's coefficients that are still zero, and then the
  // zigzag number of each. The rows are an odd number of words apart, which avoids bank conflicts.
  u8 zeros[32][68];
  u32 staged[STAGED_WORDS];
  // The entries of the AC table for each value of the next 10 bits. INVALID stands for longer code words too.
  u16 head[1024];
};

// Where a warp is in its scan.
struct Walker {
  const u32* __restrict__ words;
  const u32* __restrict__ segment_ends;
  u32* staged;
  u32 last_word, segment_mcus;
  // `staged` holds the words before this one, and `shifted` finds each by its number in the scan.
  u32 staged_end = 0;
  const u32* shifted = nullptr;
  u32 position = 0, limit = 0, until_restart = 0, empty_blocks = 0;
  bool flawed = false;

  INLINE Walker(const PlacedScan& scan, const u32* __restrict__ bits, const u32* __restrict__ all_ends, u32* staged)
      : words(bits + scan.bits_offset / 4), segment_ends(all_ends + scan.ends_offset), staged(staged),
        last_word(segment_ends[scan.segments - 1] / 32), segment_mcus(scan.segment_mcus) {}

  // Tells whether the MCU starts a segment.
  INLINE bool begin_mcu() {
    bool restarts = until_restart == 0;
    if (restarts) position = limit, limit = *segment_ends++, until_restart = segment_mcus, empty_blocks = 0;
    until_restart--;
    return restarts;
  }

  // Stages all the bits that a block may have.
  INLINE void begin_block() {
    if ((position + BLOCK_BITS) / 32 < staged_end) return;
    __syncwarp();
#pragma unroll
    for (u32 turn = 0; turn < STAGED_WORDS / 32; turn++) {
      u32 at = turn * 32 + threadIdx.x % 32;
      staged[at] = big_endian(words[min(position / 32 + at, last_word)]);
    }
    staged_end = position / 32 + STAGED_WORDS, shifted = staged - position / 32;
    __syncwarp();
  }

  INLINE u32 window() const { return __funnelshift_l(shifted[position / 32 + 1], shifted[position / 32], position); }

  // Walks past one block's AC coefficients, and gives a bit for each zigzag number that becomes nonzero. `zeros` is
  // the block's row of `WarpMemory::zeros`. In a first scan all coefficients are zero, so it needs none.
  // `look_up` finds an entry by the first LOOK_UP_BITS of a window.
  //
  // A symbol passes some zeros. In a refinement, one bit follows for each nonzero coefficient among them. Every
  // symbol passes at least one zero or ends the loop, so the loop ends on any data.
  template <bool REFINES, u32 LOOK_UP_BITS, typename LookUp>
  INLINE u64 pass_ac(u32 before_first, u32 last, const u8* zeros, LookUp look_up, const CodeTable& table) {
    const u32 zero_count = REFINES ? zeros[0] : last - before_first;
    u32 passed = 0, zigzag = before_first;
    u64 added = 0;
    u32 bits = window(), entry = look_up(bits);
    while (empty_blocks == 0 && zigzag < last) {
      while (passed + advance_of(entry) <= zero_count && zigzag < last) {
        const u32 advance = advance_of(entry), reached = REFINES ? zeros[passed + advance] : zigzag + advance;
        const u32 step = bits_of(entry) + (REFINES ? reached - zigzag - advance : 0);
        added |= (u64)(value_bits_of(entry) != 0) << reached;
        position += step, passed += advance, zigzag = reached;
        // The old window usually holds the next code word too, so its lookup need not wait for the new window.
        entry = look_up(__funnelshift_l(0, bits, step));
        entry = step <= 32 - LOOK_UP_BITS ? entry : INVALID;
        bits = window();
      }
      if (zigzag == last) break;
      if (entry == INVALID) entry = look_up(bits);
      if (entry == INVALID) entry = table(bits);
      if (passed + advance_of(entry) > zero_count) {
        flawed |= advance_of(entry) != END_OF_BLOCK;
        u32 least = 1 << value_bits_of(entry);
        empty_blocks = least + (bits >> (32 - bits_of(entry)) & (least - 1));
        position += bits_of(entry);
      }
    }
    if (REFINES) position += last - zigzag - (zero_count - passed);
    empty_blocks -= empty_blocks != 0;
    return added;
  }
};

// Writes a block's word of the index, if the plane has the block.
INLINE void record(u32* __restrict__ index, const Member& member, u32 row, u32 column, u32 word) {
  row -= member.top, column -= member.left;
  if (row < member.rows && column < member.columns) index[row * member.columns + column] = word;
}

// Walks a scan with DC values, and tells whether it is flawed.
INLINE bool walk_dc_scan(const PlacedScan& scan, Walker walker, const CodeTable* __restrict__ tables,
                         u32* __restrict__ index) {
  const Band band = scan.band;
  const Member members[MAX_COMPONENTS] = {scan.members[0], scan.members[1], scan.members[2]};
  u32 dc[MAX_COMPONENTS];
  for (u32 mcu_row = 0; mcu_row < scan.mcus_down; mcu_row++) {
    for (u32 mcu_column = 0; mcu_column < scan.mcus_across; mcu_column++) {
      if (walker.begin_mcu()) dc[0] = dc[1] = dc[2] = 0;
#pragma unroll
      for (u32 component = 0; component < MAX_COMPONENTS; component++) {
        const Member& member = members[component];
        // Sampling factors are 1 or 2, so a shift divides and a mask gives the remainder.
#pragma unroll 1
        for (u32 slot = 0; slot < member.down * member.across; slot++) {
          u32 row = mcu_row * member.down + (slot >> (member.across - 1));
          u32 column = mcu_column * member.across + (slot & (member.across - 1));
          walker.begin_block();
          u32 bits = walker.window(), value = bits >> 31;
          if (band.refines) {
            walker.position++;
          } else {
            u32 entry = tables[member.dc_table](bits);
            walker.flawed |= entry == INVALID;
            walker.position += bits_of(entry);
            value = dc[component] += value_of(entry, bits);
          }
          record(index + member.dc_index, member, row, column, value << band.shift);
          if (band.last > 0) {
            const CodeTable& table = tables[member.ac_table];
            record(index + member.ac_index, member, row, column, walker.position << 1);
            walker.pass_ac<false, 16>(0, band.last, nullptr, [&](u32 bits) { return table(bits); }, table);
          }
          if (walker.flawed || walker.position > walker.limit) return true;
        }
      }
    }
  }
  return false;
}

// Walks `count` blocks of an AC scan. Thread `n` of the warp passes the mask of block `n` and gets it back updated,
// with that block's word of the index.
template <bool REFINES>
INLINE void walk_blocks(Walker& walker, Band band, WarpMemory& memory, const CodeTable& table, u32 count, u64& mask,
                        u32& start) {
  const u32 own = threadIdx.x % 32;
  if (REFINES) {
    u32 found = 0;
    for (u32 zigzag = band.first; zigzag <= band.last; zigzag++) {
      if (!(mask >> zigzag & 1)) memory.zeros[own][++found] = zigzag;
    }
    memory.zeros[own][0] = found;
    __syncwarp();
  }
#pragma unroll 1
  for (u32 block = 0; block < count && !walker.flawed; block++) {
    walker.begin_mcu();
    walker.begin_block();
    if (block == own) start = walker.position << 1 | (walker.empty_blocks != 0);
    auto look_up = [&](u32 bits) { return memory.head[bits >> 22]; };
    u64 added = walker.pass_ac<REFINES, 10>(band.first - 1, band.last, memory.zeros[block], look_up, table);
    if (block == own) mask |= added;
    walker.flawed |= walker.position > walker.limit;
  }
}

// A tile walks the scans of one chain, four at a time, and one warp walks one scan. AC scans go in steps of 32
// blocks, and each warp is one step behind the warp before it, whose masks it needs.
//
// The tile reads its scans' tables, bits and segment ends. It writes only the chain's masks, its scans' words of the
// index, and perhaps the image's status.
KERNEL(32 * CHAIN_WARPS) jpeg_walk(const Chain* __restrict__ chains, const CodeTable* __restrict__ tables,
                                   const u32* __restrict__ bits, const PlacedScan* __restrict__ scans,
                                   const u32* __restrict__ segment_ends, u64* masks, u32* __restrict__ index,
                                   u32* status) {
  __shared__ WarpMemory memories[CHAIN_WARPS];
  const Chain chain = chains[blockIdx.x];
  // Another tile may be setting the status right now, so the threads vote, and all return or none does.
  if (__syncthreads_or(status[chain.sample])) return;
  // The shuffle tells the compiler that a warp's threads agree, so that their branches need no reconvergence.
  const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0), own = threadIdx.x % 32;
  WarpMemory& memory = memories[warp];
  scans += chain.first_scan, masks += chain.masks_offset;

  if (chain.component == MAX_COMPONENTS) {
    for (u32 number = warp; number < chain.scans; number += CHAIN_WARPS) {
      Walker walker(scans[number], bits, segment_ends, memory.staged);
      if (walk_dc_scan(scans[number], walker, tables, index)) status[chain.sample] = BAD_CODE;
    }
    return;
  }

  const u32 columns = scans->mcus_across, blocks = scans->mcus_down * columns;
  for (u32 first = 0; first < chain.scans; first += CHAIN_WARPS) {
    const u32 number = first + warp, steps = (blocks + 31) / 32 + min(chain.scans - first, CHAIN_WARPS) - 1;
    const PlacedScan& scan = scans[min(number, chain.scans - 1)];
    const Band band = scan.band;
    const Member& member = scan.members[chain.component];
    const CodeTable& table = tables[member.ac_table];
    for (u32 at = own; at < 1024 && number < chain.scans; at += 32) {
      u32 entry = table.symbols.entries[at];
      memory.head[at] = at < HEAD && entry ? entry : INVALID;
    }
    Walker walker(scan, bits, segment_ends, memory.staged);
    for (u32 step = 0; step < steps; step++) {
      __syncthreads();
      // Before the warp's first step this wraps around.
      const u32 base = (step - warp) * 32, block = base + own;
      if (number >= chain.scans || base >= blocks) continue;
      u64 mask = number > 0 && block < blocks ? masks[block] : 0;
      u32 count = min(blocks - base, 32u), start = 0;
      if (band.refines) walk_blocks<true>(walker, band, memory, table, count, mask, start);
      else walk_blocks<false>(walker, band, memory, table, count, mask, start);
      if (block >= blocks) continue;
      masks[block] = mask;
      record(index + member.ac_index, member, block / columns, block % columns, start);
    }
    if (walker.flawed) status[chain.sample] = BAD_CODE;
    __syncthreads();
  }
}
