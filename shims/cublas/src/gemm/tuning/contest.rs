//! Times every way to run one GEMM against the default.
//!
//! Times come from the host's clock, because HIP's event times are sometimes negative on Windows.

use std::time::{Duration, Instant};

use shimforge_common::{hip, report};

use super::output::{Output, Sample};
use super::plan;
use crate::gemm::problem::{Extras, Gemm};
use crate::gemm::{Choice, own, ranking};
use crate::session::Session;
use crate::status::{Result, Route};
use crate::winners::{Candidate, RANKS};

/// How many times as fast as the default a winner must be.
const CLEAR_WIN: f64 = 1.1;
/// How often the default and a challenger take turns.
const ROUNDS: usize = 5;
/// Short GEMMs are repeated for this long between waits, so that the wait is not what is timed.
const BATCH: Duration = Duration::from_millis(2);
const MAX_REPEATS: u32 = 64;
/// A GEMM that takes longer keeps its default. A poor kernel can be 13 times as slow as a good one,
/// and Windows resets a GPU that is busy with one launch for 2 s.
const LONGEST: Duration = Duration::from_millis(100);

pub(super) struct Standing {
    pub winner: Candidate,
    pub time: Duration,
    pub default: Route,
    pub default_time: Duration,
}

pub(super) enum Ending {
    Decided(Standing),
    /// The result is all zero or NaN, so it could not show that a challenger is right.
    Postponed,
}

struct Track<'a, 'handle> {
    session: &'a mut Session<'handle>,
    /// The application's GEMM, with `output` as its D.
    trial: Gemm,
    extras: &'a Extras,
    output: Output,
}

/// `choice` is the default, and becomes the winner.
pub(super) fn hold(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    choice: &mut Choice,
) -> Result<Ending> {
    let output = Output::new(&gemm.problem)?;
    let mut track = Track { session, trial: Gemm { d: output.address(), ..*gemm }, extras, output };
    let expected = track.result_of(choice)?;
    if expected.is_blank() {
        return Ok(Ending::Postponed);
    }
    let once = track.time(choice, 1)?;
    let repeats = (BATCH.div_duration_f64(once) as u32).clamp(1, MAX_REPEATS);
    let (default, default_time) = (choice.route(), once.min(track.time(choice, repeats)?));
    let mut standing = Standing { winner: (default, 0), time: default_time, default, default_time };
    if default_time > LONGEST {
        return Ok(Ending::Decided(standing));
    }

    let mut challengers = Vec::new();
    for candidate in candidates(gemm, extras).filter(|&it| it != (default, 0)) {
        let Some(challenger) = plan(candidate, track.session, gemm, extras) else { continue };
        let Ok(result) = track.result_of(&challenger) else { continue };
        if !result.agrees_with(&expected) {
            let (route, rank) = (candidate.0.name(), candidate.1);
            let [m, n, k, _] = gemm.sizes();
            report::warn(&format!(
                "{route} {rank} cannot win a {m}x{n}x{k} GEMM: its result differs from {}'s",
                default.name()
            ));
        } else if let Ok(time) = track.time(&challenger, repeats) {
            challengers.push((time, candidate, challenger));
        }
    }
    let fastest = challengers.into_iter().min_by_key(|(time, ..)| *time);
    if let Some((_, winner, challenger)) = fastest.filter(|(time, ..)| *time < default_time) {
        // The fastest of many is partly the luckiest, so it is timed afresh, in turn with the
        // default.
        let mut rounds = [[Duration::ZERO; 2]; ROUNDS];
        for round in &mut rounds {
            *round = [track.time(choice, repeats)?, track.time(&challenger, repeats)?];
        }
        if is_clear_win(&rounds) {
            let [default_time, time] = least(&rounds);
            (standing, *choice) = (Standing { winner, time, default, default_time }, challenger);
        }
    }
    Ok(Ending::Decided(standing))
}

/// Our kernels without tiles are left out of a large GEMM, where they could outlast the watchdog.
fn candidates(gemm: &Gemm, extras: &Extras) -> impl Iterator<Item = Candidate> + use<> {
    let own_is_fit = !ranking::needs_tuned_kernel(&gemm.problem) || own::is_tiled(gemm, extras);
    let ranked = (0..RANKS).map(|rank| (Route::Hipblaslt, rank));
    ranked.chain([(Route::Rocblas, 0)]).chain(own_is_fit.then_some((Route::Own, 0)))
}

/// A round has the default's time, and then the challenger's.
type Rounds = [[Duration; 2]; ROUNDS];

fn least(rounds: &Rounds) -> [Duration; 2] {
    [0, 1].map(|side| rounds.iter().map(|round| round[side]).min().unwrap_or_default())
}

/// Noise only adds time. So the best times must show the margin, and so must all rounds but one.
fn is_clear_win(rounds: &Rounds) -> bool {
    let wins = |[default, challenger]: [Duration; 2]| challenger.mul_f64(CLEAR_WIN) < default;
    wins(least(rounds)) && rounds.iter().filter(|&&round| !wins(round)).count() <= 1
}

impl Track<'_, '_> {
    /// The time of one run among `repeats`.
    fn time(&mut self, choice: &Choice, repeats: u32) -> Result<Duration> {
        let (context, start) = (self.session.context, Instant::now());
        let outcome = (0..repeats).try_for_each(|_| {
            let ran = choice.run(self.session, &self.trial, self.extras);
            let ran = ran.and_then(|_| choice.finish(self.session, &self.trial, self.extras));
            self.session.context = context;
            ran
        });
        hip::synchronise(context.stream)?;
        outcome.map(|()| start.elapsed() / repeats)
    }

    /// This run also loads the kernel, and waits for the application's earlier work.
    fn result_of(&mut self, choice: &Choice) -> Result<Sample> {
        let stream = self.session.context.stream;
        self.output.erase(stream)?;
        self.time(choice, 1)?;
        self.output.sample(stream)
    }
}

#[cfg(test)]
#[test]
fn only_a_steady_margin_displaces_the_default() {
    let wins = |default: [u64; ROUNDS], challenger: [u64; ROUNDS]| {
        let round = |at: usize| [default[at], challenger[at]].map(Duration::from_micros);
        is_clear_win(&std::array::from_fn(round))
    };
    assert!(wins([100; ROUNDS], [85; ROUNDS]));
    assert!(wins([100; ROUNDS], [85, 85, 400, 85, 85]), "one disturbed round");
    assert!(!wins([100; ROUNDS], [95; ROUNDS]), "too close");
    assert!(!wins([100; ROUNDS], [50, 100, 100, 60, 100]), "lucky rounds");
    assert!(!wins([300, 300, 100, 300, 300], [100; ROUNDS]), "a disturbed default");
}
