//! `abi`: what clients import, what the SDK provides, and the bridges between them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, Result};
use serde_json::json;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::step::Steps;
use shimforge_base::{paths, ui};
use shimforge_build::abi::{Client, Plan, Provided, Verdict};
use shimforge_build::preflight::{Llvm, Need};
use shimforge_build::{abi, preflight, provision};
use shimforge_model::hipblas::Abi;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The programs and DLLs of one application
    #[arg(value_name = "FILE", required_unless_present = "remove")]
    files: Vec<OsString>,
    /// The hipBLAS ABI of clients whose imports do not show it: 2 for HIP SDK 6, 3 for ROCm 7
    #[arg(long, value_name = "2|3", hide_possible_values = true)]
    client_abi: Option<Abi>,
    /// Take the bridges that this command wrote out of the stack
    #[arg(long, conflicts_with_all = ["files", "client_abi"])]
    remove: bool,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let stack = settings.stack();
    if stack.target != Platform::Windows {
        return Err(usage("hipBLAS bridges are only for Windows", "leave out --target"));
    }
    if args.remove {
        return remove(settings, &stack);
    }
    let read = |file: &OsString| {
        let path = paths::from_user(file)?;
        if path.is_file() { Client::read(&path) } else { Client::read(&path).bad_usage() }
    };
    let clients = args.files.iter().map(read).collect::<Result<Vec<_>>>()?;
    let sdk = provision::required(settings.sdk_request(), &settings.stack(), "abi")?;
    if sdk.target != Platform::Windows {
        let message = format!("{} has no DLLs, so it is not a Windows SDK", sdk.root.display());
        return Err(usage(message, "use --sdk rocm-7.2 or --sdk hip-6.4"));
    }
    let provided = Provided::read_all(&sdk)?;
    let plan = Plan::new(&clients, &provided, args.client_abi);
    warn(&plan, args.client_abi);
    if !settings.flags.json {
        ui::print(describe(&sdk, &provided, &plan));
    }
    let refusal = refusal(&plan);
    let written = match refusal {
        Some(_) => Vec::new(),
        None => abi::write(&stack, &plan, &provided, &Steps::under(&settings.cache.dir), || {
            preflight::ensure(settings.tools(), Some(&sdk), &Need::LLVM)?;
            Llvm::find(&settings.config, Some(&sdk))
        })?,
    };
    if settings.flags.json {
        ui::print_json(&json!({
            "sdk_root": sdk.root.to_string_lossy(),
            "sdk": provided,
            "clients": plan.clients,
            "written": as_text(&written),
        }))?;
    } else if !written.is_empty() {
        ui::print(format_args!("\n{}", placement(&stack, &provided, &written)));
    }
    refusal.map_or(Ok(ExitCode::SUCCESS), Err)
}

fn remove(settings: &Settings, stack: &Stack) -> Result<ExitCode> {
    let removed = abi::remove(stack)?;
    removed.iter().for_each(|file| ui::status("Removed", paths::show(file)));
    if !removed.is_empty() && stack.manifest().exists() {
        ui::note("`build` puts back the forwarders that they had replaced");
    }
    if settings.flags.json {
        ui::print_json(&json!({ "removed": as_text(&removed) }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_text(files: &[PathBuf]) -> Vec<String> {
    files.iter().map(|file| file.display().to_string()).collect()
}

fn warn(plan: &Plan<'_>, assumed: Option<Abi>) {
    for client in &plan.clients {
        for import in &client.imports {
            if let Some(caution) = import.caution {
                ui::warn(format_args!("{}: {}: {caution}", client.file, import.name));
            }
            if let (Some(abi), Some(why)) = (import.abi, &import.evidence)
                && assumed.is_some_and(|assumed| assumed != abi)
            {
                let file = &client.file;
                ui::warn(format_args!("--client-abi is ignored for {file}, a {abi} client: {why}"));
            }
        }
    }
}

fn describe(sdk: &Sdk, provided: &Provided, plan: &Plan<'_>) -> String {
    let library = |dll: &abi::Dll| {
        let what = dll.abi.map_or(dll.family.to_string(), |abi| abi.to_string());
        vec![format!("  {}", dll.name), what, format!("{} exports", dll.exports.len())]
    };
    let rows: Vec<_> = provided.dlls.iter().map(library).collect();
    let mut text = format!("{} provides\n{}", sdk.title(), ui::table(&rows));
    for client in &plan.clients {
        text += &format!("\n\n{} imports", client.file);
        if client.imports.is_empty() {
            text += " none of these. What it loads by name at run time cannot be seen here.";
        }
        for import in &client.imports {
            let delayed = if import.delayed { ", delay-loaded" } else { "" };
            text += &format!("\n  {}", import.name);
            if import.symbols > 0 {
                text += &format!(" ({} of its functions{delayed})", import.symbols);
            }
            if let (Some(abi), Some(why)) = (import.abi, &import.evidence) {
                text += &format!(" as {abi}: {why}");
            }
            let verdict = format!("{:?}", import.verdict).to_lowercase();
            text += &format!("\n    {verdict}: {}", import.reason);
        }
    }
    text
}

fn placement(stack: &Stack, provided: &Provided, written: &[PathBuf]) -> String {
    let names = written.iter().filter_map(|file| file.file_name()?.to_str());
    let names: Vec<&str> = names.collect();
    let order = match names.iter().find(|name| provided.named(name).is_some()) {
        Some(name) => format!(" The SDK has a {name} too, so this one must be found first."),
        None => String::new(),
    };
    format!(
        "In {}: {}\nPut them beside the application, or that folder on PATH, along with the SDK's \
         bin.{order}",
        paths::show(&stack.shipped()),
        names.join(", ")
    )
}

/// One error for all the imports that cannot be served. It is a usage error if `--client-abi` would
/// resolve them all.
fn refusal(plan: &Plan<'_>) -> Option<Error> {
    let (mut lines, mut hints) = (Vec::new(), Vec::new());
    for (client, import) in plan.problems() {
        lines.push(format!("{}: {}: {}", client.file, import.name, import.reason));
        hints.extend(import.hint.as_deref().filter(|hint| !hints.contains(hint)));
    }
    let message = format!("no bridge was written\n{}", lines.join("\n"));
    let needs_flag = plan.problems().all(|(_, import)| import.verdict == Verdict::Ambiguous);
    match (lines.is_empty(), needs_flag) {
        (true, _) => None,
        (false, true) => Some(usage(message, hints.join("; "))),
        (false, false) => Some(failure(message, hints.join("; "))),
    }
}
