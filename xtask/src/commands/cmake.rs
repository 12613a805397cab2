//! `cmake`: configures and builds a HIP project for the gfx list.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use shimforge_base::error::usage;
use shimforge_base::{paths, ui};
use shimforge_build::provision;
use shimforge_deploy::hip_project::cmake::Build;
use shimforge_deploy::hip_project::worker;
use shimforge_model::layout::Platform;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder with the project's CMakeLists.txt
    #[arg(value_name = "DIR")]
    source: OsString,
    /// Run the project's install step too
    #[arg(long)]
    install: bool,
    /// Take this MSVC toolset, such as 14.44 [default: the newest that compiles HIP]
    #[arg(long, value_name = "VERSION")]
    msvc: Option<String>,
    /// Arguments for CMake's configure step
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct WorkerArgs {
    job: PathBuf,
    #[arg(long)]
    install: bool,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let source = paths::from_user(&args.source)?;
    let source = dunce::canonicalize(&source).unwrap_or(source);
    if !source.join("CMakeLists.txt").is_file() {
        let message = format!("there is no CMakeLists.txt in {}", source.display());
        return Err(usage(message, "name the project's top folder"));
    }
    if settings.flags.target.is_some_and(|target| target != Platform::HOST) {
        ui::warn("`cmake` builds for this host; --target is ignored");
    }
    let sdk = provision::optional(settings.sdk_request(), &settings.stack())?;
    let build =
        Build::plan(settings, sdk.as_ref(), &source, &args.arguments, args.msvc.as_deref())?;
    let (project, log) = (paths::show(&source), paths::show(&build.log()));
    let targets = build.targets.join(", ");
    ui::status("Building", format_args!("{project} for {targets}; the log is {log}"));
    build.run(args.install)?;
    ui::status("Finished", format_args!("{project} in {}", paths::show(&build.build_dir())));
    if args.install {
        ui::status("Installed", &build.install_prefix);
    }
    if cfg!(windows) && sdk.is_some() {
        ui::note("to run it, load `env`; Python ignores PATH, and needs `env --shell python`");
    }
    if settings.flags.json {
        ui::print_json(&json!({
            "build_dir": build.build_dir(),
            "install_dir": args.install.then_some(&build.install_prefix),
            "log": build.log(),
            "gfx": build.targets,
            "sdk_root": sdk.map(|sdk| sdk.root),
            "clang": build.job.clang,
            "msvc": build.job.msvc,
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn work(args: &WorkerArgs) -> Result<ExitCode> {
    worker::run(&args.job, args.install)
}
