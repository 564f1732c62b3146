//! Forebay's development tasks: `cargo xtask --help`.

mod bundle;
mod checks;
mod declarations;
mod header;
mod imports;
mod kernels;
mod layers;
mod nvrtc;
mod operators;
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
    /// Builds the Python package and installs it into the virtual environment of the tests
    Develop,
    /// Runs the tests on the release wheel, the linters, and the checks of generated files and of earlier releases' programs
    Ci,
    /// Runs the checks that are too slow for CI: every way to install, and the heavy examples
    ReleaseCheck,
    /// Compiles the CUDA kernels to the PTX that is committed beside them
    Kernels {
        /// Fail if the committed PTX is stale, instead of writing it
        #[arg(long)]
        check: bool,
    },
    /// Checks which crate depends on which, and which file imports which
    Layers,
    /// Generates the operators' Python functions from their Rust declarations
    Operators,
    /// Generates crates/capi/include/forebay.h
    Header,
    /// Builds the release wheel into target/wheels
    Wheel {
        /// Also install it into a fresh environment, and run it there
        #[arg(long)]
        check: bool,
    },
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
        Task::Develop => {
            let environment = Environment::with(Needs::Tests)?;
            environment.install(&environment.wheel("dev")?)
        }
        Task::Ci => checks::all(),
        Task::ReleaseCheck => checks::release(),
        Task::Kernels { check } => kernels::compile_all(check),
        Task::Layers => layers::check(),
        Task::Operators => operators::generate(false),
        Task::Header => header::generate(false),
        Task::Wheel { check } => {
            Environment::with(Needs::Tools)?.wheel("release")?;
            if check { checks::wheel(&Environment::with(Needs::Tests)?) } else { Ok(()) }
        }
        Task::Bench { arguments } => {
            let mut command = cargo(["run", "--release", "--package", "forebay-cli", "--manifest-path"]);
            // From the user's folder, so that a relative dataset path means what they expect.
            command.arg(shell::root().join("Cargo.toml")).current_dir(std::env::current_dir()?);
            command.args(["--", "bench"]).args(arguments).run()
        }
        Task::Bundle => bundle::make(),
    }
}
