//! Which keypoints change places in a mirror, by their names.

use std::collections::HashMap;

/// Stands for the partner of a keypoint that is named for a side, where the other side has none.
pub(super) const NO_PARTNER: i64 = -1;
/// The characters of a name that count.
const MAX_NAME: usize = 128;

/// In lower case and without separators.
fn plain(name: &str) -> String {
    let letters = name.chars().take(MAX_NAME).filter(|character| character.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect::<String>().replace('左', "left").replace('右', "right")
}

fn abbreviated(plain: &str) -> String {
    plain.replace("left", "l").replace("right", "r")
}

/// Whether a word of the name starts with "left" or "right", as none of "upright" does.
fn names_a_side(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    ["left", "right"].iter().flat_map(|side| lower.match_indices(side)).any(|(at, _)| {
        let is_capital = name.as_bytes()[at].is_ascii_uppercase();
        !name[..at].ends_with(|before: char| before.is_uppercase() || (before.is_alphabetic() && !is_capital))
    })
}

/// The abbreviated names that a partner may have: with every "left" and "right" exchanged, or else with
/// one `l` or `r`, as in `L_Eye`, `REar` and `paw_fl`.
fn mirrored(plain: &str) -> Vec<String> {
    let exchanged = plain.replace("left", "<").replace("right", "l").replace('<', "r");
    if exchanged != plain {
        return vec![exchanged];
    }
    let exchange =
        |(at, letter)| [&plain[..at], if letter == "l" { "r" } else { "l" }, &plain[at + 1..]].concat();
    plain.match_indices(['l', 'r']).map(exchange).collect()
}

/// For each keypoint, the index of the one that it becomes in a mirror. That is its own if it has no side.
pub(super) fn partners(names: &[String]) -> Box<[i64]> {
    let plain = Vec::from_iter(names.iter().map(|name| plain(name)));
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, name) in plain.iter().enumerate() {
        by_name.entry(abbreviated(name)).or_default().push(at);
    }
    // Two are enough to tell that there is no single one.
    let candidates = |name: &String| {
        Vec::from_iter(mirrored(name).iter().filter_map(|name| by_name.get(name)).flatten().copied().take(2))
    };
    let candidates = Vec::from_iter(plain.iter().map(candidates));
    let partner = |at: usize| match candidates[at][..] {
        [other] if candidates[other] == [at] => other as i64,
        [] if !names_a_side(&names[at]) => at as i64,
        _ => NO_PARTNER,
    };
    (0..names.len()).map(partner).collect()
}
