//! A manifest's other columns. They are kept as text, and their types follow from all of their cells.

use forebay_core::{DType, Spec};

use crate::strings::Strings;
use crate::text::{boolean, float, is_missing, trimmed};

/// What one cell is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    Bool,
    Integer,
    /// An integer that a float would round.
    LongInteger,
    Float,
    Integers,
    Floats,
    Text,
}

impl Kind {
    /// What would not read back as it was written, such as `007` or `+44`, is text.
    pub(super) fn of(cell: &[u8]) -> Self {
        let cell = trimmed(cell);
        let digits = cell.strip_prefix(b"-").unwrap_or(cell);
        let is_integer = digits.iter().all(u8::is_ascii_digit);
        match digits {
            _ if is_missing(cell) => Self::Missing,
            _ if boolean(cell).is_some() => Self::Bool,
            [b'0', b'0'..=b'9', ..] | [b'+', ..] => Self::Text,
            [_, ..] if is_integer && digits.len() <= 15 => Self::Integer,
            _ if is_integer => str::from_utf8(cell)
                .ok()
                .and_then(|text| text.parse::<i64>().ok())
                .map_or(Self::Text, |_| Self::LongInteger),
            _ if float(cell).is_some() => Self::Float,
            _ => Self::Text,
        }
    }
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) cells: Strings,
    /// A bit for each kind that it has.
    kinds: u8,
    /// Whether some cell is a number with a decimal comma.
    pub(super) has_commas: bool,
}

impl Column {
    pub(super) fn new(name: String) -> Self {
        Self { name, cells: Strings::default(), kinds: 0, has_commas: false }
    }

    pub(super) fn push(&mut self, cell: &[u8], kind: Kind) {
        self.cells.push(cell);
        self.kinds |= 1 << kind as u8;
    }

    pub(super) fn spec(&self) -> Spec {
        use Kind::*;
        let only =
            |kinds: &[Kind]| self.kinds & !kinds.iter().fold(0, |bits, &kind| bits | 1 << kind as u8) == 0;
        let types: [(&[Kind], _, _); 5] = [
            (&[Bool], DType::Bool, 0),
            (&[Integer, LongInteger], DType::I64, 0),
            (&[Integer, Float, Missing], DType::F64, 0),
            (&[Integers, Missing], DType::I64, 1),
            (&[Integers, Floats, Missing], DType::F64, 1),
        ];
        let found = types.into_iter().find(|(kinds, ..)| only(kinds) && !only(&[Missing]));
        found.map_or(Spec::text(), |(_, dtype, ndim)| Spec::new(dtype, ndim))
    }
}

/// A number with its decimal comma made a point.
pub(super) fn with_point(cell: &[u8]) -> Vec<u8> {
    cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect()
}
