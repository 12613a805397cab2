//! The file that `SHIMFORGE_BLAS_TUNING` names.
//!
//! The file is a header and then one line for each problem. Lines are only appended, so processes
//! can share it; the last line for a problem wins. A problem's name ends with the SDK's
//! fingerprint, since another SDK has other kernels and ranks them differently.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use crate::settings;
use crate::status::Route;
use crate::winners::{Candidate, RANKS};
use shimforge_common::report::{self, append_to};
use shimforge_common::sync::lock;

const FORMAT: &str = "shimforge-tuning";
const VERSION: u32 = 1;

pub(super) struct Table {
    path: &'static Path,
    winners: Mutex<HashMap<String, Candidate>>,
}

pub(super) fn append(path: &Path, line: &str) -> Result<(), String> {
    let written = append_to(path).and_then(|mut file| file.write_all(line.as_bytes()));
    written.map_err(|error| format!("cannot be written: {error}"))
}

impl Table {
    pub(super) fn get() -> Option<&'static Self> {
        static TABLE: OnceLock<Option<Table>> = OnceLock::new();
        let open = || {
            let path = settings::get().tuning_table.as_deref()?;
            let refuse = |reason: &String| {
                report::warn(&format!("autotuning is off: {} {reason}", path.display()));
            };
            Some(Self { path, winners: Self::read(path).inspect_err(refuse).ok()?.into() })
        };
        TABLE.get_or_init(open).as_ref()
    }

    fn read(path: &Path) -> Result<HashMap<String, Candidate>, String> {
        let text = match std::fs::read(path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(error) => return Err(format!("cannot be read: {error}")),
        };
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let Some(header) = lines.next() else {
            return append(path, &format!("{FORMAT} {VERSION}\n")).map(|()| HashMap::new());
        };
        match header.strip_prefix(FORMAT).and_then(|version| version.trim().parse().ok()) {
            Some(VERSION) => {}
            Some(other) => {
                return Err(format!("has version {other}, not {VERSION}; name another file"));
            }
            None => return Err("is not a tuning table; name another file".into()),
        }
        // A line that a killed process left unfinished is skipped, and its problem timed again.
        if !text.ends_with('\n') {
            append(path, "\n")?;
        }
        let entry = |line: &str| {
            let (problem, winner) = line.split_once(" = ")?;
            let (route, rank) = winner.trim().split_once(' ')?;
            let rank = rank.parse().ok().filter(|&rank| rank < RANKS)?;
            Some((problem.into(), (Route::of_gemm(route)?, rank)))
        };
        Ok(lines.filter_map(entry).collect())
    }

    pub(super) fn winner(&self, problem: &str) -> Option<Candidate> {
        lock(&self.winners).get(problem).copied()
    }

    pub(super) fn record(&self, problem: String, (route, rank): Candidate) {
        let line = format!("{problem} = {} {rank}\n", route.name());
        report::note(&format!("tuned {}", line.trim_end()));
        if let Err(reason) = append(self.path, &line) {
            report::warn(&format!("{} {reason}", self.path.display()));
        }
        lock(&self.winners).insert(problem, (route, rank));
    }
}
