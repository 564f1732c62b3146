// The descriptors and the tables for files of several scans, which multi_scan/descriptors.rs, bands.rs and
// huffman.rs document.

struct Band { first: u32, last: u32, shift: u32, refines: u32 }

struct Member {
  down: u32, across: u32, top: u32, left: u32, rows: u32, columns: u32,
  dc_table: u32, ac_table: u32, dc_index: u32, ac_index: u32,
}

struct PlacedScan {
  band: Band,
  bits_offset: u32, ends_offset: u32, segments: u32, segment_mcus: u32, mcus_down: u32, mcus_across: u32,
  members: array<Member, MAX_COMPONENTS>,
}

// Each table is followed by its code and a word of padding.
fn table_at(number: u32) -> u32 { return number * (TABLE_WORDS + CODE_WORDS + 1); }

fn code_word(table: u32, at: u32) -> u32 { return tables[table + TABLE_WORDS + at]; }
