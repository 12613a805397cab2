//! `bindings`: regenerates `vendor/bindings`.
//!
//! The generator is a crate of its own, so that only those who run it compile bindgen.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use shimforge_build::preflight::Rust;
use shimforge_build::provision;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// For the generator; `cargo xtask bindings -- --help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "OPTIONS")]
    options: Vec<OsString>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let mut cargo = Command::new(Rust::find(&settings.config).context("Rust")?.cargo);
    cargo.args([
        "run",
        "--quiet",
        "--locked",
        "--package",
        "shimforge-bindings",
        "--manifest-path",
    ]);
    cargo.arg(Source::in_checkout()?.root.join("Cargo.toml")).arg("--");
    // Only an explicit `--sdk` is passed on. The default must not cause a download, or replace the
    // bindings of AMD's headers.
    if settings.flags.sdk.is_some()
        && let Some(sdk) = provision::resolve(settings.sdk_request())?
    {
        cargo.arg("--sdk").arg(sdk.root);
    }
    Ok(super::exit_code(cargo.args(&args.options).status().context("cannot start cargo")?))
}
