//! The `forebay` command.

mod bench;
mod check;
mod dataset;
mod preview;
mod report;
mod samples;

use std::io::{self, Write};
use std::process::ExitCode;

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

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Devices => devices(out),
        Command::Bench(options) => bench::run(&options, out),
        Command::Check(options) => check::run(&options, out),
        Command::Preview(options) => preview::run(&options, out),
    };
    match outcome {
        // A reader such as `head` has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("forebay: {}", dataset::printable(&error.to_string()));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
