//! The progress bar that all subcommands show.

use indicatif::{ProgressBar, ProgressStyle};

pub fn progress_bar(what: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>10} {bar:40} {percent:>3}% {msg}");
    ProgressBar::new(steps)
        .with_prefix(what)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
