//! `doctor APP`, with its verdicts checked against a real loader where that can judge.

use serde_json::Value;
use shimforge_testkit::windows_path;

use crate::support::fixtures::{HIP_6_4, ROCM_7_2, dll, linked, write_tree};
use crate::support::stand_ins::{
    PROGRAM, as_nvidias, expect_finding, on_path, with_stack, with_zluda,
};
use crate::support::{Outcome, Sandbox, program};

#[track_caller]
fn doctor(sandbox: &Sandbox, args: &[&str], code: i32) -> Value {
    let mut command = sandbox.tool(&[&["doctor", "--json"], args].concat());
    Outcome::of(on_path(&mut command, &sandbox.path("on path"))).exits(code).json()
}

/// The error that `doctor` foretells for each order, which must be what the loader then gives.
#[track_caller]
fn expect_errors(sandbox: &Sandbox, file: &str, plain: u64, python: u64) -> Value {
    let report = doctor(sandbox, &[file], i32::from(plain + python > 0));
    let app = sandbox.write("host/app.exe", &*PROGRAM);
    for (order, verb, expected) in [("plain", "load", plain), ("python", "python", python)] {
        assert_eq!(
            report["files"][0]["orders"][order]["error"].as_u64().unwrap_or(0),
            expected,
            "{report:#}"
        );
        let mut command = program(&app);
        command.args([verb, &windows_path(&sandbox.path(file))]).current_dir(sandbox.path(""));
        let loaded = Outcome::of(on_path(&mut command, &sandbox.path("on path")));
        // Wine gives 126 for an import that fails in any way.
        let expected = if cfg!(windows) { expected } else { expected.min(126) };
        assert_eq!(loaded.stdout.trim(), expected.to_string(), "the loader disagrees on {order}");
    }
    report
}

fn importer(name: &str, library: &str, symbol: &str) -> Vec<u8> {
    dll(name, &["f"], &[(library, symbol)])
}

#[test]
fn a_leaf_two_imports_down_is_named_under_both_orders() {
    let sandbox = Sandbox::new();
    sandbox.write("app/top.dll", importer("top.dll", "MID.dll", "f"));
    sandbox.write("app/mid.dll", importer("mid.dll", "leaf.dll", "f"));
    let report = expect_errors(&sandbox, "app/top.dll", 126, 126);
    let texts = ["top.dll -> mid.dll -> leaf.dll", "on path (PATH)", "in the Python 3.8+ order"];
    expect_finding(&report, "missing-library", "fault", &texts);

    // It imports its importer's importer, which must not send the walk round in a circle.
    let leaf = importer("leaf.dll", "top.dll", "f");
    sandbox.write("on path/leaf.dll", &leaf);
    let report = expect_errors(&sandbox, "app/top.dll", 0, 126);
    expect_finding(
        &report,
        "missing-library",
        "fault",
        &["only through PATH", "os.add_dll_directory"],
    );
    doctor(&sandbox, &["app/top.dll", "--dll-dir", "on path"], 0);

    sandbox.write(
        "app/leaf.dll",
        "<html>not a DLL, though long enough to be taken for one at first</html>",
    );
    expect_finding(
        &expect_errors(&sandbox, "app/top.dll", 193, 193),
        "unusable-library",
        "fault",
        &["no PE header"],
    );
    sandbox.write("app/leaf.dll", &leaf);
    expect_errors(&sandbox, "app/top.dll", 0, 0);
}

#[test]
fn a_delay_import_fails_late() {
    let sandbox = Sandbox::new();
    let delay = ["/delayload:late.dll", "/alternatename:__delayLoadHelper2=zero"];
    sandbox.write("a.dll", linked("a.dll", &["f"], &[("late.dll", "g")], &delay));
    let report = expect_errors(&sandbox, "a.dll", 0, 0);
    expect_finding(&report, "missing-library", "warning", &["late.dll", "first call"]);
}

// Wine binds a missing symbol to a stub and goes on, so it cannot judge these.
#[test]
fn symbols_are_followed_through_forwarders() {
    let sandbox = Sandbox::new();
    sandbox.write("app/a.dll", importer("a.dll", "b.dll", "g"));
    sandbox.write("app/b.dll", linked("b.dll", &["f"], &[], &["/export:g=c.h"]));
    expect_finding(
        &doctor(&sandbox, &["app/a.dll"], 1),
        "missing-library",
        "fault",
        &["a.dll -> b.dll -> c.dll"],
    );
    expect_finding(
        &doctor(&sandbox, &["app/b.dll"], 1),
        "missing-library",
        "fault",
        &["that it forwards"],
    );

    sandbox.write("app/c.dll", dll("c.dll", &["old"], &[]));
    sandbox.write("on path/c.dll", dll("c.dll", &["h"], &[]));
    let texts = [
        "app/c.dll lacks h, which b.dll needs",
        "error 127",
        "on path/c.dll has them, but is hidden",
    ];
    expect_finding(&doctor(&sandbox, &["app/a.dll"], 1), "missing-symbol", "fault", &texts);

    sandbox.write("app/c.dll", linked("c.dll", &["f"], &[], &["/export:h=b.g"]));
    expect_finding(&doctor(&sandbox, &["app/a.dll"], 1), "missing-symbol", "fault", &["lacks"]);
}

