//! Finds from their names which keypoints swap places in a flip, such as the left eye and the right eye.

use std::collections::HashMap;

/// The partner of a keypoint whose name has a side, when no single keypoint matches it on the other side.
pub(super) const NO_PARTNER: i64 = -1;
/// Characters of a name beyond this many are ignored.
const MAX_NAME: usize = 128;

/// The name in lower case and without separators, with the Chinese for left and right translated.
fn simplified(name: &str) -> String {
    let letters = name.chars().take(MAX_NAME).filter(|character| character.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect::<String>().replace('左', "left").replace('右', "right")
}

fn abbreviated(simplified: &str) -> String {
    simplified.replace("left", "l").replace("right", "r")
}

/// Whether a word of the name starts with "left" or "right". "upright" does not count.
fn names_a_side(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    ["left", "right"].iter().flat_map(|side| lower.match_indices(side)).any(|(at, _)| {
        let is_capital = name.as_bytes()[at].is_ascii_uppercase();
        !name[..at].ends_with(|before: char| before.is_uppercase() || (before.is_alphabetic() && !is_capital))
    })
}

/// The abbreviated names that a keypoint's partner may have. Every "left" and "right" is swapped. In a name
/// without those words, one `l` or `r` is swapped, as for `L_Eye`, `REar` and `paw_fl`.
fn mirrored(simplified: &str) -> Vec<String> {
    let exchanged = simplified.replace("left", "<").replace("right", "l").replace('<', "r");
    if exchanged != simplified {
        return vec![exchanged];
    }
    let exchange = |(at, letter)| {
        [&simplified[..at], if letter == "l" { "r" } else { "l" }, &simplified[at + 1..]].concat()
    };
    simplified.match_indices(['l', 'r']).map(exchange).collect()
}

/// For each keypoint, the index that it has after a flip. A keypoint without a side keeps its index.
pub(super) fn partners(names: &[String]) -> Box<[i64]> {
    let simplified = Vec::from_iter(names.iter().map(|name| simplified(name)));
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, name) in simplified.iter().enumerate() {
        by_name.entry(abbreviated(name)).or_default().push(at);
    }
    // Only a single candidate is accepted, so there is no need to look for more than two.
    let candidates = |name: &String| {
        Vec::from_iter(mirrored(name).iter().filter_map(|name| by_name.get(name)).flatten().copied().take(2))
    };
    let candidates = Vec::from_iter(simplified.iter().map(candidates));
    let partner = |at: usize| match candidates[at][..] {
        [other] if candidates[other] == [at] => other as i64,
        [] if !names_a_side(&names[at]) => at as i64,
        _ => NO_PARTNER,
    };
    (0..names.len()).map(partner).collect()
}
