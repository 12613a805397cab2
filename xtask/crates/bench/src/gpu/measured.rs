//! The figures of one group of GPU benchmarks, and their table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shimforge_base::{error, ui};
use shimforge_model::catalogue::Bench;
use shimforge_protocol::{Timed, Timing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub group: String,
    /// What the ratios are to.
    pub peer: String,
    pub goal: f64,
    pub results: Vec<Row>,
    /// What was not timed, and why.
    pub left_out: Vec<String>,
    /// Wrong results, and runs that crashed or hung.
    pub faults: Vec<String>,
}

/// One problem. A speed is in TFLOP/s, and is there only if the result was right.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    /// The route that runs with no setting and no tuning.
    pub default: Option<String>,
    /// The default's speed.
    pub ours: Option<f64>,
    pub peer: Option<f64>,
    /// Ours over the peer's, so higher is better.
    pub ratio: Option<f64>,
    pub met: Option<bool>,
    /// The speed of each route that served the problem itself.
    pub routes: BTreeMap<String, f64>,
    /// The route and the speed with the winners of `tune`, if the card has any.
    pub tuned_route: Option<String>,
    pub tuned: Option<f64>,
}

impl Measured {
    pub(super) fn new(bench: &Bench) -> Self {
        let (group, peer, goal) = (bench.name.clone(), bench.peer_title.clone(), bench.goal);
        Self { group, peer, goal, results: Vec::new(), left_out: Vec::new(), faults: Vec::new() }
    }

    /// Gives `take` each right result's row, route and speed. A row starts at its first mention.
    fn add(&mut self, pass: &str, timed: Result<Vec<Timed>>, take: impl Fn(&mut Row, String, f64)) {
        let timed = timed.unwrap_or_else(|why| {
            self.faults.push(format!("{pass}: {}", error::describe(&why).0.join(": ")));
            Vec::new()
        });
        for Timed { name, flops, timing } in timed {
            let known = self.results.iter().position(|row| row.name == name);
            let at = known.unwrap_or_else(|| {
                self.results.push(Row { name: name.clone(), ..Row::default() });
                self.results.len() - 1
            });
            match timing {
                Timing::Right { route, seconds } => {
                    take(&mut self.results[at], route, rounded(flops / seconds / 1e12));
                }
                Timing::Wrong { detail } => self.faults.push(format!("{pass}, {name}: {detail}")),
                Timing::Skipped { reason } => {
                    self.left_out.push(format!("{pass}, {name}: {reason}"));
                }
            }
        }
    }

    pub(super) fn add_default(&mut self, timed: Result<Vec<Timed>>) {
        self.add("default", timed, |row, route, speed| {
            (row.default, row.ours) = (Some(route), Some(speed));
        });
    }

    /// A named route falls back where it cannot serve, and that time is another route's.
    pub(super) fn add_route(&mut self, asked: &str, timed: Result<Vec<Timed>>) {
        let fell_back =
            |it: &&Timed| matches!(&it.timing, Timing::Right { route, .. } if route != asked);
        let count = timed.iter().flatten().filter(fell_back).count();
        if count > 0 {
            self.left_out.push(format!("{asked} left {count} problems to another route"));
        }
        self.add(asked, timed, |row, route, speed| {
            row.routes.extend((route == asked).then_some((route, speed)));
        });
    }

    pub(super) fn add_tuned(&mut self, timed: Result<Vec<Timed>>) {
        self.add("tuned", timed, |row, route, speed| {
            (row.tuned_route, row.tuned) = (Some(route), Some(speed));
        });
    }

    /// Works out the ratios, once every pass has been added.
    pub(super) fn conclude(&mut self, peer: &str) {
        if self.faults.is_empty() && self.results.iter().all(|row| row.ours.is_none()) {
            self.faults.push("default: no problem could be timed".into());
        }
        for row in &mut self.results {
            // A shim with one route has no run but the default's.
            if let Some((route, speed)) = row.default.clone().zip(row.ours) {
                row.routes.entry(route).or_insert(speed);
            }
            row.peer = row.routes.get(peer).copied();
            row.ratio = row.ours.zip(row.peer).map(|(ours, peer)| rounded(ours / peer));
            row.met = row.ratio.map(|ratio| ratio >= self.goal);
        }
    }

    /// Extends the lists of `bench --json`, in which each row stands alone.
    pub fn add_to(&self, document: &mut Value) {
        let named = |text: &String| json!(format!("{} {text}", self.group));
        let row = |row: &Row| {
            let mut entry = json!(row);
            entry["name"] = named(&row.name);
            (entry["unit"], entry["goal"]) = (json!("TFLOP/s"), json!(self.goal));
            entry
        };
        for (key, more) in [
            ("results", Vec::from_iter(self.results.iter().map(row))),
            ("left_out", self.left_out.iter().map(named).collect()),
            ("faults", self.faults.iter().map(named).collect()),
        ] {
            let earlier = document[key].as_array().cloned().unwrap_or_default();
            document[key] = [earlier, more].concat().into();
        }
    }

    /// Every route that has a figure.
    pub fn routes(&self) -> BTreeSet<&str> {
        self.results.iter().flat_map(|row| row.routes.keys()).map(String::as_str).collect()
    }

    /// The geometric mean of the ratios.
    pub fn mean_ratio(&self) -> Option<f64> {
        let logs = Vec::from_iter(self.results.iter().filter_map(|row| row.ratio).map(f64::ln));
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }
}

/// To four digits, which is more than a timing has.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

pub(crate) fn figure(speed: f64) -> String {
    match speed {
        ..0.01 => format!("{speed:.1e}"),
        ..100.0 => format!("{speed:.2}"),
        _ => format!("{speed:.0}"),
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (routes, is_tuned) = (self.routes(), self.results.iter().any(|it| it.tuned.is_some()));
        let title = format!("{}, TFLOP/s", self.group);
        let header = [title.as_str()].into_iter().chain(routes.iter().copied());
        let header = header.chain(["Default", "Ratio"]).chain(is_tuned.then_some("Tuned"));
        let line = |row: &Row| {
            let taken = |route: &Option<String>, speed: Option<f64>| {
                Some(format!("{} {}", figure(speed?), route.as_ref()?))
            };
            let verdict = if row.met == Some(false) { " MISSED" } else { "" };
            let mut cells = vec![Some(row.name.clone())];
            cells.extend(routes.iter().map(|route| row.routes.get(*route).copied().map(figure)));
            cells.push(taken(&row.default, row.ours));
            cells.push(row.ratio.map(|ratio| format!("{ratio:.2}{verdict}")));
            cells.extend(is_tuned.then(|| taken(&row.tuned_route, row.tuned)));
            cells.into_iter().map(|cell| cell.unwrap_or("-".into())).collect()
        };
        let mut lines = vec![header.map(String::from).collect()];
        lines.extend(self.results.iter().map(line));
        writeln!(f, "{}", ui::table(&lines))?;
        if let Some(mean) = self.mean_ratio() {
            let (peer, goal) = (&self.peer, self.goal);
            writeln!(f, "The ratio is the default's speed over that of {peer}.")?;
            writeln!(f, "Its geometric mean is {mean:.2}, and each problem's goal is {goal}.")?;
        }
        self.left_out.iter().try_for_each(|what| writeln!(f, "Left out: {what}"))?;
        self.faults.iter().try_for_each(|what| writeln!(f, "FAILED: {what}"))
    }
}
