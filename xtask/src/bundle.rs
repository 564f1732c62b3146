//! A folder that tests and benchmarks Forebay on a GPU machine without Rust.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::python::{Environment, Needs};
use crate::shell::{Run, cargo, command, empty_folder, root, target};

const MAX_BYTES: u64 = 35_000_000;

pub fn make() -> Result<()> {
    let bundle = target().join("bundle");
    empty_folder(&bundle)?;
    let wheel = Environment::with(Needs::Tools)?.wheel("release")?;
    fs::copy(&wheel, bundle.join(wheel.file_name().context("the wheel has no name")?))?;

    // The release profile strips them.
    let mut build = cargo([
        "build",
        "--release",
        "--message-format=json-render-diagnostics",
        "--bins",
        "--lib",
        "--test",
        "suites",
    ]);
    let messages = build.args(["--package", "forebay-capi", "--package", "forebay-tests"]).read()?;
    let programs = bundle.join("programs");
    empty_folder(&programs)?;
    for line in messages.lines() {
        let message: serde_json::Value = serde_json::from_str(line)?;
        if message["target"]["name"] == "forebay_c" {
            let library = Path::new(message["filenames"][0].as_str().context("cargo built no C library")?);
            fs::copy(library, programs.join(library.file_name().context("the library has no name")?))?;
        } else if let (Some(program), Some(name)) =
            (message["executable"].as_str(), message["target"]["name"].as_str())
        {
            fs::copy(program, programs.join(name))?;
        }
    }
    command("tar", ["-czf", "programs.tar.gz", "programs"]).current_dir(&bundle).run()?;
    fs::remove_dir_all(programs)?;

    for part in [
        "tests/python",
        "benchmarks",
        "examples/python",
        "examples/c",
        "crates/capi/include",
        "pyproject.toml",
        "README.md",
        "docs",
    ] {
        copy_tree(&root().join(part), &bundle)?;
    }
    fs::copy(root().join("xtask/bundle.sh"), bundle.join("run.sh"))?;

    let sizes = WalkDir::new(&bundle).into_iter().map(|entry| Ok(entry?.metadata()?.len()));
    let size = sizes.sum::<Result<u64>>()?;
    ensure!(size <= MAX_BYTES, "the bundle has {size} bytes, and must stay within {MAX_BYTES}");
    eprintln!(
        "{} has {:.1} MB; copy it to a GPU machine and run its run.sh",
        bundle.display(),
        size as f64 / 1e6
    );
    Ok(())
}

/// Copies a part of the repository to the same relative path in `bundle`.
fn copy_tree(part: &Path, bundle: &Path) -> Result<()> {
    for entry in WalkDir::new(part).into_iter().filter_entry(|entry| entry.file_name() != "__pycache__") {
        let entry = entry?;
        if entry.file_type().is_file() {
            let to = bundle.join(entry.path().strip_prefix(root())?);
            fs::create_dir_all(to.parent().context("no folder")?)?;
            fs::copy(entry.path(), to)?;
        }
    }
    Ok(())
}
