//! `smoke`, on the reference device.

use serde_json::{Value, json};
use shimforge_base::digest::Sha256;

use crate::support::fixtures::{LLVM, ROCM_7_2, dll, linked, write_tree};
use crate::support::stand_ins::{LIBRARY, PROGRAM, replace, with_stack, with_zluda};
use crate::support::{Sandbox, run_in};

const FAULT: &str = "SHIMFORGE_REFERENCE_FAULT";
const GFX: &str = "SHIMFORGE_REFERENCE_GFX";

#[track_caller]
pub(crate) fn smoke(sandbox: &Sandbox, env: &[(&str, &str)], args: &[&str], code: i32) -> Value {
    let device = if args.contains(&"--sdk") { &[][..] } else { &["--device", "reference"] };
    let report =
        sandbox.run_with(env, &[&["smoke", "--json"], device, args].concat()).exits(code).json();
    assert_eq!(report["passed"], code == 0);
    report
}

#[track_caller]
pub(crate) fn expect<'a>(report: &'a Value, name: &str, outcome: &str, detail: &str) -> &'a Value {
    let row = report["results"].as_array().unwrap().iter().find(|row| row["name"] == name);
    let row = row.unwrap_or_else(|| panic!("no {name} in {report:#}"));
    assert!(
        row["outcome"] == outcome && row["detail"].as_str().unwrap().contains(detail),
        "{row:#}"
    );
    row
}

#[test]
fn every_layer_reports_and_device_output_spoils_nothing() {
    let sandbox = with_zluda();
    let report = smoke(&sandbox, &[(FAULT, "chatter")], &["--junit", "ci/results.xml"], 0);
    assert_eq!(report["device"], "reference");
    assert!(report["ran_on"].as_str().unwrap().ends_with("not a GPU"));
    for name in [
        "manifest",
        "cublasLt64_11.dll",
        "nvcuda.dll",
        "code object",
        "PTX kernel",
        "handles",
        "cusparse64_10.dll",
        "cusolver64_12.dll",
        "cudnn64_8.dll",
        "cudnn64_9.dll",
    ] {
        expect(&report, name, "pass", "");
    }
    for name in [
        "GEMM, version 11",
        "GEMM on ZLUDA's memory",
        "other families",
        "COO times dense on ZLUDA's memory",
    ] {
        expect(&report, name, "pass", "recorded cases");
    }
    for route in
        ["route hipblaslt", "route rocblas", "route own", "route rocsolver", "Cholesky and LDL"]
    {
        expect(&report, route, "pass", "calls on this route");
    }
    let rows = report["results"].as_array().unwrap().iter();
    let on_cudnn = Vec::from_iter(rows.filter(|row| row["layer"] == "cudnn"));
    let pass = on_cudnn.iter().all(|row| row["outcome"] == "pass");
    assert!(pass && !on_cudnn.is_empty(), "{on_cudnn:#?}");
    expect(&report, "PyTorch's transforms", "not-run", "this SDK has no rocfft");
    expect(&report, "hiprtc", "not-run", "no hiprtc");
    expect(&report, "operators", "not-run", "--python");

    let loaded = expect(&report, "GEMM", "pass", "48")["loaded"].as_object().unwrap();
    for file in ["bin/cublas64_13.dll", "reference/bin/amdhip64_7.dll"] {
        let (_, hash) =
            loaded.iter().find(|(path, _)| path.replace('\\', "/").ends_with(file)).unwrap();
        assert_eq!(*hash, Sha256::of(sandbox.read(&format!("out/{file}"))).to_string());
    }
    assert_eq!(
        serde_json::from_slice::<Value>(&sandbox.read("out/logs/smoke.json")).unwrap(),
        report
    );
    let xml = String::from_utf8(sandbox.read("ci/results.xml")).unwrap();
    for total in [r#" failures="0""#, r#" errors="0""#, r#" skipped="8""#] {
        assert!(xml.contains(total), "{xml}");
    }
    assert_eq!(xml.matches("<testcase ").count(), report["results"].as_array().unwrap().len());
}

#[test]
fn a_gpu_that_the_sdk_lacks_runs_on_our_kernels() {
    let report = smoke(&with_stack(), &[(GFX, "gfx1031")], &["--only", "cublas"], 0);
    expect(&report, "GEMM", "pass", "");
    expect(&report, "route own", "pass", "");
    expect(&report, "route rocblas", "not-run", "no kernels for gfx1031");
}

#[test]
fn hipblaslt_is_seen_and_checked_behind_its_forwarder() {
    let sandbox = with_stack();
    let forwarder = linked(
        "hipblaslt.dll",
        &[""; 0],
        &[],
        &["/export:hipblasLtCreate=libhipblaslt.hipblasLtCreate"],
    );
    sandbox.write("out/bin/hipblaslt.dll", forwarder);
    expect(
        &smoke(&sandbox, &[], &["--only", "cublas"], 0),
        "route hipblaslt",
        "pass",
        "calls on this route",
    );
    let report =
        sandbox.run(&["doctor", "--json", "--sdk", "out/reference", "--gfx", "gfx1200"]).json();
    assert_eq!(report["routes"][0]["hipblaslt"], true, "{report:#}");
}

