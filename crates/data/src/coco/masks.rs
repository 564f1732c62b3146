//! COCO's polygons and run lengths as masks, with the pixels that pycocotools gives.

use serde::Deserialize;

/// Polygons are traced on a grid this many times finer than the pixels.
const FINE: i64 = 5;
/// The furthest that a corner may lie from the origin, in pixels. It bounds the time to trace an edge.
const MAX_COORDINATE: f64 = 1e6;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a segmentation: a list of polygons, or counts and a size")]
enum Stored {
    Polygons(Vec<Vec<f64>>),
    Counts { counts: Vec<u32>, size: [usize; 2] },
    Packed { counts: String, size: [usize; 2] },
}

#[derive(Deserialize)]
#[serde(try_from = "Stored")]
pub(super) enum Segmentation {
    /// Their corners (x, y) on the fine grid.
    Polygons(Box<[Box<[[i32; 2]]>]>),
    /// The lengths of runs down the columns, of zeros first, and the height and width.
    Runs(Box<[u32]>, [usize; 2]),
}

/// Each count takes characters of 5 bits and a flag for more. From the fourth on it is a difference from
/// the count two before.
fn unpacked(text: &str) -> Option<Vec<u32>> {
    let mut counts: Vec<u32> = Vec::new();
    for digits in text.as_bytes().split_inclusive(|digit| digit.wrapping_sub(48) & 0x20 == 0) {
        let bits = 5 * Some(digits.len()).filter(|&len| len <= 7)?;
        let raw =
            digits.iter().rev().fold(0i64, |raw, digit| raw << 5 | i64::from(digit.wrapping_sub(48) & 0x1F));
        let before = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
        counts.push(((raw << (64 - bits) >> (64 - bits)) + i64::from(before)).try_into().ok()?);
    }
    Some(counts)
}

impl TryFrom<Stored> for Segmentation {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        match stored {
            Stored::Polygons(polygons)
                if polygons.iter().flatten().any(|value| value.abs() > MAX_COORDINATE) =>
            {
                Err("a polygon has a corner more than a million pixels away")
            }
            Stored::Polygons(polygons) => {
                let corner = |pair: &[f64; 2]| pair.map(|value| (FINE as f64 * value + 0.5) as i32);
                Ok(Self::Polygons(
                    polygons.iter().map(|values| values.as_chunks().0.iter().map(corner).collect()).collect(),
                ))
            }
            Stored::Counts { counts, size } => Ok(Self::Runs(counts.into(), size)),
            Stored::Packed { counts, size } => {
                Ok(Self::Runs(unpacked(&counts).ok_or("a mask's counts are damaged")?.into(), size))
            }
        }
    }
}

/// The places, counted down the columns, where a polygon's outline switches between outside and inside.
fn crossings(corners: &[[i32; 2]], [height, width]: [usize; 2]) -> Vec<usize> {
    let edge = |(from, to): (&[i32; 2], &[i32; 2])| {
        let [from, to] = [from, to].map(|corner| corner.map(i64::from));
        let long = usize::from((from[0] - to[0]).abs() < (from[1] - to[1]).abs());
        let (len, is_reversed) = ((from[long] - to[long]).abs(), from[long] > to[long]);
        let (first, last) = if is_reversed { (to, from) } else { (from, to) };
        let slope = (last[1 - long] - first[1 - long]) as f64 / len.max(1) as f64;
        (0..=len).map(move |step| {
            let step = if is_reversed { len - step } else { step };
            let (along, aside) =
                (first[long] + step, (first[1 - long] as f64 + slope * step as f64 + 0.5) as i64);
            if long == 0 { [along, aside] } else { [aside, along] }
        })
    };
    let (mut outline, mut places) =
        (corners.iter().zip(corners.iter().cycle().skip(1)).flat_map(edge), Vec::new());
    let Some(mut before) = outline.next() else { return places };
    for point in outline {
        // The outline crosses the middle of a column of pixels.
        let x = if point[0] < before[0] { point[0] } else { point[0] - 1 } - FINE / 2;
        if point[0] != before[0] && x % FINE == 0 && (0..width as i64).contains(&(x / FINE)) {
            let y = (point[1].min(before[1]) - FINE / 2 + FINE - 1).div_euclid(FINE).clamp(0, height as i64);
            places.push((x / FINE) as usize * height + y as usize);
        }
        before = point;
    }
    places.sort_unstable();
    places
}

impl Segmentation {
    /// Sets its pixels to 1 in a mask of `size`, which is stored by rows.
    pub(super) fn draw(&self, size @ [height, width]: [usize; 2], mask: &mut [u8]) -> Result<(), String> {
        let mut fill = |switches: &[usize]| {
            for run in switches.chunks(2) {
                let (mut y, mut x) = (run[0] % height, run[0] / height);
                for _ in run[0]..run.get(1).copied().unwrap_or(height * width) {
                    mask[y * width + x] = 1;
                    (y, x) = if y + 1 == height { (0, x + 1) } else { (y + 1, x) };
                }
            }
        };
        match self {
            Self::Polygons(polygons) => polygons.iter().for_each(|corners| fill(&crossings(corners, size))),
            Self::Runs(counts, own) => {
                let mut ends = Vec::from_iter(counts.iter().map(|&count| count as usize));
                (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
                if *own != size || ends.last() != Some(&(height * width)) {
                    return Err(format!(
                        "a mask has {} pixels as {own:?}, but its image has {size:?}",
                        ends.last().unwrap_or(&0)
                    ));
                }
                fill(&ends);
            }
        }
        Ok(())
    }
}
