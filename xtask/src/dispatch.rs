//! Turns the command line into settings, and starts the command.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use shimforge_base::ui;
use shimforge_model::settings::Settings;

use crate::cli::{Cli, Command};
use crate::commands;

pub(crate) fn run(mut cli: Cli) -> Result<ExitCode> {
    if cli.flags.json {
        ui::promise_json();
    }
    // `pin` creates the file that `--config` names, if need be.
    let config = cli.flags.config.clone();
    if matches!(cli.command, Some(Command::Pin(_))) {
        cli.flags.config.take_if(|path| {
            shimforge_base::paths::from_user(path).is_ok_and(|path| !path.exists())
        });
    }
    let mut settings = Settings::resolve(cli.flags)?;
    if matches!(cli.command, None | Some(Command::Build | Command::Dist(_) | Command::PackZluda(_)))
    {
        settings.spare_own_release()?;
    }
    if matches!(cli.command, None | Some(Command::Build | Command::Dist(_))) {
        shimforge_build::additions::keep_sdk_folder(&mut settings)?;
    }
    if matches!(cli.command, Some(Command::Dist(_))) {
        settings.cover_every_radeon();
    }
    let settings = &settings;
    match cli.command {
        None => commands::smoke::after_build(settings),
        Some(Command::Build) => commands::build::run(settings),
        Some(Command::Smoke(args)) => commands::smoke::run(settings, &args),
        Some(Command::Port(args)) => commands::port::run(settings, &args),
        Some(Command::Doctor(args)) => commands::doctor::run(settings, &args),
        Some(Command::Run(args)) => commands::run::run(settings, &args),
        Some(Command::Install(args)) => commands::install::run(settings, &args),
        Some(Command::Uninstall(args)) => commands::uninstall::run(settings, &args),
        Some(Command::Fetch(args)) => commands::fetch::run(settings, &args),
        Some(Command::Pin(args)) => commands::pin::run(settings, &args, config),
        Some(Command::Clean(args)) => commands::clean::run(settings, &args),
        Some(Command::Abi(args)) => commands::abi::run(settings, &args),
        Some(Command::Env(args)) => commands::env::run(settings, &args),
        Some(Command::Cmake(args)) => commands::cmake::run(settings, &args),
        Some(Command::CmakeWorker(args)) => commands::cmake::work(&args),
        Some(Command::Bench(args)) => commands::bench::run(settings, &args),
        Some(Command::Tune(args)) => commands::tune::run(settings, &args),
        Some(Command::Report(args)) => commands::report::run(settings, &args),
        Some(Command::Survey(args)) => commands::survey::run(settings, &args),
        Some(Command::Dist(args)) => commands::dist::run(settings, &args),
        Some(Command::PackZluda(args)) => commands::pack_zluda::run(settings, &args),
        Some(Command::Verify(args)) => commands::verify::run(settings, &args),
        Some(Command::Keygen(args)) => commands::keygen::run(settings, &args),
        Some(Command::Completions(args)) => {
            commands::completions::run(settings, &args, Cli::command())
        }
        Some(Command::Wine(args)) => commands::wine::run(settings, &args),
        Some(Command::Bindings(args)) => commands::bindings::run(settings, &args),
        Some(Command::Test(args)) => commands::test::run(settings, &args),
    }
}
