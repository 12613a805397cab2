//! Random sequences of commands, edits, pip runs and kills, checked against a model.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use shimforge_base::parallel;

use super::actions::{Action, Random};
use super::model::{Counts, Model};
use super::stand_ins;
use super::world::{Inputs, STAND_IN};

pub(super) const TEST: &str = "ownership::sequences::no_sequence_loses_anything";
/// Replays one sequence.
const SEED: &str = "SHIMFORGE_TEST_SEED";
const ACTIONS: usize = 12;
/// One sequence in this many has the tool's own `build`, which takes most of its time.
const COMPILES: u64 = 100;

#[test]
fn no_sequence_loses_anything() {
    if let Ok(job) = std::env::var(STAND_IN) {
        let result = stand_ins::run(serde_json::from_str(&job).unwrap());
        std::process::exit(
            result.map_err(|why| shimforge_base::error::report(&why)).is_err().into(),
        );
    }
    let seeds = match std::env::var(SEED) {
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).expect("a seed is a number"),
        Err(_) => 0..if shimforge_testkit::full() { 2000 } else { 40 },
    };
    shimforge_testkit::windows_stack();
    let (next, started) = (AtomicU64::new(seeds.start), Instant::now());
    let work = |_: &()| {
        let inputs = Inputs::new();
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let run = |seed| sequence(&inputs, seed);
        Ok(Vec::from_iter(taken.take_while(|seed| seeds.contains(seed)).map(run)))
    };
    let (mut total, mut failures) = (Counts::new(), String::new());
    for result in parallel::try_map(&[(); 2], work).unwrap().concat() {
        match result {
            Ok(counts) => counts.into_iter().for_each(|it| *total.entry(it.0).or_default() += it.1),
            Err(failure) => failures += &failure,
        }
    }
    assert!(failures.is_empty(), "{failures}");
    println!("sequences {seeds:?} in {:.0?}: {total:?}", started.elapsed());
    assert!(seeds.end - seeds.start == 1 || total.values().all(|&count| count > 0), "{total:?}");
}

fn sequence(inputs: &Inputs, seed: u64) -> Result<Counts, String> {
    let (mut random, mut done) = (Random::new(seed), Vec::<Action>::new());
    let passed = catch_unwind(AssertUnwindSafe(|| {
        let mut model = Model::new(inputs, seed.is_multiple_of(COMPILES));
        for _ in 0..ACTIONS {
            done.push(random.action());
            model.apply(done.last().unwrap());
        }
        model.finish();
        model.counts
    }));
    let actions: String = done.iter().map(|action| format!("\n  {action:?}")).collect();
    passed.map_err(|_| format!("\n{SEED}={seed} replays a failure after:{actions}"))
}
