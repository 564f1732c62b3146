//! A manifest's columns other than the paths and the labels. Cells are kept as text, and a column's type is
//! inferred from all of its cells.

use std::borrow::Cow;

use forebay_core::{DType, Spec};

use crate::strings::Strings;
use crate::text::{boolean, float, is_missing, trim};

/// The kind of value that one cell holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    Bool,
    Integer,
    /// An integer with too many digits to be exact as a float.
    LongInteger,
    Float,
    /// A number with a decimal comma.
    CommaFloat,
    /// A number such as `1.200`, whose point may be a thousands separator.
    MaybeThousands,
    /// A JSON array of integers.
    Integers,
    /// A JSON array of numbers.
    Floats,
    Text,
}

impl Kind {
    /// Classifies a cell. Digits that would change when stored as a number, such as `007` or `+44`, are text.
    pub(super) fn of(cell: &str) -> Self {
        let cell = trim(cell).as_bytes();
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

    /// As `of`, where a comma may stand for the decimal point.
    pub(super) fn with_decimal_comma(cell: &str) -> Self {
        let has_three_decimals = |(whole, decimals): (&str, &str)| {
            whole.parse::<i16>().is_ok_and(|whole| (1..1000).contains(&whole.unsigned_abs()))
                && decimals.len() == 3
        };
        match Self::of(cell) {
            Self::Text if cell.contains(',') && Self::of(&cell.replace(',', ".")) == Self::Float => {
                Self::CommaFloat
            }
            Self::Float if trim(cell).split_once('.').is_some_and(has_three_decimals) => Self::MaybeThousands,
            kind => kind,
        }
    }
}

#[derive(Default)]
pub(super) struct Column {
    cells: Strings,
    /// A bit for each [`Kind`] that occurs in the column.
    kinds: u16,
}

impl Column {
    pub(super) fn push(&mut self, cell: &str, kind: Kind) {
        self.cells.push(cell.as_bytes());
        self.kinds |= 1 << kind as u8;
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        self.kinds & (1 << kind as u8) != 0
    }

    /// The text of a cell, ready to be parsed as `spec`.
    pub(super) fn get(&self, row: usize, spec: &Spec) -> Cow<'_, [u8]> {
        let cell = self.cells.get(row);
        if self.has(Kind::CommaFloat) && spec.is_numeric() && spec.ndim == 0 {
            return cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
        }
        cell.into()
    }

    /// Infers the column's type. `points_are_decimal` says whether the manifest's other numbers show that a
    /// point is a decimal point and not a thousands separator.
    pub(super) fn spec(&self, points_are_decimal: bool) -> Spec {
        use Kind::*;
        if !points_are_decimal && self.has(MaybeThousands) {
            return Spec::text();
        }
        let only =
            |kinds: &[Kind]| self.kinds & !kinds.iter().fold(0, |bits, &kind| bits | 1 << kind as u8) == 0;
        let types: [(&[Kind], _, _); 5] = [
            (&[Bool], DType::Bool, 0),
            (&[Integer, LongInteger], DType::I64, 0),
            (&[Integer, Float, CommaFloat, MaybeThousands, Missing], DType::F64, 0),
            (&[Integers, Missing], DType::I64, 1),
            (&[Integers, Floats, Missing], DType::F64, 1),
        ];
        let found = types.into_iter().find(|(kinds, ..)| only(kinds) && !only(&[Missing]));
        found.map_or(Spec::text(), |(_, dtype, ndim)| Spec::new(dtype, ndim))
    }
}
