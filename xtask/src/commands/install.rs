//! `install`: puts the stack's libraries beside a program, or into a Python's `torch/lib`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::{paths, ui};
use shimforge_build::omitted;
use shimforge_deploy::install::{Action, Change, Payload, Site, site};
use shimforge_deploy::{install, launch};
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A program's folder, or a Python environment that has torch
    #[arg(value_name = "DIR")]
    folder: OsString,
    /// Change nothing; exit 1 if anything would change
    #[arg(long)]
    check: bool,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let site = site::resolve(&paths::from_user(&args.folder)?)?;
    if !site.root.is_dir() || install::is_left_over(&site)? {
        let packages = site.around().map_or(site.root.clone(), |around| around.root);
        let package = if site.is_torch() { "torch" } else { "such package" };
        return Err(usage(
            format!("the Python environment with {} has no {package}", packages.display()),
            "for another package, name the folder in site-packages that holds its DLLs",
        ));
    }
    let (stack, manifest) = if args.check {
        shimforge_build::stage::built(&settings.stack())
    } else {
        omitted::complete_stack(settings)
    }?;
    if dunce::canonicalize(&site.root)?.starts_with(dunce::canonicalize(stack.shipped())?) {
        let message = format!("{} is part of the stack", site.root.display());
        return Err(usage(message, "name the application's folder"));
    }
    launch::verify(&stack, &manifest)?;
    let shipped = format!("{}/", stack.target.folder());
    let source = |entry: &shimforge_model::manifest::Entry| {
        let name = entry.path.strip_prefix(&shipped).filter(|name| site::wants(&site, name))?;
        Some(Payload::new(name, &stack.root, entry))
    };
    let sources: Vec<_> = manifest.files.iter().filter_map(source).collect();

    let change = if args.check { install::plan } else { install::install };
    let changes = change(&site, &sources)?;
    let changed = changes.iter().filter(|change| change.action != Action::Unchanged).count();
    let place = paths::show(&site.root);
    report(settings, &site, &changes)?;
    match (changed, args.check) {
        (0, _) => ui::status("Installed", format_args!("in {place}: up to date")),
        (_, true) => {
            ui::status("Checked", format_args!("{place}: `install` would change {changed} files"))
        }
        (_, false) => {
            ui::status(
                "Installed",
                format_args!("in {place}: {changed} files changed; `uninstall` undoes it"),
            );
            ui::note("the program needs HIP_PATH to name the SDK; `shimforge run` sets it");
        }
    }
    Ok(ExitCode::from(u8::from(args.check && changed > 0)))
}

/// Lists the changes. `uninstall` shares this.
pub fn report(settings: &Settings, site: &Site, changes: &[Change]) -> Result<()> {
    if settings.flags.json {
        let backups = install::backups(site).into_iter().map(|path| path.display().to_string());
        let (folder, backups) = (site.root.to_string_lossy(), Vec::from_iter(backups));
        return ui::print_json(
            &serde_json::json!({ "folder": folder, "files": changes, "backups": backups }),
        );
    }
    let listed = changes.iter().filter(|change| change.action != Action::Unchanged);
    let line = |change: &Change| {
        vec![
            format!("{:?}", change.action).to_lowercase(),
            change.file.clone(),
            change.detail.clone(),
        ]
    };
    let rows: Vec<_> = listed.map(line).collect();
    if !rows.is_empty() {
        ui::print(ui::table(&rows));
    }
    Ok(())
}
