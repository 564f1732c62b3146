//! The tests and the linters.

use anyhow::Result;

use crate::kernels;
use crate::python::{Environment, Needs};
use crate::shell::{Run, cargo};

pub fn test() -> Result<()> {
    // The extension module has no Rust tests, and could only link them against libpython.
    cargo(["test", "--locked", "--workspace", "--exclude", "forebay-python", "--exclude", "xtask"]).run()?;
    pytest(Needs::Tests, "tests/python")
}

/// The checks that are too slow for CI, or need too much.
pub fn release() -> Result<()> {
    let candle = ["--manifest-path", "examples/candle/Cargo.toml", "--target-dir", "target/candle"];
    cargo(["clippy"]).args(candle).args(["--", "--deny", "warnings"]).run()?;
    pytest(Needs::Release, "tests/release")
}

fn pytest(needs: Needs, folder: &str) -> Result<()> {
    let environment = Environment::with(needs)?;
    let wheel = environment.wheel("dev")?;
    environment
        .python(["-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps"])
        .arg(wheel)
        .run()?;
    environment.python(["-m", "pytest", folder]).run()
}

/// The quick checks come first.
pub fn all() -> Result<()> {
    cargo(["fmt", "--all", "--check"]).run()?;
    cargo(["fmt", "--check", "--manifest-path", "examples/candle/Cargo.toml"]).run()?;
    let environment = Environment::with(Needs::Tests)?;
    environment.python(["-m", "ruff", "format", "--check"]).run()?;
    environment.python(["-m", "ruff", "check"]).run()?;
    environment.python(["-m", "mypy", "--strict"]).run()?;
    kernels::compile_all(true)?;

    let mut clippy =
        cargo(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]);
    clippy.env("PYO3_PYTHON", environment.interpreter()).run()?;
    for package in ["forebay", "forebay-cli"] {
        for features in ["", "cloud", "cuda", "wgpu"] {
            cargo([
                "check",
                "--locked",
                "--package",
                package,
                "--no-default-features",
                "--features",
                features,
            ])
            .run()?;
        }
    }
    test()
}
