//! The cases recorded from NVIDIA's cuBLAS, on every route.

use std::collections::BTreeSet;
use std::io::Read;

use serde_json::{Value, json};
use shimforge_testkit::{checkout, full};

use crate::stack::{Replay, Stack};
use crate::tables;

pub(crate) const FILES: [&str; 3] = ["cases.jsonl.gz", "extended.jsonl.gz", "numerics.jsonl.gz"];
pub(crate) const PRODUCTS: [&str; 4] = ["--only", "gemm/", "--only", "lt-matmul/"];

/// The number of cases in [`FILES`], and in the first of them, which the probe embeds.
pub(crate) const RECORDED: usize = 5655;
const BUILT_IN: usize = 2073;
/// The number of cases that add a bias to an int8 result.
const INT8_BIAS: usize = 16;
/// The number of cases that are refused where hipBLASLt has FP8, and where it has not.
const UNSERVED: usize = 13;
pub(crate) const UNSERVED_WITHOUT_FP8: usize = 29;

/// The cases that get `NOT_SUPPORTED` even on the GPUs that hipBLASLt supports best.
pub(crate) fn is_unserved(id: &str) -> bool {
    let name = id.split('/').nth(1).unwrap();
    // hipBLASLt has no kernel with a scale for each row, or that reads C in another type than D's.
    let fp8_result = || name.split('-').nth(3).is_some_and(|d| d.starts_with('e'));
    name == "Uint8gemmBias"
        || (id.starts_with("lt-fp8/") && (name.ends_with("rowwise") || fp8_result()))
}

