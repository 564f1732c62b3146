//! Damages valid files, to test parsers.

use forebay::{Error, Pipeline};
use proptest::prelude::*;

use crate::fixtures::{Sample, run_files};

#[derive(Clone, Debug)]
enum Damage {
    Set(u8),
    Flip(u8),
    Insert(Vec<u8>),
    Remove(usize),
    Truncate,
    TruncateAndEnd,
}

/// Generates files with one or two faults. `special_bytes` have a meaning in the files' format, such as
/// markers. `end` is what a valid file ends with.
pub fn damaged(
    files: impl Strategy<Value = Vec<u8>>,
    special_bytes: &'static [u8],
    end: &'static [u8],
) -> impl Strategy<Value = Vec<u8>> {
    let byte = move || prop::sample::select(special_bytes);
    let damage = prop_oneof![
        3 => byte().prop_map(Damage::Set),
        6 => (0..8u8).prop_map(Damage::Flip),
        2 => prop::collection::vec(byte(), 1..6).prop_map(Damage::Insert),
        2 => (1..200usize).prop_map(Damage::Remove),
        1 => Just(Damage::Truncate),
        1 => Just(Damage::TruncateAndEnd),
    ];
    (files, prop::collection::vec((any::<prop::sample::Index>(), damage), 1..3)).prop_map(
        move |(mut file, damages)| {
            for (at, damage) in damages {
                let at = at.index(file.len().max(1));
                match damage {
                    _ if file.is_empty() => {}
                    Damage::Set(byte) => file[at] = byte,
                    Damage::Flip(bit) => file[at] ^= 1 << bit,
                    Damage::Insert(bytes) => drop(file.splice(at..at, bytes)),
                    Damage::Remove(len) => drop(file.drain(at..(at + len).min(file.len()))),
                    Damage::Truncate => file.truncate(at),
                    Damage::TruncateAndEnd => drop(file.splice(at.., end.iter().copied())),
                }
            }
            file
        },
    )
}

/// The pixels that a [`file_pipeline`](crate::fixtures::file_pipeline) gives, or its reason for refusing
/// the file.
pub fn verdict(pipeline: &Pipeline, file: &[u8]) -> Result<Sample, String> {
    match run_files(pipeline, &[file]) {
        Ok(mut images) => Ok(images.remove(0)),
        Err(Error::Sample(error)) => Err(error.reason),
        Err(error) => panic!("not a sample error: {error}"),
    }
}
