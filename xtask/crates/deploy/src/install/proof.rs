//! Starts an installed environment's own Python, and asks which libraries it has loaded.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::{error, paths, ui};
use shimforge_binary::pe::Image;
use shimforge_build::preflight;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::python::Environment;
use shimforge_model::settings::Settings;
use shimforge_rocm::installed::{self, Record};

use super::Supply;
use crate::hooks;
use crate::probe::Deadlines;
use crate::runner::Runner;

/// Returns how many of the stack's libraries that Python had, or `None` if it cannot be started
/// here. It fails if one of them is missing from the process, or is another file.
pub fn in_python(
    settings: &Settings,
    (stack, supply): (&Stack, &Supply),
    environment: &Environment,
    deadlines: Deadlines,
) -> Result<Option<usize>> {
    let python = environment.interpreter().filter(|python| Image::read(python).is_ok());
    let can_start = cfg!(windows) || preflight::program(&settings.config, "wine").is_ok();
    let record =
        hooks::installed_record(&environment.packages).and_then(|it| Record::read(it.parent()?));
    let (Some(python), Some(record), true) =
        (python, record, can_start && stack.target == Platform::Windows)
    else {
        return Ok(None);
    };
    let names = Vec::from_iter(record.libraries.iter().filter_map(|path| path.rsplit('/').next()));
    let runner = Runner::new(settings, stack)?;
    // With -B it writes nothing, and with -I it takes nothing from this shell or folder.
    let line = [&["-I", "-B", "-c", include_str!("loaded.py")], &names[..]].concat();
    let loaded = match ask(runner.command(&python).args(line), deadlines) {
        Ok(loaded) => loaded,
        Err(why) => {
            let (python, why) = (python.display(), error::one_line(&why));
            ui::warn(format_args!("{python} could not be asked what it loads: {why}"));
            return Ok(None);
        }
    };
    for name in &names {
        let path: Option<PathBuf> = loaded.get(*name).map(|path| runner.host_path(path));
        let found = path.as_ref().and_then(|path| Sha256::of_file(path).ok());
        let instead = path.map_or("nothing".into(), |path| path.display().to_string());
        ensure!(
            found.is_some() && found == supply.get(name).map(|file| file.content.fingerprint()),
            failure(
                format!(
                    "{} starts with {instead} for {name}, and not with the stack's",
                    python.display()
                ),
                format_args!("run {} -c pass, and see what it reports", paths::quoted(&python)),
            )
        );
    }
    Ok(Some(names.len()))
}

/// The path of each library that is loaded, by its name. This uses pipes, since under Wine 8 Python
/// does not start with a file for its output.
fn ask(command: &Command, deadlines: Deadlines) -> Result<BTreeMap<String, String>> {
    let mut python =
        duct::cmd(command.get_program(), command.get_args()).env_remove(installed::UNDER_RUN);
    for (name, value) in command.get_envs() {
        python = python.env(name, value.unwrap_or_default());
    }
    let running = python.stdin_null().stdout_capture().stderr_null().start()?;
    let Some(output) = running.wait_timeout(Duration::from_secs(deadlines.timeout.into()))? else {
        running.kill()?;
        bail!("it did not finish in {} s", deadlines.timeout);
    };
    // Other packages' hooks may print too.
    let printed = String::from_utf8_lossy(&output.stdout);
    printed
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str(line).ok())
        .context("it gave no answer")
}
