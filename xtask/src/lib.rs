//! The command line of shimforge. The work is done in `xtask/crates`, which `docs/architecture.md`
//! maps.

pub mod cli;
pub mod commands;
mod dispatch;

use std::process::ExitCode;

use clap::Parser;
use shimforge_base::{error, redact};

/// Runs the command line and returns the process's exit status.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler. A write past the file size limit then fails
    // like one to a full disk, where it would end the process without a word.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    // SAFETY: this is the start of `main`, and no other thread exists yet.
    unsafe { shimforge_release::signing::secrets::take_from_environment() };
    let cli = cli::Cli::try_parse().unwrap_or_else(|error| {
        // clap quotes the argument that it refuses, which may hold a secret, so its error is
        // redacted.
        if !error.use_stderr() {
            error.exit();
        }
        eprint!("{}", redact::text(&error.to_string()));
        std::process::exit(error.exit_code())
    });
    if cli.flags.offline {
        // SAFETY: parsing the arguments starts no thread either.
        unsafe { std::env::set_var(shimforge_build::preflight::cargo::OFFLINE, "true") };
    }
    dispatch::run(cli).unwrap_or_else(|error| error::report(&error))
}
