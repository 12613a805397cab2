//! `pack-zluda`: ZLUDA from source, in an archive that can be pinned in place of upstream's.
//!
//! ZLUDA does not cross-build, and its build is not reproducible. So this is how a release that is
//! built and checked on Linux comes to carry patches.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use shimforge_base::digest::Sha256;
use shimforge_base::error::usage;
use shimforge_base::{files, paths, ui};
use shimforge_build::pipeline;
use shimforge_model::request::ZludaChoice;
use shimforge_model::settings::Settings;
use shimforge_release::release;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The zip to write
    #[arg(value_name = "FILE")]
    archive: OsString,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let archive = paths::from_user(&args.archive)?;
    let require_free = || match archive.symlink_metadata() {
        Ok(_) => {
            Err(usage(format!("{} exists", archive.display()), "remove it, or name another file"))
        }
        Err(_) => Ok(()),
    };
    require_free()?;
    let zluda = match (&settings.zluda, &settings.flags.zluda) {
        (ZludaChoice::None | ZludaChoice::Release, Some(_)) => {
            return Err(usage("only a source build can be packed", "leave out --zluda"));
        }
        (ZludaChoice::Checkout(_), _) => settings.zluda.clone(),
        _ => ZludaChoice::Source,
    };
    let built = pipeline::build_zluda(&Settings { zluda, ..settings.clone() })?;
    let folder = built.context("no ZLUDA was built")?.folder;
    let found = files::list_except(&folder, |name| name.starts_with('.'))?.into_iter();
    let found = found.filter(|(name, _)| !settings.catalogue.replaces_zludas(name));
    let members = Vec::from_iter(found.map(|(name, path)| (format!("zluda/{name}"), path)));

    files::create_parent(&archive)?;
    let scratch = tempfile::tempdir_in(archive.parent().unwrap_or(&archive))?;
    let partial = scratch.path().join("partial");
    release::write_members(&members, &partial)?;
    // Check again, since the build can take an hour.
    require_free()?;
    files::rename(&partial, &archive)?;
    let sha256 = Sha256::of_file(&archive)?;
    ui::status("Finished", format_args!("{}, with sha256 {sha256}", paths::show(&archive)));
    ui::note("publish it, then pin it with `pin URL --to zluda`");
    if settings.flags.json {
        ui::print_json(
            &serde_json::json!({ "archive": archive.to_string_lossy(), "sha256": sha256 }),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
