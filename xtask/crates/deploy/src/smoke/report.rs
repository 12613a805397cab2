//! The results, as a table, as JSON and as JUnit XML.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use shimforge_base::digest::Sha256;
use shimforge_base::ui;
use shimforge_model::layout::{Platform, Stack};

use super::{Layer, junit};
use crate::launch::gpu::Gpu;
use crate::probe::{Finished, Outcome};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    schema_version: u32,
    pub passed: bool,
    target: Platform,
    /// `gpu`, `reference`, `test` for any other test device, or `none`.
    device: &'static str,
    pub ran_on: String,
    gpu: Option<Gpu>,
    pub results: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub layer: Layer,
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
    pub seconds: f64,
    /// Whether anything short of a pass fails the run.
    #[serde(skip)]
    pub required: bool,
    /// The GPU libraries that were in the process, by path.
    pub loaded: BTreeMap<String, Sha256>,
    /// The end of a failed probe's output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub printed: Vec<String>,
}

impl Row {
    pub fn new(layer: Layer, name: &str, finished: &Finished) -> Self {
        Self {
            layer,
            name: name.to_owned(),
            outcome: finished.outcome,
            detail: finished.detail.clone(),
            seconds: (finished.seconds * 1000.0).round() / 1000.0,
            required: false,
            loaded: BTreeMap::new(),
            printed: if finished.outcome.is_failure() {
                finished.printed.clone()
            } else {
                Vec::new()
            },
        }
    }

    fn fails(&self) -> bool {
        self.outcome.is_failure() || self.required && self.outcome != Outcome::Pass
    }
}

impl Report {
    pub fn new(
        stack: &Stack,
        ran_on: String,
        gpu: Option<Gpu>,
        mut results: Vec<Row>,
        strict: bool,
    ) -> Self {
        // A run in which no probe passed fails, even if every result is "not run".
        let is_probe = |row: &&Row| !row.name.ends_with(" runtime");
        let nothing = !results.iter().filter(is_probe).any(|row| row.outcome == Outcome::Pass);
        results.iter_mut().for_each(|row| row.required |= strict || nothing);
        Self {
            schema_version: SCHEMA_VERSION,
            passed: !nothing && !results.iter().any(Row::fails),
            target: stack.target,
            device: match &gpu {
                None => "none",
                Some(gpu) if gpu.is_reference() => "reference",
                Some(gpu) if gpu.is_test_device() => "test",
                Some(_) => "gpu",
            },
            ran_on,
            gpu,
            results,
        }
    }

    pub fn junit(&self) -> anyhow::Result<String> {
        junit::render(self)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |row: &Row| {
            let detail = row.detail.replace(char::is_control, " ");
            vec![row.layer.to_string(), row.name.clone(), row.outcome.to_string(), detail]
        };
        let header = ["Layer", "Probe", "Result", "Detail"].map(String::from).into();
        let rows: Vec<_> = [header].into_iter().chain(self.results.iter().map(line)).collect();
        writeln!(f, "{}\n", ui::table(&rows))?;

        let mut counts = BTreeMap::new();
        self.results.iter().for_each(|row| *counts.entry(row.outcome).or_insert(0) += 1);
        let counts: Vec<_> =
            counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        let verdict = if self.passed { "Passed" } else { "FAILED" };
        write!(f, "{verdict} on {}: {}", self.ran_on, counts.join(", "))
    }
}
