//! A new level for each channel and old level, as in Pillow's `point`.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};

/// A word for each old level, whose bytes are the new levels of the four channels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lookup(Arc<[u32]>);

impl Lookup {
    fn new(new_level: impl Fn(usize, u8) -> u8) -> Self {
        let word = |level| u32::from_le_bytes([0, 1, 2, 3].map(|channel| new_level(channel, level)));
        Self((0..=255).map(word).collect())
    }

    /// Changes each color channel by `new_level(channel, level)`, and leaves alpha as it is.
    pub(crate) fn per_color(new_level: impl Fn(usize, u8) -> u8) -> Self {
        Self::new(|channel, level| if channel < 3 { new_level(channel, level) } else { level })
    }

    /// Pillow's `blend` of the image with a plain gray of level `base`. It computes in `f32` and truncates.
    pub(crate) fn blend(base: u8, factor: f64) -> Self {
        Self::per_color(|_, level| {
            (f32::from(base) + factor as f32 * (f32::from(level) - f32::from(base))) as u8
        })
    }

    pub(crate) fn get(&self, channel: usize, level: u8) -> u8 {
        self.0[usize::from(level)].to_le_bytes()[channel]
    }

    /// The lookup that does this one and then `next`.
    pub(crate) fn then(&self, next: &Self) -> Self {
        Self::new(|channel, level| next.get(channel, self.get(channel, level)))
    }

    pub(super) fn words(&self) -> &[u32] {
        &self.0
    }
}

/// From the hexadecimal form of 256 bytes for each channel. Further channels stay as they are.
impl<'de> Deserialize<'de> for Lookup {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = hex::deserialize(deserializer)?;
        let (tables @ ([_] | [_, _, _] | [_, _, _, _]), []) = bytes.as_chunks::<256>() else {
            return Err(de::Error::invalid_length(bytes.len(), &"256 levels for each of 1, 3 or 4 channels"));
        };
        Ok(Self::new(|channel, level| tables.get(channel).map_or(level, |table| table[usize::from(level)])))
    }
}
