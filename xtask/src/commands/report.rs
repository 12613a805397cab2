//! `report`: writes one file of evidence about this card, with nothing personal in it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use shimforge_base::error::{Advise, usage};
use shimforge_base::{files, paths, ui};
use shimforge_bench::card::Report;
use shimforge_bench::gpu::{self, Timer};
use shimforge_deploy::launch::{self, Device, Session};
use shimforge_deploy::smoke;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write [default: a new one in this folder, named for the card]
    #[arg(value_name = "FILE")]
    file: Option<OsString>,
    #[command(flatten)]
    options: gpu::Options,
}

/// A failed check is evidence too, so the file is written either way.
pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let named = args.file.as_ref().map(paths::from_user).transpose()?;
    if let Some(path) = named.as_ref().filter(|it| it.exists() && Report::read(it).is_err()) {
        let message = format!("{} exists, and is not a report", path.display());
        return Err(usage(message, "name another file"));
    }
    gpu::with_session(settings, &args.options.launch, |session, manifest| {
        let path = named.map_or_else(|| paths::from_user(free_name(&session)), Ok)?;
        // Found out now, and not after minutes of work.
        let writable = files::create_parent(&path)
            .and_then(|()| Ok(tempfile::tempfile_in(path.parent().unwrap_or(&path))?));
        writable.hint("name a file in a folder that you can write to: `shimforge report FILE`")?;

        // The smoke test must not fall back to another device than the benchmarks'.
        let is_the_stacks = session.runtime.path.starts_with(session.stack.reference());
        let device = if is_the_stacks { Device::Reference } else { Device::Gpu };
        let launch = launch::Options { device, ..args.options.launch.clone() };
        let options = smoke::Options { launch, ..Default::default() };
        let smoke = smoke::run(settings, session.stack, manifest, &options)?;
        let timer = Timer { session: &session, options: &args.options, runs: 3 };
        let groups = gpu::groups().filter(|(shim, _)| manifest.has_shim(shim));
        let benchmarks = groups.map(|group| timer.measure(group)).collect::<Result<Vec<_>>>()?;

        let report = Report::new(&session, manifest, &smoke, benchmarks.clone())?;
        files::write_atomic(&path, files::to_json(&report)?)?;
        if settings.flags.json {
            ui::print_json(&report)?;
        } else {
            ui::print(format_args!("{smoke}\n"));
            benchmarks.iter().for_each(ui::print);
        }
        ui::status("Wrote", paths::show(&path));
        match &report.test_device {
            Some(caveat) => ui::note(format_args!("{caveat} The report counts as no card.")),
            None => ui::note(
                "nothing was sent. Read the file, and then attach it to a new issue of the kind \
                 \"Card report\", whether or not it passed",
            ),
        }
        Ok(ExitCode::from(u8::from(!report.passed)))
    })
}

fn free_name(session: &Session) -> PathBuf {
    let card = session.gpu().slug();
    let name = |number| match number {
        1 => PathBuf::from(format!("report-{card}.json")),
        _ => PathBuf::from(format!("report-{card}-{number}.json")),
    };
    (1..).map(name).find(|path| path.symlink_metadata().is_err()).expect("some number is free")
}
