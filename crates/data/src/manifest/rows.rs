//! Reads a manifest's rows into paths, labels and columns.

use std::io;

use serde_json::{Map, Value as Json};

use super::FileListOptions;
use super::columns::{Column, Kind, with_point};
use super::labels::Labels;
use super::layout::{Layout, is_file_name, split_text, unquoted};
use super::lines::{Lines, fault};
use crate::storage::url_in;
use crate::strings::{Strings, quoted};
use crate::text::{float, trimmed};

/// The most lines that may come before the first row.
const HEAD_LINES: usize = 200;
const MAX_COLUMNS: usize = 10_000;

pub(super) struct Rows<'a> {
    options: &'a FileListOptions,
    pub(super) paths: Strings,
    pub(super) labels: Labels,
    /// Those of the paths and the labels stay empty.
    pub(super) columns: Vec<Column>,
    /// The columns of the paths and the labels, from the first row on.
    pub(super) special: Option<(usize, Option<usize>)>,
}

impl<'a> Rows<'a> {
    pub(super) fn read(
        options: &'a FileListOptions,
        labels: Labels,
        mut lines: Lines,
        exists: impl Fn(&[u8]) -> bool,
    ) -> io::Result<Self> {
        let mut head = Vec::new();
        while head.len() < HEAD_LINES
            && let Some(line) = lines.next()?
        {
            head.push(line);
        }
        let (layout, skipped) = options.layout(&head, |path| exists(&with_slashes(path)))?;
        (lines.number, lines.ahead) = (skipped as u64, head.drain(skipped..).rev().collect());

        let mut rows =
            Self { options, paths: Strings::default(), labels, columns: Vec::new(), special: None };
        match layout {
            Layout::JsonLines => rows.read_json(lines)?,
            Layout::Table { delimiter, header } => {
                let header = header.unwrap_or_default();
                header
                    .iter()
                    .try_for_each(|name| rows.add_column(name))
                    .map_err(|why| fault(skipped as u64, why))?;
                match delimiter {
                    Some(delimiter) => rows.read_delimited(lines, delimiter, &header)?,
                    None => rows.read_text(lines, &header)?,
                }
            }
        }
        Ok(rows)
    }

    fn add_column(&mut self, name: &str) -> Result<(), String> {
        if !name.is_empty() && self.columns.iter().any(|column| column.name == name) {
            return Err(format!("two columns are named {name:?}"));
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(format!("there are more than {MAX_COLUMNS} columns"));
        }
        let mut column = Column::new(name.into());
        (0..self.paths.len()).for_each(|_| column.push(b"", Kind::Missing));
        self.columns.push(column);
        Ok(())
    }

    fn read_text(&mut self, mut lines: Lines, header: &[String]) -> io::Result<()> {
        let is_label_first =
            !header.is_empty() && self.options.special_columns(header, &[]).is_ok_and(|(path, _)| path == 1);
        while let Some(line) = lines.next()? {
            let line = trimmed(&line);
            let cells = if is_label_first {
                line.splitn(2, u8::is_ascii_whitespace).collect()
            } else {
                split_text(line)
            };
            self.push_cells(lines.number, &cells, header, false).map_err(|why| fault(lines.number, why))?;
        }
        Ok(())
    }

