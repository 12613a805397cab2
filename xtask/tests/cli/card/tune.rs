//! `tune`. The timings decide which route wins, so a test that needs a certain winner writes it.

use std::path::PathBuf;

use serde_json::json;
use shimforge_base::files;
use shimforge_bench::winners;
use shimforge_rocm::tuned;

use super::{FAULT, list, run, with_stack};
use crate::support::{Outcome, Sandbox};

/// A program that multiplies two 2 × 2 matrices. Its argument is Python to run afterwards.
const PROGRAM: &str = "
import ctypes as c, os, shutil, signal, sys
hip, blas = c.CDLL('libamdhip64.so.7'), c.CDLL('libcublas.so.13')
handle, one, zero = c.c_void_p(), c.byref(c.c_float(1)), c.byref(c.c_float(0))
a, d, values = c.c_void_p(), c.c_void_p(), (c.c_float * 4)(1, 2, 3, 4)
assert not blas.cublasCreate_v2(c.byref(handle))
assert not (hip.hipMalloc(c.byref(a), 16) or hip.hipMalloc(c.byref(d), 16))
assert not hip.hipMemcpyHtoD(a, values, 16)
assert not blas.cublasSgemm_v2(handle, 0, 0, 2, 2, 2, one, a, 2, a, 2, zero, d, 2)
assert not hip.hipMemcpyDtoH(values, d, 16)
assert list(values) == [7, 10, 15, 22]
exec(sys.argv[1])
";
const PROBLEM: &str = "2x2x2x1 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,Host 1,F32 32MiB";

fn with_program(sandbox: &Sandbox, command: &str, then: &str) -> std::process::Command {
    let line = [command, "--device", "reference", "--json", "--", "python3", "-c", PROGRAM, then];
    sandbox.tool(&line)
}

/// Has the program report a win of our kernels, after its own timing.
fn planting(problem: &str) -> String {
    format!(
        "import glob\n\
         file, = glob.glob(os.environ['SHIMFORGE_TUNE_INTO'] + '/*/*/*')\n\
         open(file, 'a').write('{problem} = own 0 100 ns, default rocblas 250 ns\\n')\n"
    )
}

fn only_file(folder: &std::path::Path) -> PathBuf {
    let mut found = files::list(folder).unwrap();
    found.retain(|(name, _)| name.ends_with(".txt"));
    assert_eq!(found.len(), 1, "{found:?}");
    found.remove(0).1
}

#[test]
fn a_programs_winner_is_kept_in_the_data_folder_used_listed_and_removed() {
    let sandbox = with_stack();
    let as_user = |mut command: std::process::Command| {
        let unset = command.env_remove("SHIMFORGE_TUNED").env_remove("SHIMFORGE_HOME");
        let at_home = unset.env_remove("XDG_DATA_HOME").env("HOME", sandbox.path("home"));
        Outcome::of(at_home.env("SHIMFORGE_LOG", "1")).succeeds()
    };
    let program = || as_user(with_program(&sandbox, "run", "")).never_says(": tuned ");
    program().says("route=rocblas");

    let tuned = as_user(with_program(&sandbox, "tune", &planting(PROBLEM))).json();
    let winner = json!({
        "card": "shimforge-reference-device-gfx1200-gfx1200-32cu", "sdk": "HIP 7.2.0",
        "problem": PROBLEM, "route": "own", "rank": 0, "default": "rocblas", "speedup": 2.5,
    });
    assert_eq!((&tuned["timed"], &tuned["winners"]), (&json!(1), &json!([winner])));
    let file = only_file(&sandbox.path("home/.local/share/shimforge/tuned"));
    program().says("route=own");
    let listed = || as_user(sandbox.tool(&["tune", "--list", "--json"])).json()["winners"].clone();
    assert_eq!(listed(), json!([winner]));

    let notes = file.with_file_name("notes.txt");
    files::write(&notes, "mine").unwrap();
    let foreign = file.with_file_name("0123456789abcdef.txt");
    files::write(&foreign, "mine").unwrap();
    for other in ["RX 6800", "显卡", "Reference Dev"] {
        as_user(sandbox.tool(&["tune", "--remove", other])).says("Removed 0");
    }
    as_user(sandbox.tool(&["tune", "--remove", "Reference Device"])).says("Removed 1");
    assert_eq!((listed(), notes.exists() && foreign.exists()), (json!([]), true));
    program().says("route=rocblas");
}

