//! Runs one test body on each backend, and reports absent backends as skipped.
//!
//! `FOREBAY_REQUIRE` is a comma-separated list of backends whose absence is a failure instead.
//!
//! `FOREBAY_CORPUS` names a folder of real files. The tests that need it are skipped without it.
//!
//! `FOREBAY_TIGHT` gives every CUDA kernel allocations of exactly its bindings' sizes, for memory checkers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay::ops::DecodeVideo;
use forebay::{Device, Error};
use libtest_mimic::{Completion, Failed, Trial};
use parking_lot::Mutex;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::checker::{Checker, Settings};
use crate::fixtures::{file_pipeline, run_files};
use crate::tight::Tight;

/// Every backend.
pub const ALL: &[&str] = &["cpu", "checker", "cuda", "wgpu"];
/// The backends that run kernels.
pub const GPUS: &[&str] = &["checker", "cuda", "wgpu"];
/// For tests of what only wgpu has.
pub const WGPU: &[&str] = &["wgpu"];
/// For tests that look inside the device.
pub const CHECKER: &[&str] = &["checker"];
/// For tests that do not depend on the backend.
pub const CPU: &[&str] = &["cpu"];

/// The backend that a test runs on.
pub struct TestBackend {
    name: &'static str,
    checkers: Mutex<Vec<Arc<Checker>>>,
}

impl TestBackend {
    /// A device of this backend.
    pub fn device(&self) -> Device {
        self.device_with_seed(0)
    }

    /// A device of this backend. On a checker, the seed decides the order of commands.
    pub fn device_with_seed(&self, seed: u64) -> Device {
        match self.name {
            "checker" => Device::Custom(self.checker(Settings { seed, ..Settings::default() })),
            "cuda" if std::env::var_os("FOREBAY_TIGHT").is_some() => Tight::around(Device::Cuda(None)),
            name => name.parse().expect("it is a device"),
        }
    }

    /// Creates a checker, which must have no violations or leaks when the test ends.
    pub fn checker(&self, settings: Settings) -> Arc<Checker> {
        let mut checkers = self.checkers.lock();
        let checker = Checker::new(Settings { seed: settings.seed + checkers.len() as u64, ..settings });
        checkers.push(checker.clone());
        checker
    }

    /// Whether the backend runs kernels.
    pub fn is_gpu(&self) -> bool {
        self.name != "cpu"
    }

    /// Panics if a checker has seen a violation or still has memory allocated. Then forgets the checkers.
    pub fn assert_clean(&self) {
        for checker in self.checkers.lock().drain(..) {
            // Tests run in parallel, so another test's thread may be in the middle of freeing this checker's
            // orphaned memory.
            let deadline = Instant::now() + Duration::from_secs(20);
            while checker.report().live_allocations > 0 && Instant::now() < deadline {
                forebay::internal::free_orphans();
                std::thread::yield_now();
            }
            assert_eq!(checker.report().violations, [""; 0]);
            assert_eq!(checker.report().live_allocations, 0, "memory leaked");
        }
    }
}

/// The folder that `FOREBAY_CORPUS` names. Only for tests whose name has `corpus` in it.
pub fn corpus() -> PathBuf {
    std::env::var_os("FOREBAY_CORPUS").expect("FOREBAY_CORPUS is set").into()
}

fn libavcodec_error() -> Option<Error> {
    let pipeline = file_pipeline(Device::Cpu, true, |file| file.apply(DecodeVideo::new(1)));
    let error = run_files(&pipeline, &[include_bytes!("../python/clips/h264.mp4")]).err();
    error.filter(|error| matches!(error, Error::Argument(_)))
}

fn run(name: &str, backend: &'static str, body: fn(&TestBackend)) -> Result<Completion, Failed> {
    if name.contains("corpus") && std::env::var_os("FOREBAY_CORPUS").is_none() {
        return Ok(Completion::ignored_with("FOREBAY_CORPUS is not set"));
    }
    let on = TestBackend { name: backend, checkers: Mutex::default() };
    let no_library =
        name.starts_with("video::").then(libavcodec_error).flatten().map(|why| ("libavcodec", why));
    if let Some((absent, why)) = on.device().open().err().map(|why| (backend, why)).or(no_library) {
        let required = std::env::var("FOREBAY_REQUIRE").unwrap_or_default();
        let is_required = required.split(',').any(|required| required.trim() == absent);
        return if is_required {
            Err(why.into())
        } else {
            Ok(Completion::ignored_with(format!("no {absent}")))
        };
    }
    body(&on);
    on.assert_clean();
    Ok(Completion::Completed)
}

/// One trial for each of `backends`; see [`trials!`](crate::trials).
pub fn on_each(
    name: String,
    backends: &'static [&'static str],
    body: fn(&TestBackend),
) -> impl Iterator<Item = Trial> {
    backends.iter().map(move |backend| {
        let name = format!("{name}::{backend}");
        Trial::ignorable_test(name.clone(), move || run(&name, backend, body))
    })
}

/// Defines a module's `trials()`, from its test functions and the backends that each runs on.
#[macro_export]
macro_rules! trials {
    ($($backends:ident: $($test:ident),+;)+) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().rsplit("::").next().unwrap();
            let mut trials = Vec::new();
            $($(trials.extend($crate::harness::on_each(
                format!("{module}::{}", stringify!($test)),
                $crate::harness::$backends,
                $test,
            ));)+)+
            trials
        }
    };
}

/// Checks a property on seeded cases. `FOREBAY_SEED` picks other ones, and `FOREBAY_EFFORT`
/// multiplies their number.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse::<f64>().expect("a number"));
    let cases = (f64::from(cases) * variable("FOREBAY_EFFORT").unwrap_or(1.0)).ceil() as u32;
    let rng_seed = RngSeed::Fixed(variable("FOREBAY_SEED").unwrap_or(0.0) as u64);
    let config =
        Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
