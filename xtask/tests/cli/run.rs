//! `run`, through a stand-in for ZLUDA's launcher.

use crate::support::fixtures::dll;
use crate::support::stand_ins::{PROGRAM, link_tree, replace, with_stack, with_zluda};
use crate::support::{Outcome, Sandbox};

const APP: &str = "my app/app.exe";
const GFX: &str = "SHIMFORGE_REFERENCE_GFX";

fn run(sandbox: &Sandbox, env: &[(&str, &str)], flags: &[&str], line: &[&str]) -> Outcome {
    sandbox.run_with(env, &[&["run", "--sdk", "out/reference"], flags, &["--"], line].concat())
}

fn arguments(outcome: &Outcome) -> Vec<&str> {
    let lines = outcome.stdout.lines().map(str::trim_end);
    lines.filter_map(|line| line.strip_prefix("arg=[")?.strip_suffix(']')).collect()
}

#[test]
fn arguments_arrive_intact_with_and_without_the_launcher() {
    let awkward = [
        "two words",
        "",
        r#"say "hi""#,
        r"C:\a b\",
        r#"\\"\"#,
        "tab\there",
        "--json",
        "--",
        "a&b|c>d",
        "%PATH%",
        "$(x) 'y'",
        "Привет 日本",
    ];
    let plain = with_stack();
    plain.write(APP, &*PROGRAM);
    for (sandbox, launched) in [(with_zluda(), "LAUNCHED=[1]"), (plain, "LAUNCHED=[]")] {
        let outcome =
            run(&sandbox, &[], &[], &[&[APP][..], &awkward].concat()).succeeds().says(launched);
        assert_eq!(arguments(&outcome), awkward, "{outcome}");
    }
}

#[test]
fn the_exit_code_and_the_environment_are_passed_on() {
    let sandbox = with_zluda();
    let env = [("ROCBLAS_TENSILE_LIBPATH", "stale"), ("HSA_OVERRIDE_GFX_VERSION", "10.3.0")];
    run(&sandbox, &env, &[], &[APP, "exit", "37"])
        .exits(37)
        .says(r"\out\reference]")
        .says(r"\out\reference\bin\rocblas\library]")
        .says("stale is not used")
        .says("ZLUDA_CC=[8.6]")
        .says("HSA_OVERRIDE_GFX_VERSION=10.3.0 does nothing on Windows");
    assert_eq!(
        run(&sandbox, &[], &["--json"], &[APP, "exit", "3"]).exits(3).json()["exit_code"],
        3
    );
    run(&sandbox, &[], &["--dry-run"], &[APP])
        .succeeds()
        .says("HIP_VISIBLE_DEVICES=0")
        .never_says("=[");
}

#[test]
fn a_batch_file_gets_its_arguments_as_text() {
    let sandbox = with_zluda();
    sandbox.write("my app/start.bat", "@\"%~dp0app.exe\" %1 %2\r\n");
    let outcome = run(&sandbox, &[], &[], &["my app/start.bat", "a b", "c&d"]).succeeds();
    assert_eq!(arguments(&outcome), ["a b", "c&d"], "{outcome}");
    run(&sandbox, &[], &[], &["my app/start.bat", "%X%"]).exits(2).says("cmd would interpret it");
}

#[test]
fn the_gpu_is_chosen_by_identity_and_support() {
    let sandbox = with_zluda();
    let pick = |gpus, inherited, flags: &[&str]| {
        run(&sandbox, &[(GFX, gpus), ("HIP_VISIBLE_DEVICES", inherited)], flags, &[APP])
    };
    let both = "gfx1103,gfx1031";
    pick(both, "", &[]).succeeds().says("DEVICES=[1]").says("-> hidden").says("-> device 0");
    pick("gfx1103", "", &[]).succeeds().says("DEVICES=[0]").says("the only GPU, though integrated");
    pick(both, "2", &[]).succeeds().says("DEVICES=[1]").says("HIP_VISIBLE_DEVICES=2 is stale");
    pick("gfx1036,gfx1200", "0", &[])
        .succeeds()
        .says("DEVICES=[1]")
        .says("nothing has kernels for");
    pick(both, "0,1", &[]).succeeds().says("DEVICES=[0,1]").says("picks the integrated GPU");
    pick("gfx1010,gfx1103", "", &[]).succeeds().says("DEVICES=[1]");
    pick(both, "1", &["--gpu", "GFX1103"]).succeeds().says("DEVICES=[0]");
    pick(both, "", &["--gpu", "7"]).exits(2).says("matches no GPU").says("gfx1031");
    pick("gfx1036", "", &[]).exits(1).says("port gfx1036").never_says("=[");
    pick("none", "", &[]).exits(1).says("HIP finds no GPU");
}

#[test]
fn what_would_open_the_dialog_is_found_first() {
    let sandbox = with_zluda();
    link_tree(&sandbox.path("out/reference"), &sandbox.path("sdk"));
    let start =
        |flags: &[&str]| sandbox.run(&[&["run", "--sdk", "sdk"], flags, &["--", APP]].concat());
    std::fs::remove_file(sandbox.path("sdk/bin/rocsparse.dll")).unwrap();
    start(&[]).succeeds().says("rocsparse.dll is missing");
    replace(&sandbox, "sdk/bin/rocblas.dll", dll("rocblas.dll", &["f"], &[("gone.dll", "g")]));
    start(&[]).exits(1).says("dialog").says("gone.dll, which rocblas.dll needs").never_says("=[");
    std::fs::remove_file(sandbox.path("sdk/bin/rocblas.dll")).unwrap();
    start(&[]).exits(1).says("rocblas.dll is missing").never_says("=[");
    start(&["--force"]).succeeds().says("LAUNCHED=[1]");
}

#[test]
fn nothing_starts_from_a_damaged_stack() {
    let sandbox = with_zluda();
    run(&sandbox, &[], &[], &["absent.exe"]).exits(1).says("cannot find the program absent.exe");
    replace(&sandbox, "out/bin/nvcuda.dll", "x");
    run(&sandbox, &[], &["--force"], &[APP])
        .exits(1)
        .says("bin/nvcuda.dll has changed")
        .never_says("=[");
    Sandbox::new().run(&["run", "--", APP]).exits(1).says("there is no stack");
}

#[test]
fn warm_compiles_the_applications_kernels_first() {
    let sandbox = with_zluda();
    let outcome =
        run(&sandbox, &[], &["--warm"], &[APP]).succeeds().says(r"\my app]").says("Compiled");
    assert!(!outcome.stdout.contains("precompiled"), "progress belongs on stderr");
    sandbox.write("venv/Scripts/python.exe", &*PROGRAM);
    sandbox.write("venv/Lib/site-packages/torch/__init__.py", "");
    run(&sandbox, &[], &["--warm"], &["venv/Scripts/python.exe"])
        .succeeds()
        .says(r"\site-packages]");
    let failing = run(&sandbox, &[("STAND_IN", "fail")], &["--warm"], &[APP]);
    failing.exits(1).says("zluda_precompile failed").never_says("HIP_PATH=[");
}