#[test]
fn wrong_numbers_fail_and_an_idle_route_gets_no_credit() {
    let sandbox = with_stack();
    let report = smoke(&sandbox, &[(FAULT, "wrong-numbers")], &["--only", "hip,cublas"], 1);
    expect(&report, "code object", "wrong", "expected");
    expect(&report, "GEMM", "wrong", "recorded");
    let report = smoke(&sandbox, &[(FAULT, "no-algorithms")], &["--only", "cublas"], 0);
    expect(&report, "route hipblaslt", "unsupported", "other routes");
}

#[test]
fn each_way_of_ending_has_its_own_result() {
    let sandbox = with_zluda();
    // The deadline is long enough for a busy machine to start a process within it.
    let args = ["--only", "cuda", "--timeout", "8"];
    let endings = [
        ("wrong", "wrong", "y[699]"),
        ("crash", "crashed", "in starting the driver"),
        ("hang", "hung", "in starting the driver"),
        ("hang-at-exit", "hung-at-exit", "700 values; then it never exited"),
        ("slow", "pass", "(compiled for"),
    ];
    std::thread::scope(|scope| {
        for (acting, outcome, detail) in endings {
            let sandbox = &sandbox;
            scope.spawn(move || {
                let env = [("STAND_IN", acting), ("STAND_IN_MILLISECONDS", "9000")];
                let report = smoke(sandbox, &env, &args, i32::from(outcome != "pass"));
                expect(&report, "PTX kernel", outcome, detail);
            });
        }
    });
}

#[test]
fn a_driver_that_declines_what_it_is_there_for_fails() {
    let sandbox = with_zluda();
    let args = ["--only", "files,cuda"];
    let report = smoke(&sandbox, &[("STAND_IN", "no-start")], &args, 1);
    expect(&report, "PTX kernel", "wrong", "cuInit returned 801");
    let report = smoke(&sandbox, &[("STAND_IN", "no-ptx")], &args, 1);
    expect(&report, "PTX kernel", "unsupported", "cuModuleLoadData returned 801");
}

#[test]
fn cuda_check_is_read_line_by_line() {
    let sandbox = with_zluda();
    let args = ["--only", "cuda_check"];
    let report = smoke(&sandbox, &[("STAND_IN_ERROR", "cublaslt12")], &args, 1);
    expect(&report, "handles", "wrong", "cublaslt12: ERROR");
    let xml = String::from_utf8(sandbox.read("out/logs/smoke.xml")).unwrap();
    assert!(xml.contains("&lt;&amp;&gt;") && !xml.contains("<&>"), "{xml}");
    let report = smoke(&sandbox, &[("STAND_IN_SILENT", "nvcuda")], &args, 1);
    expect(&report, "handles", "wrong", "no answer for nvcuda");
}

/// Compiles `k.hsaco` for gfx1200.
pub(crate) fn write_saxpy(sandbox: &Sandbox, flags: &str) {
    sandbox.write(
        "k.hip",
        r#"extern "C" __attribute__((global)) void saxpy(unsigned n, float a, const float *x, float *y) {
            unsigned i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
            if (i < n) y[i] += a * x[i];
        }"#,
    );
    let line = "-x hip --offload-device-only --no-gpu-bundle-output --offload-arch=gfx1200 -nogpuinc \
                -nogpulib -O2 -mcode-object-version=5 k.hip -o k.hsaco";
    run_in(
        &sandbox.path(""),
        &LLVM.clang,
        &Vec::from_iter(line.split_whitespace().chain(flags.split_whitespace())),
    );
}

#[test]
fn hiprtc_is_used_where_the_sdk_has_it() {
    let sandbox = with_stack();
    sandbox.write("out/reference/bin/hiprtc0702.dll", &*LIBRARY);
    expect(&smoke(&sandbox, &[], &["--only", "hip"], 1), "hiprtc", "wrong", "no compiler");

    write_saxpy(&sandbox, "");
    let listing = run_in(&sandbox.path(""), &LLVM.objdump, &["-d", "k.hsaco"]).stdout;
    sandbox.write(
        &format!("out/reference/listings/{}.s", Sha256::of(sandbox.read("k.hsaco"))),
        listing,
    );
    let report = smoke(&sandbox, &[("STAND_IN_CODE", "k.hsaco")], &["--only", "hip"], 0);
    expect(&report, "hiprtc", "pass", "compiled for gfx1200");
}

#[test]
fn not_run_is_never_a_pass() {
    let sandbox = with_zluda();
    let report = smoke(&sandbox, &[(GFX, "none")], &["--only", "files,cublas"], 1);
    assert_eq!(report["device"], "none");
    expect(&report, "GEMM", "not-run", "no GPU");
    smoke(&sandbox, &[], &["--only", "torch"], 1);
    smoke(&sandbox, &[], &["--only", "hip", "--strict"], 1);

    // This "Python" exits 0 and says nothing, and this LibTorch has no CUDA half.
    sandbox.write("python.exe", &*PROGRAM);
    sandbox.write("libtorch/lib/torch_cpu.dll", &*LIBRARY);
    let report = smoke(
        &sandbox,
        &[],
        &["--only", "torch", "--python", "python.exe", "--libtorch", "libtorch"],
        1,
    );
    expect(&report, "attention", "crashed", "start-up");
    expect(&report, "LibTorch linear", "unsupported", "without CUDA");
}

