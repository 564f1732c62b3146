//! The PNG kernels against the CPU, which the Python tests compare with Pillow.

use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use forebay::extend::Rng;
use forebay::ops::{DecodeImage, Mode};
use forebay::{Device, Result, Value};
use forebay_tests::damage::{damaged, verdict};
use forebay_tests::fixtures::{Photo, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use forebay_tests::recipes::{check, corpus_files, decode, training};
use proptest::prelude::*;

forebay_tests::trials! {
    GPUS: kernels_equal_the_cpu, long_streams_take_many_rounds, damage_gets_the_cpus_verdict,
        a_batch_may_mix_all_kinds_of_file, corpus_formats_equal_the_cpu;
}

/// A PNG to generate. Any bytes are valid after a row's filter.
#[derive(Clone, Copy, Debug)]
struct Picture {
    size: [u32; 2],
    channels: usize,
    /// The bytes are drawn from this many values, and few values make long matches.
    values: u64,
    /// zlib's level. At 0 all blocks are stored.
    level: u32,
    /// A block ends after every so many bytes. Short blocks have the fixed codes.
    block_len: usize,
    seed: u64,
}

impl Picture {
    fn new(height: u32, width: u32) -> Self {
        Self { size: [height, width], channels: 3, values: 20, level: 6, block_len: usize::MAX, seed: 1 }
    }

    fn any() -> impl Strategy<Value = Self> {
        let side = || prop_oneof![1..=5u32, 1..=60u32];
        let values = prop::sample::select(vec![1, 2, 5, 40, 256]);
        let block_len = prop_oneof![Just(usize::MAX), 800..3000usize];
        ([side(), side()], 1..=4usize, values, 0..=9u32, block_len, any::<u64>()).prop_map(
            |(size, channels, values, level, block_len, seed)| Self {
                size,
                channels,
                values,
                level,
                block_len,
                seed,
            },
        )
    }

    fn deflated(&self) -> Vec<u8> {
        let (pitch, mut rng) = (1 + self.size[1] as usize * self.channels, Rng::new(self.seed, 0, 0, 0));
        // The lesser of two draws, so that some code words are long.
        let byte = |at: usize| match at % pitch {
            0 => rng.below(5) as u8,
            _ => rng.below(self.values).min(rng.below(self.values)) as u8,
        };
        let rows = Vec::from_iter((0..self.size[0] as usize * pitch).map(byte));
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(self.level));
        for (number, block) in rows.chunks(self.block_len).enumerate() {
            if number > 0 {
                encoder.flush().unwrap();
            }
            encoder.write_all(block).unwrap();
        }
        encoder.finish().unwrap()
    }

    /// A file of this picture's shape, with right checksums around any data.
    fn with_data(&self, deflated: &[u8]) -> Vec<u8> {
        let [height, width] = self.size.map(u32::to_be_bytes);
        let header = [&width[..], &height, &[8, [0, 4, 2, 6][self.channels - 1], 0, 0, 0]].concat();
        let data = deflated.chunks(1001).map(|part| (b"IDAT", part));
        let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
        for (kind, data) in [(b"IHDR", &header[..])].into_iter().chain(data).chain([(b"IEND", &[][..])]) {
            let (mut crc, checked) = (Crc::new(), [kind, data].concat());
            crc.update(&checked);
            file.extend(
                [&(data.len() as u32).to_be_bytes()[..], &checked, &crc.sum().to_be_bytes()].concat(),
            );
        }
        file
    }

    fn encode(&self) -> Vec<u8> {
        self.with_data(&self.deflated())
    }
}

fn in_gray(file: Value) -> Result<Value> {
    file.apply(DecodeImage::default().mode(Mode::L))
}

fn with_alpha(file: Value) -> Result<Value> {
    file.apply(DecodeImage::default().mode(Mode::Rgba))
}

fn kernels_equal_the_cpu(on: &TestBackend) {
    for_all(8, prop::collection::vec(Picture::any(), 1..10), |pictures| {
        let files = Vec::from_iter(pictures.iter().map(Picture::encode));
        for recipe in [decode, training, in_gray, with_alpha] {
            assert_eq!(check(on.device(), recipe, &files), files.len() as u64);
        }
    });
}

fn long_streams_take_many_rounds(on: &TestBackend) {
    let tall = Picture::new(530, 21);
    let pictures = [
        tall,
        Picture { level: 0, ..tall },
        Picture { values: 256, ..tall },
        // One round cannot hold all that its spans make.
        Picture { values: 1, level: 9, ..Picture::new(7, 2100) },
    ];
    assert_eq!(check(on.device(), decode, &pictures.map(|picture| picture.encode())), 4);
    // A software driver leaves these to the CPU.
    let large = Picture::new(300, 400);
    let pictures = [
        large,
        Picture { values: 1, ..large },
        Picture { level: 0, ..large },
        Picture { block_len: 9, ..large },
    ];
    check(on.device(), training, &pictures.map(|picture| picture.encode()));
}

fn damage_gets_the_cpus_verdict(on: &TestBackend) {
    let limited = |file: Value| file.apply(DecodeImage::default().max_pixels(1 << 21));
    let (tested, reference) =
        (file_pipeline(on.device(), true, limited), file_pipeline(Device::Cpu, true, limited));
    let behind_checksums = Picture::any().prop_flat_map(|picture| {
        damaged(Just(picture.deflated()), b"\0\x01\x03\x05\xFF", b"\0\0\0\0")
            .prop_map(move |data| picture.with_data(&data))
    });
    let anywhere = damaged(Picture::any().prop_map(|picture| picture.encode()), b"\0\x01\xFF", b"");
    for_all(400, prop_oneof![4 => behind_checksums, 1 => anywhere].no_shrink(), |file| {
        assert_eq!(verdict(&tested, &file), verdict(&reference, &file));
    });
}

fn a_batch_may_mix_all_kinds_of_file(on: &TestBackend) {
    let (picture, photo) = (Picture::new(33, 47), Photo::new(50, 70, 3));
    // Only the kernel finds that data follows the last row.
    let too_long = picture.with_data(&Picture::new(34, 47).deflated());
    let progressive = Photo { progressive: true, ..photo };
    let files =
        [picture.encode(), progressive.encode(), too_long, photo.encode(), Picture::new(1, 1).encode()];
    for recipe in [decode, training] {
        assert_eq!(check(on.device(), recipe, &files), 4);
    }
}

fn corpus_formats_equal_the_cpu(on: &TestBackend) {
    let cpu = file_pipeline(Device::Cpu, true, decode);
    let mut files = corpus_files("formats/pngsuite");
    files.retain(|file| run_files(&cpu, &[file]).is_ok());
    assert!(check(on.device(), with_alpha, &files) >= 30);
}
