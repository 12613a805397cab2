//! One check of a smoke test: a command to run, and how its output becomes a result.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use shimforge_base::ui;

use super::{Layer, cuda_check};
use crate::probe::{self, Deadlines, Finished, Outcome};

/// Something that a probe needs, or the reason that it is unavailable and the probe is not run.
pub(super) type Needs<T> = Result<T, String>;

pub(super) struct Check {
    pub layer: Layer,
    pub name: String,
    pub claim: Claim,
    pub reading: Reading,
    pub command: Mutex<Option<Needs<Command>>>,
}

/// How strictly a check must pass.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// The smoke test fails unless this check verifies at least one result.
    Essential,
    /// The stack must provide this, so "unsupported" is a failure.
    Provided,
    /// "Unsupported" is acceptable: support depends on the SDK, the GPU or the client, or ZLUDA has
    /// only a part of the library.
    Partial,
}

/// How a program's output becomes a result.
pub(super) enum Reading {
    Protocol,
    /// Recorded cases with one route tried first, and the file for the shim's statistics.
    Route {
        name: &'static str,
        statistics: PathBuf,
    },
    /// The libraries that `cuda_check` was asked about.
    CudaCheck(Vec<&'static str>),
}

impl Check {
    pub(super) fn new(layer: Layer, name: &str, command: Needs<Command>) -> Self {
        let (name, command) = (name.to_owned(), Mutex::new(Some(command)));
        Self { layer, name, claim: Claim::Partial, reading: Reading::Protocol, command }
    }

    pub(super) fn provided(layer: Layer, name: &str, command: Needs<Command>) -> Self {
        Self { claim: Claim::Provided, ..Self::new(layer, name, command) }
    }

    pub(super) fn run(&self, deadlines: Deadlines) -> Finished {
        let command = self.command.lock().ok().and_then(|mut command| command.take());
        let command = match command.expect("a check runs once") {
            Ok(command) => command,
            Err(reason) => return Finished::new(Outcome::NotRun, reason),
        };
        let _progress = ui::Progress::spinner(&format!("{} {}", self.layer, self.name));
        match &self.reading {
            Reading::Protocol => probe::run(command, deadlines),
            Reading::CudaCheck(asked) => cuda_check::run(command, asked, deadlines),
            Reading::Route { name, statistics } => {
                credit(probe::run(command, deadlines), name, statistics)
            }
        }
    }
}

/// Checks that a route was really used. A shim passes what one route cannot serve to the next, so
/// correct results count for this route only if the shim's statistics show calls on it.
fn credit(mut finished: Finished, route: &str, statistics: &Path) -> Finished {
    let text = std::fs::read_to_string(statistics).unwrap_or_default();
    let lines =
        text.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    // `rocblas+own` is rocBLAS with our epilogue.
    let served = |line: &serde_json::Value| {
        line["route"].as_str().and_then(|name| name.split('+').next()) == Some(route)
    };
    let calls: u64 = lines.filter(served).filter_map(|line| line["calls"].as_u64()).sum();
    if finished.outcome == Outcome::Pass && calls == 0 {
        (finished.outcome, finished.detail) =
            (Outcome::Unsupported, "it left every call to other routes".into());
    } else if finished.outcome == Outcome::Pass {
        finished.detail += &format!(", {calls} calls on this route");
    }
    finished
}