#[test]
fn ctrl_c_and_a_programs_failure_lose_no_winner() {
    let sandbox = with_stack();
    let interrupt =
        "signal.signal(2, signal.SIG_DFL); os.kill(os.getppid(), 2); os.kill(os.getpid(), 2)";
    for (ending, status) in [(interrupt, 0), ("sys.exit(3)", 1)] {
        Outcome::of(&mut with_program(&sandbox, "tune", &(planting(PROBLEM) + ending)))
            .exits(status);
        sandbox.run(&["tune", "--remove"]).succeeds().says("Removed 1");
    }
    run(&sandbox, &[], "tune -- true").exits(1).says("no GEMM was timed");
}

/// Not even root can make a file in `/proc`.
#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_program_starts() {
    let sandbox = with_stack();
    let refused = run(&sandbox, &[("SHIMFORGE_TUNED", "/proc")], "tune -- touch started");
    refused.exits(1).says("set SHIMFORGE_TUNED");
    assert!(!sandbox.path("started").exists());
}

#[test]
fn bench_shows_the_winners_and_smoke_ignores_them() {
    let sandbox = with_stack();
    let square = "8x8x8x1 F32,N,8,0 F32,N,8,0 F32,N,8,0 F32,N,8,0 F32,Host 1,F32 32MiB";
    Outcome::of(&mut with_program(&sandbox, "tune", &planting(square))).succeeds();
    let measured = run(&sandbox, &[], "bench gemm --types f32 --runs 1 --json").succeeds().json();
    for row in list(&measured, "results") {
        let tuned = if row["name"] == "gemm f32 small square NN 8x8x8" { "own" } else { "rocblas" };
        assert_eq!((&row["default"], &row["tuned_route"]), (&json!("rocblas"), &json!(tuned)));
    }
    let log = sandbox.path("log.txt");
    run(&sandbox, &[("SHIMFORGE_LOG", log.to_str().unwrap())], "smoke --only cublas").succeeds();
    let log = String::from_utf8(sandbox.read("log.txt")).unwrap();
    assert!(log.contains("route=rocblas") && !log.contains("winners"));

    let file = only_file(&sandbox.path("tuned"));
    let text = String::from_utf8(files::read(&file).unwrap()).unwrap();
    files::write(&file, text.replace("HIP 7.2.0", "HIP 6.4.0")).unwrap();
    let stale = run(&sandbox, &[], "bench gemm --types f32 --runs 1").succeeds();
    stale.says("another SDK's").never_says("Tuned");
}

#[test]
fn the_models_gemms_are_timed_and_a_wrong_one_keeps_nothing() {
    let sandbox = with_stack();
    (run(&sandbox, &[(FAULT, "wrong-numbers")], "tune --types f32").exits(1))
        .says("no winner is kept")
        .says("is wrong");
    assert!(files::list(&sandbox.path("tuned")).unwrap().is_empty());
    let tuned = run(&sandbox, &[], "tune --types f32 --json").succeeds().json();
    assert_eq!(tuned["timed"], 15);
    let listed = sandbox.run(&["tune", "--list", "--json"]).succeeds().json();
    assert_eq!(listed["winners"], tuned["winners"]);
    run(&sandbox, &[("SHIMFORGE_TUNED", "off")], "tune").exits(2).says("unset SHIMFORGE_TUNED");
}

#[test]
fn new_trials_replace_only_their_own_problems_and_a_foreign_file_is_set_aside() {
    let (sandbox, name) = (Sandbox::new(), "cublas/card/0123456789abcdef.txt");
    let keep = |trials: &[(&str, &str)]| {
        let line = |(problem, route): &(&str, &str)| {
            format!("{problem} = {route} 0 1 ns, default rocblas 2 ns\n")
        };
        let text = tuned::header() + &String::from_iter(trials.iter().map(line));
        sandbox.write(&format!("trials/{name}"), text);
        winners::keep(&sandbox.path("trials"), &sandbox.path("tuned"), "an SDK").unwrap();
        let kept = winners::list(&sandbox.path("tuned")).into_iter();
        Vec::from_iter(kept.map(|it| format!("{} {}", it.problem, it.route)))
    };
    sandbox.write(&format!("tuned/{name}"), "shimforge-winners 2\n");
    sandbox.run(&["tune", "--list"]).succeeds().says("has version 2");
    assert_eq!(keep(&[("a", "own"), ("b", "own"), ("c", "rocblas")]), ["a own", "b own"]);
    let aside = "tuned/cublas/card/0123456789abcdef.kept-1.txt";
    assert_eq!(sandbox.read(aside), b"shimforge-winners 2\n");
    assert_eq!(keep(&[("a", "rocblas"), ("c", "hipblaslt")]), ["b own", "c hipblaslt"]);
    assert!(keep(&[("b", "rocblas"), ("c", "rocblas")]).is_empty());
    assert!(!sandbox.path("tuned").join(name).exists());
}
