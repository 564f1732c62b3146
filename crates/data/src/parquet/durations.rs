//! The units of durations. Parquet stores a duration as a plain integer, so only the Arrow schema that writers add to
//! the metadata tells seconds from milliseconds. That schema is a FlatBuffer, of which a few fields are read here.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

/// The number of `Duration` in Arrow's union of types.
const DURATION: u8 = 18;
const UNITS: [&str; 4] = ["seconds", "milliseconds", "microseconds", "nanoseconds"];

#[derive(Clone, Copy)]
struct Table<'a> {
    buffer: &'a [u8],
    start: usize,
}

fn bytes_at<const N: usize>(buffer: &[u8], at: usize) -> Option<[u8; N]> {
    buffer.get(at..)?.first_chunk().copied()
}

/// The place that the offset at `at` points to.
fn follow(buffer: &[u8], at: usize) -> Option<usize> {
    at.checked_add(u32::from_le_bytes(bytes_at(buffer, at)?) as usize)
}

impl<'a> Table<'a> {
    /// Where the field with this number is. `None` if it has its default value.
    fn field(self, number: usize) -> Option<usize> {
        let Self { buffer, start } = self;
        let layout = start.checked_add_signed(-(i32::from_le_bytes(bytes_at(buffer, start)?) as isize))?;
        let entry =
            |at: usize| bytes_at(buffer, layout + at).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let offset = entry(4 + 2 * number).filter(|&offset| offset > 0 && entry(0) > Some(4 + 2 * number))?;
        Some(start + offset)
    }

    fn table(self, number: usize) -> Option<Self> {
        Some(Self { start: follow(self.buffer, self.field(number)?)?, ..self })
    }

    /// Where the elements of a vector or a string start, and how many there are.
    fn vector(self, number: usize) -> Option<(usize, usize)> {
        let start = self.table(number)?.start;
        Some((start + 4, u32::from_le_bytes(bytes_at(self.buffer, start)?) as usize))
    }

    fn tables(self, number: usize) -> impl Iterator<Item = Self> {
        let (start, len) = self.vector(number).unwrap_or_default();
        (0..len).map_while(move |at| Some(Self { start: follow(self.buffer, start + 4 * at)?, ..self }))
    }

    fn text(self, number: usize) -> Option<&'a str> {
        let (start, len) = self.vector(number)?;
        str::from_utf8(self.buffer.get(start..)?.get(..len)?).ok()
    }
}

/// For each top-level column with durations at any depth, their units. `stored` is the value of `ARROW:schema`.
pub(super) fn units(stored: &str) -> Option<HashMap<String, Vec<&'static str>>> {
    let message = BASE64_STANDARD.decode(stored).ok()?;
    // The buffer follows a marker and its length.
    let buffer = message.get(8..)?;
    let schema = Table { buffer, start: follow(buffer, 0)? }.table(2)?;
    let (mut found, mut budget) = (HashMap::<String, Vec<_>>::new(), buffer.len());
    for column in schema.tables(1) {
        let mut waiting = vec![column];
        while let Some(field) = waiting.pop() {
            if field.field(2).and_then(|at| buffer.get(at)) == Some(&DURATION) {
                let unit = field.table(3)?.field(0).map_or(Some(&1), |at| buffer.get(at))?;
                found.entry(column.text(0)?.into()).or_default().push(*UNITS.get(usize::from(*unit))?);
            }
            for child in field.tables(5) {
                // In a damaged buffer, many fields may share their children.
                budget = budget.checked_sub(1)?;
                waiting.push(child);
            }
        }
    }
    Some(found)
}
