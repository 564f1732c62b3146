//! The JPEG decoder. The Python tests compare the CPU with Pillow; these compare it with another
//! decoder, and every backend with the CPU.

use forebay::ops::{CenterCrop, DecodeImage};
use forebay::{Device, Error, Value};
use forebay_tests::checker::Settings;
use forebay_tests::damage::{damaged, verdict};
use forebay_tests::fixtures::{Photo, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use forebay_tests::recipes::{check, decode, read_all, training, validation};
use proptest::prelude::*;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

forebay_tests::trials! {
    CPU: corpus_photos_equal_the_library_decoder;
    ALL: damage_gets_the_same_verdict_whatever_the_crop, ordinary_oddities_decode, bad_files_are_explained,
        the_first_bad_file_is_reported_whichever_is_decoded_first;
    GPUS: kernels_equal_the_cpu, large_and_flat_images_span_many_tiles, other_files_fall_back_within_the_batch,
        a_twelve_megapixel_photo_is_decoded_by_the_kernels, corpus_recipes_equal_the_cpu, corpus_formats_equal_the_cpu,
        any_script_of_scans_is_decoded_by_the_kernels, damaged_scripts_get_the_cpus_verdict;
    CHECKER: small_bindings_split_the_batch, only_a_file_that_would_hold_the_batch_up_goes_to_the_cpu;
}

/// Files of several scans, with refinements, which [`Photo`] cannot write.
const SCRIPTS: [&[u8]; 6] = [
    include_bytes!("../python/scans/libjpeg.jpg"),
    include_bytes!("../python/scans/mozjpeg.jpg"),
    include_bytes!("../python/scans/sequential_in_two_scans.jpg"),
    include_bytes!("../python/scans/many_scans.jpg"),
    include_bytes!("../python/scans/many_scans_with_restarts.jpg"),
    include_bytes!("../python/scans/many_scans_in_gray.jpg"),
];

fn corpus_photos_equal_the_library_decoder(_: &TestBackend) {
    let files = read_all("photos");
    let images = run_files(&file_pipeline(Device::Cpu, true, decode), &files).unwrap();
    assert_eq!(images.len(), 200);
    for (file, image) in files.iter().zip(images) {
        assert!(JpegDecoder::new(ZCursor::new(file)).decode().unwrap() == image.bytes);
    }
}

fn corpus_recipes_equal_the_cpu(on: &TestBackend) {
    let files = read_all("photos");
    for recipe in [decode, validation, training] {
        assert_eq!(check(on.device(), recipe, &files), 200);
    }
}

fn corpus_formats_equal_the_cpu(on: &TestBackend) {
    let cpu = file_pipeline(Device::Cpu, true, decode);
    let folders = [
        "jpeg-subsampling",
        "jpegsuite/baseline",
        "jpegsuite/extended_huffman",
        "jpegsuite/progressive_huffman",
    ];
    let mut files: Vec<_> =
        folders.iter().flat_map(|folder| read_all(&format!("formats/{folder}"))).collect();
    files.retain(|file| run_files(&cpu, &[file]).is_ok());
    assert!(check(on.device(), decode, &files) >= 95);
}

fn kernels_equal_the_cpu(on: &TestBackend) {
    for_all(30, prop::collection::vec(Photo::any(300), 1..12), |photos| {
        let files: Vec<_> = photos.iter().map(Photo::encode).collect();
        assert_eq!(check(on.device(), decode, &files), files.len() as u64);
    });
}

fn any_script_of_scans_is_decoded_by_the_kernels(on: &TestBackend) {
    for_all(10, prop::collection::vec((Photo::any(70), any::<bool>()), 1..8), |photos| {
        let mut files = Vec::from_iter(SCRIPTS.map(<[u8]>::to_vec));
        files.extend(photos.iter().map(|&(photo, progressive)| Photo { progressive, ..photo }.encode()));
        files.rotate_left(photos.len());
        for recipe in [decode, training] {
            assert_eq!(check(on.device(), recipe, &files), files.len() as u64);
        }
    });
}

fn damaged_scripts_get_the_cpus_verdict(on: &TestBackend) {
    let limited = |file: Value| file.apply(DecodeImage::default().max_pixels(1 << 21));
    let (tested, reference) =
        (file_pipeline(on.device(), true, limited), file_pipeline(Device::Cpu, true, limited));
    let files = prop::sample::select(&SCRIPTS).prop_map(<[u8]>::to_vec);
    for_all(600, damaged(files, b"\0\x01\x11\xFF\xD0\xD1\xD9", b"\xFF\xD9").no_shrink(), |file| {
        assert_eq!(verdict(&tested, &file), verdict(&reference, &file));
    });
}

fn only_a_file_that_would_hold_the_batch_up_goes_to_the_cpu(on: &TestBackend) {
    let small = Photo { progressive: true, ..Photo::new(50, 70, 3) };
    let large = Photo { size: [1500, 2000], sampling: None, ..small };
    assert_eq!(check(on.device(), decode, &[small, large, small].map(|photo| photo.encode())), 2);
}

fn large_and_flat_images_span_many_tiles(on: &TestBackend) {
    let large = Photo { quality: 97, noise: 200, ..Photo::new(1500, 2001, 1) };
    let photos = [
        large,
        Photo { sampling: Some((1, 1)), quality: 100, ..large },
        Photo { restart_interval: 1, ..large },
        Photo { restart_interval: 700, sampling: Some((2, 1)), ..large },
        // Its bits repeat, so a wrong guess may never fall in step.
        Photo { noise: 0, sampling: Some((1, 1)), size: [3000, 4000], ..large },
        Photo::new(1, 1, 2),
    ];
    let files = photos.map(|photo| photo.encode());
    assert_eq!(check(on.device(), decode, &files), 6);
    assert_eq!(check(on.device(), training, &files), 6);
}

fn a_twelve_megapixel_photo_is_decoded_by_the_kernels(on: &TestBackend) {
    let file = [Photo { quality: 95, ..Photo::new(3000, 4000, 9) }.encode()];
    for recipe in [decode, validation] {
        assert_eq!(check(on.device(), recipe, &file), 1);
    }
}

fn other_files_fall_back_within_the_batch(on: &TestBackend) {
    let plain = Photo::new(50, 70, 3);
    // Stray bytes before the end marker are found only by the kernels.
    let mut stray = plain.encode();
    stray.splice(stray.len() - 2..stray.len() - 2, [0x12; 5]);
    let (progressive, sparse) =
        (Photo { progressive: true, ..plain }, Photo { sampling: Some((4, 1)), ..plain });
    let files = [progressive.encode(), plain.encode(), stray, sparse.encode(), Photo::new(1, 1, 4).encode()];
    for recipe in [decode, training] {
        assert_eq!(check(on.device(), recipe, &files), 3);
    }
}

fn the_first_bad_file_is_reported_whichever_is_decoded_first(on: &TestBackend) {
    let cut = |photo: Photo| {
        let file = photo.encode();
        [&file[..file.len() - 40], b"\xFF\xD9"].concat()
    };
    // Only the kernels' status shows that the small file needs the CPU, where the large one starts at once.
    let (small, large) =
        (cut(Photo::new(40, 40, 1)), cut(Photo { sampling: Some((4, 1)), ..Photo::new(300, 300, 2) }));
    let (sound, pipeline) = (Photo::new(50, 70, 3).encode(), file_pipeline(on.device(), true, decode));
    for files in [[&sound, &small, &large], [&sound, &large, &small]] {
        let Err(Error::Sample(error)) = run_files(&pipeline, &files) else { panic!("no file was refused") };
        assert_eq!(error.index, 1);
    }
}

fn small_bindings_split_the_batch(on: &TestBackend) {
    let files: Vec<_> = (0..9).map(|seed| Photo::new(101, 77 + seed, seed.into()).encode()).collect();
    for (recipe, max_binding) in [(decode as fn(_) -> _, 200_000), (training, 2_000_000)] {
        let checker = on.checker(Settings { max_binding: Some(max_binding), ..Settings::default() });
        assert_eq!(check(Device::Custom(checker.clone()), recipe, &files), 9);
        assert!(checker.report().launches.iter().filter(|&&kernel| kernel == "jpeg_sync").count() >= 3);
    }
}

fn damaged_file() -> impl Strategy<Value = Vec<u8>> {
    let photo = (Photo::any(400), prop::bool::weighted(0.1));
    // With the end marker, a file that was cut reaches the kernels.
    damaged(
        photo.prop_map(|(photo, progressive)| Photo { progressive, ..photo }.encode()),
        b"\0\x01\x11\xFF\xD0\xD1\xD9",
        b"\xFF\xD9",
    )
}

fn damage_gets_the_same_verdict_whatever_the_crop(on: &TestBackend) {
    let limited = |file: Value| file.apply(DecodeImage::default().max_pixels(1 << 21));
    let cropped = |file: Value| limited(file)?.apply(CenterCrop::new(5));
    let reference = [file_pipeline(Device::Cpu, false, limited), file_pipeline(Device::Cpu, false, cropped)];
    let tested = [file_pipeline(on.device(), true, limited), file_pipeline(on.device(), true, cropped)];
    for_all(600, damaged_file().no_shrink(), |file| {
        for (tested, reference) in tested.iter().zip(&reference) {
            assert_eq!(verdict(tested, &file), verdict(reference, &file));
        }
    });
}

fn ordinary_oddities_decode(on: &TestBackend) {
    let pipeline = file_pipeline(on.device(), true, decode);
    for progressive in [false, true] {
        let file = Photo { progressive, ..Photo::new(33, 47, 5) }.encode();
        let thumbnail = [b"Exif\0\0", &Photo::new(8, 8, 6).encode()[..]].concat();
        let length = (thumbnail.len() as u16 + 2).to_be_bytes();
        let oddities = [
            ("no end marker", file[..file.len() - 2].to_vec()),
            ("bytes after the end", [&file[..], b"trailing \xFF\x00 bytes"].concat()),
            ("a second image after the end", [file.clone(), Photo::new(90, 90, 7).encode()].concat()),
            ("a thumbnail", [&file[..2], b"\xFF\xE1", &length, &thumbnail, &file[2..]].concat()),
            ("stray and fill bytes in the header", [&file[..20], b"\0\0\xFF", &file[20..]].concat()),
        ];
        for (what, odd) in oddities {
            assert_eq!(verdict(&pipeline, &odd), Ok(verdict(&pipeline, &file).unwrap()), "{what}");
        }
    }
}

fn bad_files_are_explained(on: &TestBackend) {
    let pipeline = file_pipeline(on.device(), true, training);
    let file = Photo::new(200, 200, 8).encode();
    let progressive = Photo { progressive: true, ..Photo::new(200, 200, 8) }.encode();
    let frame = file.windows(2).position(|marker| marker == b"\xFF\xC0").unwrap();
    let with_frame =
        |at: usize, bytes: &[u8]| [&file[..frame + at], bytes, &file[frame + at + bytes.len()..]].concat();
    let cases = [
        (Vec::new(), "the file is empty"),
        (b"\n<!DOCTYPE html><title>404</title>".to_vec(), "the file is HTML, not an image"),
        (b"\0\0\0\x1cftypavif".to_vec(), "AVIF"),
        (b"plain words".to_vec(), "no known image format"),
        (file[..100].to_vec(), "truncated"),
        (file[..file.len() / 2].to_vec(), "truncated"),
        (file[..file.len() - 20].to_vec(), "truncated"),
        (progressive[..progressive.len() / 2].to_vec(), "truncated"),
        ([&file[..file.len() / 2], b"\xFF\xD9"].concat(), "damaged"),
        (
            with_frame(5, &[0xEA, 0x60, 0xEA, 0x60]),
            "60000 x 60000 pixels, above the limit of 268435456; raise max_pixels",
        ),
        (with_frame(4, &[12]), "12-bit"),
        (with_frame(1, &[0xC3]), "lossless"),
    ];
    for (file, cause) in cases {
        let reason = verdict(&pipeline, &file).expect_err(cause);
        assert!(reason.contains(cause), "{reason:?} does not say {cause:?}");
    }
}