#[test]
fn system32_wins_over_path_and_the_hidden_copy_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("app/a.dll", importer("a.dll", "amdhip64_7.dll", "hipInit"));
    sandbox.write("win/System32/amdhip64_7.dll", dll("amdhip64_7.dll", &["hipInit"], &[]));
    sandbox.write("on path/amdhip64_7.dll", dll("amdhip64_7.dll", &["hipInit", "hipNewer"], &[]));
    let report = doctor(&sandbox, &["app/a.dll", "--windows", "win"], 0);
    expect_finding(
        &report,
        "hidden-copy",
        "warning",
        &["System32/amdhip64_7.dll\",\"hidden: ", "on path/amdhip64_7.dll"],
    );
    expect_finding(&report, "unsigned", "note", &["error 4551", "a.dll"]);
}

#[test]
fn hipblas_of_the_other_name_or_abi_is_no_match() {
    let sandbox = Sandbox::new();
    let imports = [("libhipblas.dll", "hipblasGemmEx"), ("libhipblaslt.dll", "hipblasLtCreate")];
    sandbox.write("app/a.dll", dll("a.dll", &["f"], &imports));
    write_tree(&sandbox, "7.2", &[ROCM_7_2.0.clone(), ROCM_7_2.1.clone()].concat());
    let outcome = sandbox.run(&["doctor", "app/a.dll", "--sdk", "7.2"]).exits(1);
    outcome.says("the SDK calls it hipblas.dll; run `shimforge abi").says("the SDK has it in");

    let imports = [("hipblas.dll", "hipblasGemmEx"), ("amdhip64_7.dll", "hipInit")];
    write_tree(&sandbox, "6.4", &HIP_6_4);
    sandbox.write("6.4/bin/a.dll", dll("a.dll", &["f"], &imports));
    sandbox.write("6.4/bin/amdhip64_7.dll", sandbox.read("7.2/bin/amdhip64_7.dll"));
    let texts =
        ["HIP 6: needed by hipblas.dll", "HIP 7: needed by a.dll", "6.4/bin/amdhip64_7.dll"];
    let report = doctor(&sandbox, &["6.4/bin/a.dll"], 1);
    expect_finding(&report, "mixed-hip", "fault", &texts);
    expect_finding(
        &report,
        "hipblas-abi",
        "fault",
        &["gets hipBLAS 2, but it was built for hipBLAS 3"],
    );
}

#[test]
fn a_client_is_told_what_the_stack_lacks() {
    let sandbox = with_zluda();
    let imports = [("cublas64_12.dll", "cublasXtSgemm"), ("cublasLt64_12.dll", "cublasLtMatmul")];
    sandbox.write("app/a.dll", dll("a.dll", &["f"], &imports));
    for name in ["cublas64_12.dll", "cublasLt64_12.dll"] {
        sandbox.write(&format!("app/{name}"), as_nvidias(sandbox.read(&format!("out/bin/{name}"))));
    }
    let report = doctor(&sandbox, &["app/a.dll"], 1);
    expect_finding(
        &report,
        "foreign-cublas",
        "fault",
        &["NVIDIA's cuBLAS is where shimforge's should be", "install"],
    );
    expect_finding(&report, "unimplemented", "warning", &["cublas64_12.dll", "cublasXtSgemm"]);
    expect_finding(&report, "implemented", "note", &["cublaslt64_12.dll"]);

    sandbox.write("other/b.dll", importer("b.dll", "nvcuda.dll", "cuInit"));
    let report = doctor(&sandbox, &["other/b.dll"], 1);
    expect_finding(&report, "missing-library", "fault", &["run `shimforge install"]);
    assert_eq!(report["files"][0]["orders"]["run"]["loads"], true);
}

#[test]
fn an_environment_is_judged_by_pythons_order() {
    let sandbox = with_stack();
    let packages = "env/Lib/site-packages";
    let imports =
        [("python311.dll", "Py_Initialize"), ("core.dll", "f"), ("kernel32.dll", "Sleep")];
    sandbox.write(&format!("{packages}/gpu/_C.pyd"), dll("_C.pyd", &["f"], &imports));
    sandbox.write(
        &format!("{packages}/gpu/lib/core.dll"),
        importer("core.dll", "cublas64_13.dll", "cublasSgemm_v2"),
    );
    sandbox.write(&format!("{packages}/other/x.pyd"), importer("x.pyd", "optional.dll", "f"));
    sandbox.write("on path/cublas64_13.dll", sandbox.read("out/bin/cublas64_13.dll"));
    expect_finding(
        &doctor(&sandbox, &["env"], 1),
        "missing-library",
        "fault",
        &["only through PATH", "2 files"],
    );
    sandbox.run(&["install", &format!("{packages}/gpu/lib")]).succeeds();
    doctor(&sandbox, &["env"], 0);
}

#[test]
fn a_file_that_is_no_image_gets_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("cut.dll", &PROGRAM[..2000]);
    sandbox.write("empty/notes.txt", "");
    sandbox.run(&["doctor", "cut.dll"]).exits(1).says("cut.dll").says("hint:");
    sandbox.run(&["doctor", "empty"]).exits(2).says("holds no program or DLL");
    sandbox.run(&["doctor", "absent.dll"]).exits(2).says("does not exist");
}
