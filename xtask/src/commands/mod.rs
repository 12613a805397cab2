//! One module for each command.

pub mod abi;
pub mod bench;
pub mod bindings;
pub mod build;
pub mod clean;
pub mod cmake;
pub mod completions;
pub mod dist;
pub mod doctor;
pub mod env;
pub mod fetch;
pub mod install;
pub mod keygen;
pub mod pack_zluda;
pub mod pin;
pub mod port;
pub mod run;
pub mod smoke;
pub mod survey;
pub mod test;
pub mod uninstall;
pub mod verify;
pub mod wine;

use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use shimforge_base::ui;
use shimforge_model::settings::Settings;

use crate::cli::{Cli, Command};

pub fn run(mut cli: Cli) -> Result<ExitCode> {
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
    let settings = &settings;
    match cli.command {
        None => smoke::after_build(settings),
        Some(Command::Build) => build::run(settings),
        Some(Command::Smoke(args)) => smoke::run(settings, &args),
        Some(Command::Port(args)) => port::run(settings, &args),
        Some(Command::Doctor(args)) => doctor::run(settings, &args),
        Some(Command::Run(args)) => run::run(settings, &args),
        Some(Command::Install(args)) => install::run(settings, &args),
        Some(Command::Uninstall(args)) => uninstall::run(settings, &args),
        Some(Command::Fetch(args)) => fetch::run(settings, &args),
        Some(Command::Pin(args)) => pin::run(settings, &args, config),
        Some(Command::Clean(args)) => clean::run(settings, &args),
        Some(Command::Abi(args)) => abi::run(settings, &args),
        Some(Command::Env(args)) => env::run(settings, &args),
        Some(Command::Cmake(args)) => cmake::run(settings, &args),
        Some(Command::CmakeWorker(args)) => cmake::work(&args),
        Some(Command::Bench(args)) => bench::run(settings, &args),
        Some(Command::Survey(args)) => survey::run(settings, &args),
        Some(Command::Dist(args)) => dist::run(settings, &args),
        Some(Command::PackZluda(args)) => pack_zluda::run(settings, &args),
        Some(Command::Verify(args)) => verify::run(settings, &args),
        Some(Command::Keygen(args)) => keygen::run(settings, &args),
        Some(Command::Completions(args)) => completions::run(settings, &args),
        Some(Command::Wine(args)) => wine::run(settings, &args),
        Some(Command::Bindings(args)) => bindings::run(settings, &args),
        Some(Command::Test(args)) => test::run(settings, &args),
    }
}

/// A child's exit code as ours. One that does not fit in a byte becomes a plain failure.
fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
