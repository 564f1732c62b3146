//! The suites that cross crates and backends. Each test runs once for each backend that it names.

mod backend;
mod fusion;
mod jpeg;
mod loader;
mod sampler;

fn main() -> std::process::ExitCode {
    let suites = [backend::trials(), fusion::trials(), jpeg::trials(), loader::trials(), sampler::trials()];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suites.into_iter().flatten().collect())
        .exit_code()
}
