//! Draws COCO's polygons and run-length encodings, with the same pixels as pycocotools.

use std::ops::Range;

use serde_json::Value;

use super::values::{float, integer, is_blank};

/// Polygons are traced on a grid this many times finer than the pixels.
const FINE: i64 = 5;
/// The furthest that a corner may lie from the origin, in pixels.
const MAX_COORDINATE: f64 = 1e6;

/// An x and a y on the fine grid.
type Corner = [i32; 2];

pub(super) enum Segmentation {
    /// The list may be empty, which gives an empty mask.
    Polygons(Box<[Box<[Corner]>]>),
    /// The run lengths in column-major order, starting with a run of zeros, and the mask's height and width.
    Runs(Box<[u32]>, [u32; 2]),
    /// The annotation has no segmentation, as in a file that has only boxes.
    Missing,
    /// The segmentation is malformed, for this reason.
    Unusable(&'static str),
}

/// Decodes compressed run lengths. Each character holds 5 bits of a count, and a flag that another character
/// follows. From the fourth count on, the stored value is the difference from the count two places before.
fn decode_counts(text: &str) -> Option<Box<[u32]>> {
    let mut counts: Vec<u32> = Vec::new();
    for digits in text.as_bytes().split_inclusive(|digit| digit.wrapping_sub(48) & 0x20 == 0) {
        let bits = 5 * Some(digits.len()).filter(|&len| len <= 7)?;
        let raw =
            digits.iter().rev().fold(0i64, |raw, digit| raw << 5 | i64::from(digit.wrapping_sub(48) & 0x1F));
        let before = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
        counts.push(((raw << (64 - bits) >> (64 - bits)) + i64::from(before)).try_into().ok()?);
    }
    Some(counts.into())
}

fn runs(value: &Value) -> Option<Segmentation> {
    let count = |value: &Value| u32::try_from(integer(value)?).ok();
    let [height, width] = &value["size"].as_array()?[..] else { return None };
    let counts = match &value["counts"] {
        Value::String(text) => decode_counts(text)?,
        counts => counts.as_array()?.iter().map(count).collect::<Option<_>>()?,
    };
    Some(Segmentation::Runs(counts, [count(height)?, count(width)?]))
}

fn is_point(value: &Value) -> bool {
    value.as_array().is_some_and(|numbers| numbers.len() == 2)
}

/// Parses a flat list of coordinates, or a list of points.
fn polygon(value: &Value) -> Result<Box<[Corner]>, &'static str> {
    const MALFORMED: &str = "has a polygon that is not a list of finite numbers";
    let fine = |value| match float(value) {
        Some(number) if number.abs() <= MAX_COORDINATE => Ok((FINE as f64 * number + 0.5) as i32),
        Some(_) => Err("has a polygon with a corner beyond the limit of 1,000,000 pixels"),
        None => Err(MALFORMED),
    };
    let items = value.as_array().ok_or(MALFORMED)?;
    if items.iter().all(is_point) {
        return items.iter().map(|point| Ok([fine(&point[0])?, fine(&point[1])?])).collect();
    }
    let mut corners = Vec::with_capacity(items.len() / 2);
    for [x, y] in items.as_chunks().0 {
        corners.push([fine(x)?, fine(y)?]);
    }
    Ok(corners.into())
}

fn edges(corners: &[Corner]) -> impl Iterator<Item = [[i64; 2]; 2]> {
    let ends = corners.iter().zip(corners.iter().cycle().skip(1));
    ends.map(|(from, to)| [from, to].map(|corner| corner.map(i64::from)))
}

/// The columns of pixels whose centers an edge crosses. On the fine grid, the center of column `c` lies just
/// after `FINE * c + FINE / 2`.
fn columns([from, to]: [[i64; 2]; 2], width: usize) -> Range<usize> {
    let column = |x: i64| ((x + FINE / 2).max(0) as usize / FINE as usize).min(width);
    column(from[0].min(to[0]))..column(from[0].max(to[0]))
}

