//! Gathers a manifest's rows into paths, labels and columns, whatever its format.

use super::cells::is_file_name;
use super::columns::{Column, Kind};
use super::header::Roles;
use super::labels::Labels;
use super::{Exists, FileListOptions, MAX_COLUMNS, with_slashes};
use crate::strings::{Strings, quoted};

pub(super) struct Rows<'a> {
    pub(super) options: &'a FileListOptions,
    pub(super) exists: Exists<'a>,
    pub(super) paths: Strings,
    pub(super) labels: Labels,
    pub(super) names: Vec<String>,
    /// One for each name. Those of the paths and the labels stay empty.
    pub(super) columns: Vec<Column>,
    pub(super) roles: Roles,
}

impl<'a> Rows<'a> {
    pub(super) fn new(options: &'a FileListOptions, labels: Labels, exists: Exists<'a>) -> Self {
        let (paths, names, columns, roles) = Default::default();
        Self { options, exists, paths, labels, names, columns, roles }
    }

    /// Adds columns, in which the rows so far are empty, and finds those of the paths and the labels.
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
            self.roles = self.options.roles(&self.names)?;
        } else if self.roles.label.is_none()
            && let Ok(Roles { label: Some(late), .. }) = self.options.roles(&self.names)
        {
            return Err(format!("it has a {:?}, but the rows before it have none", self.names[late]));
        }
        Ok(())
    }

    /// Adds a row with a cell for each column. `kind_of` tells the kind of the cell in an ordinary column.
    pub(super) fn push(
        &mut self,
        line: usize,
        cells: &[&str],
        kind_of: impl Fn(usize) -> Kind,
    ) -> Result<(), String> {
        let (path, label) = (cells[self.roles.path], self.roles.label.map(|at| cells[at]));
        if path.is_empty() {
            return Err("its path is missing".into());
        }
        if path.contains('\n') || label.is_some_and(|label| label.contains('\n')) {
            return Err("its path or its label has a line break in it; perhaps a quote is not closed".into());
        }
        // A word among file names, such as that of a total at the foot of a sheet.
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
        for (at, column) in self.columns.iter_mut().enumerate().filter(|(at, _)| !self.roles.contains(*at)) {
            column.push(cells[at], kind_of(at));
        }
        Ok(())
    }
}
