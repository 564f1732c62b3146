//! Turning a column's values and levels into rows.

use std::io::{self, Write};

use forebay_core::printable;
use parquet::basic::Type as Physical;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::errors::ParquetError;

use super::cells::{CellWriter, Flaw};
use super::panics::contained;
use super::schema::{Column, Conversion};
use crate::storage::damaged;

pub(super) fn damaged_page(error: ParquetError) -> io::Error {
    damaged(printable(format_args!(
        "a page is damaged or of an unsupported kind: {:.200}",
        error.to_string()
    )))
}

/// What the `parquet` crate gives for some rows.
pub(super) struct Decoded<V> {
    /// Only those that are not null.
    values: Vec<V>,
    /// For each entry, how many of the optional and repeated levels around the leaf are there. Empty if the leaf has
    /// none.
    definitions: Vec<i16>,
    /// For each entry, the depth of the list that it continues, or 0 at the start of a row. Empty without lists.
    repetitions: Vec<i16>,
}

pub(super) fn read<T: DataType>(
    column: &Column,
    pages: Box<dyn PageReader>,
    rows: usize,
) -> io::Result<Decoded<T::T>> {
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    let mut reader = ColumnReaderImpl::<T>::new(column.descriptor.clone(), pages);
    // Asking for one more row finds pages that have too many.
    let read = || reader.read_records(rows + 1, Some(&mut definitions), Some(&mut repetitions), &mut values);
    let (found, ..) = contained(read).map_err(damaged_page)?;
    let starts = repetitions.iter().filter(|&&level| level == 0).count();
    let full = definitions.iter().filter(|&&level| level == column.descriptor.max_def_level()).count();
    let fits_levels = (repetitions.is_empty() || (starts == rows && repetitions[0] == 0))
        && (definitions.is_empty() || full == values.len());
    if found != rows || !fits_levels {
        return Err(damaged(format!("its pages do not have the {rows} rows that the footer claims")));
    }
    Ok(Decoded { values, definitions, repetitions })
}

/// One row's values, and its length along each axis.
type Row<'a, V> = Result<(&'a [V], Vec<u64>), Flaw>;

/// The shape of a row of lists, from the levels of its entries.
fn shape_of(column: &Column, definitions: &[i16], repetitions: &[i16]) -> Result<Vec<u64>, Flaw> {
    let levels = &column.list_levels;
    // The length of each list that is still open, from the outermost, and that of the lists closed at each depth.
    let (mut open, mut shape) = (Vec::<u64>::new(), vec![None; levels.len()]);
    let mut close_to = |open: &mut Vec<u64>, depth: usize| {
        let mut closed = open.drain(depth.min(open.len())..).zip(shape.iter_mut().skip(depth));
        closed.all(|(len, known)| *known.get_or_insert(len) == len)
    };
    let mut is_array = true;
    for (&definition, &repetition) in definitions.iter().zip(repetitions) {
        // This many lists have an element here. If that is not all of them, the next one is empty or null.
        let depth = levels.partition_point(|&level| level <= definition);
        if definition < levels.get(depth).map_or(column.descriptor.max_def_level(), |level| level - 1) {
            return Err(if depth == 0 { Flaw::Null } else { Flaw::NullInList });
        }
        is_array &= close_to(&mut open, repetition as usize);
        open.last_mut().into_iter().for_each(|len| *len += 1);
        open.resize(depth, 1);
        open.extend((depth < levels.len()).then_some(0));
    }
    is_array &= close_to(&mut open, 0);
    if is_array {
        Ok(shape.into_iter().map(|len| len.unwrap_or(0)).collect())
    } else {
        Err(Flaw::UnequalLists)
    }
}

