//! `tune`: times the routes on this GPU, and keeps the winners for the shims.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};
use serde_json::json;
use shimforge_base::error::{Advise, failure};
use shimforge_base::{files, paths, ui};
use shimforge_bench::gpu::{self, Timer};
use shimforge_bench::winners;
use shimforge_deploy::launch::{self, Session};
use shimforge_deploy::probe;
use shimforge_model::settings::Settings;

use super::run::{Application, outlast_interrupts};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show the winners that are kept, and time nothing
    #[arg(long, conflicts_with_all = ["remove", "line", "types"])]
    list: bool,
    /// Remove the winners of every card, or of those with these words in their names
    #[arg(long, value_name = "CARD", num_args = 0..=1, default_missing_value = "")]
    #[arg(conflicts_with_all = ["line", "types"])]
    remove: Option<String>,
    #[command(flatten)]
    options: gpu::Options,
    /// Time the GEMMs of this program, given after `--`, in place of those of `bench gemm`
    #[arg(last = true, value_name = "APP", conflicts_with = "types")]
    line: Vec<OsString>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let folder = winners::folder()?;
    let place = paths::show(&folder);
    let show = |document: serde_json::Value, text: String| {
        if settings.flags.json {
            return ui::print_json(&document);
        }
        ui::print(text);
        Ok(())
    };
    if let Some(card) = &args.remove {
        let removed = winners::remove(&folder, card)?;
        let text = format!("Removed {} files of winners from {place}", removed.len());
        let removed = Vec::from_iter(removed.iter().map(|path| path.to_string_lossy()));
        return show(json!({ "removed": removed }), text).map(|()| ExitCode::SUCCESS);
    }
    if args.list {
        let kept = winners::list(&folder);
        let text = format!("{}{} winners are kept in {place}", winners::tables(&kept), kept.len());
        let document = json!({ "folder": folder.to_string_lossy(), "winners": kept });
        return show(document, text).map(|()| ExitCode::SUCCESS);
    }
    gpu::with_session(settings, &args.options.launch, |mut session, _| {
        // Found out now, and not after the user's program has run.
        let writable = files::create_dir(&folder).and_then(|()| {
            tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {place}"))
        });
        writable.hint("set SHIMFORGE_TUNED to a folder that you can write to")?;
        // The trials reach the winners' folder only once the whole run has been judged.
        let trials = tempfile::tempdir()?;
        ui::status("Tuning", format_args!("on {}", session.describe()));
        let is_whole = match args.line.is_empty() {
            true => time_suites(&session, &args.options, trials.path()).map(|()| true)?,
            false => time_application(settings, &mut session, &args.line, trials.path())?,
        };
        let (timed, kept) = winners::keep(trials.path(), &folder, &session.sdk.title())?;
        if timed == 0 {
            let next = "`shimforge run` with SHIMFORGE_LOG=1 shows a program's calls; those with \
                        arrays of pointers, a result of zeros or in a graph capture are not timed";
            return Err(failure("no GEMM was timed", next));
        }
        let (count, caveat) = (kept.len(), gpu::caveat(&session));
        let text = format!(
            "{}Timed {timed} problems. {count} have a clear winner over the default, kept in \
             {place}{}",
            winners::tables(&kept),
            caveat.map(|caveat| format!("\n{caveat}")).unwrap_or_default(),
        );
        let document = json!({
            "ran_on": session.describe(), "test_device": caveat,
            "folder": folder.to_string_lossy(), "timed": timed, "winners": kept,
        });
        show(document, text).map(|()| ExitCode::from(u8::from(!is_whole)))
    })
}

/// The probe checks each winner's result against the CPU's.
fn time_suites(session: &Session, options: &gpu::Options, trials: &Path) -> Result<()> {
    session.warn();
    for (shim, bench) in gpu::groups().filter(|(_, bench)| bench.tunes) {
        let _progress = ui::Progress::spinner(&bench.name);
        let mut command = Timer { session, options, runs: 1 }.command(shim, &bench.name);
        launch::collect_trials(&mut command, session.runner, trials);
        let pass = Timer::run(command, options.launch.deadlines).context("no winner is kept")?;
        pass.warnings.iter().for_each(ui::warn);
        pass.require_right().context("no winner is kept")?;
    }
    Ok(())
}

/// Returns whether the program ended well. Each winner gave the default's result, so they are good
/// even if it did not.
fn time_application(
    settings: &Settings,
    session: &mut Session,
    line: &[OsString],
    trials: &Path,
) -> Result<bool> {
    let application = Application::find(session.runner, line)?;
    application.admit(settings, session, None)?;
    let mut command = session.command(&application.program, &application.arguments)?;
    gpu::groups().for_each(|(shim, _)| launch::use_default_routes(&mut command, shim));
    launch::collect_trials(&mut command, session.runner, trials);
    if settings.flags.json {
        command.stdout(std::io::stderr());
    }
    ui::note("each new GEMM is timed at its first call; use the program as usual, and then end it");
    outlast_interrupts();
    let status = application.wait_for(&mut command)?;
    let is_whole = status.success() || was_interrupted(status);
    if !is_whole {
        ui::warn(format_args!("the program ended with {}", probe::describe(status)));
    }
    Ok(is_whole)
}

/// Ctrl+C is how a server is ended.
fn was_interrupted(status: ExitStatus) -> bool {
    const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGINT) {
        return true;
    }
    matches!(status.code(), Some(130 | STATUS_CONTROL_C_EXIT))
}
