//! `wine`: runs a Windows program in the tool's own prefix.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use shimforge_base::error::usage;
use shimforge_base::ui;
use shimforge_build::preflight;
use shimforge_build::preflight::Need;
use shimforge_deploy::wine::Wine;
use shimforge_model::layout::Platform;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program and its arguments. Without one, it prints how to run Wine in that prefix
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    line: Vec<OsString>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    if cfg!(windows) {
        return Err(usage("Windows needs no Wine", "run the program itself"));
    }
    preflight::ensure(settings.tools(), None, &Need::to_run(Platform::Windows))?;
    let wine = Wine::prepare(&settings.config)?;
    if let [program, rest @ ..] = &args.line[..] {
        return Ok(super::exit_code(
            wine.command(program).args(rest).status().context("cannot start Wine")?,
        ));
    }
    let variables =
        wine.env().into_iter().map(|(name, value)| (name, value.to_string_lossy().into_owned()));
    let env: BTreeMap<_, _> = variables.collect();
    if settings.flags.json {
        ui::print_json(&serde_json::json!({ "program": wine.program, "env": env }))?;
    } else {
        env.iter().for_each(|(name, value)| ui::print(format_args!("{name}={value}")));
    }
    Ok(ExitCode::SUCCESS)
}
