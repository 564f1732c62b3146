//! Keypoints that change places in a mirror, such as the left eye and the right.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

const REMEDY: &str =
    "give them with as_keypoints(keypoints, pairs=[(1, 2), ...]), or pairs=[] if there are none";

/// Where a step that may mirror keypoints finds their pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pairs {
    /// The same for all objects.
    Listed(Vec<[usize; 2]>),
    /// The step's last input has a row for each object, with the index of each keypoint's partner.
    Table,
    /// The keypoints went through this operator, which may have reordered them. That is an error unless
    /// the table, which is from before it, has no pairs.
    Lost(String),
}

pub(super) fn check(pairs: &[[usize; 2]]) -> Result<(), String> {
    let mut partners = HashMap::new();
    let mut both_ways = pairs.iter().flat_map(|&[a, b]| [(a, b), (b, a)]);
    match both_ways.find(|&(one, other)| *partners.entry(one).or_insert(other) != other) {
        Some((one, _)) => Err(format!("keypoint {one} is in two pairs")),
        None => Ok(()),
    }
}

pub(super) fn lost(operator: &str) -> String {
    format!(
        "it cannot tell which keypoints are left and right pairs after {operator}; flip before that, or {REMEDY}"
    )
}

impl Pairs {
    pub(super) fn has_table(&self) -> bool {
        !matches!(self, Self::Listed(_))
    }

    /// Exchanges the pairs among one sample's keypoints, whose shape is objects x keypoints x numbers.
    /// The table comes with the length of its rows.
    pub(super) fn swap(
        &self,
        numbers: &mut [f32],
        shape: &[usize],
        (table, columns): (&[i64], usize),
    ) -> Result<(), String> {
        let [objects, count, stride] = [shape[0], shape[1], shape[2]];
        let mut swap = |object: usize, [a, b]: [usize; 2]| {
            let [a, b] = [a, b].map(|point| (object * count + point) * stride);
            (0..stride).for_each(|at| numbers.swap(a + at, b + at));
        };
        match self {
            Self::Listed(pairs) => {
                let pairs = BTreeSet::from_iter(pairs.iter().map(|&[a, b]| [a.min(b), a.max(b)]));
                if let Some([_, beyond]) = pairs.iter().find(|[_, last]| *last >= count) {
                    return Err(format!(
                        "the pairs name keypoint {beyond}, but there are {count}, counted from 0"
                    ));
                }
                (0..objects).for_each(|object| pairs.iter().for_each(|&pair| swap(object, pair)));
            }
            Self::Table if (table.len(), columns) != (objects * count, count) => {
                return Err(format!(
                    "keypoint_pairs has {} numbers for keypoints of shape {shape:?}",
                    table.len()
                ));
            }
            Self::Table => {
                for (object, partners) in table.chunks_exact(count).enumerate() {
                    for (point, &partner) in partners.iter().enumerate() {
                        if partners.get(partner as usize) != Some(&(point as i64)) {
                            return Err(format!(
                                "keypoint {point} is named for the left or the right, but has no one partner on \
                                 the other side. Mend the names of the pairs, or {REMEDY}"
                            ));
                        }
                        if point < partner as usize {
                            swap(object, [point, partner as usize]);
                        }
                    }
                }
            }
            Self::Lost(operator) => {
                if table.iter().enumerate().any(|(at, &partner)| partner != (at % columns) as i64) {
                    return Err(lost(operator));
                }
            }
        }
        Ok(())
    }
}
