//! The tests and the linters.

use anyhow::Result;

use crate::python::{Environment, Needs};
use crate::shell::{Run, cargo, target};
use crate::{header, kernels, layers};

/// The extension module has no Rust tests, and could only link them against libpython.
const PACKAGES: [&str; 6] = ["--locked", "--workspace", "--exclude", "forebay-python", "--exclude", "xtask"];

/// Runs all tests, the Python ones on a wheel of this profile.
pub fn test(profile: &str) -> Result<()> {
    cargo(["test"]).args(PACKAGES).run()?;
    // The C library, which a Python test uses. The same packages keep the features, and so what was built.
    cargo(["build", "--lib"]).args(PACKAGES).run()?;
    let environment = Environment::with(Needs::Tests)?;
    environment.install(&environment.wheel(profile)?)?;
    environment
        .python(["-m", "pytest", "tests/python"])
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

/// Compares the public surface with its snapshot, or adds to that. The environment has the package.
pub fn surface(environment: &Environment, only_check: bool) -> Result<()> {
    let mut doc = cargo(["doc", "--locked", "--no-deps", "--package", "forebay", "--all-features"]);
    doc.env("RUSTDOCFLAGS", "--deny warnings").run()?;
    environment
        .python(["xtask/surface.py"])
        .arg(target().join("doc"))
        .args(only_check.then_some("--check"))
        .run()
}

/// The quick checks come first.
pub fn all() -> Result<()> {
    cargo(["fmt", "--all", "--check"]).run()?;
    cargo(["fmt", "--check", "--manifest-path", "examples/candle/Cargo.toml"]).run()?;
    layers::check()?;
    header::generate(true)?;
    let environment = Environment::with(Needs::Tests)?;
    environment.python(["-m", "ruff", "format", "--check"]).run()?;
    environment.python(["-m", "ruff", "check"]).run()?;
    environment.python(["-m", "mypy", "--strict"]).run()?;
    kernels::compile_all(true)?;

    let mut clippy =
        cargo(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]);
    clippy.env("PYO3_PYTHON", environment.interpreter()).run()?;
    for features in ["", "cloud", "cuda", "wgpu"] {
        cargo([
            "check",
            "--locked",
            "--package",
            "forebay-cli",
            "--no-default-features",
            "--features",
            features,
        ])
        .run()?;
    }
    test("release")?;
    surface(&environment, true)?;
    wheel(&environment)
}

/// Checks the release wheel that has been built.
pub fn wheel(environment: &Environment) -> Result<()> {
    environment.python(["-m", "pytest", "tests/release/test_wheel.py"]).run()
}
