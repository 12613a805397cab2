//! `doctor`: checks the machine, or gives a verdict on an application.

use std::ffi::OsString;
use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::error::usage;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::host::Host;
use shimforge_base::owned::seal;
use shimforge_base::{paths, ui};
use shimforge_binary::loader::{Machine, find_in};
use shimforge_deploy::doctor::{file, machine, redact};
use shimforge_deploy::probe::Deadlines;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::settings::Settings;

const SCHEMA_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An application's folder, a program, a DLL or a Python environment
    #[arg(value_name = "APP")]
    file: Option<OsString>,
    /// Print a bug report with user names removed, or write it to FILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    report: Option<Option<OsString>>,
    /// The Windows folder whose System32 counts [default: this machine's, or WINEPREFIX's]
    #[arg(long, value_name = "DIR")]
    windows: Option<OsString>,
    /// A folder that the program gives to os.add_dll_directory
    #[arg(long, value_name = "DIR", requires = "file")]
    dll_dir: Vec<OsString>,
    #[command(flatten)]
    deadlines: Deadlines,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let mut windows = Machine::here();
    if let Some(given) = &args.windows {
        let folder = paths::from_user(given)?;
        if find_in(&folder, "System32").is_none() {
            return Err(usage(
                format!("--windows: {} has no System32", folder.display()),
                "name the Windows folder",
            ));
        }
        windows.windows = Some(folder);
    }
    let Some(given) = &args.file else {
        let report = machine::examine(settings, &windows, args.deadlines)?;
        return present(settings, args, &report, &report.findings, None);
    };
    let added = args.dll_dir.iter().map(paths::from_user).collect::<Result<_>>()?;
    let context = file::Context::new(settings, windows, added, None)?;
    let report = file::examine(&paths::from_user(given)?, &settings.out, &context)?;
    present(settings, args, &report, &report.findings, Some(&report.verdict))
}

fn present(
    settings: &Settings,
    args: &Args,
    report: &(impl Serialize + Display),
    findings: &[Finding],
    verdict: Option<&file::Verdict>,
) -> Result<ExitCode> {
    let mut findings: Vec<&Finding> = findings.iter().collect();
    findings.sort_by_key(|finding| finding.severity);
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (faults, warnings) = (count(Severity::Fault), count(Severity::Warning));
    let listed: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    let mut text = format!("{report}\n{listed}\nFaults: {faults}. Warnings: {warnings}.");
    text.extend(verdict.map(|verdict| format!("\n\n{verdict}")));

    if args.report.is_some() {
        text =
            redact::redact(&shimforge_base::redact::text(&bug_report(&text, settings.catalogue)));
    }
    if let Some(Some(path)) = &args.report {
        let path = paths::from_user(path)?;
        text = seal::write_report(&path, &text)?.trim_end().to_owned();
        ui::status("Wrote", paths::show(&path));
    }
    if !settings.flags.json {
        ui::print(text);
    } else if args.report.is_some() {
        ui::print_json(&serde_json::json!({
            "schema_version": SCHEMA_VERSION, "ok": faults == 0, "report": text
        }))?;
    } else {
        let mut document = serde_json::to_value(report)?;
        document["schema_version"] = SCHEMA_VERSION.into();
        document["ok"] = (faults == 0).into();
        document["findings"] = serde_json::to_value(findings)?;
        ui::print_json(&document)?;
    }
    Ok(ExitCode::from(u8::from(faults > 0)))
}

/// Markdown for an issue tracker. It lists only variables that hold no secret.
fn bug_report(text: &str, catalogue: &Catalogue) -> String {
    const SHOWN: [&str; 9] = [
        "HIP_",
        "HSA_",
        "ROCM_PATH",
        "ROCBLAS_",
        "HIPBLASLT_",
        "ZLUDA_",
        "CUDA_VISIBLE",
        "CUDA_PATH",
        "SHIMFORGE_REFERENCE",
    ];
    let of_shims = catalogue.shims.iter().filter_map(|shim| shim.variable_prefix.as_deref());
    let shown = Vec::from_iter(SHOWN.into_iter().chain(of_shims));
    let secret =
        |name: &str| ["KEY", "TOKEN", "SECRET", "PASS"].iter().any(|word| name.contains(word));
    let variables =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().to_uppercase(), value));
    let mut variables: Vec<_> = variables
        .filter(|(name, _)| shown.iter().any(|start| name.starts_with(start)) && !secret(name))
        .map(|(name, value)| format!("{name}={}", value.display()))
        .collect();
    variables.sort();
    let body = format!(
        "{text}\n\nVariables\n{}",
        if variables.is_empty() { "none".into() } else { variables.join("\n") }
    );
    // Indented, so that nothing in it can end the code block.
    let block: Vec<_> =
        body.lines().map(|line| format!("    {line}").trim_end().to_owned()).collect();
    let (version, system) = (env!("CARGO_PKG_VERSION"), Host::here().system);
    format!("### shimforge {version} on {system}\n\n{}", block.join("\n"))
}
