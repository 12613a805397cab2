//! `uninstall`: undoes `install`. It needs no stack, only the folder's own journal.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::{paths, ui};
use shimforge_deploy::install;
use shimforge_deploy::install::{Action, site};
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that `install` was given
    #[arg(value_name = "DIR")]
    folder: OsString,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let site = site::resolve(&paths::from_user(&args.folder)?)?;
    let changes = install::install(&site, &[])?;
    super::install::report(settings, &site, &changes)?;
    let place = paths::show(&site.root);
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
    for backup in install::backups(&site).iter().filter(|_| kept == 0) {
        ui::note(format_args!(
            "{} is from before an update, or before a change by hand, so it was not put back",
            paths::show(backup)
        ));
    }
    Ok(ExitCode::from(u8::from(kept > 0)))
}
