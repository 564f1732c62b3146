//! What only wgpu has: the user's own device, its limits, and its ways to fail.

use forebay::extend::{Access, Binding, Kernel, Memory, Stream};
use forebay::ops::Resize;
use forebay::wgpu::{self, Limits};
use forebay::{Device, Error, ImageFolder, Loader, MemoryKind, Pipeline, Spec, TensorList, wgpu_buffer};
use forebay_tests::fixtures::{Photo, contents, file_pipeline, path_of, photo_folder, run_files};
use forebay_tests::harness::TestBackend;
use forebay_tests::recipes::{check, decode, read_all, training, validation};

forebay_tests::trials! {
    WGPU: corpus_recipes_fit_the_default_limits, a_batch_is_split_to_fit_small_bindings, outputs_are_buffers_of_the_users_device,
        the_example_reads_batches_in_its_shader, lesser_limits_are_refused, a_buffer_that_can_never_fit_is_an_error, a_lost_device_is_an_error, a_wrong_kernel_is_an_error,
        auto_never_takes_software, loops_past_the_drivers_limit_are_refused;
}

/// A device of the user's own.
fn own_device(required_limits: Limits) -> (wgpu::Device, forebay::Result<Device>) {
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    options.flags = wgpu::InstanceFlags::empty();
    let best = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = pollster::block_on(wgpu::Instance::new(options).request_adapter(&best)).unwrap();
    let options = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&options)).unwrap();
    (device.clone(), Device::from_wgpu(device, queue))
}

