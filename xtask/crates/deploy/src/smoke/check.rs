//! One check of a smoke test: a command to run, and how its output becomes a result.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use shimforge_base::ui;

use super::{Layer, cuda_check};
use crate::probe::{self, Deadlines, Finished, Outcome};

/// A thing, or the reason that a probe which needs it is not run.
pub(super) type Needs<T> = Result<T, String>;

pub(super) struct Check {
    pub layer: Layer,
    pub name: String,
    pub claim: Claim,
    pub reading: Reading,
    pub command: Mutex<Option<Needs<Command>>>,
}

/// How far the stack promises what a check asks for.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// Without some numbers from this check, the smoke test has shown nothing.
    Essential,
    /// The stack is there to provide it, so declining it is a failure.
    Provided,
    /// It depends on the SDK, the GPU or the client, or ZLUDA has only a part of the library.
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

/// A shim hands what a route cannot serve to the next one. So right numbers count for the
/// route only as far as the shim's statistics say that it ran.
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
