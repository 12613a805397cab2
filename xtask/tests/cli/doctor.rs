//! `doctor` on the machine, with the reference device as its SDK.

use serde_json::{Value, json};

use crate::support::fixtures::{HIP_6_4, ROCM_7_2, dll, write_tree};
use crate::support::stand_ins::{
    expect_finding, link_tree, on_path, replace, with_stack, with_zluda,
};
use crate::support::{Outcome, Sandbox, executable, program};

const GFX: &str = "SHIMFORGE_REFERENCE_GFX";

/// The exit status must follow the findings. A test machine may have faults of its own, such as
/// no AMD driver.
#[track_caller]
fn doctor(sandbox: &Sandbox, env: &[(&str, &str)], args: &[&str]) -> Value {
    let mut command = sandbox.tool(&[&["doctor", "--json"], args].concat());
    let outcome = Outcome::of(on_path(command.envs(env.iter().copied()), &sandbox.path("6.4/bin")));
    let report = outcome.json();
    let faulty =
        report["findings"].as_array().unwrap().iter().any(|found| found["severity"] == "fault");
    outcome.exits(faulty.into());
    report
}

#[test]
fn it_shows_the_gpus_and_their_routes() {
    let sandbox = with_stack();
    let env = [
        (GFX, "gfx1036,gfx1031"),
        ("HIP_VISIBLE_DEVICES", "5"),
        ("HSA_OVERRIDE_GFX_VERSION", "10.3.0"),
    ];
    let report = doctor(&sandbox, &env, &["--sdk", "out/reference", "--gfx", "1030,1200"]);
    assert_eq!((&report["gpus"][1]["gfx"], &report["visible"]), (&json!("gfx1031"), &json!([1])));
    let routes: Vec<_> = report["routes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["gfx"], row["gemm"]]))
        .collect();
    assert_eq!(
        json!(routes),
        json!([
            ["gfx1030", "rocblas"],
            ["gfx1031", "own"],
            ["gfx1036", null],
            ["gfx1200", "hipblaslt"]
        ])
    );
    expect_finding(
        &report,
        "stale-visible-devices",
        "warning",
        &["HIP_VISIBLE_DEVICES=5", "uses GPU 1"],
    );
    expect_finding(&report, "gfx-override", "warning", &["does nothing on Windows"]);
    expect_finding(&report, "unsigned", "note", &["4551", "cublas64_12.dll"]);

    let text =
        sandbox.run_with(&[(GFX, "gfx1036")], &["doctor", "--sdk", "out/reference"]).exits(1);
    text.says("GEMM route")
        .says("Build tools")
        .says("fault: neither the SDK nor the stack has kernels for gfx1036");
}

#[test]
fn a_gpu_that_only_the_sdk_has_kernels_for_gets_a_warning() {
    let sandbox = with_stack();
    let report = || doctor(&sandbox, &[(GFX, "gfx1030")], &["--sdk", "out/reference"]);
    assert!(!report().to_string().contains("no-own-kernels"));
    std::fs::remove_file(sandbox.path("out/bin/kernels/gfx1030.hsaco")).unwrap();
    expect_finding(&report(), "no-own-kernels", "warning", &["cuDNN cannot run", "port gfx1030"]);
}

#[test]
fn the_table_is_there_before_a_build() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "sdk", &[ROCM_7_2.0.clone(), ROCM_7_2.1.clone()].concat());
    let report = doctor(&sandbox, &[], &["--sdk", "sdk", "--gfx", "gfx1030"]);
    let row = json!({ "gfx": "gfx1030", "hipblaslt": false, "rocblas": false, "own": true, "gemm": "own" });
    assert_eq!(
        (&report["routes"][0], &report["runtimes"][0]["outcome"]),
        (&row, &json!("not-run"))
    );
}

#[test]
fn sdks_have_one_order_and_disagreement_is_a_warning() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "6.4", &HIP_6_4);
    for (folder, major, minor) in [("5.7", 5, 7), ("7.2", 7, 2), ("7.14", 7, 14)] {
        let header =
            format!("HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=9\n");
        sandbox.write(&format!("{folder}/bin/.hipVersion"), header);
    }
    let installed = [("HIP_PATH_57", "5.7"), ("HIP_PATH_72", "7.2"), ("HIP_PATH_714", "7.14")];
    let versions = |report: &Value| {
        json!(Vec::from_iter(report["sdks"].as_array().unwrap().iter().map(|sdk| &sdk["version"])))
    };
    let report = doctor(&sandbox, &installed, &[]);
    assert_eq!(versions(&report), json!(["7.14.9", "7.2.9", "5.7.9", "6.4.50101"]));

    let report = doctor(&sandbox, &[&installed[..], &[("HIP_PATH", "\"5.7\\\"")]].concat(), &[]);
    assert_eq!(versions(&report), json!(["5.7.9", "7.14.9", "7.2.9", "6.4.50101"]));
    expect_finding(&report, "sdk-disagreement", "warning", &["because HIP_PATH names it", "/6.4"]);
    expect_finding(
        &doctor(&sandbox, &[("HIP_PATH", "gone")], &[]),
        "bad-hip-path",
        "fault",
        &["gone"],
    );
}

