//! Autotuning: times the routes on the first GEMM of each kind, and keeps the winners in a file.
//!
//! The file is a header and then one line for each problem. Lines are only appended, so processes
//! can share it; the last line for a problem wins. A problem's name ends with the SDK's
//! fingerprint, since another SDK has other kernels and ranks them differently.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::Choice;
use super::problem::{Extras, Gemm, Layout, Problem};
use crate::device::Device;
use crate::session::Session;
use crate::settings;
use crate::status::{Result, Route};
use shimforge_common::hip::memory::DeviceMemory;
use shimforge_common::hip::{self, capture};
use shimforge_common::report::{self, append_to};
use shimforge_common::sync::lock;

const FORMAT: &str = "shimforge-tuning";
const VERSION: u32 = 1;
const HIPBLASLT_CANDIDATES: usize = 8;
const TIMED_RUNS: usize = 5;

/// A route, and a rank in hipBLASLt's heuristic.
type Candidate = (Route, usize);

struct Table {
    path: &'static Path,
    winners: Mutex<HashMap<String, Candidate>>,
}

fn append(path: &Path, line: &str) -> Result<(), String> {
    let written = append_to(path).and_then(|mut file| file.write_all(line.as_bytes()));
    written.map_err(|error| format!("cannot be written: {error}"))
}

impl Table {
    fn get() -> Option<&'static Self> {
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
            let rank = rank.parse().ok().filter(|&rank| rank < HIPBLASLT_CANDIDATES)?;
            Some((problem.into(), (Route::of_gemm(route)?, rank)))
        };
        Ok(lines.filter_map(entry).collect())
    }

    fn record(&self, problem: String, (route, rank): Candidate) {
        let line = format!("{problem} = {} {rank}\n", route.name());
        report::note(&format!("tuned {}", line.trim_end()));
        if let Err(reason) = append(self.path, &line) {
            report::warn(&format!("{} {reason}", self.path.display()));
        }
        lock(&self.winners).insert(problem, (route, rank));
    }
}

fn name(device: &Device, problem: &Problem, extras: &Extras) -> String {
    let Problem { m, n, k, batch, a, b, c, d, scale, scalars, .. } = *problem;
    let [a, b, c, d] = [a, b, c, d].map(|Layout { ty, op, ld, stride }| {
        let op = ["N", "T", "J", "C"][usize::from(op.transposed) + 2 * usize::from(op.conjugated)];
        format!("{ty:?},{op},{ld},{stride}")
    });
    let (epilogue, bias) = (extras.fusion.epilogue.kind().0, extras.fusion.bias_type);
    let (gfx, sdk) = (&device.gfx, device.sdk_fingerprint());
    let rest = format!("{scale:?},{scalars:?} {epilogue},{bias:?} sdk:{sdk:016x}");
    format!("{gfx} {m}x{n}x{k}x{batch} {a} {b} {c} {d} {rest}")
}

/// Replaces `choice` with the fastest. False means that a graph capture prevented the timing.
pub(super) fn improve(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    choice: &mut Choice,
) -> bool {
    let (problem, fusion) = (&gemm.problem, &extras.fusion);
    // Trial runs write to a copy of D, and so must write nothing else.
    let writes_only_d = !problem.indirect
        && problem.d.stride >= 0
        && !fusion.epilogue.uses_aux()
        && !fusion.epilogue.writes_bias()
        && fusion.scaled.last() == Some(&false);
    let Some(table) = Table::get().filter(|_| writes_only_d) else { return true };
    let name = name(session.device, problem, extras);
    let known = lock(&table.winners).get(&name).copied();
    if let Some(winner) =
        known.and_then(|(route, rank)| Choice::of(route, rank, session, gemm, extras))
    {
        *choice = winner;
    } else if capture::is_capturing(session.context.stream) {
        return false;
    } else if let Some((candidate, winner)) = benchmark_candidates(session, gemm, extras) {
        table.record(name, candidate);
        *choice = winner;
    }
    true
}

fn benchmark_candidates(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
) -> Option<(Candidate, Choice)> {
    let Problem { m, n, batch, d, .. } = gemm.problem;
    let last_member = d.stride.checked_mul(batch - 1)?;
    let elements = d.ld.checked_mul(d.op.apply(m, n).1)?.checked_add(last_member)?;
    let result = DeviceMemory::new(elements.checked_mul(d.ty.size())? as usize).ok()?;
    let trial = Gemm { d: result.address().into(), ..*gemm };
    let ranked = (0..HIPBLASLT_CANDIDATES).map(|rank| (Route::Hipblaslt, rank));
    let timed = ranked.chain([(Route::Rocblas, 0), (Route::Own, 0)]).filter_map(|(route, rank)| {
        let choice = Choice::of(route, rank, session, gemm, extras)?;
        Some((time(session, &choice, &trial, extras).ok()?, (route, rank), choice))
    });
    timed.min_by_key(|(time, ..)| *time).map(|(_, candidate, choice)| (candidate, choice))
}

/// By the host's clock, because HIP's event times are sometimes negative on Windows. Taking the
/// least leaves out the first run, which loads code and waits for earlier work.
fn time(session: &mut Session, choice: &Choice, trial: &Gemm, extras: &Extras) -> Result<Duration> {
    let context = session.context;
    let mut least = Duration::MAX;
    for _ in 0..=TIMED_RUNS {
        let start = Instant::now();
        let outcome = choice.run(session, trial, extras);
        session.context = context;
        hip::synchronise(context.stream)?;
        outcome?;
        least = least.min(start.elapsed());
    }
    Ok(least)
}
