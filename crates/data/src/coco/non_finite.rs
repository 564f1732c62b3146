//! The `NaN` and `Infinity` that Python writes into JSON, and reads back.

use std::io::{self, Read};

#[derive(Clone, Copy)]
enum State {
    Outside,
    InString,
    AfterBackslash,
    /// The rest of a word, and the rest of its stand-in.
    InWord(&'static [u8], &'static [u8]),
}

impl State {
    /// The place of the next byte that ends this state.
    fn next_in(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Outside => memchr::memchr3(b'"', b'N', b'I', text),
            Self::InString => memchr::memchr2(b'"', b'\\', text),
            _ => (!text.is_empty()).then_some(0),
        }
    }
}

/// Turns `NaN` into an empty object, and `Infinity` into a number that no `f32` holds. Each stand-in is as
/// long as its word, so that an error's column stays true.
pub(super) struct NonFinite<R> {
    text: R,
    state: State,
}

impl<R> NonFinite<R> {
    pub(super) fn new(text: R) -> Self {
        Self { text, state: State::Outside }
    }
}

fn replace(byte: &mut u8, word: &'static [u8], stand_in: &'static [u8]) -> State {
    // Another word, such as `None`, stays a syntax error.
    *byte = if *byte == word[0] { stand_in[0] } else { b'?' };
    if word.len() > 1 { State::InWord(&word[1..], &stand_in[1..]) } else { State::Outside }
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
                (State::InWord(word, stand_in), _) => replace(byte, word, stand_in),
            };
            rest = &mut rest[at + 1..];
        }
        Ok(len)
    }
}
