//! Random sequences of commands, edits, pip runs and kills, checked against a model.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use shimforge::parallel;

use super::actions::{Action, Random};
use super::model::{Counts, Model};
use super::stand_ins;
use super::world::{Inputs, STAND_IN};

pub const TEST: &str = "ownership::sequences::no_sequence_loses_anything";
/// Replays one sequence.
const SEED: &str = "SHIMFORGE_TEST_SEED";
const ACTIONS: usize = 12;
/// One sequence in this many has the tool's own `build`, which takes most of its time.
const COMPILES: u64 = 100;

#[test]
fn no_sequence_loses_anything() {
    if let Ok(job) = std::env::var(STAND_IN) {
        let result = stand_ins::run(serde_json::from_str(&job).unwrap());
        std::process::exit(result.map_err(|why| shimforge::error::report(&why)).is_err().into());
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
        let run = |seed| {
            sequence(&inputs, seed).inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))
        };
        taken.take_while(|seed| seeds.contains(seed)).map(run).collect::<anyhow::Result<Vec<_>>>()
    };
    let mut total = Counts::new();
    for (event, count) in parallel::try_map(&[(); 2], work).unwrap().concat().into_iter().flatten()
    {
        *total.entry(event).or_default() += count;
    }
    println!("sequences {seeds:?} in {:.0?}: {total:?}", started.elapsed());
    assert!(seeds.end - seeds.start == 1 || total.values().all(|&count| count > 0), "{total:?}");
}

fn sequence(inputs: &Inputs, seed: u64) -> anyhow::Result<Counts> {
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
    passed.map_err(|_| anyhow::anyhow!("{SEED}={seed} replays this failure, after:{actions}"))
}
