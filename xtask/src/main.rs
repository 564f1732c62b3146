//! Forebay's development tasks: `cargo xtask --help`.

mod bundle;
mod checks;
mod kernels;
mod nvrtc;
mod python;
mod shell;

use anyhow::Result;
use clap::Parser;

use crate::python::{Environment, Needs};
use crate::shell::{Run, cargo};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Forebay's development tasks")]
enum Task {
    /// Runs the Rust and Python tests, in a virtual environment that it makes
    Test,
    /// Runs the tests, the linters, the stale-PTX check and the feature combinations
    Ci,
    /// Runs the checks that are too slow for CI: the examples with heavy dependencies
    ReleaseCheck,
    /// Compiles the CUDA kernels to the PTX that is committed beside them
    Kernels {
        /// Fail if the committed PTX is stale, instead of writing it
        #[arg(long)]
        check: bool,
    },
    /// Builds the release wheel into target/wheels
    Wheel,
    /// Builds the `forebay` command and runs `forebay bench`
    Bench {
        /// Arguments for `forebay bench`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fills target/bundle with what a GPU machine without Rust needs to test and benchmark
    Bundle,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => checks::test(),
        Task::Ci => checks::all(),
        Task::ReleaseCheck => checks::release(),
        Task::Kernels { check } => kernels::compile_all(check),
        Task::Wheel => Environment::with(Needs::Tools)?.wheel("release").map(drop),
        Task::Bench { arguments } => {
            let mut command = cargo(["run", "--release", "--package", "forebay-cli", "--manifest-path"]);
            // From the user's folder, so that a relative dataset path means what they expect.
            command.arg(shell::root().join("Cargo.toml")).current_dir(std::env::current_dir()?);
            command.args(["--", "bench"]).args(arguments).run()
        }
        Task::Bundle => bundle::make(),
    }
}
