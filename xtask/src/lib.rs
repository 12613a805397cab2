//! The shimforge build tool. `docs/architecture.md` maps these modules and their invariants.

pub mod abi;
pub mod additions;
pub mod ascii;
pub mod bench;
pub mod cli;
pub mod commands;
pub mod config;
pub mod crates;
pub mod digest;
pub mod disk;
pub mod doctor;
pub mod downstream;
pub mod error;
pub mod fetch;
pub mod files;
pub mod finding;
pub mod gfx;
pub mod host;
pub mod identity;
pub mod install;
pub mod kernels;
pub mod launch;
pub mod layout;
pub mod loader;
pub mod manifest;
pub mod owned;
pub mod parallel;
pub mod paths;
pub mod pe;
pub mod pipeline;
pub mod port;
pub mod preflight;
pub mod probe;
pub mod process;
pub mod python;
pub mod release;
pub mod routes;
pub mod sdk;
pub mod settings;
pub mod shims;
pub mod signing;
pub mod smoke;
pub mod source;
pub mod stage;
pub mod step;
pub mod survey;
pub mod text;
pub mod trials;
pub mod ui;
pub mod verify;
pub mod wine;
pub mod zluda;

use std::process::ExitCode;

use clap::Parser;

/// Runs the command line and returns the process's exit status.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler. A write past the file size limit then fails
    // like one to a full disk, where it would end the process without a word.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    // SAFETY: this is the start of `main`, and no other thread exists yet.
    unsafe { signing::secrets::take_from_environment() };
    let cli = cli::Cli::parse();
    if cli.flags.offline {
        // SAFETY: parsing the arguments starts no thread either.
        unsafe { std::env::set_var("CARGO_NET_OFFLINE", "true") };
    }
    commands::run(cli).unwrap_or_else(|error| error::report(&error))
}
