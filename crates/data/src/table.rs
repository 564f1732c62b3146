//! Columns in memory.

use std::ffi::OsString;

use forebay_core::{
    ClassNames, DType, Dataset, Error, Field, Fingerprint, MemoryKind, Request, Result, Source, Spec,
    TensorList, TensorListMut, unknown_name,
};

use crate::classes::labels_by_name;
use crate::strings::Strings;
use crate::{Array, text};

/// One column of a [`Table`].
pub struct Column(Values);

enum Values {
    Array(Array),
    Cells(Cells),
}

/// Values that differ in size, or may be missing.
struct Cells {
    spec: Spec,
    bytes: Strings,
    /// The shape of each row, one after the other.
    shapes: Vec<usize>,
    is_missing: Vec<bool>,
}

impl From<Array> for Column {
    fn from(array: Array) -> Self {
        Self(Values::Array(array))
    }
}

impl Column {
    /// A column of strings. `None` is a missing value.
    pub fn text(rows: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> Self {
        let mut cells = Cells::new(Spec::text());
        rows.into_iter().for_each(|row| cells.push_string(row.as_ref().map(|text| text.as_ref().as_bytes())));
        Self(Values::Cells(cells))
    }

    /// A column of encoded files. `None` is a missing value.
    pub fn bytes(rows: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Self {
        let mut cells = Cells::new(Spec::bytes());
        rows.into_iter().for_each(|row| cells.push_string(row.as_ref().map(AsRef::as_ref)));
        Self(Values::Cells(cells))
    }

    /// A column of any type, given each row's shape and bytes. `None` is a missing value.
    pub fn ragged<S: AsRef<[usize]>, B: AsRef<[u8]>>(
        spec: Spec,
        rows: impl IntoIterator<Item = Option<(S, B)>>,
    ) -> Result<Self> {
        let mut cells = Cells::new(spec.clone());
        for row in rows {
            let row = row.as_ref().map(|(shape, bytes)| (shape.as_ref(), bytes.as_ref()));
            if let Some((shape, bytes)) = row {
                let size = shape.iter().try_fold(spec.dtype.size(), |size, &len| size.checked_mul(len));
                if shape.len() != spec.ndim || size != Some(bytes.len()) {
                    let (row, len) = (cells.bytes.len(), bytes.len());
                    return Err(Error::Argument(format!(
                        "row {row} has shape {shape:?} and {len} bytes, which is no {spec}"
                    )));
                }
            }
            cells.push(row);
        }
        Ok(Self(Values::Cells(cells)))
    }

    fn spec(&self) -> Spec {
        match &self.0 {
            Values::Array(array) => array.spec(),
            Values::Cells(cells) => cells.spec.clone(),
        }
    }

    fn rows(&self) -> usize {
        match &self.0 {
            Values::Array(array) => array.rows(),
            Values::Cells(cells) => cells.bytes.len(),
        }
    }
}

impl Cells {
    fn new(spec: Spec) -> Self {
        Self { spec, bytes: Strings::default(), shapes: Vec::new(), is_missing: Vec::new() }
    }

    fn push_string(&mut self, string: Option<&[u8]>) {
        let shape = [string.map_or(0, <[u8]>::len)];
        self.push(string.map(|string| (&shape[..], string)));
    }

    /// A missing value is stored as a single zero, which holds its row in a batch until the sample is replaced.
    fn push(&mut self, row: Option<(&[usize], &[u8])>) {
        let (shape, bytes) = row.unwrap_or((&[], &[0; 8][..self.spec.dtype.size()]));
        self.shapes.extend(shape.iter().copied().chain(std::iter::repeat(1)).take(self.spec.ndim));
        self.bytes.push(bytes);
        self.is_missing.push(row.is_none());
    }

    fn get(&self, row: usize) -> (&[usize], &[u8]) {
        (&self.shapes[row * self.spec.ndim..][..self.spec.ndim], self.bytes.get(row))
    }
}

/// A dataset whose sample `i` has row `i` of each column. A missing value in a column that is read makes a bad sample.
pub struct Table {
    columns: Vec<(String, Column)>,
    classes: Option<ClassNames>,
}

impl Table {
    /// Takes at least one column. All must have the same number of rows. A name that is taken gets a `_` behind it.
    pub fn new<N: Into<String>>(columns: impl IntoIterator<Item = (N, Column)>) -> Result<Self> {
        let mut named = Vec::<(String, Column)>::new();
        for (name, column) in columns {
            let name = text::unique_field_name(&name.into(), &[], |name| {
                named.iter().any(|(other, _)| other == name)
            });
            if let Some((first, other)) = named.first().filter(|(_, other)| other.rows() != column.rows()) {
                return Err(Error::Argument(format!(
                    "{name:?} has {} rows, but {first:?} has {}",
                    column.rows(),
                    other.rows()
                )));
            }
            named.push((name, column));
        }
        if named.is_empty() {
            return Err(Error::Argument("there are no columns".into()));
        }
        Ok(Self { columns: named, classes: None })
    }

    /// Names the numbers in the column `label`, which must be `int64`.
    pub fn with_classes(self, classes: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        let classes = ClassNames::given(classes);
        labels_by_name(&classes.names)?;
        if !self.fields().contains(&Field::new("label", Spec::new(DType::I64, 0))) {
            return Err(Error::Argument(
                "classes are for a column \"label\" of int64, and there is none".into(),
            ));
        }
        Ok(Self { classes: Some(classes), ..self })
    }

    fn read_column(&self, request: &Request<'_>, (name, kind): (&str, MemoryKind)) -> Result<TensorList> {
        let cells = match self.columns.iter().find(|(other, _)| other == name) {
            Some((_, Column(Values::Array(array)))) => return array.read(request, kind),
            Some((_, Column(Values::Cells(cells)))) => cells,
            None => {
                return Err(Error::Graph(unknown_name(
                    "field",
                    name,
                    self.columns.iter().map(|(name, _)| &name[..]),
                )));
            }
        };
        for &sample in request.samples.iter().filter(|sample| cells.is_missing[sample.index as usize]) {
            request.reject(self.sample_error(sample, format!("its {name:?} is null")))?;
        }
        let rows = Vec::from_iter(request.samples.iter().map(|sample| cells.get(sample.index as usize)));
        TensorListMut::from_samples(request.memory, kind, cells.spec.clone(), &rows)
    }
}

impl Source for Table {
    fn read(&self, request: &Request<'_>) -> Result<Vec<TensorList>> {
        request.fields.iter().map(|&field| self.read_column(request, field)).collect()
    }
}

impl Dataset for Table {
    fn len(&self) -> u64 {
        self.columns[0].1.rows() as u64
    }

    fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|(name, column)| Field::new(name, column.spec())).collect()
    }

    fn fingerprint(&self) -> u64 {
        let (mut columns, mut hash) = (Vec::from_iter(&self.columns), Fingerprint::default());
        columns.sort_by_key(|(name, _)| name);
        for (name, Column(values)) in columns {
            hash.bytes(name.as_bytes());
            match values {
                Values::Array(array) => array.hash_into(&mut hash),
                Values::Cells(cells) => cells.bytes.iter().for_each(|bytes| _ = hash.bytes(bytes)),
            }
        }
        hash.finish()
    }

    fn class_names(&self) -> Option<&ClassNames> {
        self.classes.as_ref()
    }
}
