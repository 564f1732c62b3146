//! Accepts the `NaN` and `Infinity` that Python writes into JSON, although JSON has no such values.

use std::io::{self, Read};

#[derive(Clone, Copy)]
enum State {
    Outside,
    InString,
    AfterBackslash,
    /// Inside `NaN` or `Infinity`: the bytes of the word that are still to come, and their replacements.
    InWord(&'static [u8], &'static [u8]),
}

impl State {
    /// The offset of the next byte that may change the state.
    fn next_in(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Outside => memchr::memchr3(b'"', b'N', b'I', text),
            Self::InString => memchr::memchr2(b'"', b'\\', text),
            _ => (!text.is_empty()).then_some(0),
        }
    }
}

/// A reader that turns `NaN` into an empty object, and `Infinity` into a number too large for `f32`. Each
/// replacement is as long as its word, so that the column in a parse error stays correct.
pub(super) struct NonFinite<R> {
    text: R,
    state: State,
}

impl<R> NonFinite<R> {
    pub(super) fn new(text: R) -> Self {
        Self { text, state: State::Outside }
    }
}

fn replace(byte: &mut u8, word: &'static [u8], replacement: &'static [u8]) -> State {
    // Any other word, such as `None`, must stay a syntax error.
    *byte = if *byte == word[0] { replacement[0] } else { b'?' };
    if word.len() > 1 { State::InWord(&word[1..], &replacement[1..]) } else { State::Outside }
}

impl<R: Read> Read for NonFinite<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.text.read(buffer)?;
        let mut rest = &mut buffer[..len];
        while let Some(at) = self.state.next_in(rest) {
            let byte = &mut rest[at];
            self.state = match (self.state, *byte) {
                (State::Outside, b'"') | (State::AfterBackslash, _) => State::InString,
                (State::Outside, b'N') => replace(byte, b"NaN", b"{ }"),
                (State::Outside, _) => replace(byte, b"Infinity", b"1e99    "),
                (State::InString, b'"') => State::Outside,
                (State::InString, _) => State::AfterBackslash,
                (State::InWord(word, replacement), _) => replace(byte, word, replacement),
            };
            rest = &mut rest[at + 1..];
        }
        Ok(len)
    }
}
