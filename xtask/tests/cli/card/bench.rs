//! `bench gemm` and `bench conv`.

use serde_json::{Value, json};

use super::{FAULT, GFX, list, run, with_stack};
use crate::support::{Sandbox, run_in};

const QUICK: &str = "bench gemm --runs 1 --types f16 --json";

fn routes(row: &Value) -> Vec<&str> {
    row["routes"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn every_route_is_timed_beside_rocblas_whatever_the_users_settings() {
    let sandbox = with_stack();
    let settings = [("SHIMFORGE_BLAS_ROUTE", "own"), ("SHIMFORGE_BLAS_TUNING", "table.txt")];
    let measured = run(&sandbox, &settings, "bench gemm conv --runs 1 --json").succeeds().json();
    assert!(measured["test_device"].as_str().unwrap().contains("no GPU's"));
    assert_eq!((&measured["faults"], &measured["left_out"]), (&json!([]), &json!([])));
    assert_eq!(list(&measured, "results").len(), 3 * (15 + 18));
    for row in list(&measured, "results") {
        let (name, number) = (row["name"].as_str().unwrap(), |it: &Value| it.as_f64().unwrap());
        let (timed, default) = match name {
            _ if name.starts_with("conv ") => (&["own", "rocblas"][..], "own"),
            _ if name.starts_with("gemm f32 ") => (&["hipblaslt", "own", "rocblas"][..], "rocblas"),
            _ => (&["hipblaslt", "own", "rocblas"][..], "hipblaslt"),
        };
        assert_eq!((&routes(row)[..], &row["default"]), (timed, &json!(default)), "{row}");
        let ratio = number(&row["ours"]) / number(&row["routes"]["rocblas"]);
        assert!((number(&row["ratio"]) / ratio - 1.0).abs() < 1e-3, "{row}");
        assert_eq!(row["met"], number(&row["ratio"]) >= number(&row["goal"]), "{row}");
    }
    assert!(!sandbox.path("table.txt").exists() && !sandbox.path("tuned").exists());

    let count = "import sys, xml.etree.ElementTree as tree\n\
        print(len(tree.parse(sys.argv[1]).findall('{http://www.w3.org/2000/svg}rect')) - 1)";
    let chart = measured["chart"].as_str().unwrap();
    let bars = run_in(&sandbox.path(""), "python3", &["-c", count, chart]).stdout;
    assert_eq!(bars.trim().parse(), Ok(3 * (15 * 3 + 18 * 2)));
}

#[test]
fn a_route_that_falls_back_gets_no_figure() {
    let measured = run(&with_stack(), &[(FAULT, "no-algorithms")], QUICK).succeeds().json();
    for row in list(&measured, "results") {
        assert_eq!((routes(row), &row["default"]), (vec!["own", "rocblas"], &json!("rocblas")));
    }
    assert_eq!(measured["left_out"], json!(["gemm hipblaslt left 15 problems to another route"]));
}

#[test]
fn a_card_without_rocblas_has_no_ratio_and_says_so() {
    let (sandbox, card) = (with_stack(), [(GFX, "gfx1031")]);
    for row in list(&run(&sandbox, &card, QUICK).succeeds().json(), "results") {
        assert_eq!((routes(row), &row["default"]), (vec!["own"], &json!("own")));
        assert_eq!([row.get("ratio"), row.get("met")], [Some(&Value::Null); 2]);
    }
    (run(&sandbox, &card, "bench conv --runs 1 --types f32").succeeds())
        .says("rocblas has no kernels for gfx1031, so there is no ratio")
        .never_says("geometric mean");
    (run(&sandbox, &[(GFX, "gfx1034")], QUICK).exits(1))
        .says("no problem could be timed")
        .says("port gfx1034");
}

#[test]
fn wrong_numbers_and_crashes_fail_the_command_and_give_no_speed() {
    let sandbox = with_stack();
    let line = "bench gemm conv --runs 1 --types f32 --json";
    let measured = run(&sandbox, &[(FAULT, "wrong-numbers")], line).exits(1).json();
    let faults = Vec::from_iter(list(&measured, "faults").iter().filter_map(Value::as_str));
    let count = |start: &str| faults.iter().filter(|it| it.starts_with(start)).count();
    let passes = ["gemm default", "gemm hipblaslt", "gemm rocblas", "conv rocblas"];
    assert_eq!(passes.map(count), [15, 15, 15, 18]);
    // The fault flips a bit in each store of a kernel, which a second kernel can flip back.
    assert!(count("gemm own") > 0 && count("conv default") > 0);
    for row in list(&measured, "results") {
        let (group, name) = row["name"].as_str().unwrap().split_once(' ').unwrap();
        let is_wrong = count(&format!("{group} default, {name}: ")) > 0;
        assert!(row["ours"].is_null() == is_wrong && row["met"].is_null(), "{row}");
    }
    assert!(String::from_utf8(sandbox.read("out/logs/bench.svg")).unwrap().contains("gemm FAILED"));
    let crash = [(FAULT, "crash:hipblasLtMatmul")];
    let measured = run(&sandbox, &crash, QUICK).exits(1).says("gemm hipblaslt: crashed").json();
    assert!(list(&measured, "results").iter().all(|row| routes(row) == ["own", "rocblas"]));
}

#[test]
fn a_chart_replaces_only_a_chart() {
    let (sandbox, line) = (with_stack(), "bench gemm --runs 1 --types f16 --chart");
    for _ in 0..2 {
        run(&sandbox, &[], &format!("{line} a.svg")).succeeds().says("TFLOP/s");
    }
    assert!(sandbox.read("a.svg").starts_with(b"<svg"));
    sandbox.write("mine.svg", "mine");
    run(&sandbox, &[], &format!("{line} mine.svg")).exits(2).never_says("Measuring");
    assert_eq!(sandbox.read("mine.svg"), b"mine");
}

#[test]
fn a_gpu_is_timed_only_if_its_group_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run(&["bench", "--chart", "a.svg"]).exits(2).says("`bench gemm`");
    let measured = sandbox.run(&["bench", "doctor", "--json"]).succeeds().json();
    assert_eq!(Vec::from_iter(measured.as_object().unwrap().keys()), ["left_out", "results"]);
    sandbox.run(&["bench", "gemm"]).exits(1).says("build");
}
