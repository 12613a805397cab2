//! Runs ZLUDA's `cuda_check`. It exits with 0 even on failure, so the result comes from its output.

use std::process::Command;

use shimforge_base::error;

use crate::probe;
use crate::probe::{Deadlines, Finished, Outcome};

pub(super) fn run(command: Command, asked: &[&str], deadlines: Deadlines) -> Finished {
    let watched = match probe::watch(command, deadlines) {
        Ok(watched) => watched,
        Err(why) => return Finished::new(Outcome::Crashed, error::one_line(&why)),
    };
    let lines = watched.stdout.lines().filter_map(|line| line.split_once(": "));
    let answers: Vec<_> = lines.map(|(name, answer)| (name.trim(), answer.trim())).collect();
    let is_ok = |answer: &str| answer == "OK" || answer.starts_with("OK (");
    let failed = answers.iter().filter(|(_, answer)| answer.starts_with("ERROR"));
    let failed: Vec<_> = failed.map(|(name, answer)| format!("{name}: {answer}")).collect();
    let answered =
        |name: &&str| answers.iter().any(|(given, answer)| given == name && is_ok(answer));
    let silent =
        asked.iter().copied().filter(|name| !answered(name)).collect::<Vec<_>>().join(", ");

    let (outcome, detail) = match watched.status {
        _ if !failed.is_empty() => (Outcome::Wrong, failed.join("; ")),
        None if silent.is_empty() => {
            (Outcome::HungAtExit, "all were OK; then it never exited".into())
        }
        None => (Outcome::Hung, format!("no answer for {silent}")),
        Some(status) if !status.success() => (Outcome::Crashed, probe::describe(status)),
        Some(_) if !silent.is_empty() => (Outcome::Wrong, format!("no answer for {silent}")),
        Some(_) => (Outcome::Pass, format!("{}; it checks no numbers", asked.join(", "))),
    };
    Finished {
        printed: watched.printed(),
        seconds: watched.seconds,
        ..Finished::new(outcome, detail)
    }
}