    fn read_delimited(&mut self, lines: Lines, delimiter: u8, header: &[String]) -> io::Result<()> {
        let (in_record, mut record) = (lines.in_record.clone(), csv::ByteRecord::new());
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(lines);
        while reader
            .read_byte_record(&mut record)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.to_string()))?
        {
            in_record.set(0);
            let breaks = record.as_slice().trim_ascii_end().iter().filter(|&&byte| byte == b'\n').count();
            let line = reader.get_ref().number.saturating_sub(breaks as u64);
            let holds_rows = |cell: &[u8]| {
                let mut later = cell.split(|&byte| byte == b'\n').skip(1);
                later.any(|line| {
                    line.contains(&delimiter) && line.split(|&byte| byte == delimiter).any(is_file_name)
                })
            };
            if breaks > 0 && record.iter().any(holds_rows) {
                return Err(fault(
                    line,
                    "a quote is not closed, and would swallow the next rows; double it, and put its cell in quotes",
                ));
            }
            self.push_cells(line, &Vec::from_iter(&record), header, delimiter == b';')
                .map_err(|why| fault(line, why))?;
        }
        Ok(())
    }

    /// Takes a row of a table, unless it is blank, a comment or the header again.
    fn push_cells(
        &mut self,
        line: u64,
        cells: &[&[u8]],
        header: &[String],
        decimal_commas: bool,
    ) -> Result<(), String> {
        let filled = cells.iter().rposition(|cell| !trimmed(cell).is_empty()).map_or(0, |last| last + 1);
        let is_header = !header.is_empty()
            && cells[..filled].iter().map(|cell| unquoted(cell)).eq(header.iter().map(String::as_bytes));
        if filled == 0
            || is_header
            || (cells[0].starts_with(b"#")
                && (cells[0].starts_with(b"# ") || !cells.iter().any(|cell| is_file_name(cell))))
        {
            return Ok(());
        }
        if self.columns.is_empty() {
            if filled > 2 {
                return Err(format!(
                    "it has {filled} cells; add a header that names them, such as path,label,..."
                ));
            }
            if self.options.path_column.is_some() || self.options.label_column.is_some() {
                return Err("a column was chosen by name, but there is no header with that name".into());
            }
            ["path", "label"][..filled].iter().try_for_each(|name| self.add_column(name))?;
        }
        let count = self.columns.len();
        if filled > count || cells.len() < count {
            let which = if header.is_empty() { "first row" } else { "header" };
            return Err(format!(
                "it has {} cell(s), but the {which} has {count}",
                if filled > count { filled } else { cells.len() }
            ));
        }
        let typed = |&cell: &&'_ [u8]| match Kind::of(cell) {
            Kind::Text
                if decimal_commas && cell.contains(&b',') && Kind::of(&with_point(cell)) == Kind::Float =>
            {
                (Kind::Float, true)
            }
            kind => (kind, false),
        };
        let kinds = Vec::from_iter(cells[..count].iter().map(typed));
        self.columns
            .iter_mut()
            .zip(&kinds)
            .for_each(|(column, (_, has_comma))| column.has_commas |= has_comma);
        let (path, label) = self.special_columns(cells)?;
        let label =
            label.map(|at| if kinds[at].1 { with_point(cells[at]) } else { unquoted(cells[at]).to_vec() });
        self.push(
            line,
            unquoted(cells[path]),
            label.as_deref(),
            cells.iter().copied().zip(kinds.iter().map(|(kind, _)| *kind)),
        )
    }

    fn read_json(&mut self, mut lines: Lines) -> io::Result<()> {
        while let Some(line) = lines.next()? {
            if !trimmed(&line).is_empty() {
                let object = serde_json::from_slice(trimmed(&line)).map_err(|error| {
                    format!(
                        "it is not one JSON object: {}",
                        error.to_string().replace("line 1 column", "column")
                    )
                });
                object
                    .and_then(|object| self.push_object(lines.number, &object))
                    .map_err(|why| fault(lines.number, why))?;
            }
        }
        Ok(())
    }

    fn push_object(&mut self, line: u64, object: &Map<String, Json>) -> Result<(), String> {
        let known = self.columns.iter().filter(|column| object.contains_key(&column.name)).count();
        for name in object.keys().filter(|_| known < object.len()) {
            if self.columns.iter().all(|column| column.name != *name) {
                self.add_column(name)?;
            }
        }
        let cell = |column: &Column| match object.get(&column.name) {
            None | Some(Json::Null) => (String::new(), Kind::Missing),
            Some(Json::String(text)) => (text.clone(), Kind::Text),
            Some(value @ Json::Array(items)) if items.iter().all(Json::is_i64) => {
                (value.to_string(), Kind::Integers)
            }
            Some(value @ Json::Array(items)) if items.iter().all(Json::is_number) => {
                (value.to_string(), Kind::Floats)
            }
            Some(value) => (value.to_string(), Kind::of(value.to_string().as_bytes())),
        };
        let (texts, kinds): (Vec<_>, Vec<_>) = self.columns.iter().map(cell).unzip();
        let cells = Vec::from_iter(texts.iter().map(String::as_bytes));
        let (path, label) = self.special_columns(&cells)?;
        if label.is_none() && known < object.len() && self.paths.len() > 0 {
            let names = Vec::from_iter(self.columns.iter().map(|column| column.name.clone()));
            if let Ok((_, Some(late))) = self.options.special_columns(&names, &cells) {
                return Err(format!("it has a {:?}, but the rows before it have none", names[late]));
            }
        }
        self.push(
            line,
            trimmed(cells[path]),
            label.map(|at| trimmed(cells[at])),
            cells.iter().copied().zip(kinds),
        )
    }

    fn special_columns(&mut self, first: &[&[u8]]) -> Result<(usize, Option<usize>), String> {
        let names = || Vec::from_iter(self.columns.iter().map(|column| column.name.clone()));
        let special = self.special.map_or_else(|| self.options.special_columns(&names(), first), Ok)?;
        Ok(*self.special.insert(special))
    }

    fn push<'c>(
        &mut self,
        line: u64,
        path: &[u8],
        label: Option<&[u8]>,
        cells: impl Iterator<Item = (&'c [u8], Kind)>,
    ) -> Result<(), String> {
        if path.is_empty() {
            return Err("its path is missing".into());
        }
        if path.contains(&b'\n') || label.is_some_and(|label| label.contains(&b'\n')) {
            return Err("a quote is not closed".into());
        }
        let has_names = self.paths.len() > 0 && is_file_name(self.paths.get(0));
        if has_names
            && !path.iter().any(|byte| b"./\\".contains(byte))
            && (float(path).is_some() || path.eq_ignore_ascii_case(b"total"))
        {
            return Err(format!("{} is not a path", quoted(path)));
        }
        label.map(|label| self.labels.push(line, label)).transpose()?;
        self.paths.push(&with_slashes(path));
        let is_special =
            |at: usize| self.special.is_some_and(|(path, label)| at == path || Some(at) == label);
        for (_, (column, (cell, kind))) in
            self.columns.iter_mut().zip(cells).enumerate().filter(|(at, _)| !is_special(*at))
        {
            column.push(cell, kind);
        }
        Ok(())
    }
}

fn with_slashes(path: &[u8]) -> Vec<u8> {
    let is_url = url_in(path).is_some();
    let mut path = path;
    while let [b'.', b'/' | b'\\', rest @ ..] = path {
        path = rest;
    }
    path.iter().map(|&byte| if byte == b'\\' && !is_url { b'/' } else { byte }).collect()
}
