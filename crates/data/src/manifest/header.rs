//! Which columns hold the paths and the labels.

use forebay_core::unknown_name;

use super::FileListOptions;
use super::cells::unquoted;

/// The usual names of the two columns, as [`simplified`] returns them. The first name in each list is preferred.
const PATH_NAMES: &str =
    "path file filename filepath fname image imagepath imagefile imagename img imgpath imgname url imageurl";
/// These count only where no column has one of those: a table of images may name the video that each comes
/// from.
const VIDEO_NAMES: &str = "video videopath videofile videoname videourl";
const LABEL_NAMES: &str =
    "label labels labelid class classid classidx classindex classname target category categoryid";

/// A column's name in lower case, without underscores, spaces and hyphens.
fn simplified(name: &str) -> String {
    name.to_lowercase().replace(['_', ' ', '-'], "")
}

fn is_among(name: &str, usual: &str) -> bool {
    let name = simplified(name);
    usual.split(' ').any(|other| other == name)
}

/// The columns that match the name that the user has `chosen`, or without a choice, a `usual` name. An exact
/// match hides looser ones.
fn candidates(header: &[String], chosen: Option<&str>, usual: &str) -> Vec<usize> {
    let matching = |is_match: &dyn Fn(&str) -> bool| {
        Some(Vec::from_iter((0..header.len()).filter(|&at| is_match(&header[at]))))
            .filter(|all| !all.is_empty())
    };
    let best = chosen.or(usual.split(' ').next()).unwrap_or_default();
    matching(&|name| name == best)
        .or_else(|| matching(&|name| simplified(name) == simplified(best)))
        .or_else(|| matching(&|name| chosen.is_none() && is_among(name, usual)))
        .unwrap_or_default()
}

/// Whether a row repeats the header, as happens where two manifests were concatenated.
pub(super) fn repeats(header: &[String], cells: &[&str]) -> bool {
    let is_same = |(name, cell): (&String, &&str)| {
        let cell = unquoted(cell);
        simplified(name) == simplified(cell)
            || [PATH_NAMES, LABEL_NAMES].iter().any(|usual| is_among(name, usual) && is_among(cell, usual))
    };
    cells.len() >= header.len() && header.iter().zip(cells).all(is_same)
}

/// The indices of the path column and the label column.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyColumns {
    pub(super) path: usize,
    pub(super) label: Option<usize>,
}

impl KeyColumns {
    pub(super) fn contains(self, column: usize) -> bool {
        column == self.path || Some(column) == self.label
    }
}

impl FileListOptions {
    pub(super) fn path_columns(&self, header: &[String]) -> Vec<usize> {
        let found = |usual| candidates(header, self.path_column.as_deref(), usual);
        Some(found(PATH_NAMES)).filter(|columns| !columns.is_empty()).unwrap_or_else(|| found(VIDEO_NAMES))
    }

    pub(super) fn label_columns(&self, header: &[String]) -> Vec<usize> {
        candidates(header, self.label_column.as_deref(), LABEL_NAMES)
    }

    pub(super) fn key_columns(&self, header: &[String]) -> Result<KeyColumns, String> {
        let unclear = |what: &str| {
            format!(
                "cannot tell which of the columns {header:?} has the {what}s; choose one with {what}_column"
            )
        };
        let only = |columns: Vec<usize>, chosen: &Option<String>, what: &str| match (&columns[..], chosen) {
            ([], Some(chosen)) => Err(unknown_name("column", chosen, header.iter().map(String::as_str))),
            ([] | [_], _) => Ok(columns.first().copied()),
            _ => Err(unclear(what)),
        };
        let path =
            only(self.path_columns(header), &self.path_column, "path")?.ok_or_else(|| unclear("path"))?;
        let label = if self.unlabelled {
            None
        } else {
            only(self.label_columns(header), &self.label_column, "label")?
        };
        Ok(KeyColumns { path, label })
    }
}