fn assert_says<T>(outcome: forebay::Result<T>, words: &str) {
    let message = outcome.err().expect(words).to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

/// 256 normalized images take more than one binding may.
fn corpus_recipes_fit_the_default_limits(_: &TestBackend) {
    let files: Vec<_> = read_all("photos").into_iter().cycle().take(256).collect();
    let device = own_device(Limits::default()).1.unwrap();
    for recipe in [decode, validation, training] {
        assert_eq!(check(device.clone(), recipe, &files), 256);
    }
}

fn a_batch_is_split_to_fit_small_bindings(_: &TestBackend) {
    let files: Vec<_> = (0..9).map(|seed| Photo::new(101, 77 + seed, seed.into()).encode()).collect();
    for (recipe, limit) in [(decode as fn(_) -> _, 200_000), (training, 2_000_000)] {
        let limits = Limits { max_storage_buffer_binding_size: limit, ..Limits::default() };
        assert_eq!(check(own_device(limits).1.unwrap(), recipe, &files), 9);
    }
}

fn outputs_are_buffers_of_the_users_device(_: &TestBackend) {
    let (own, device) = own_device(Limits::default());
    let files = [1, 2].map(|seed| Photo::new(40, 50, seed).encode());
    let pipeline = file_pipeline(device.unwrap(), true, training);
    let batch = pipeline.run([("file", TensorList::from_files(&files).unwrap())]).unwrap();
    let second = batch.get("out").unwrap().sample(1);
    let (buffer, offset) = wgpu_buffer(&second).unwrap();

    let (size, usage) = (3 * 224 * 224 * 4, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
    let copy =
        own.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    let mut encoder = own.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(buffer, offset, &copy, 0, size);
    own.queue().submit([encoder.finish()]);
    // The next batch takes the same memory, behind the user's work.
    drop((second, batch));
    run_files(&pipeline, &files).unwrap();
    copy.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    own.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    let expected = run_files(&file_pipeline(Device::Cpu, true, training), &files).unwrap();
    assert!(copy.get_mapped_range(..).unwrap()[..] == expected[1].bytes);

    assert_says(wgpu_buffer(&TensorList::from_files(&files).unwrap().sample(0)), "not on a wgpu device");
}

fn the_example_reads_batches_in_its_shader(_: &TestBackend) {
    let folder = photo_folder(70);
    let files: Vec<_> =
        (0..70).map(|index| std::fs::read(path_of(folder.path(), index, 70)).unwrap()).collect();
    let small = file_pipeline(Device::Cpu, true, |file| decode(file)?.apply(Resize::new([32, 32])));
    let means = forebay_wgpu_consumer::brightness(folder.path()).unwrap();
    assert_eq!(means.len(), 70);
    for (mean, image) in means.into_iter().zip(run_files(&small, &files).unwrap()) {
        let expected = image.bytes.iter().map(|&level| f32::from(level)).sum::<f32>() / (255.0 * 3072.0);
        assert!((mean - expected).abs() < 1e-4, "{mean} is not {expected}");
    }
}

fn lesser_limits_are_refused(_: &TestBackend) {
    assert_says(own_device(Limits::downlevel_defaults()).1, "max_storage_buffers_per_shader_stage is 4");
}

fn a_buffer_that_can_never_fit_is_an_error(_: &TestBackend) {
    let pipeline = file_pipeline(own_device(Limits::default()).1.unwrap(), true, training);
    let files = vec![Photo::new(8, 8, 0).encode(); 500];
    assert_says(run_files(&pipeline, &files), "max_buffer_size is 268435456; lower batch_size");
    assert_eq!(run_files(&pipeline, &files[..2]).unwrap().len(), 2);
}

fn a_lost_device_is_an_error(_: &TestBackend) {
    let folder = photo_folder(64);
    for taken in [0, 1, 5] {
        let (own, device) = own_device(Limits::default());
        let builder = Loader::builder(ImageFolder::open(&folder).unwrap(), 2).device(device.unwrap());
        let loader = builder.build(|sample| Ok([("image", training(sample.field("image")?)?)])).unwrap();
        let mut epoch = loader.epoch();
        let held: Vec<_> = epoch.by_ref().take(taken).map(Result::unwrap).collect();
        own.destroy();
        // Batches that were finished before may still arrive.
        let errors: Vec<Error> = epoch.filter_map(Result::err).collect();
        assert!(errors.len() >= 32 - taken - 4);
        for error in errors {
            assert!(matches!(&error, Error::Device(why) if why.contains("was lost")), "{error}");
        }
        held.iter().for_each(|batch| assert_says(batch.get("image").unwrap().to_host(), "was lost"));
    }
}

fn a_wrong_kernel_is_an_error(on: &TestBackend) {
    static NONE: Kernel = Kernel::new("none", 1, &[Access::Write], |_| {});
    static WRONG: Kernel = Kernel::new("wrong", 1, &[Access::Write], |_| {}).with_wgsl(&["fn wrong("]);
    let mut stream = Stream::new(&Memory::new(on.device().open().unwrap())).unwrap();
    let mut buffer = stream.upload(&[7u8]).unwrap();
    for (kernel, words) in [(&NONE, "has no WGSL"), (&WRONG, "compile the kernel wrong")] {
        assert_says(stream.launch(kernel, 1, &(), &[Binding::write(&mut buffer)]), words);
    }
    assert_eq!(stream.duplicate(&buffer, MemoryKind::Pinned).unwrap().bytes().unwrap(), [7]);
}

fn auto_never_takes_software(_: &TestBackend) {
    assert!(!Device::Auto.open().unwrap().info().description.contains("software"));
    assert_says(Device::Wgpu(Some(99)).open(), "there is no wgpu:99");
}

fn loops_past_the_drivers_limit_are_refused(on: &TestBackend) {
    let run = |device, width: usize| {
        let builder = Pipeline::builder().device(device).input("x", Spec::image());
        let pipeline =
            builder.build(|sample| Ok([("out", sample.field("x")?.apply(Resize::new([4, 1]))?)]))?;
        let pixels: Vec<u8> = (0..4 * width).map(|at| (at / 97) as u8).collect();
        let batch = pipeline.run([("x", TensorList::from_arrays(&[(&[4, width, 1], &pixels)])?)])?;
        Ok(contents(&batch))
    };
    let limit = on.device().open().unwrap().max_steps();
    for width in [14_900, 100_000] {
        match run(on.device(), width) {
            Ok(pixels) => assert_eq!(pixels, run(Device::Cpu, width).unwrap()),
            refused if 4 * width > limit => assert_says(refused, "mark it with .cpu()"),
            Err(error) => panic!("{error}"),
        }
    }
}
