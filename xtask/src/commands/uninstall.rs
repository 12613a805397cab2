//! `uninstall`: undoes `install`. It needs no stack, only the journals in the application.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::{paths, ui};
use shimforge_deploy::app::Scan;
use shimforge_deploy::install::{self, Action, Plan};
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that `install` was given
    #[arg(value_name = "APP")]
    folder: OsString,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let scan = Scan::of(&paths::from_user(&args.folder)?, Some(&settings.out))?;
    let plan = Plan::removal(&scan)?;
    let changes = install::carry_out(&plan)?;
    super::install::list(settings, &scan.root, &changes);
    super::install::print_json(settings, &plan, &changes, None)?;
    let place = paths::show(&scan.root);
    let kept = changes.iter().filter(|change| change.action == Action::Kept).count();
    if kept > 0 {
        ui::warn(format_args!(
            "{kept} files in {place} were left as they are; to get the application's own, move \
             each away or reinstall the application, then run this again"
        ));
    } else if changes.is_empty() {
        ui::status("Finished", format_args!("nothing is installed in {place}"));
    } else {
        ui::status("Uninstalled", format_args!("from {place}"));
    }
    for backup in install::backups(&plan).iter().filter(|_| kept == 0) {
        ui::note(format_args!(
            "{} is from before an update, or before a change by hand, so it was not put back",
            paths::show(backup)
        ));
    }
    // A program stands for less than its folder.
    let wider =
        scan.program.as_ref().map(|_| Scan::of(&scan.root, Some(&settings.out))).transpose()?;
    for folder in wider.as_ref().unwrap_or(&scan).installed.iter().filter(|it| !plan.covers(it)) {
        ui::note(format_args!(
            "{} has an installation of its own; `shimforge uninstall {}` undoes that",
            paths::show(folder),
            paths::quoted(folder)
        ));
    }
    Ok(ExitCode::from(u8::from(kept > 0)))
}
