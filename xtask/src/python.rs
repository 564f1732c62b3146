//! The virtual environment in target/venv, and the wheel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{Run, command, empty_folder, root, target};

/// A dependency group of pyproject.toml.
#[derive(Clone, Copy)]
pub enum Needs {
    /// maturin, the linters and NVRTC.
    Tools,
    /// Also pytest, and the frameworks that the tests compare with and hand over to.
    Tests,
    /// Also what the heavy examples use.
    Release,
}

pub struct Environment {
    folder: PathBuf,
}

impl Environment {
    /// Makes the environment if need be, and installs what it lacks.
    pub fn with(needs: Needs) -> Result<Self> {
        let environment = Self { folder: target().join("venv") };
        if !environment.interpreter().exists() {
            let system =
                std::env::var_os("PYTHON").unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into());
            command(system, ["-m", "venv"]).arg(&environment.folder).run()?;
        }
        let group = match needs {
            Needs::Tools => "tools",
            Needs::Tests => "tests",
            Needs::Release => "release",
        };
        let (stamp, wanted) =
            (environment.folder.join(format!("{group}.installed")), fs::read(root().join("pyproject.toml"))?);
        if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
            environment.python(["-m", "pip", "install", "--quiet", "pip>=25.1"]).run()?;
            environment.python(["-m", "pip", "install", "--progress-bar", "off", "--group", group]).run()?;
            fs::write(stamp, wanted)?;
        }
        Ok(environment)
    }

    pub fn interpreter(&self) -> PathBuf {
        self.folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
    }

    pub fn python<const N: usize>(&self, arguments: [&str; N]) -> Command {
        command(self.interpreter(), arguments)
    }

    /// Builds a wheel with a cargo profile, and gives its path. A release for Linux is manylinux_2_28.
    pub fn wheel(&self, profile: &str) -> Result<PathBuf> {
        let folder = target().join(if profile == "release" { "wheels" } else { "test-wheels" });
        empty_folder(&folder)?;
        let mut maturin = self.python(["-m", "maturin", "build", "--locked", "--profile", profile, "--out"]);
        maturin.arg(&folder).arg("--interpreter").arg(self.interpreter());
        if profile == "release" && cfg!(target_os = "linux") {
            maturin.args(["--zig", "--compatibility", "manylinux_2_28"]);
            maturin.env("CARGO_ZIGBUILD_PYTHON_PATH", self.interpreter());
        }
        maturin.run()?;
        Ok(fs::read_dir(folder)?.next().context("maturin made no wheel")??.path())
    }

    pub fn install(&self, wheel: &Path) -> Result<()> {
        self.python(["-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps"]).arg(wheel).run()
    }
}
