//! Gathers a manifest's rows into paths, labels and columns, whatever its format.

use super::cells::is_file_name;
use super::columns::{Column, Kind};
use super::header::KeyColumns;
use super::labels::Labels;
use super::{FileExists, FileListOptions, MAX_COLUMNS, with_slashes};
use crate::strings::{Strings, quoted};

pub(super) struct Rows<'a> {
    pub(super) options: &'a FileListOptions,
    pub(super) exists: FileExists<'a>,
    pub(super) paths: Strings,
    pub(super) labels: Labels,
    pub(super) names: Vec<String>,
    /// One column for each of `names`. The path column and the label column stay empty.
    pub(super) columns: Vec<Column>,
    pub(super) key_columns: KeyColumns,
}

impl<'a> Rows<'a> {
    pub(super) fn new(options: &'a FileListOptions, labels: Labels, exists: FileExists<'a>) -> Self {
        let (paths, names, columns, key_columns) = Default::default();
        Self { options, exists, paths, labels, names, columns, key_columns }
    }

    /// Adds columns, and finds the path column and the label column. Earlier rows get empty cells.
    pub(super) fn add_columns(&mut self, names: &[impl AsRef<str>]) -> Result<(), String> {
        if self.names.len() + names.len() > MAX_COLUMNS {
            return Err(format!("there are more than {MAX_COLUMNS} columns"));
        }
        for name in names.iter().map(AsRef::as_ref) {
            if !name.is_empty() && self.names.iter().any(|other| other == name) {
                return Err(format!("two columns are named {}", quoted(name.as_bytes())));
            }
            let mut column = Column::default();
            (0..self.paths.len()).for_each(|_| column.push("", Kind::Missing));
            self.names.push(name.into());
            self.columns.push(column);
        }
        if self.paths.len() == 0 {
            self.key_columns = self.options.key_columns(&self.names)?;
        } else if self.key_columns.label.is_none()
            && let Ok(KeyColumns { label: Some(late), .. }) = self.options.key_columns(&self.names)
        {
            return Err(format!("it has a {:?}, but the rows before it have none", self.names[late]));
        }
        Ok(())
    }

    /// Adds a row with a cell for each column. `kind_of` classifies the cell of an ordinary column, by index.
    pub(super) fn push(
        &mut self,
        line: usize,
        cells: &[&str],
        kind_of: impl Fn(usize) -> Kind,
    ) -> Result<(), String> {
        let (path, label) = (cells[self.key_columns.path], self.key_columns.label.map(|at| cells[at]));
        if path.is_empty() {
            return Err("its path is missing".into());
        }
        if path.contains('\n') || label.is_some_and(|label| label.contains('\n')) {
            return Err("its path or its label has a line break in it; perhaps a quote is not closed".into());
        }
        // Refuse a bare word among file names, such as the "Total" at the foot of a spreadsheet.
        let first_path = || self.paths.iter().next().and_then(|first| str::from_utf8(first).ok());
        if !path.contains(['.', '/', '\\']) && first_path().is_some_and(is_file_name) && !(self.exists)(path)
        {
            return Err(format!(
                "{} is not a path; if it is one, write ./ before it",
                quoted(path.as_bytes())
            ));
        }
        label.map(|label| self.labels.push(line, label)).transpose()?;
        self.paths.push(with_slashes(path).as_bytes());
        for (at, column) in
            self.columns.iter_mut().enumerate().filter(|(at, _)| !self.key_columns.contains(*at))
        {
            column.push(cells[at], kind_of(at));
        }
        Ok(())
    }
}