impl<V> Decoded<V> {
    pub(super) fn for_each_row(
        &self,
        column: &Column,
        mut visit: impl FnMut(Row<'_, V>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (full, mut values) = (column.descriptor.max_def_level(), &self.values[..]);
        if self.definitions.is_empty() {
            return values.chunks(1).try_for_each(|value| visit(Ok((value, Vec::new()))));
        }
        if self.repetitions.is_empty() {
            return self.definitions.iter().try_for_each(|&definition| {
                let value = if definition == full { values.split_off(..1) } else { None };
                visit(value.map(|value| (value, Vec::new())).ok_or(Flaw::Null))
            });
        }
        let mut definitions = &self.definitions[..];
        self.repetitions.chunk_by(|_, &next| next != 0).try_for_each(|repetitions| {
            let definitions = definitions.split_off(..repetitions.len()).unwrap_or_default();
            let own = values
                .split_off(..definitions.iter().filter(|&&level| level == full).count())
                .unwrap_or_default();
            let shape = shape_of(column, definitions, repetitions);
            visit(shape.and_then(|shape| {
                match shape.iter().try_fold(1, |volume: u64, &len| volume.checked_mul(len)) {
                    Some(volume) if volume == own.len() as u64 => Ok((own, shape)),
                    _ => Err(Flaw::UnequalLists),
                }
            }))
        })
    }
}

fn push_decimal(digits: i128, scale: i32, to: &mut Vec<u8>) -> Result<(), Flaw> {
    // Parsing rounds correctly, which dividing two floats would not.
    let value: f64 = format!("{digits}e{}", -i64::from(scale)).parse().map_err(|_| Flaw::TooLarge)?;
    to.extend(value.to_ne_bytes());
    Ok(())
}

fn push_integer(value: i64, column: &Column, to: &mut Vec<u8>) -> Result<(), Flaw> {
    match (column.conversion, column.field.spec.dtype.size()) {
        (Conversion::Decimal(scale), _) => return push_decimal(value.into(), scale, to),
        (Conversion::Unsigned, _) if value < 0 => return Err(Flaw::TooLarge),
        (_, 1) => to.push(value as u8),
        (_, 2) => to.extend((value as u16).to_ne_bytes()),
        (_, 4) => to.extend((value as u32).to_ne_bytes()),
        _ => to.extend(value.to_ne_bytes()),
    }
    Ok(())
}

/// Appends a number that is stored as bytes: a decimal in big-endian order, or else a `float16`.
fn push_bytes(value: &[u8], column: &Column, to: &mut Vec<u8>) -> Result<(), Flaw> {
    let Conversion::Decimal(scale) = column.conversion else {
        to.extend(u16::from_le_bytes(value.try_into().map_err(|_| Flaw::TooLarge)?).to_ne_bytes());
        return Ok(());
    };
    let sign = value.first().map_or(0, |&first| -i128::from(first >> 7));
    let digits =
        value.iter().try_fold(sign, |digits, &byte| digits.checked_mul(256)?.checked_add(byte.into()));
    push_decimal(digits.ok_or(Flaw::TooLarge)?, scale, to)
}

struct Converter<'a> {
    column: &'a Column,
    pages: Box<dyn PageReader>,
    rows: usize,
    cells: CellWriter<'a>,
}

impl Converter<'_> {
    /// `push` appends one value as an element of the field.
    fn numbers<T: DataType>(
        mut self,
        push: impl Fn(&T::T, &mut Vec<u8>) -> Result<(), Flaw>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        read::<T>(self.column, self.pages, self.rows)?.for_each_row(self.column, |row| {
            bytes.clear();
            let converted = row.and_then(|(values, shape)| {
                bytes.extend(shape.iter().flat_map(|len| len.to_ne_bytes()));
                values.iter().try_for_each(|value| push(value, &mut bytes))
            });
            self.cells.push(converted.map(|()| &bytes[..]))
        })?;
        self.cells.finish()
    }

    /// For numbers that are stored as the field holds them.
    fn unchanged<T: DataType>(self) -> io::Result<()> {
        self.numbers::<T>(|value, to| {
            to.extend(value.as_bytes());
            Ok(())
        })
    }

    fn bytes<T: DataType>(mut self) -> io::Result<()> {
        let column = self.column;
        if column.field.spec.is_numeric() {
            return self.numbers::<T>(|value, to| push_bytes(value.as_bytes(), column, to));
        }
        let decoded = read::<T>(column, self.pages, self.rows)?;
        decoded.for_each_row(column, |row| match row {
            Err(flaw) => self.cells.push(Err(flaw)),
            Ok(([value], _)) if column.conversion != Conversion::JsonArray => {
                self.cells.push_lasting(value.as_bytes())
            }
            Ok((values, _)) => {
                let strings =
                    Vec::from_iter(values.iter().map(|value| String::from_utf8_lossy(value.as_bytes())));
                self.cells.push(Ok(&serde_json::to_vec(&strings)?))
            }
        })?;
        self.cells.finish()
    }
}

/// Decodes `rows` rows from `pages`, and writes them as cells.
pub(super) fn write_cells(
    column: &Column,
    pages: Box<dyn PageReader>,
    rows: usize,
    to: &mut dyn Write,
) -> io::Result<()> {
    let converter = Converter { column, pages, rows, cells: CellWriter::new(to) };
    match column.descriptor.physical_type() {
        Physical::BOOLEAN => converter.unchanged::<BoolType>(),
        Physical::FLOAT => converter.unchanged::<FloatType>(),
        Physical::DOUBLE => converter.unchanged::<DoubleType>(),
        Physical::INT32 => {
            converter.numbers::<Int32Type>(|&value, to| push_integer(value.into(), column, to))
        }
        Physical::INT64 => converter.numbers::<Int64Type>(|&value, to| push_integer(value, column, to)),
        Physical::INT96 => {
            converter.numbers::<Int96Type>(|value, to| push_integer(value.to_nanos(), column, to))
        }
        Physical::BYTE_ARRAY => converter.bytes::<ByteArrayType>(),
        Physical::FIXED_LEN_BYTE_ARRAY => converter.bytes::<FixedLenByteArrayType>(),
    }
}
