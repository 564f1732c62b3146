//! The tests and the linters.

use anyhow::Result;

use crate::python::{Environment, Needs};
use crate::shell::{Run, cargo, target};
use crate::{header, kernels, layers, operators};

/// The extension module has no Rust tests, and could only link them against libpython.
const PACKAGES: [&str; 6] = ["--locked", "--workspace", "--exclude", "forebay-python", "--exclude", "xtask"];

/// Runs all tests.
pub fn test() -> Result<()> {
    test_rust()?;
    let environment = Environment::with(Needs::Tests)?;
    environment.install(&environment.wheel("dev")?)?;
    test_python(&environment)
}

fn test_rust() -> Result<()> {
    cargo(["test"]).args(PACKAGES).run()?;
    // The C library, which a Python test uses. The same packages keep the features, and so what was built.
    cargo(["build", "--lib"]).args(PACKAGES).run()
}

/// One process uses little more than one core. Each further one imports the frameworks again, so two run.
fn test_python(environment: &Environment) -> Result<()> {
    environment
        .python(["-m", "pytest", "tests/python", "--numprocesses=2", "--dist=worksteal", "--durations=10"])
        .env("FOREBAY_C_LIBRARY_DIR", target().join("debug"))
        .run()
}

/// The checks that are too slow for CI, or need too much.
pub fn release() -> Result<()> {
    let candle = ["--manifest-path", "examples/candle/Cargo.toml", "--target-dir", "target/candle"];
    cargo(["clippy"]).args(candle).args(["--", "--deny", "warnings"]).run()?;
    let environment = Environment::with(Needs::Release)?;
    environment.install(&environment.wheel("release")?)?;
    environment.python(["-m", "pytest", "tests/release", "--durations=0"]).run()
}

/// The quick checks come first.
pub fn all() -> Result<()> {
    cargo(["fmt", "--all", "--check"]).run()?;
    cargo(["fmt", "--check", "--manifest-path", "examples/candle/Cargo.toml"]).run()?;
    // Tested apart from the workspace, xtask reuses the dependencies that were built to run it.
    cargo(["test", "--quiet", "--locked", "--package", "xtask"]).run()?;
    layers::check()?;
    header::generate(true)?;
    let tools = Environment::with(Needs::Tools)?;
    operators::generate(true)?;
    tools.python(["-m", "ruff", "format", "--check"]).run()?;
    tools.python(["-m", "ruff", "check"]).run()?;
    kernels::compile_all(true)?;

    // pip takes minutes over the frameworks, on one core.
    let environment = std::thread::scope(|scope| {
        let installing = scope.spawn(|| Environment::with(Needs::Tests));
        let mut clippy =
            cargo(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]);
        let compiled =
            clippy.env("PYO3_PYTHON", tools.interpreter()).run().and_then(|()| features_and_reference());
        compiled.and(installing.join().expect("it does not panic"))
    })?;
    environment.python(["-m", "mypy", "--strict"]).run()?;

    test_rust()?;
    environment.install(&environment.wheel("release")?)?;
    test_python(&environment)?;
    environment.python(["-m", "mypy.stubtest", "forebay._native", "--allowlist=xtask/stubtest.txt"]).run()?;
    environment.python(["-m", "pytest", "tests/release/test_compatibility.py"]).run()?;
    wheel(&environment)
}

/// Each feature compiles alone, and the Rust reference has no broken link.
fn features_and_reference() -> Result<()> {
    for features in ["", "cloud", "cuda", "parquet", "wgpu"] {
        let mut check = cargo(["check", "--quiet", "--locked", "--package", "forebay-cli"]);
        check.args(["--no-default-features", "--features", features]).run()?;
    }
    let mut doc =
        cargo(["doc", "--quiet", "--locked", "--no-deps", "--package", "forebay", "--all-features"]);
    doc.env("RUSTDOCFLAGS", "--deny warnings").run()
}

/// Checks the release wheel that has been built.
pub fn wheel(environment: &Environment) -> Result<()> {
    environment.python(["-m", "pytest", "tests/release/test_wheel.py"]).run()
}
