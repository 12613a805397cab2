//! Installs tools on Windows with winget.
//!
//! The statuses are those of `AppInstallerErrors.h` in microsoft/winget-cli.

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure};
use shimforge_base::ui;

use super::search;

/// With no source named, winget also asks the Store, and fails where that cannot be reached.
const OPTIONS: [&str; 5] = ["install", "--exact", "--source", "winget", "--id"];
const UNATTENDED: [&str; 3] =
    ["--silent", "--accept-source-agreements", "--accept-package-agreements"];

/// The statuses that mean the package is installed: no newer version exists, winget finds it
/// installed, the installer does, or a newer version is installed.
const ALREADY_THERE: [u32; 4] = [0x8A15_002B, 0x8A15_0061, 0x8A15_010D, 0x8A15_010E];
const RESTART_TO_FINISH: u32 = 0x8A15_0109;
const RESTART_FIRST: u32 = 0x8A15_010A;

/// `package` is an id, perhaps followed by `--override "…"`.
fn split(package: &str) -> (&str, Vec<&str>) {
    match package.split_once(" --override ") {
        // Without `--force`, winget only upgrades an installed package, and adds no components.
        Some((id, arguments)) => (id, vec!["--force", "--override", arguments.trim_matches('"')]),
        None => (package, Vec::new()),
    }
}

/// The command as a user would type it.
pub(super) fn command_line(package: &str) -> String {
    format!(
        "winget {} {}",
        OPTIONS.join(" "),
        package.replace(" --override ", " --force --override ")
    )
}

pub(super) fn install(package: &str) -> Result<()> {
    let (id, more) = split(package);
    let winget = search::first("winget").ok_or_else(|| {
        failure(
            format!("cannot install {id}: this Windows has no winget"),
            "install \"App Installer\" from the Microsoft Store, or install the tools by hand",
        )
    })?;
    ui::status("Installing", id);
    let args = [&OPTIONS[..], &[id], &UNATTENDED, &more].concat();
    let run = duct::cmd(winget, args).stdout_to_stderr().unchecked().run();
    let status = run.context("cannot start winget")?.status.code().unwrap_or(1).cast_unsigned();
    match status {
        _ if status == 0 || ALREADY_THERE.contains(&status) => Ok(()),
        RESTART_TO_FINISH => {
            ui::note(format_args!("{id} asks for a restart of Windows, which can usually wait"));
            Ok(())
        }
        RESTART_FIRST => Err(failure(
            format!("{id} cannot be installed until Windows has restarted"),
            "restart it, then run the same command again",
        )),
        _ => Err(anyhow::anyhow!("winget could not install {id} (status {status:#X})"))
            .hint(format_args!("run: {}", command_line(package))),
    }
}
