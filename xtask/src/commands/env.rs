//! `env`: the SDK's environment, as a script for a shell.

use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::{ascii, ui};
use shimforge_build::provision;
use shimforge_deploy::hip_project;
use shimforge_deploy::hip_project::{Environment, Shell};
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The language to print [default: powershell on Windows, else sh]
    #[arg(long, ignore_case = true)]
    shell: Option<Shell>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let shell = if settings.flags.json { Shell::Json } else { args.shell.unwrap_or(Shell::HOST) };
    let mut sdk = provision::required(settings.sdk_request(), &settings.stack(), "env")?;
    if cfg!(windows) && !sdk.root.as_os_str().is_ascii() {
        sdk = Sdk::inspect(&ascii::twin(&sdk.root)?, sdk.reason);
    }
    let mut environment = Environment::new(Some(&sdk), sdk.clang.as_deref(), &settings.gfx)?;
    let separator = shell.separator();
    for folder in environment.drop_unsearchable(separator) {
        let folder = folder.display();
        ui::warn(format_args!("{folder} has a `{separator}`, so no search path can hold it"));
    }
    match shell {
        Shell::Json => ui::print_json(&hip_project::to_json(&environment)?)?,
        shell => ui::print(shell.render(&environment)?),
    }
    Ok(ExitCode::SUCCESS)
}
