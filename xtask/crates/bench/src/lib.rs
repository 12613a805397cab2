//! Benchmarks the tool and the overlay against peers (uv, pip, `sha256sum` and hipBLAS), each pair
//! in the same run. `docs/benchmarks.md` gives the method.
//!
//! [`gpu`] times the shims on a GPU. [`winners`] and [`card`] hold what `tune` and `report` make of
//! that.

mod build;
pub mod card;
mod doctor;
pub mod gpu;
mod overhead;
mod timing;
mod unpack;
mod verify;
pub mod winners;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::{files, ui};
use shimforge_model::settings::Settings;

use self::timing::Sample;

/// Each group, by the name that selects it.
pub const GROUPS: [(&str, Group); 6] = [
    ("unpack", unpack::beside_peers),
    ("verify", verify::beside_sha256sum),
    ("no-op", build::no_op),
    ("overhead", overhead::beside_hipblas),
    ("scale", scale),
    ("doctor", doctor::beside_sha256sum),
];

type Group = fn(&mut Bench<'_>) -> Result<()>;

/// Memory counts as flat if ten times the input takes at most this many times as much.
const FLAT: f64 = 1.5;

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub ours: f64,
    /// The peer's figure, or the limit where there is no peer.
    pub peer: f64,
    pub unit: &'static str,
    /// Ours over the peer's, so lower is better.
    pub ratio: f64,
    /// The highest ratio that meets the goal.
    pub goal: f64,
    pub met: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub results: Vec<Row>,
    /// The rows that were left out, and why.
    pub left_out: Vec<String>,
}

pub struct Bench<'a> {
    pub settings: &'a Settings,
    pub scratch: &'a Path,
    pub runs: usize,
    /// A real wheel, in place of one that is made from the Rust toolchain's libraries.
    pub wheel: Option<PathBuf>,
    /// AMD's `libhipblas.so.3`, in place of an installed SDK's.
    pub hipblas: Option<PathBuf>,
    /// An application for `doctor` to judge.
    pub application: Option<PathBuf>,
    pub report: Report,
}

impl Bench<'_> {
    fn row(&mut self, name: &str, (ours, peer): (f64, f64), unit: &'static str, goal: f64) {
        let ratio = ours / peer;
        self.report.results.push(Row {
            name: name.to_owned(),
            ours,
            peer,
            unit,
            ratio,
            goal,
            met: ratio <= goal,
        });
    }

    fn leave_out(&mut self, name: &str, reason: &str) {
        ui::note(format_args!("{name} is left out: {reason}"));
        self.report.left_out.push(format!("{name}: {reason}"));
    }

    /// Finds a peer program on PATH. If it is missing, the row is left out.
    fn peer(&mut self, row: &str, program: &str) -> Option<PathBuf> {
        which::which(program)
            .inspect_err(|_| self.leave_out(row, &format!("{program} is not on PATH")))
            .ok()
    }

    /// Adds a time row and a memory row, which compare an input with one ten times as large.
    fn scaling(&mut self, what: &str, small: Sample, large: Sample) {
        self.row(&format!("scale-{what}-time"), (large.seconds, 10.0 * small.seconds), "s", 1.0);
        match large.megabytes.zip(small.megabytes) {
            Some(memory) => self.row(&format!("scale-{what}-memory"), memory, "MB", FLAT),
            None => self.leave_out(&format!("scale-{what}-memory"), timing::NO_MEMORY),
        }
    }

    /// A command that runs this tool as a child process.
    fn tool(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(args).current_dir(self.scratch);
        Ok(command)
    }

    /// Empties the scratch folder, between groups.
    pub fn clear(&self) -> Result<()> {
        files::children(self.scratch).iter().try_for_each(|(_, path)| files::remove(path))
    }
}

fn scale(bench: &mut Bench<'_>) -> Result<()> {
    unpack::scale(bench)?;
    build::scale(bench)
}
