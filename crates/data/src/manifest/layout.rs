//! Works out from a manifest's first lines how its cells are parted, and where its rows begin.

use std::io;

use super::FileListOptions;
use super::lines::fault;
use crate::listing::{EXTENSIONS, has_extension};
use crate::storage::url_in;
use crate::strings::quoted;
use crate::text::{float, trimmed};

const DELIMITERS: [u8; 4] = *b"\t,;|";

/// The names of the two special columns, in lower case and without spaces and underscores. The first
/// wins over the others.
const PATH_NAMES: &[&str] = &[
    "path",
    "file",
    "filename",
    "filepath",
    "fname",
    "image",
    "imagepath",
    "imagefile",
    "imagename",
    "img",
    "imgpath",
    "imgname",
    "url",
    "imageurl",
];
const LABEL_NAMES: &[&str] = &[
    "label",
    "labels",
    "labelid",
    "class",
    "classid",
    "classidx",
    "classindex",
    "classname",
    "target",
    "category",
    "categoryid",
];

pub(super) enum Layout {
    JsonLines,
    /// With the names of its columns, if it has a header.
    Table {
        delimiter: Option<u8>,
        header: Option<Vec<String>>,
    },
}

pub(super) fn is_file_name(cell: &[u8]) -> bool {
    let name = unquoted(cell).split(|&byte| byte == b'?').next().unwrap_or_default();
    url_in(name).is_some()
        || has_extension(name, EXTENSIONS)
        || has_extension(name, &["gif", "jfif", "pnm", "pbm", "avif", "heic", "npy"])
}

/// One word with a folder or an extension, whatever that is.
fn is_like_path(cell: &[u8]) -> bool {
    let inner = cell.split_last().map_or(cell, |(_, inner)| inner);
    !cell.contains(&b' ')
        && cell.iter().any(u8::is_ascii_alphabetic)
        && inner.iter().any(|byte| b"./\\".contains(byte))
}

/// Without spaces and one pair of quotes around it.
pub(super) fn unquoted(cell: &[u8]) -> &[u8] {
    match trimmed(cell) {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => trimmed(inner),
        cell => cell,
    }
}

/// Also the fence that text copied from Markdown has.
pub(super) fn is_comment(line: &[u8]) -> bool {
    [&b"#"[..], b"// ", b"```"].iter().any(|start| line.starts_with(start))
}

/// Where each file name in a line ends.
fn name_ends(line: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    let ends_word =
        |&end: &usize| line.get(end).is_none_or(|byte| DELIMITERS.contains(byte) || *byte == b' ');
    (1..=line.len()).filter(ends_word).filter(|&end| line[end - 1] != b' ').filter(|&end| {
        let word = line[..end].strip_suffix(b"\"").or(line[..end].strip_suffix(b"'")).unwrap_or(&line[..end]);
        let word = word.rsplit(|byte| DELIMITERS.contains(byte) || *byte == b' ').next().unwrap_or_default();
        is_file_name(word)
    })
}

/// A line of plain text as a path, and perhaps a label. Either may have spaces in it.
pub(super) fn split_text(line: &[u8]) -> Vec<&[u8]> {
    let line = trimmed(line);
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t');
    let after_name = name_ends(line).rfind(|&end| line.get(end).is_none_or(is_space));
    let quote =
        line.strip_prefix(b"\"").and_then(|rest| rest.iter().position(|&byte| byte == b'"')).map(|at| at + 2);
    let (path, label) =
        line.split_at(quote.or(after_name).or(line.iter().rposition(is_space)).unwrap_or(line.len()));
    if trimmed(label).is_empty() { vec![path] } else { vec![path, label] }
}

/// The cells of one line, without the empty ones at its end. With no delimiter, its words.
fn cells(line: &[u8], delimiter: Option<u8>) -> Vec<Vec<u8>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter.unwrap_or(b' ')).from_reader(line);
    let record = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    let mut cells = Vec::from_iter(
        record
            .iter()
            .map(|cell| unquoted(cell).to_vec())
            .filter(|cell| delimiter.is_some() || !cell.is_empty()),
    );
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}