pub(crate) fn cases(file: &str) -> Vec<Value> {
    let file = std::fs::File::open(checkout().join("vendor/conformance").join(file)).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn replay_files(
    stack: &Stack,
    gfx: &str,
    variables: &[(&str, &str)],
    flags: &[&str],
) -> Replay {
    let files = FILES.map(|file| stack.cases(file));
    stack.replay(gfx, variables, &[&files.each_ref().map(String::as_str), flags].concat())
}

/// Replays every file. Each case must pass, except that those which `excused` names may be refused.
pub(crate) fn replay_all(
    stack: &Stack,
    gfx: &str,
    route: &str,
    excused: impl Fn(&str) -> bool,
) -> Replay {
    // Only our kernels add a bias to int8. Those cases run separately, so that the returned
    // statistics show which routes the others took.
    let (variables, int8) = ([("SHIMFORGE_BLAS_ROUTE", route)], "rounding/i8-");
    let replay = stack.replay(gfx, &variables, &[&stack.cases(FILES[2]), "--only", int8]);
    assert_eq!(replay.assert_passed().summary.passed, INT8_BIAS);
    let replay = replay_files(stack, gfx, &variables, &["--skip", int8]);
    let summary = &replay.summary;
    let refused_in_error = summary.unsupported.iter().any(|failure| !excused(&failure.id));
    assert!(summary.wrong.is_empty() && !refused_in_error, "{summary}\n{}", replay.log);
    assert_eq!(summary.passed + summary.unsupported.len(), RECORDED - INT8_BIAS, "{summary}");
    for (function, routes) in &replay.routes {
        let listed = &tables::routes()[function];
        let is_listed = |route: &String| {
            // Empty problems and zeroed results need no library.
            ["host", "hip"].contains(&route.as_str())
                || listed.iter().any(|listed| route.starts_with(listed.as_str()))
                || route == "rocblas" && listed.contains(&"rocsolver".into())
        };
        assert!(routes.iter().all(is_listed), "{function} took {routes:?}, and lists {listed:?}");
    }
    replay
}

pub(crate) fn without_fp8(id: &str) -> bool {
    is_unserved(id) || id.starts_with("lt-fp8/")
}

fn with_hipblaslt(stack: &Stack) {
    let replay = replay_all(stack, "gfx1200", "auto", is_unserved);
    assert_eq!(replay.summary.unsupported.len(), UNSERVED);
    assert_eq!(replay.routes_of("cublasLtMatmul"), ["hipblaslt", "rocblas", "rocblas+own"]);
    assert!(replay.routes_of("cublasGemmEx").contains(&"hipblaslt"));
}

fn without_hipblaslt(stack: &Stack) {
    let replay = replay_all(stack, "gfx1030", "auto", without_fp8);
    assert_eq!(replay.summary.unsupported.len(), UNSERVED_WITHOUT_FP8);
    assert_eq!(replay.routes_of("cublasLtMatmul")[..], ["rocblas", "rocblas+own"]);
    for function in ["cublasSasum_v2", "cublasCrot_v2", "cublasZhemv_v2", "cublasDtrsv_v2"] {
        assert_eq!(replay.routes_of(function), ["rocblas"], "{function}");
    }
    assert_eq!(replay.routes_of("cublasSgeqrfBatched"), ["rocsolver"]);
}

fn without_rocblas(stack: &Stack, gfx: &str) {
    let replay = stack.replay(gfx, &[], &PRODUCTS);
    assert_eq!(replay.assert_passed().summary.passed, 410 + 368);
    assert_eq!(replay.routes_of("cublasLtMatmul"), ["own"]);
}

#[test]
fn all_cases_pass_with_hipblaslt() {
    with_hipblaslt(&Stack::native());
}

#[test]
fn all_cases_pass_with_hipblaslt_on_windows() {
    with_hipblaslt(&Stack::windows());
}

#[test]
fn all_cases_pass_without_hipblaslt() {
    without_hipblaslt(&Stack::native());
}

#[test]
fn all_cases_pass_without_hipblaslt_on_windows() {
    without_hipblaslt(&Stack::windows());
}

#[test]
fn all_cases_pass_on_rdna3() {
    let replay = replay_all(&Stack::native(), "gfx1100", "auto", without_fp8);
    assert_eq!(replay.summary.unsupported.len(), UNSERVED_WITHOUT_FP8);
}

#[test]
fn products_pass_where_rocblas_would_abort() {
    without_rocblas(&Stack::native(), "gfx1103");
}

#[test]
fn products_pass_where_rocblas_would_abort_on_windows() {
    without_rocblas(&Stack::windows(), "gfx1031");
}

#[test]
fn a_named_route_comes_first() {
    let stack = Stack::native();
    let replay = replay_all(&stack, "gfx1200", "own", is_unserved);
    assert_eq!(replay.summary.unsupported.len(), UNSERVED);
    for (function, routes) in &replay.routes {
        assert!(!routes.iter().any(|route| route.starts_with("roc")), "{function}: {routes:?}");
    }
    for function in ["cublasGemmEx", "cublasDdot_v2", "cublasZher2k_v2", "cublasSgelsBatched"] {
        assert_eq!(replay.routes_of(function), ["own"], "{function}");
    }
    let replay = stack.replay("gfx1200", &[("SHIMFORGE_BLAS_ROUTE", "rocblas")], &PRODUCTS);
    assert_eq!(replay.assert_passed().routes_of("cublasLtMatmul"), ["rocblas", "rocblas+own"]);
    let replay = stack.replay("gfx1030", &[("SHIMFORGE_BLAS_ROUTE", "hipblaslt")], &PRODUCTS);
    assert!(replay.assert_passed().log.contains("SHIMFORGE_BLAS_ROUTE=hipblaslt cannot serve"));
}

#[test]
fn a_hipblaslt_with_no_algorithms_is_passed_over() {
    let fault = [("SHIMFORGE_REFERENCE_FAULT", "no-algorithms")];
    let replay = Stack::native().replay("gfx1200", &fault, &PRODUCTS);
    assert_eq!(replay.assert_passed().routes_of("cublasLtMatmul"), ["rocblas", "rocblas+own"]);
}

#[test]
fn older_versions_pass_all_that_they_export() {
    for stack in [Stack::native(), Stack::windows()] {
        let (sample, total, with_64): (&[&str], _, _) = match stack.windows && !full() {
            true => (&["--sample", "20"], 180, 6),
            false => (&[], BUILT_IN, 119),
        };
        let replay = stack.clone().version(12).replay("gfx1200", &[], sample);
        assert_eq!(replay.assert_passed().summary.passed, total);
        let summary = stack.version(11).replay("gfx1200", &[], sample).summary;
        let lacks_64 = |reason: &str| reason.contains("does not export") && reason.ends_with("_64");
        let as_expected = summary.unsupported.iter().all(|failure| lacks_64(&failure.reason));
        assert!(summary.wrong.is_empty() && as_expected, "{summary}");
        assert_eq!((summary.passed, summary.unsupported.len()), (total - with_64, with_64));
    }
}

/// A handle's first GEMM enables the fast path for later ones. A recorded case has only one GEMM,
/// so this inserts an empty one before it.
#[test]
fn the_express_path_passes_too() {
    let warm_up = json!({
        "fn": "cublasSgemm_v2", "status": 0,
        "args": ["*h", 0, 0, 0, 0, 0, "h", null, 1, null, 1, "h", null, 1],
    });
    let mut lines = String::new();
    for mut case in FILES.into_iter().flat_map(cases) {
        let calls = case["calls"].as_array_mut().unwrap();
        let is_product = |call: &Value| {
            call["fn"].as_str().unwrap().to_lowercase().contains("gemm") && call["args"][0] == "*h"
        };
        if let Some(product) = calls.iter().position(is_product) {
            calls.insert(product, warm_up.clone());
            lines += &format!("{case}\n");
        }
    }
    // Statistics disable the fast path. Only that path calls rocBLAS's typed GEMM functions.
    let variables = [("SHIMFORGE_STATS", ""), ("SHIMFORGE_REFERENCE_TRACE", "1")];
    let replay = Stack::native().replay_lines("gfx1030", &variables, &lines);
    let summary = &replay.summary;
    let as_expected = summary.unsupported.iter().all(|failure| is_unserved(&failure.id));
    assert!(summary.wrong.is_empty() && as_expected, "{summary}");
    assert_eq!((summary.passed, summary.unsupported.len()), (719, 3));
    for function in ["rocblas_sgemm", "rocblas_zgemm_batched", "rocblas_dgemm_strided_batched"] {
        assert!(replay.log.split_whitespace().any(|word| word == function), "{function}");
    }
}

/// The functions that succeed in a recorded case that every GPU must pass.
pub(crate) fn recorded_functions() -> BTreeSet<String> {
    let mut called = BTreeSet::new();
    for case in FILES.into_iter().flat_map(cases) {
        let calls = case["calls"].as_array().unwrap().iter();
        let is_served = !without_fp8(case["id"].as_str().unwrap());
        let succeeds =
            |call: &&Value| is_served && call["status"].as_i64().is_none_or(|it| it == 0);
        called.extend(calls.filter(succeeds).map(|call| call["fn"].as_str().unwrap().to_owned()));
    }
    called
}

#[test]
fn every_working_function_is_called_by_a_test() {
    let mut called = recorded_functions();
    called.extend(crate::handles::UNRECORDED.map(Into::into));
    let missed: Vec<_> = tables::routes().keys().filter(|name| !called.contains(*name)).collect();
    assert!(missed.is_empty(), "no test calls {missed:?}");
}
