//! `smoke`: runs the probes on a stack as it stands.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::owned::{Content, seal};
use shimforge_base::{error, files, paths, ui};
use shimforge_build::preflight::Need;
use shimforge_build::stage::Stage;
use shimforge_build::{omitted, pipeline};
use shimforge_deploy::smoke;
use shimforge_deploy::smoke::{Options, Report};
use shimforge_model::layout::Stack;
use shimforge_model::settings::Settings;

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Write the JUnit XML here too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let report = check(settings, args)?;
    if settings.flags.json {
        ui::print_json(&report)?;
    }
    Ok(ExitCode::from(u8::from(!report.passed)))
}

/// The default command: `build`, then `smoke`.
pub fn after_build(settings: &Settings) -> Result<ExitCode> {
    let built = pipeline::build(settings, &Need::to_run(settings.target))?;
    shimforge_build::summary::print(&built)?;
    let report = check(settings, &Args::default())?;
    if settings.flags.json {
        let mut document = shimforge_build::summary::to_json(&built);
        document["smoke"] = serde_json::to_value(&report)?;
        ui::print_json(&document)?;
    }
    Ok(ExitCode::from(u8::from(!report.passed)))
}

/// Runs the probes and writes the reports. Printing the JSON is left to the caller.
fn check(settings: &Settings, args: &Args) -> Result<Report> {
    let junit = args.junit.as_ref().map(paths::from_user).transpose()?;
    // `logs/smoke.xml` is written anyway.
    let junit = junit.filter(|path| *path != settings.stack().logs().join("smoke.xml"));
    junit.as_deref().map(seal::require_free).transpose()?;
    let (stack, manifest) = omitted::complete_stack(settings)?;
    let report = smoke::run(settings, &stack, &manifest, &args.options)?;
    if !settings.flags.json {
        ui::print(&report);
    }
    let reports = [("smoke.json", files::to_json(&report)?), ("smoke.xml", report.junit()?)];
    write_logs(&stack, &reports);
    if let Some(path) = &junit {
        seal::write_report(path, &report.junit()?)?;
    }
    if !report.passed {
        ui::note(
            "`shimforge doctor` looks for the cause, and docs/troubleshooting.md lists each result",
        );
    }
    Ok(report)
}

/// Writes these files in the stack's `logs`, and returns whether that worked.
pub(super) fn write_logs(stack: &Stack, reports: &[(&str, String)]) -> bool {
    let wanted = |(name, text): &(&str, String)| {
        (format!("logs/{name}"), Content::Bytes(text.clone().into()))
    };
    let wanted = Vec::from_iter(reports.iter().map(wanted));
    let names = Vec::from_iter(reports.iter().map(|(name, _)| *name)).join(" and ");
    let written = Stage::open(stack).and_then(|mut stage| stage.write_reports(&wanted));
    match &written {
        Ok(()) => ui::status("Wrote", paths::show(&stack.logs().join(names))),
        // A release may have been unpacked where this user cannot write.
        Err(why) => ui::warn(error::one_line(why)),
    }
    written.is_ok()
}