fn names(cells: &[Vec<u8>]) -> Vec<String> {
    let name = |(at, cell): (usize, &Vec<u8>)| {
        String::from_utf8_lossy(if at == 0 { trimmed(cell.strip_prefix(b"#").unwrap_or(cell)) } else { cell })
            .into_owned()
    };
    cells.iter().enumerate().map(name).collect()
}

/// The columns that may be the chosen one, or without a choice, one of the usual `known`.
fn candidates(header: &[String], chosen: Option<&str>, known: &[&str]) -> Vec<usize> {
    let plain = |name: &str| name.to_lowercase().replace(['_', ' ', '-'], "");
    let matching = |wanted: &[&str]| {
        Vec::from_iter((0..header.len()).filter(|&at| wanted.contains(&&plain(&header[at])[..])))
    };
    match chosen {
        Some(chosen) => header
            .iter()
            .position(|name| name == chosen)
            .map_or_else(|| matching(&[&plain(chosen)]), |at| vec![at]),
        None => {
            Some(matching(&known[..1])).filter(|best| !best.is_empty()).unwrap_or_else(|| matching(known))
        }
    }
}

impl FileListOptions {
    fn path_columns(&self, header: &[String]) -> Vec<usize> {
        candidates(header, self.path_column.as_deref(), PATH_NAMES)
    }

    fn label_columns(&self, header: &[String]) -> Vec<usize> {
        if self.unlabelled {
            Vec::new()
        } else {
            candidates(header, self.label_column.as_deref(), LABEL_NAMES)
        }
    }

    /// The column of the paths, and that of the labels if there is one. `first` is the first row.
    pub(super) fn special_columns(
        &self,
        header: &[String],
        first: &[&[u8]],
    ) -> Result<(usize, Option<usize>), String> {
        let listed =
            |columns: &[usize]| format!("{:?}", Vec::from_iter(columns.iter().map(|&at| &header[at])));
        let (named, labels) = (self.path_columns(header), self.label_columns(header));
        let all = Vec::from_iter(0..header.len());
        let by_content = |columns: &[usize]| {
            Vec::from_iter(
                columns.iter().copied().filter(|&at| first.get(at).is_some_and(|cell| is_file_name(cell))),
            )
        };
        let path = match (&named[..], &by_content(if named.is_empty() { &all } else { &named })[..]) {
            ([], _) if let Some(chosen) = &self.path_column => {
                Err(forebay_core::unknown_name("column", chosen, header.iter().map(String::as_str)))
            }
            ([path], _) | (_, [path]) => Ok(*path),
            _ => Err(format!(
                "cannot tell which of the columns {} has the paths; choose one with path_column",
                listed(&all)
            )),
        }?;
        match (&labels[..], &self.label_column) {
            ([], Some(chosen)) if !self.unlabelled => {
                Err(forebay_core::unknown_name("column", chosen, header.iter().map(String::as_str)))
            }
            ([] | [_], _) => Ok((path, labels.first().copied())),
            _ => Err(format!(
                "cannot tell which of the columns {} has the labels; choose one with label_column",
                listed(&labels)
            )),
        }
    }

    /// The line as a header, if it names the column of the paths or of the labels, and no file. Titles and
    /// comments may do so too, so it comes with how much it looks like a header.
    fn as_header(&self, line: &[u8]) -> Option<([bool; 4], Layout)> {
        let delimiter = DELIMITERS
            .into_iter()
            .filter(|delimiter| line.contains(delimiter))
            .max_by_key(|&each| cells(line, Some(each)).len());
        let header = names(&cells(line, delimiter));
        let found =
            [self.path_columns(&header), candidates(&header, self.label_column.as_deref(), LABEL_NAMES)]
                .map(|found| !found.is_empty());
        // Words such as "image list" are a title.
        let is_header = match header.len() {
            1 => found[0] && self.path_column.is_some(),
            _ if delimiter.is_some() => found.contains(&true),
            _ => found == [true; 2],
        };
        let has_only_names = !header.iter().any(|name| is_like_path(name.as_bytes()));
        let likeness = [found[0], !line.starts_with(b"#"), found[1], has_only_names];
        let delimiter = delimiter.filter(|_| header.len() > 1);
        (is_header && name_ends(line).next().is_none())
            .then_some((likeness, Layout::Table { delimiter, header: Some(header) }))
    }

