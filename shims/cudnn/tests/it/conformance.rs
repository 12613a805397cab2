//! The cases that were recorded from NVIDIA's library.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

use flate2::read::GzDecoder;
use serde_json::Value;
use shimforge_harness::FunctionTable;
use shimforge_testkit::full;

use crate::objects;
use crate::stack::{GENERATIONS, Stack};

const CASES: usize = 1445;

fn recorded() -> Vec<Value> {
    let file = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/cases/cases.jsonl.gz")).unwrap();
    let lines = BufReader::new(GzDecoder::new(file)).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

fn calls(case: &Value) -> impl Iterator<Item = &Value> {
    case["calls"].as_array().unwrap().iter()
}

/// Small cases cannot reach the wide tiles, so `convolution` covers those kernels.
#[test]
fn every_case_passes_in_each_generation_and_every_other_kernel_runs() {
    for gfx in GENERATIONS {
        let replay = Stack::native().replay(gfx, &[("SHIMFORGE_REFERENCE_TRACE", "1")], &[]);
        assert_eq!(replay.assert_passed().summary.passed, CASES);
        assert_eq!(objects::not_launched(objects::other_kernels(), &replay.log), [""; 0]);
    }
}

#[test]
fn every_case_passes_on_windows() {
    for gfx in &GENERATIONS[if full() { 0..3 } else { 1..2 }] {
        assert_eq!(Stack::windows().replay(gfx, &[], &[]).assert_passed().summary.passed, CASES);
    }
}

#[test]
fn version_8_has_the_statuses_and_descriptors_of_nvidias() {
    for stack in [Stack::native(), Stack::windows()].map(|stack| stack.version(8)) {
        let replay = stack.replay("gfx1030", &[], &[&stack.cases("version8.jsonl.gz")]);
        assert_eq!(replay.assert_passed().summary.passed, 382);
    }
}

/// What needs a GPU was recorded only from version 9. Version 8 has a status for each category.
#[test]
fn version_8_computes_what_version_9_does() {
    let stack = Stack::windows().version(8);
    let table = FunctionTable::of(&stack);
    let mut cases = recorded();
    cases.retain(|case| {
        let has_handle = calls(case).any(|call| call["fn"] == "cudnnCreate");
        has_handle && calls(case).all(|call| table.works(call["fn"].as_str().unwrap()))
    });
    for call in cases.iter_mut().flat_map(|case| case["calls"].as_array_mut().unwrap()) {
        match call["status"].as_i64().map(|status| status / 1000) {
            Some(2) => call["status"] = 3.into(),
            Some(3) => call["status"] = 9.into(),
            _ => {}
        }
    }
    assert!(cases.len() > CASES / 2);
    let lines = String::from_iter(cases.iter().map(|case| {
        // A case's line starts with its id.
        format!("{{\"id\":{},{}\n", case["id"], &without_id(case)[1..])
    }));
    stack.replay_lines("gfx1201", &[], &lines).assert_passed();
}

fn without_id(case: &Value) -> String {
    let mut case = case.clone();
    case.as_object_mut().unwrap().remove("id");
    case.to_string()
}

#[test]
fn a_case_calls_each_function_that_works() {
    let cases = recorded();
    let succeeded =
        cases.iter().flat_map(calls).filter(|call| call["status"].as_i64().unwrap_or(0) == 0);
    let called = BTreeSet::from_iter(succeeded.map(|call| call["fn"].as_str().unwrap()));
    let table = FunctionTable::of(&Stack::native());
    let missed =
        Vec::from_iter(table.working().filter(|(name, _)| !called.contains(name.as_str())));
    assert!(missed.is_empty(), "{missed:?}");
}
