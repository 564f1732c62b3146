//! Infers from a manifest's first lines how its cells are separated, and where its rows begin.

use std::io;

use super::cells::{DELIMITERS, cells_of, file_name_ends, is_file_name, split_path, unquoted};
use super::{FileExists, FileListOptions, line_error};
use crate::strings::quoted;
use crate::text::{float, trim};

/// The most non-blank lines that may come before the first row.
const HEAD_LINES: usize = 200;

pub(super) enum Layout {
    JsonLines,
    Table(Table),
}

#[derive(Default)]
pub(super) struct Table {
    /// `None` means that spaces separate the cells.
    pub(super) delimiter: Option<char>,
    /// The names of the columns. Empty if there is no header.
    pub(super) header: Vec<String>,
    /// Whether a space follows each delimiter, as in `path, label`.
    pub(super) is_spaced: bool,
    /// The number of lines before the first row: titles, comments and the header.
    pub(super) skipped: usize,
}

/// A non-blank line's number and text.
type Line<'a> = (usize, &'a str);

pub(super) fn layout(text: &str, options: &FileListOptions, exists: FileExists<'_>) -> io::Result<Layout> {
    let is_blank = |line: &str| line.split(DELIMITERS).all(|cell| unquoted(cell).is_empty());
    let head = Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| !is_blank(line)).take(HEAD_LINES));
    // The two ways to read a path from the start of a line: up to a delimiter, or as plain text.
    fn leading_paths(line: &str) -> [&str; 2] {
        [line.split(DELIMITERS).next().unwrap_or_default(), split_path(line).0].map(unquoted)
    }
    let is_comment = |line: &str| {
        trim(line).starts_with('#')
            && !leading_paths(line).iter().any(|path| is_bare_file_name(path) || exists(path))
    };
    let (comments, lines): (Vec<Line<'_>>, Vec<Line<'_>>) =
        head.iter().partition(|(_, line)| is_comment(line));

    let Some(&(first_number, first)) = lines.first() else { return Ok(Layout::Table(Table::default())) };
    if opens_markup(first) {
        let why =
            "this is HTML or XML, such as a login page, and no manifest; check the URL and its credentials";
        return Err(line_error(first_number, why));
    }
    if opens_json(first, '[') {
        return Err(line_error(first_number, "this is a JSON array; write one object on each line instead"));
    }
    if opens_json(first, '{') {
        return Ok(Layout::JsonLines);
    }

    // A title may mention a file, but only a row has a file name as a whole cell.
    let certain_row = lines
        .iter()
        .find(|(_, line)| line.split(DELIMITERS).chain(leading_paths(line)).any(is_bare_file_name));
    let header = |lines: &[Line<'_>]| find_header(lines, certain_row.map(|(number, _)| *number), options);
    if let Some(table) = header(&lines).or_else(|| header(&comments)) {
        return Ok(Layout::Table(table));
    }

    let is_row = |line: &str| {
        file_name_ends(line).next().is_some()
            || leading_paths(line).iter().any(|path| is_like_path(path) || exists(path))
    };
    let at = lines.iter().position(|(_, line)| is_row(line) || opens_json(line, '{')).unwrap_or(0);
    let (number, row) = lines[at];
    if opens_json(row, '{') {
        return Ok(Layout::JsonLines);
    }
    let delimiter = delimiter_of(row, exists).map_err(|why| line_error(number, why))?;
    if let Some(&(number, above)) = lines[..at].last()
        && delimiter.is_some()
        && (2..=cells_of(above, delimiter).len()).contains(&cells_of(row, delimiter).len())
    {
        let above = quoted(above.as_bytes());
        let why = format!(
            "cannot tell whether {above} is a header; name its columns path and label, or give path_column"
        );
        return Err(line_error(number, why));
    }
    // A row looks like a title if its path has no extension and its file is missing. Refuse to skip such a
    // line.
    let (path, label) = split_path(row);
    let may_be_row = |line: &str| {
        let words = cells_of(line, None);
        options.path_columns(&words).is_empty()
            && (!is_like_path(path) && !is_file_name(path)
                || words.len() == 1 + usize::from(!label.is_empty()))
    };
    if let Some(&(number, above)) =
        lines[..at].iter().find(|(_, line)| delimiter.is_none() && may_be_row(line))
    {
        let above = quoted(above.as_bytes());
        let why = format!(
            "cannot tell whether {above} is a title or a row; write # before a title, or ./ before a path"
        );
        return Err(line_error(number, why));
    }
    Ok(Layout::Table(Table { delimiter, skipped: number - 1, ..Table::default() }))
}