    /// The layout, and how many of the `lines` come before the first row. `exists` tells whether a path is a file.
    pub(super) fn layout(
        &self,
        lines: &[Vec<u8>],
        exists: impl Fn(&[u8]) -> bool,
    ) -> io::Result<(Layout, usize)> {
        let is_blank =
            |line: &[u8]| trimmed(line).iter().all(|byte| DELIMITERS.contains(byte) || b" \"".contains(byte));
        let filled =
            Vec::from_iter(lines.iter().map(Vec::as_slice).enumerate().filter(|(_, line)| !is_blank(line)));
        let uncommented = || filled.iter().filter(|(_, line)| !is_comment(line));
        let Some(&(first_at, first)) = uncommented().next() else {
            return Ok((Layout::Table { delimiter: None, header: None }, 0));
        };
        let opening =
            Vec::from_iter(trimmed(first).iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(2));
        match opening[..] {
            [b'{', b'"' | b'}'] | [b'{'] => return Ok((Layout::JsonLines, first_at)),
            [b'[', b'{' | b'"' | b'['] | [b'['] => {
                return Err(fault(
                    first_at as u64 + 1,
                    "this is a JSON array; write one object on each line instead",
                ));
            }
            _ => {}
        }

        let leading = |line: &'_ [u8]| {
            unquoted(line.split(|byte| DELIMITERS.contains(byte)).next().unwrap_or_default()).to_vec()
        };
        let is_row = |line: &[u8]| {
            name_ends(line).next().is_some()
                || is_like_path(&leading(line))
                || is_like_path(unquoted(split_text(line)[0]))
                || exists(&leading(line))
                || exists(unquoted(split_text(line)[0]))
        };
        // A title may mention a file, but not in a cell of its own as a row does.
        let is_sure_row = |line: &[u8]| {
            line.split(|byte| DELIMITERS.contains(byte))
                .any(|cell| is_file_name(cell) && !trimmed(cell).contains(&b' '))
        };
        let before_rows = filled.iter().take_while(|(_, line)| line.starts_with(b"#") || !is_sure_row(line));
        let headers = before_rows.filter_map(|&(at, line)| Some((self.as_header(line)?, at)));
        if let Some(((_, layout), at)) = headers.min_by_key(|((likeness, _), _)| std::cmp::Reverse(*likeness))
        {
            return Ok((layout, at + 1));
        }
        let &(at, row) = uncommented().find(|(_, line)| is_row(line)).unwrap_or(&(first_at, first));
        let delimiter = delimiter_of(row, &exists).map_err(|why| fault(at as u64 + 1, why))?;
        if let Some(&(above_at, above)) = filled.iter().rfind(|(other, _)| *other < at)
            && delimiter.is_some()
            && cells(row, delimiter).len() > 1
            && cells(above, delimiter).len() >= cells(row, delimiter).len()
            && !above.starts_with(b"#")
        {
            let why = format!(
                "cannot tell whether {} is a header; name its columns path and label, or give path_column",
                quoted(above)
            );
            return Err(fault(above_at as u64 + 1, why));
        }
        Ok((Layout::Table { delimiter, header: None }, at))
    }
}

/// What follows the path in a row that has no header above it. `None` is spaces, or nothing.
fn delimiter_of(row: &[u8], exists: impl Fn(&[u8]) -> bool) -> Result<Option<u8>, String> {
    let row = row.trim_ascii_start();
    let delimiter = |byte: &u8| DELIMITERS.contains(byte);
    let Some(end) = name_ends(row).next() else {
        return Ok(row.iter().copied().find(delimiter).filter(|_| !exists(unquoted(row))));
    };
    let after = row[end..].iter().copied().find(|&byte| byte != b' ').filter(delimiter);
    let first = row.split(|byte| delimiter(byte) || *byte == b' ').next().filter(|first| first.len() < end);
    let is_preceded = first.is_some_and(|first| float(first).is_some() || delimiter(&row[first.len()]))
        && !row.starts_with(b"\"");
    if is_preceded && !exists(unquoted(&row[..end])) {
        return Err(format!(
            "cannot tell where the path in {} starts; put it first, or add a header such as label,path",
            quoted(row)
        ));
    }
    Ok(after)
}
