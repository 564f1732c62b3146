//! Clips on every backend, with the system's libavcodec. tests/python compares the frames with PyAV's.

use forebay::ops::{
    CenterCrop, ClipStart, DecodeVideo, Normalize, RandAugment, RandomHorizontalFlip, RandomResizedCrop,
    Resize,
};
use forebay::{Device, Error, Loader, Result, Value, VideoFolder};
use forebay_tests::checker::Settings;
use forebay_tests::damage::{damaged, verdict};
use forebay_tests::fixtures::{contents, file_pipeline, run_files};
use forebay_tests::harness::{TestBackend, for_all};
use proptest::prelude::*;

forebay_tests::trials! {
    ALL: frames_show_their_numbers, a_folder_gives_the_cpus_batches;
    CHECKER: clips_larger_than_a_binding_go_in_parts;
    CPU: damaged_videos_give_a_clip_or_a_sample_error;
}

macro_rules! clips {
    ($($name:literal),*) => { [$(include_bytes!(concat!("../python/clips/", $name))),*] };
}

/// The last is rotated.
const FILES: [&[u8]; 6] = clips!(
    "h264.mp4",
    "hevc_10_bits.mkv",
    "vp8_hidden.webm",
    "vp9_hidden.webm",
    "vp9_10_bits.mp4",
    "av1_odd.mp4"
);

fn frames_show_their_numbers(on: &TestBackend) {
    let wanted = [39, 0, 9, 10, 11, 11, 29];
    let pipeline = file_pipeline(on.device(), true, |file| file.apply(DecodeVideo::at_indices(wanted)));
    // A clip that is alone in its batch goes to the GPU's engines if they can take it.
    for file in &FILES[..5] {
        let clip = run_files(&pipeline, &[file]).unwrap().remove(0);
        let [_, height, width, _] = clip.shape[..] else { panic!("it is no clip") };
        let number = |frame: &[u8]| {
            let is_set = |bit: &usize| frame[(height / 8 * width + (2 * bit + 1) * width / 18) * 3 + 1] > 128;
            (0..9).filter(is_set).map(|bit| 1 << bit).sum::<i32>()
        };
        assert_eq!(Vec::from_iter(clip.bytes.chunks(height * width * 3).map(number)), wanted);
    }
}

fn training(file: Value) -> Result<Value> {
    file.apply(DecodeVideo::new(4).stride(3))?
        .apply(RandomResizedCrop::new(21))?
        .apply(RandomHorizontalFlip::default())?
        .apply(RandAugment::default())?
        .apply(Normalize::new(0.5, 0.25))
}

fn a_folder_gives_the_cpus_batches(on: &TestBackend) {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("all")).unwrap();
    for (at, file) in FILES.iter().cycle().take(18).enumerate() {
        std::fs::write(root.path().join(format!("all/{at}.mp4")), file).unwrap();
    }
    let epoch = |device| {
        let builder =
            Loader::builder(VideoFolder::open(root.path()).unwrap(), 7).device(device).shuffle(true);
        let loader = builder.build(|sample| Ok([("clip", training(sample.field("video")?)?)])).unwrap();
        Vec::from_iter(loader.epoch().map(|batch| contents(&batch.unwrap())))
    };
    assert_eq!(epoch(on.device()), epoch(Device::Cpu));
}

fn clips_larger_than_a_binding_go_in_parts(on: &TestBackend) {
    let transform = |file: Value| file.apply(DecodeVideo::new(7).stride(5))?.apply(Resize::new([90, 70]));
    let expected = run_files(&file_pipeline(Device::Cpu, true, transform), &FILES).unwrap();
    for max_binding in [200_000, 700_000, 3_000_000] {
        let device =
            Device::Custom(on.checker(Settings { max_binding: Some(max_binding), ..Settings::default() }));
        assert_eq!(run_files(&file_pipeline(device, true, transform), &FILES).unwrap(), expected);
    }
}

fn damaged_videos_give_a_clip_or_a_sample_error(on: &TestBackend) {
    let clip = DecodeVideo::new(3).stride(9).start(ClipStart::Center);
    let pipeline = file_pipeline(on.device(), true, |file| file.apply(clip)?.apply(CenterCrop::new(5)));
    assert!(matches!(run_files(&pipeline, &[&FILES[0][..999]]), Err(Error::Sample(_))));
    let files = prop::sample::select(Vec::from_iter(FILES.map(<[u8]>::to_vec)));
    for_all(1500, damaged(files, &[0, 1, 0x7F, 0x80, 0xFF], &[]), |file| {
        assert!(verdict(&pipeline, &file).ok().is_none_or(|clip| clip.shape == [3, 5, 5, 3]));
    });
}
