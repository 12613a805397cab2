//! Counts the verdicts of a replay.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::case::Case;
use crate::protocol::{Outcome, Report};

/// How one case went. The text names the first difference from the recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// The library's "not supported" status where another was recorded, or a missing export.
    Unsupported(String),
    Wrong(String),
}

/// A case that did not pass.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub id: String,
    pub reason: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Count {
    pub passed: usize,
    pub total: usize,
}

/// How a set of cases went. It is the `data` of the `replay` probe's result.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub passed: usize,
    pub wrong: Vec<Failure>,
    pub unsupported: Vec<Failure>,
    pub families: BTreeMap<String, Count>,
}

impl Summary {
    pub fn record(&mut self, case: &Case, verdict: Verdict) {
        let family = self.families.entry(case.family().to_owned()).or_default();
        family.total += 1;
        let id = case.id.clone();
        match verdict {
            Verdict::Pass => {
                family.passed += 1;
                self.passed += 1;
            }
            Verdict::Unsupported(reason) => self.unsupported.push(Failure { id, reason }),
            Verdict::Wrong(reason) => self.wrong.push(Failure { id, reason }),
        }
    }

    /// Reads the summary back from the stdout of `shimforge-probe replay`.
    pub fn find(stdout: &str) -> Option<Self> {
        serde_json::from_value(Report::find(stdout)?.data).ok()
    }

    pub fn report(&self) -> Report {
        let total = self.passed + self.wrong.len() + self.unsupported.len();
        let with = |word, all: &[Failure]| {
            format!("{} of {total} cases {word}; {}: {}", all.len(), all[0].id, all[0].reason)
        };
        let (outcome, detail) = if !self.wrong.is_empty() {
            (Outcome::Wrong, with("wrong", &self.wrong))
        } else if !self.unsupported.is_empty() {
            (Outcome::Unsupported, with("unsupported", &self.unsupported))
        } else if total == 0 {
            (Outcome::Wrong, "no case was selected".to_owned())
        } else {
            (Outcome::Pass, format!("{total} recorded cases"))
        };
        Report { outcome, detail, data: serde_json::json!(self) }
    }
}

/// The first 20 failures of each kind (or `{:.N}` of them), a line per family, and the totals.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, failures) in [("FAIL", &self.wrong), ("UNSUPPORTED", &self.unsupported)] {
            for Failure { id, reason } in failures.iter().take(f.precision().unwrap_or(20)) {
                writeln!(f, "{label} {id}: {reason}")?;
            }
        }
        for (family, Count { passed, total }) in &self.families {
            writeln!(f, "{family:12} {passed}/{total}")?;
        }
        let (wrong, unsupported) = (self.wrong.len(), self.unsupported.len());
        write!(f, "{} passed, {wrong} wrong, {unsupported} unsupported", self.passed)
    }
}
