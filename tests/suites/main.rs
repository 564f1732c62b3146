//! The suites that cross crates and backends. Each test runs once for each backend that it names.

mod arithmetic;
mod augmentations;
mod backend;
mod checks;
mod endurance;
mod executor;
mod fusion;
mod generated;
mod jpeg;
mod loader;
mod memory;
mod parsers;
mod png;
mod programs;
mod replace;
mod resume;
mod sampler;
mod stored;
mod video;
mod wgpu;
mod wrappers;

fn main() -> std::process::ExitCode {
    let suites = [
        backend::trials(),
        arithmetic::trials(),
        augmentations::trials(),
        wgpu::trials(),
        checks::trials(),
        endurance::trials(),
        executor::trials(),
        generated::trials(),
        stored::trials(),
        wrappers::trials(),
        fusion::trials(),
        jpeg::trials(),
        loader::trials(),
        memory::trials(),
        parsers::trials(),
        png::trials(),
        programs::trials(),
        replace::trials(),
        resume::trials(),
        sampler::trials(),
        video::trials(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suites.into_iter().flatten().collect())
        .exit_code()
}