/// The column-major pixel offsets at which an edge switches between the outside and the inside of its
/// polygon.
///
/// pycocotools walks the whole edge in steps along its longer axis. This function computes only the steps
/// that cross the center of a column, so the parts of an edge outside the image cost no time.
fn crossings(edge @ [from, to]: [[i64; 2]; 2], [height, width]: [usize; 2]) -> impl Iterator<Item = usize> {
    let long = usize::from((from[0] - to[0]).abs() < (from[1] - to[1]).abs());
    let (first, last) = if from[long] > to[long] { (to, from) } else { (from, to) };
    let len = last[long] - first[long];
    let slope = (last[1 - long] - first[1 - long]) as f64 / len.max(1) as f64;
    // The coordinate on the shorter axis after `step` steps along the longer axis.
    let across = move |step: i64| (first[1 - long] as f64 + slope * step as f64 + 0.5) as i64;
    columns(edge, width).map(move |column| {
        let center = FINE * column as i64 + FINE / 2;
        let y = if long == 0 {
            across(center - first[0]).min(across(center - first[0] + 1))
        } else {
            // Bisect for the last step before the edge crosses the column's center.
            let (mut before, mut after) = (0, len);
            while after - before > 1 {
                let step = before.midpoint(after);
                let has_crossed = (across(step) > center) != (first[0] > center);
                (before, after) = if has_crossed { (before, step) } else { (step, after) };
            }
            first[1] + before
        };
        column * height + (y + FINE / 2).div_euclid(FINE).clamp(0, height as i64) as usize
    })
}

impl Segmentation {
    pub(super) fn parse(value: &Value) -> Self {
        let polygons = match value.as_array() {
            Some(items) if items.is_empty() => Ok([].into()),
            _ if is_blank(value) => return Self::Missing,
            // One polygon, without the list around it.
            Some(items) if !items[0].is_array() || items.iter().all(is_point) => {
                polygon(value).map(|corners| [corners].into())
            }
            Some(polygons) => polygons.iter().map(polygon).collect(),
            None => {
                let why = "has a segmentation that is neither polygons nor sound counts with a size";
                return runs(value).unwrap_or(Self::Unusable(why));
            }
        };
        polygons.map_or_else(Self::Unusable, Self::Polygons)
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Missing) || matches!(self, Self::Polygons(polygons) if polygons.is_empty())
    }

    /// Checks that the segmentation can be drawn at `size`. Returns how often its edges cross a column.
    pub(super) fn check(&self, size @ [height, width]: [usize; 2]) -> Result<usize, String> {
        match self {
            Self::Polygons(polygons) => Ok(polygons
                .iter()
                .flat_map(|corners| edges(corners))
                .map(|edge| columns(edge, width).len())
                .sum()),
            Self::Runs(_, own) if own.map(|side| side as usize) != size => {
                Err(format!("has a mask of {own:?} pixels, but its image has {size:?} (height, width)"))
            }
            Self::Runs(counts, _) => match counts.iter().map(|&count| count as usize).sum::<usize>() {
                sum if sum == height * width => Ok(0),
                sum => Err(format!("has a mask of {size:?} pixels whose counts add up to {sum}")),
            },
            Self::Missing => {
                Err("has no segmentation; give it one, or [] for an empty mask, or do not use masks".into())
            }
            Self::Unusable(why) => Err((*why).into()),
        }
    }

    /// Sets the covered pixels of a row-major `mask` to 1. `size` must have passed [`Self::check`].
    pub(super) fn draw(&self, size @ [height, width]: [usize; 2], mask: &mut [u8]) {
        let mut runs = Vec::new();
        let mut add = |switches: &[usize]| {
            runs.extend(
                switches.chunks(2).map(|run| [run[0], run.get(1).copied().unwrap_or(height * width)]),
            );
        };
        match self {
            Self::Polygons(polygons) => {
                for corners in polygons {
                    let mut switches = Vec::from_iter(edges(corners).flat_map(|edge| crossings(edge, size)));
                    switches.sort_unstable();
                    add(&switches);
                }
            }
            Self::Runs(counts, _) => {
                let mut ends = Vec::from_iter(counts.iter().map(|&count| count as usize));
                (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
                add(&ends);
            }
            Self::Missing | Self::Unusable(_) => {}
        }
        // With the runs sorted, each pixel is set once, however many polygons cover it.
        runs.sort_unstable();
        let mut done = 0;
        for [start, end] in runs {
            let start = start.max(done);
            let (mut y, mut x) = (start % height, start / height);
            for _ in start..end {
                mask[y * width + x] = 1;
                (y, x) = if y + 1 == height { (0, x + 1) } else { (y + 1, x) };
            }
            done = done.max(end);
        }
    }
}