#[test]
fn each_runtime_is_probed_on_its_own() {
    let sandbox = with_stack();
    let blind = dll("amdhip64_7.dll", &["hipGetDeviceCount"], &[]);
    sandbox.write("win/System32/amdhip64_7.dll", &blind);
    let report = doctor(&sandbox, &[], &["--sdk", "out/reference", "--windows", "win"]);
    expect_finding(
        &report,
        "hidden-copy",
        "warning",
        &["System32/amdhip64_7.dll: version unknown, 0 GPU", "hidden: ", "1 GPU"],
    );

    sandbox.write("win/System32/amdhip64_7.dll", sandbox.read("out/reference/bin/amdhip64_7.dll"));
    link_tree(&sandbox.path("out/reference/bin"), &sandbox.path("sdk/bin"));
    replace(&sandbox, "sdk/bin/amdhip64_7.dll", &blind);
    let args = ["--sdk", "sdk", "--windows", "win"];
    expect_finding(
        &doctor(&sandbox, &[], &args),
        "runtime-mismatch",
        "fault",
        &["System32", "do not copy"],
    );

    let report =
        doctor(&sandbox, &[("SHIMFORGE_REFERENCE_FAULT", "crash:hipGetDeviceCount")], &args);
    let outcomes = [&report["runtimes"][0]["outcome"], &report["runtimes"][1]["outcome"]];
    assert_eq!(outcomes, ["pass", "crashed"], "{report:#}");
}

#[test]
fn a_damaged_stack_is_a_fault_and_a_dialog_that_may_open_is_a_warning() {
    let sandbox = with_zluda();
    std::fs::remove_file(sandbox.path("out/bin/nvcuda.dll")).unwrap();
    std::fs::remove_file(sandbox.path("out/reference/bin/libhipblaslt.dll")).unwrap();
    std::fs::remove_file(sandbox.path("out/reference/bin/rocsparse.dll")).unwrap();
    let report = doctor(&sandbox, &[], &["--sdk", "out/reference"]);
    expect_finding(&report, "damaged-stack", "fault", &["bin/nvcuda.dll is missing", "quarantine"]);
    expect_finding(&report, "zluda-dialog", "warning", &["rocsparse.dll is missing"]);
}

#[test]
fn the_bug_report_names_no_user() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "Users/Ana Núñez/sdk", &HIP_6_4);
    let env = [
        ("HIP_PATH", "Users/Ana Núñez/sdk"),
        ("ZLUDA_LOG_DIR", "D:/ANUNEZ/logs"),
        ("LOGNAME", "anunez"),
    ];
    let outcome =
        sandbox.run_with(&env, &["doctor", "--report=bug.md"]).says("<user>").says("HIP 6.4.50101");
    let written = String::from_utf8(sandbox.read("bug.md")).unwrap();
    assert_eq!(written, outcome.stdout);
    assert!(written.contains("ZLUDA_LOG_DIR=D:/<user>/logs"), "{written}");
    assert!(!["Ana", "Núñez", "ANUNEZ"].iter().any(|name| written.contains(name)), "{written}");
}

#[test]
fn in_a_release_the_tool_finds_the_stack_that_it_sits_in() {
    let sandbox = with_zluda();
    std::fs::rename(sandbox.path("out/reference"), sandbox.path("sdk")).unwrap();
    let tool = sandbox.path("out").join(executable().file_name().unwrap());
    shimforge_base::files::copy(&executable(), &tool).unwrap();
    let run = |args: &[&str]| {
        let mut command = program(&tool);
        Outcome::of(
            command
                .args(args)
                .current_dir(sandbox.path("my app"))
                .env("HIP_PATH", sandbox.path("sdk")),
        )
    };
    run(&["doctor"]).says("reference device (gfx1200)");
    run(&["smoke", "--only", "hip,cuda"]).succeeds();
    run(&["run", "--", "app.exe", "exit", "5"]).exits(5);
    run(&["install", "."]).succeeds();
    assert!(sandbox.path("my app/cublas64_13.dll").is_file());
}
