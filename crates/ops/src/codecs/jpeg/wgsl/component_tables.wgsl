// Where the tables and the codes of a baseline image are.

// The three tables of a component.
const DC = 0u;
const AC = 1u;
const SKIPS = 2u;

fn table_at(component: u32, kind: u32) -> u32 { return ((sample * MAX_COMPONENTS + component) * 3 + kind) * TABLE_WORDS; }

fn code_word(table: u32, at: u32) -> u32 {
  let number = table / TABLE_WORDS;
  return images[sample].codes[number / 3 % MAX_COMPONENTS * 2 + number % 3][at];
}