#[test]
fn a_changed_file_is_named_and_its_load_fails() {
    let sandbox = with_stack();
    replace(&sandbox, "out/bin/cublas64_11.dll", sandbox.read("out/bin/cublas64_12.dll"));
    std::fs::remove_file(sandbox.path("out/bin/cublasLt64_12.dll")).unwrap();
    let report = smoke(&sandbox, &[], &["--only", "files,load"], 1);
    expect(
        &report,
        "manifest",
        "wrong",
        "bin/cublas64_11.dll has changed, bin/cublasLt64_12.dll is missing",
    );
    expect(&report, "cublas64_11.dll", "wrong", "version 12, not 11");
    expect(&report, "cublasLt64_12.dll", "wrong", "does not load");
    expect(&report, "cublas64_13.dll", "pass", "");
}

#[test]
fn a_zluda_that_needs_more_of_hip_waits_for_a_gpu() {
    let sandbox = with_zluda();
    let driver = dll(
        "nvcuda.dll",
        &["cuInit", "cuLaunchKernel"],
        &[("amdhip64_7.dll", "hipIpcOpenMemHandle")],
    );
    replace(&sandbox, "out/bin/nvcuda.dll", driver);
    expect(&smoke(&sandbox, &[], &["--only", "hip,cuda"], 0), "PTX kernel", "not-run", "real GPU");
}

#[test]
fn the_report_says_when_the_sdk_gave_no_gpu() {
    let sandbox = with_stack();
    write_tree(&sandbox, "sdk", &ROCM_7_2.0);
    let runtime = dll("amdhip64_7.dll", &["hipGetDeviceCount"], &[]);
    sandbox.write("sdk/bin/amdhip64_7.dll", runtime);
    let report = smoke(&sandbox, &[], &["--only", "hip", "--sdk", "sdk"], 0);
    expect(&report, "SDK runtime", "not-run", "finds no GPU");
    assert_eq!(report["device"], "reference");
    smoke(&sandbox, &[], &["--only", "hip", "--sdk", "sdk", "--device", "gpu"], 1);
}

#[test]
#[cfg(unix)]
fn a_linux_stack_runs_directly_or_is_refused() {
    let sandbox = Sandbox::new();
    crate::support::stand_ins::link_tree(shimforge_testkit::linux_stack(), &sandbox.path("out"));
    let outcome = sandbox.run(&["smoke", "--device", "reference", "--only", "load,hip"]);
    match crate::support::tool_is_for_windows() {
        true => outcome.exits(2).says("a Linux stack cannot run on Windows"),
        false => outcome
            .succeeds()
            .says("libcublas.so.13")
            .says("Passed on the reference")
            .never_says("Wine"),
    };
}

#[test]
fn the_replayer_tells_each_kind_of_difference() {
    let case = |id: &str, function: &str, status: i32, size: usize, expect: Value| {
        let host = |size| json!({ "type": "u8", "on": "host", "size": size });
        let mut buffers = json!({ "h": host(8), "out": host(size) });
        buffers["h"]["scratch"] = true.into();
        let calls = json!([
            { "fn": "cublasCreate_v2", "args": ["h"], "status": 0 },
            { "fn": "cublasSetPointerMode_v2", "args": ["*h", 1], "status": 0 },
            { "fn": function, "args": ["*h", "out"], "status": status },
        ]);
        json!({ "id": id, "tolerance": 0, "buffers": buffers, "calls": calls, "expect": expect })
            .to_string()
    };
    let (get, one, two) =
        ("cublasGetPointerMode_v2", json!({ "out": "AQAAAA==" }), json!({ "out": "AgAAAA==" }));
    let cases = [
        case("t/right", get, 0, 4, one.clone()),
        case("t/value", get, 0, 4, two),
        case("t/status", get, 7, 4, one.clone()),
        case("t/touched", get, 0, 4, json!({})),
        case("t/overrun", get, 0, 2, json!({})),
        case("t/absent", "cublasAbsent", 0, 4, one),
    ];
    let sandbox = with_stack();
    sandbox.write("cases.jsonl", cases.join("\n"));
    let line = "run --device reference -- out/bin/shimforge-probe.exe replay --hip amdhip64_7.dll \
                --cublas cublas64_13.dll --cublaslt cublasLt64_13.dll cases.jsonl";
    (sandbox.run(&Vec::from_iter(line.split_whitespace())).exits(1))
        .says("FAIL t/value: out[0] is 1, recorded 2")
        .says("FAIL t/status: cublasGetPointerMode_v2 returned 0, recorded 7")
        .says("FAIL t/touched: out must not change")
        .says("FAIL t/overrun: wrote past the end of out")
        .says("UNSUPPORTED t/absent")
        .says("1 passed, 4 wrong, 1 unsupported");
}
