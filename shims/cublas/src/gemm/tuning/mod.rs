//! Replaces a GEMM's default route with one that was timed and found faster.
//!
//! Nothing is timed unless the user asks, in one of two ways. `shimforge tune` collects the trials
//! of one run, and keeps the winners for [`kept_winner`]. `SHIMFORGE_BLAS_TUNING` names a table
//! that the application both reads and extends.

mod contest;
#[allow(unsafe_code)]
mod output;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use shimforge_common::hip::capture;
use shimforge_common::report;
use shimforge_common::sync::lock;
use shimforge_rocm::tuned::{self, Entry};

use self::contest::{Ending, Standing};
use self::table::Table;
use super::Choice;
use super::problem::{Extras, Gemm, Layout, Problem};
use crate::device::Device;
use crate::session::Session;
use crate::settings;
use crate::winners::{self, Candidate};

/// What this process has timed for `shimforge tune`, so that other handles need not.
static TRIALS: Mutex<BTreeMap<(i32, String), Candidate>> = Mutex::new(BTreeMap::new());

fn describe(problem: &Problem, extras: &Extras) -> String {
    let Problem { m, n, k, batch, a, b, c, d, scale, scalars, .. } = *problem;
    let [a, b, c, d] = [a, b, c, d].map(|Layout { ty, op, ld, stride }| {
        let op = ["N", "T", "J", "C"][usize::from(op.transposed) + 2 * usize::from(op.conjugated)];
        format!("{ty:?},{op},{ld},{stride}")
    });
    let (epilogue, bias) = (extras.fusion.epilogue.kind().0, extras.fusion.bias_type);
    format!("{m}x{n}x{k}x{batch} {a} {b} {c} {d} {scale:?},{scalars:?} {epilogue},{bias:?}")
}

fn name_in_table(device: &Device, problem: &Problem, extras: &Extras) -> String {
    format!("{} {} sdk:{:016x}", device.gfx, describe(problem, extras), device.sdk_fingerprint())
}

/// A rank is among the algorithms that fit our workspace, so that is part of the name.
fn name_among_winners(problem: &Problem, extras: &Extras) -> String {
    format!("{} {}MiB", describe(problem, extras), settings::get().workspace_bytes >> 20)
}

/// Trial runs write to a copy of D, and so must write nothing else.
fn can_be_timed(problem: &Problem, extras: &Extras) -> bool {
    let fusion = &extras.fusion;
    !problem.indirect
        && problem.d.stride >= 0
        && !fusion.epilogue.uses_aux()
        && !fusion.epilogue.writes_bias()
        && fusion.scaled.last() == Some(&false)
}

/// A candidate's plan, which is the same whatever workspace the call brings.
fn plan(
    (route, rank): Candidate,
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
) -> Option<Choice> {
    let limit = std::mem::take(&mut session.workspace_limit);
    let choice = Choice::of(route, rank, session, gemm, extras);
    session.workspace_limit = limit;
    choice
}

/// The winner that `shimforge tune` kept for this GEMM, if it can serve.
pub(super) fn kept_winner(session: &mut Session, gemm: &Gemm, extras: &Extras) -> Option<Choice> {
    let winner = session.device.winners().get(|| name_among_winners(&gemm.problem, extras))?;
    can_be_timed(&gemm.problem, extras).then(|| plan(winner, session, gemm, extras))?
}

/// Replaces the default `choice` with a clearly faster one. False means that this call cannot be
/// timed, though a later one may.
pub(super) fn improve(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    choice: &mut Choice,
) -> bool {
    let (problem, device) = (&gemm.problem, session.device);
    let (table, trials) = (Table::get(), settings::get().trials.as_deref());
    if !can_be_timed(problem, extras) || (table.is_none() && trials.is_none()) {
        return true;
    }
    let in_table = name_in_table(device, problem, extras);
    let in_trials = (device.ordinal, name_among_winners(problem, extras));
    let known = match table {
        Some(table) => table.winner(&in_table),
        None => lock(&TRIALS).get(&in_trials).copied(),
    };
    if let Some(winner) = known.and_then(|known| plan(known, session, gemm, extras)) {
        *choice = winner;
        return true;
    }
    if capture::is_capturing(session.context.stream) {
        return false;
    }
    let standing = match contest::hold(session, gemm, extras, choice) {
        Ok(Ending::Decided(standing)) => standing,
        Ok(Ending::Postponed) => return false,
        Err(error) => {
            report::warn(&format!("the GEMM {} is not timed: {error}", in_trials.1));
            return true;
        }
    };
    if let Some(table) = table {
        table.record(in_table, standing.winner);
    } else if let Some(folder) = trials {
        let file = winners::file(folder, device, device.sdk_fingerprint());
        record_trial(&file, in_trials, &standing);
    }
    true
}

fn record_trial(file: &Path, key: (i32, String), standing: &Standing) {
    let entry = Entry {
        problem: key.1.clone(),
        route: standing.winner.0.name().into(),
        rank: standing.winner.1,
        nanoseconds: standing.time.as_nanos() as u64,
        default_route: standing.default.name().into(),
        default_nanoseconds: standing.default_time.as_nanos() as u64,
    };
    report::note(&format!("tuned {entry}"));
    // Any of several processes may write first, so each entry brings the header. The append below
    // reports a folder that could not be made.
    file.parent().map(std::fs::create_dir_all);
    if let Err(reason) = table::append(file, &format!("{}{entry}\n", tuned::header())) {
        report::warn(&format!("{} {reason}", file.display()));
    }
    lock(&TRIALS).insert(key, standing.winner);
}