/// Whether a line starts JSON with `bracket`. A title or a path may start with a bracket too, but a word
/// follows there.
fn opens_json(line: &str, bracket: char) -> bool {
    let rest = trim(line).strip_prefix(bracket).map(trim);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['"', '{', '}', '[']))
}

fn opens_markup(line: &str) -> bool {
    let line = trim(line).to_ascii_lowercase();
    ["<!", "<?xml", "<html", "<head", "<body", "<meta", "<script"].iter().any(|tag| line.starts_with(tag))
}

fn is_bare_file_name(cell: &str) -> bool {
    is_file_name(cell) && !trim(cell).contains([' ', '\t'])
}

/// Whether a cell is a single word with a folder or with any extension.
fn is_like_path(cell: &str) -> bool {
    !cell.contains(' ')
        && cell.contains(char::is_alphabetic)
        && cell.trim_end_matches('.').contains(['.', '/', '\\'])
}

/// Finds the first line that names both the path column and the label column. Failing that, takes a line that
/// names one of them: the last such line above `first_row`, or the first if no row was recognized.
fn find_header(lines: &[Line<'_>], first_row: Option<usize>, options: &FileListOptions) -> Option<Table> {
    let above = lines.iter().take_while(|(number, _)| first_row.is_none_or(|row| *number < row));
    let mut partial = None;
    for &(number, line) in above.filter(|(_, line)| file_name_ends(line).next().is_none()) {
        let line = line.strip_prefix('#').unwrap_or(line);
        let delimiters = DELIMITERS.into_iter().filter(|&delimiter| line.contains(delimiter));
        let delimiter = delimiters.max_by_key(|&delimiter| cells_of(line, Some(delimiter)).len());
        let header = cells_of(line, delimiter);
        let (has_paths, has_labels) =
            (!options.path_columns(&header).is_empty(), !options.label_columns(&header).is_empty());
        // Without a delimiter, words such as "image list" are a title and not a header.
        let is_header = match header.len() {
            1 => has_paths && options.path_column.is_some(),
            _ => delimiter.is_some() && (has_paths || has_labels),
        };
        let is_spaced = line.split(DELIMITERS).skip(1).all(|name| name.starts_with(' '));
        let table = Table { delimiter, header, is_spaced, skipped: number };
        if has_paths && has_labels {
            return Some(table);
        }
        if is_header && (partial.is_none() || first_row.is_some()) {
            partial = Some(table);
        }
    }
    partial
}

/// The delimiter that follows the path in a row without a header. `None` if spaces or nothing follow.
fn delimiter_of(row: &str, exists: FileExists<'_>) -> Result<Option<char>, String> {
    let row = row.trim_start();
    let Some(end) = file_name_ends(row).next() else {
        let first = DELIMITERS.into_iter().find(|&delimiter| row.contains(delimiter));
        return Ok(first.filter(|_| !exists(unquoted(row))));
    };
    let (path, rest) = row.split_at(end);
    let (word, after_word) = path.split_at(path.find(['\t', ',', ';', '|', ' ']).unwrap_or(0));
    let is_preceded = float(word.as_bytes()).is_some() || after_word.starts_with(DELIMITERS);
    let is_one_cell = path.starts_with('"') && path.matches('"').count() == 2 && path.ends_with('"');
    if is_preceded && !is_one_cell && !exists(unquoted(path)) {
        return Err(format!(
            "cannot tell where the path in {} starts; put it first, or add a header such as label,path",
            quoted(row.as_bytes())
        ));
    }
    Ok(rest.trim_start_matches(' ').chars().next().filter(|next| DELIMITERS.contains(next)))
}
