//! Splits a PNG file into its chunks.

use std::borrow::Cow;

const SIGNATURE_LEN: usize = 8;
/// The whole chunk that ends a file.
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xAE\x42\x60\x82";

pub(super) struct Chunk<'a> {
    pub(super) kind: &'a [u8; 4],
    pub(super) data: &'a [u8],
    checksum: u32,
}

impl Chunk<'_> {
    pub(super) fn is_intact(&self) -> bool {
        let mut crc = libdeflater::Crc::new();
        crc.update(self.kind);
        crc.update(self.data);
        crc.sum() == self.checksum
    }
}

/// Each whole chunk. The library reaches a chunk after the pixels only by decoding them.
pub(super) fn chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = file.get(SIGNATURE_LEN..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (data, after) = after.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        let (checksum, after) = after.split_first_chunk()?;
        rest = after;
        Some(Chunk { kind, data, checksum: u32::from_be_bytes(*checksum) })
    })
}

/// The first run of `IDAT` chunks.
pub(super) fn data_chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    chunks(file).skip_while(|chunk| chunk.kind != b"IDAT").take_while(|chunk| chunk.kind == b"IDAT")
}

/// The library knows that the pixels have ended only by the next chunk, so a file that stops with them
/// gets its last chunk back. If pixels are missing too, the library still notices.
pub(super) fn with_end_chunk(file: &[u8]) -> Cow<'_, [u8]> {
    if chunks(file).any(|chunk| chunk.kind == b"IEND") {
        return file.into();
    }
    let whole = SIGNATURE_LEN + chunks(file).map(|chunk| END_CHUNK.len() + chunk.data.len()).sum::<usize>();
    [&file[..whole], END_CHUNK].concat().into()
}
