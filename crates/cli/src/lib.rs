//! The `forebay` command. This crate is also a library, only so that the Python package can run the command.

mod bench;
mod check;
mod dataset;
mod preview;
mod progress;
mod report;
mod soak;
mod synthetic;
mod warnings;
mod workload;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

#[derive(Parser)]
#[command(name = "forebay", version, about = "Keeps GPUs fed with training data")]
enum Command {
    /// Lists the devices that Forebay can use, and says why it cannot use the others
    Devices,
    /// Measures the ImageNet recipe, from files to normalized batches on the device
    Bench(bench::Options),
    /// Lists every sample that cannot be used, with its cause, and sums up the others
    Check(check::Options),
    /// Draws augmented samples as a grid
    Preview(preview::Options),
    /// Repeats one epoch, and checks that every batch stays the same and that nothing grows
    Soak(soak::Options),
}

fn devices(out: &mut impl Write) -> anyhow::Result<()> {
    let devices = forebay::devices();
    for device in &devices.usable {
        writeln!(out, "{:8} {}", device.id, device.description)?;
    }
    for (id, why) in &devices.unusable {
        writeln!(out, "{id:8} unavailable: {why}")?;
    }
    Ok(())
}

/// Runs the command with these arguments, which follow its name, and gives its exit status.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(["forebay".into()].into_iter().chain(arguments)) {
        Ok(command) => command,
        Err(usage) => {
            drop(usage.print());
            return usage.exit_code() as u8;
        }
    };
    warnings::print_to_stderr();
    let out = &mut io::stdout();
    let outcome = match command {
        Command::Devices => devices(out),
        Command::Bench(options) => bench::run(&options, out),
        Command::Check(options) => check::run(&options, out),
        Command::Preview(options) => preview::run(&options, out),
        Command::Soak(options) => soak::run(&options, out),
    };
    match outcome {
        // A broken pipe is no failure: a reader such as `head` has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("forebay: {}", forebay::internal::printable(error));
            1
        }
        _ => 0,
    }
}
