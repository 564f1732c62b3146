//! Splits a manifest's text into rows of cells.

use std::io;

use super::line_error;
use crate::listing::{IMAGES, VIDEOS, has_extension};
use crate::storage::url_in;
use crate::text::trim;

pub(super) const DELIMITERS: [char; 4] = ['\t', ',', ';', '|'];

/// The cell without surrounding spaces and one pair of quotes.
pub(super) fn unquoted(cell: &str) -> &str {
    let cell = trim(cell);
    let inside = |quote: char| cell.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(cell, trim)
}

fn without_query(cell: &str) -> &[u8] {
    unquoted(cell).split('?').next().unwrap_or_default().as_bytes()
}

fn is_url_or_image(cell: &str) -> bool {
    let name = without_query(cell);
    url_in(name).is_some()
        || has_extension(name, IMAGES.extensions)
        || has_extension(name, &["gif", "jfif", "pnm", "pbm", "avif", "heic", "npy"])
}

/// Whether a cell is a URL, or has the extension of an image or a video.
pub(super) fn is_file_name(cell: &str) -> bool {
    is_url_or_image(cell) || has_extension(without_query(cell), VIDEOS.extensions)
}

/// The end offset of each word that is a file name. Spaces and delimiters both separate words. Beside an
/// image's name, a video's is a label: that of the video which the image is a frame of.
pub(super) fn file_name_ends(line: &str) -> impl Iterator<Item = usize> {
    let ends = move |is_name: fn(&str) -> bool| {
        let mut start = 0;
        line.split(['\t', ',', ';', '|', ' ']).filter_map(move |word| {
            let end = start + word.len();
            start = end + 1;
            is_name(word.trim_end_matches(['"', '\''])).then_some(end)
        })
    };
    let mut images = ends(is_url_or_image).peekable();
    let videos = images.peek().is_none().then(|| ends(is_file_name));
    images.chain(videos.into_iter().flatten())
}

/// Splits a line of plain text into a path and the rest. Both may contain spaces.
pub(super) fn split_path(line: &str) -> (&str, &str) {
    let line = trim(line);
    let after_quote = line.strip_prefix('"').and_then(|rest| rest.find('"')).map(|at| at + 2);
    let ends_word = |&end: &usize| end == line.len() || line[end..].starts_with([' ', '\t']);
    let end = after_quote.or_else(|| file_name_ends(line).filter(ends_word).last());
    let (path, rest) = line.split_at(end.or_else(|| line.rfind([' ', '\t'])).unwrap_or(line.len()));
    (path, trim(rest))
}

/// Splits `text` into at most `count` words. The last word holds all remaining text.
pub(super) fn words(text: &str, count: usize) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), trim(text));
    while words.len() + 1 < count
        && let Some((word, after)) = rest.split_once([' ', '\t'])
    {
        words.push(word);
        rest = trim(after);
    }
    words.extend(Some(rest).filter(|rest| !rest.is_empty()));
    words
}

/// One row of delimited text.
pub(super) struct Record<'a> {
    /// The number of the row's first line.
    pub(super) line: usize,
    /// The row exactly as the file has it.
    pub(super) text: &'a str,
    pub(super) cells: &'a csv::StringRecord,
}

impl Record<'_> {
    /// Whether a cell starts with a quote that does not enclose the whole cell. The CSV parser accepts such a
    /// cell, but then drops the quotes or runs on through later rows.
    fn has_stray_quote(&self) -> bool {
        let mut rest = self.text;
        rest.contains('"')
            && self.cells.iter().any(|cell| {
                let mut len = cell.len();
                if let Some(after_quote) = rest.strip_prefix('"') {
                    let escaped = cell.replace('"', "\"\"");
                    let inside = after_quote.get(..=escaped.len()).map(|field| field.trim_end_matches(' '));
                    let inside = inside.and_then(|field| field.strip_suffix('"'));
                    if inside.map(str::trim_end) != Some(escaped.trim_end()) {
                        return true;
                    }
                    len = escaped.len() + 2;
                }
                rest = rest.get(len + 1..).unwrap_or_default();
                false
            })
    }

    /// Whether a quoted cell continues over lines that look like rows of their own.
    fn swallows_rows(&self, delimiter: char) -> bool {
        let is_row = |line: &str| {
            line.contains(delimiter) && (delimiter == '\t' || line.split(delimiter).any(is_file_name))
        };
        self.text.contains('\n') && self.cells.iter().any(|cell| cell.lines().skip(1).any(is_row))
    }
}

/// Calls `visit` with each record. `first_line` is the line number at which `text` starts.
fn for_each_record(
    (text, first_line): (&str, usize),
    delimiter: char,
    quoting: bool,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), String>,
) -> io::Result<()> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter as u8)
        .quoting(quoting)
        .from_reader(text.as_bytes());
    let (mut cells, mut start) = (csv::StringRecord::new(), reader.position().clone());
    while reader.read_record(&mut cells)? {
        let end = reader.position().clone();
        let consumed = &text[start.byte() as usize..end.byte() as usize];
        let blank_lines = consumed.len() - consumed.trim_start_matches('\n').len();
        let line = first_line + start.line() as usize - 1 + blank_lines;
        visit(&Record { line, text: consumed.trim_matches('\n'), cells: &cells })
            .map_err(|why| line_error(line, why))?;
        start = end;
    }
    Ok(())
}

/// Calls `visit` with each row of delimited text. Refuses quotes that would make text or rows disappear.
///
/// Some TSV files quote cells as CSV does, and in others a quote is ordinary text. A file is read with
/// quoting if it is valid that way.
pub(super) fn for_each_row(
    body: (&str, usize),
    delimiter: char,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), String>,
) -> io::Result<()> {
    let check_quotes = |record: &Record<'_>| {
        let is_short_comment = record.text.starts_with("# ") && !record.text.contains('\n');
        if record.has_stray_quote() && !is_short_comment { Err(UNCLOSED_QUOTE.to_owned()) } else { Ok(()) }
    };
    let quoting = delimiter != '\t'
        || (body.0.contains('"') && for_each_record(body, delimiter, true, check_quotes).is_ok());
    for_each_record(body, delimiter, quoting, |record| {
        if quoting {
            check_quotes(record)?;
        }
        if record.swallows_rows(delimiter) { Err(UNCLOSED_QUOTE.to_owned()) } else { visit(record) }
    })
}

const UNCLOSED_QUOTE: &str =
    "a quote is not closed where its cell ends; double each quote that is text, and put that cell in quotes";

/// The cells of one line, without trailing empty ones. Without a delimiter, the line is split into words.
pub(super) fn cells_of(line: &str, delimiter: Option<char>) -> Vec<String> {
    let mut cells = Vec::new();
    let _ = for_each_record((line, 1), delimiter.unwrap_or(' '), true, |record| {
        let kept = record.cells.iter().map(unquoted).filter(|cell| delimiter.is_some() || !cell.is_empty());
        cells.extend(kept.take(super::MAX_COLUMNS + 1).map(str::to_owned));
        Ok(())
    });
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}
