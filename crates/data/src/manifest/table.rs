//! Reads the rows of CSV, TSV and plain text.

use std::io;

use super::cells::{for_each_row, is_file_name, split_path, unquoted, words};
use super::columns::Kind;
use super::header::{self, KeyColumns};
use super::layout::Table;
use super::line_error;
use super::rows::Rows;
use crate::storage::url_in;
use crate::strings::quoted;
use crate::text::{integer, is_missing, trim};

pub(super) fn read(text: &str, table: &Table, rows: &mut Rows<'_>) -> io::Result<()> {
    if !table.header.is_empty() {
        rows.add_columns(&table.header).map_err(|why| line_error(table.skipped, why))?;
    }
    let body = text.splitn(table.skipped + 1, '\n').nth(table.skipped).unwrap_or_default();
    let (body, first_line) = (body.trim_start_matches('\u{feff}'), table.skipped + 1);
    if let Some(delimiter) = table.delimiter {
        return for_each_row((body, first_line), delimiter, |record| {
            let unspaced = |cell| if table.is_spaced { str::trim_start(cell) } else { cell };
            read_row(rows, table, (record.line, record.text), record.cells.iter().map(unspaced).collect())
        });
    }
    for (number, line) in (first_line..).zip(body.lines()) {
        let cells = match (table.header.len(), split_path(line)) {
            (1, _) => vec![line],
            (count, (path, rest)) if rows.key_columns.path == 0 => {
                [vec![path], words(rest, count.max(2) - 1)].concat()
            }
            (count, _) => words(line, count),
        };
        read_row(rows, table, (number, line), cells).map_err(|why| line_error(number, why))?;
    }
    Ok(())
}

/// Adds a row, unless it is blank, a comment or a repeated header.
fn read_row(
    rows: &mut Rows<'_>,
    table: &Table,
    (line, text): (usize, &str),
    mut cells: Vec<&str>,
) -> Result<(), String> {
    let Some(last) = cells.iter().rposition(|cell| !trim(cell).is_empty()) else { return Ok(()) };
    if trim(cells[0]).starts_with('#') && is_comment(rows, &cells, text)? {
        return Ok(());
    }
    if rows.columns.is_empty() {
        if last >= 2 {
            return Err(format!(
                "it has {} cells; add a header that names them, such as path,label,...",
                last + 1
            ));
        }
        rows.add_columns(&["path", "label"][..=last])?;
    }
    let count = rows.columns.len();
    if last >= count || cells.len() < count {
        let which = if table.header.is_empty() { "first row" } else { "header" };
        let found = if last >= count { last + 1 } else { cells.len() };
        return Err(format!("it has {found} cell(s), but the {which} has {count}"));
    }
    let KeyColumns { path, label } = rows.key_columns;
    if !is_file_name(cells[path]) && header::repeats(&rows.names, &cells) {
        return Ok(());
    }
    cells[path] = unquoted(cells[path]);
    if let Some(at) = label {
        cells[at] = unquoted(cells[at]);
        if !rows.labels.is_given(cells[at]) {
            cells[at] = plain_label(cells[at], table.delimiter)?;
        }
    }
    let kind_of = if table.delimiter == Some(';') { Kind::with_decimal_comma } else { Kind::of };
    rows.push(line, &cells, |at| kind_of(cells[at]))
}

/// Removes a decimal comma from a whole number, as in `3,0`. Refuses a label that could be read in two ways.
fn plain_label(label: &str, delimiter: Option<char>) -> Result<&str, String> {
    let parts =
        label.split_once([',', '.', ' ', '\t']).filter(|(first, _)| integer(first.as_bytes()).is_some());
    let Some((number, _)) = parts else { return Ok(label) };
    let why = match (delimiter, &label[number.len()..]) {
        (Some(';'), ",0" | ",00") => return Ok(number),
        (Some(';'), ".000") => "may have a thousands point; write it without",
        (None, rest) if rest.starts_with([' ', '\t']) && rest.contains(char::is_alphabetic) => {
            "is more than a label; add a header that names the columns, or list such names in classes"
        }
        _ => return Ok(label),
    };
    Err(format!("{} {why}", quoted(label.as_bytes())))
}

/// Whether a row whose first cell starts with `#` is a comment. A path, a class or a caption can start with
/// `#` too.
fn is_comment(rows: &Rows<'_>, cells: &[&str], text: &str) -> Result<bool, String> {
    let (first, exists) = (trim(cells[0]), rows.exists);
    let after_hash = &first[1..];
    let is_spaced = after_hash.starts_with([' ', '\t', '#']);
    let path = cells.get(rows.key_columns.path).map_or("", |path| unquoted(path));
    let fills_columns =
        rows.key_columns.path > 0 && !is_spaced && !path.is_empty() && cells.len() == rows.columns.len();
    let has_path = is_file_name(path) || fills_columns || exists(path);
    let remedy = match (rows.key_columns.path, rows.key_columns.label) {
        _ if !has_path => return Ok(true),
        // The first cell is a path.
        (0, _) if exists(first) => return Ok(false),
        (0, _) if is_spaced || exists(after_hash) || url_in(after_hash.as_bytes()).is_some() => {
            return Ok(true);
        }
        (0, _) => "write a space after the # of a comment, or ./ before a path",
        // The first cell is a label.
        (_, Some(0)) if rows.labels.is_given(first) || is_missing(first.as_bytes()) => return Ok(false),
        (_, Some(0)) if is_spaced => return Ok(true),
        (_, Some(0)) => "write a space after the # of a comment, or list the class in classes",
        // The first cell is a row number, or text such as a caption.
        _ if text.starts_with('"') => return Ok(false),
        (_, None) => return Ok(false),
        (_, Some(_)) => "delete a comment, or put the first cell of a row in quotes",
    };
    Err(format!("cannot tell whether {} is a comment or a row; {remedy}", quoted(first.as_bytes())))
}
