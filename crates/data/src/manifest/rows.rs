//! Reads a manifest's rows into paths, labels and columns.

use std::io;

use serde_json::{Map, Value as Json};

use super::FileListOptions;
use super::columns::{Column, Kind, with_point};
use super::labels::Labels;
use super::layout::{Layout, is_comment, is_file_name, split_text, unquoted};
use super::lines::{Lines, fault};
use crate::storage::url_in;
use crate::strings::{Strings, quoted};
use crate::text::{float, integer, trimmed};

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
        let header_line = skipped.checked_sub(1).map(|at| head[at].clone()).unwrap_or_default();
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
                    Some(delimiter) => {
                        let mut later_names = header_line.split(|&byte| byte == delimiter).skip(1);
                        let is_spaced = !header.is_empty() && later_names.all(|name| name.starts_with(b" "));
                        rows.read_delimited(lines, delimiter, &header, is_spaced)?
                    }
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
        let is_path_first = self.options.special_columns(header, &[]).map_or(true, |(path, _)| path == 0);
        while let Some(line) = lines.next()? {
            let line = trimmed(&line);
            let cells = match (&split_text(line)[..], header.len()) {
                (_, count @ 2..) if !is_path_first => words(line, count),
                (&[path, rest], count @ 3..) => [vec![path], words(rest, count - 1)].concat(),
                (&[_, label], _)
                    if self.options.classes.is_none()
                        && !is_comment(line)
                        && matches!(words(label, 2)[..], [first, rest] if integer(first).is_some() && rest.iter().any(u8::is_ascii_alphabetic)) =>
                {
                    let why = format!(
                        "{} is more than a label; add a header that names the columns, or list such names in classes",
                        quoted(trimmed(label))
                    );
                    return Err(fault(lines.number, why));
                }
                (cells, _) => cells.to_vec(),
            };
            self.push_cells(lines.number, &cells, header, false).map_err(|why| fault(lines.number, why))?;
        }
        Ok(())
    }

    /// `is_spaced` says that a space belongs to each delimiter.
    fn read_delimited(
        &mut self,
        lines: Lines,
        delimiter: u8,
        header: &[String],
        is_spaced: bool,
    ) -> io::Result<()> {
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
            if reader.get_ref().has_ended || (breaks > 0 && record.iter().any(holds_rows)) {
                return Err(fault(
                    line,
                    "a quote is not closed, and would swallow the next rows; double it, and put its cell in quotes",
                ));
            }
            let cells =
                record.iter().map(|cell| cell.strip_prefix(b" ").filter(|_| is_spaced).unwrap_or(cell));
            self.push_cells(line, &Vec::from_iter(cells), header, delimiter == b';')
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
        // A caption in the first column may start as a comment does.
        let is_commented = || {
            let is_row = (is_file_name(cells[0]) && !cells[0].starts_with(b"# "))
                || (cells.len() == header.len()
                    && cells[1..].iter().any(|cell| is_file_name(cell))
                    && !is_file_name(cells[0]));
            is_comment(cells[0]) && !is_row
        };
        if filled == 0 || is_header || is_commented() {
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
            if !trimmed(&line).is_empty() && !is_comment(&line) {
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
        let mut special = [Some(path), label].into_iter().flatten().map(|at| &self.columns[at].name);
        if let Some(name) =
            special.find(|name| object.get(*name).is_some_and(|value| value.is_array() || value.is_object()))
        {
            return Err(format!(
                "its {name:?} is not one name or number; with label_column=None labels are an ordinary field"
            ));
        }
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

/// At most `count` words, the last of which is all the rest.
fn words(text: &[u8], count: usize) -> Vec<&[u8]> {
    let (mut words, mut rest) = (Vec::new(), trimmed(text));
    while words.len() + 1 < count
        && let Some(end) = rest.iter().position(u8::is_ascii_whitespace)
    {
        words.push(&rest[..end]);
        rest = trimmed(&rest[end..]);
    }
    words.push(rest);
    words
}
