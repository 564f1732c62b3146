//! Splits a PNG file into its chunks.

const SIGNATURE_LEN: usize = 8;
/// The whole chunk that ends a file.
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xAE\x42\x60\x82";

pub(super) struct Chunk<'a> {
    pub(super) kind: &'a [u8; 4],
    pub(super) data: &'a [u8],
    checksum: u32,
    /// The whole chunk, as the file has it.
    bytes: &'a [u8],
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
        let bytes = &std::mem::replace(&mut rest, after)[..END_CHUNK.len() + data.len()];
        Some(Chunk { kind, data, checksum: u32::from_be_bytes(*checksum), bytes })
    })
}

/// The first run of `IDAT` chunks.
pub(super) fn data_chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    chunks(file).skip_while(|chunk| chunk.kind != b"IDAT").take_while(|chunk| chunk.kind == b"IDAT")
}

/// The kind of a chunk that the file ends within, before its end chunk.
pub(super) fn cut_chunk(file: &[u8]) -> Option<&[u8; 4]> {
    let is_unfinished = chunks(file).all(|chunk| chunk.kind != b"IEND");
    file.get(SIGNATURE_LEN + chunks(file).map(|chunk| chunk.bytes.len()).sum::<usize>() + 4..)?
        .first_chunk()
        .filter(|_| is_unfinished)
}

/// Whether the file is without the flaws that [`mended`] mends.
pub(super) fn is_orderly(file: &[u8]) -> bool {
    let mut has_data = false;
    chunks(file)
        .find(|chunk| {
            has_data |= chunk.kind == b"IDAT";
            chunk.kind == b"IEND" || (has_data && chunk.kind == b"tRNS")
        })
        .is_some_and(|chunk| chunk.kind == b"IEND")
}

/// The file as the library needs it, if it has one of two flaws that Pillow passes over.
///
/// The library knows that the pixels have ended only by the next chunk, so a file that stops with them gets its last
/// chunk back. If pixels are missing too, the library still notices. And it ignores transparency that comes after the
/// pixels, so that moves before them.
pub(super) fn mended(file: &[u8]) -> Option<Vec<u8>> {
    if is_orderly(file) {
        return None;
    }
    let mut all = Vec::from_iter(chunks(file).take_while(|chunk| chunk.kind != b"IEND"));
    let first_data = all.iter().position(|chunk| chunk.kind == b"IDAT").unwrap_or(all.len());
    if let Some(late) = all.iter().rposition(|chunk| chunk.kind == b"tRNS").filter(|&at| at > first_data) {
        all[first_data..=late].rotate_right(1);
        let mut places = 0..;
        all.retain(|chunk| places.next() == Some(first_data) || chunk.kind != b"tRNS");
    }
    let parts =
        [&file[..SIGNATURE_LEN]].into_iter().chain(all.iter().map(|chunk| chunk.bytes)).chain([END_CHUNK]);
    Some(Vec::from_iter(parts).concat())
}
