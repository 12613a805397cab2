//! What `abi` decides, and what it refuses.

use serde_json::json;

use super::rig::{self, Distribution, SDK_6_4, SDK_7_1, WHEELS_7_2};
use crate::support::fixtures::dll;
use crate::support::{Outcome, Sandbox};

type Imports<'a> = &'a [(&'a str, &'a str)];

const GEMM: (&str, &str) = ("hipblas.dll", "hipblasGemmEx");
const GEMM_V2: (&str, &str) = ("hipblas.dll", "hipblasGemmEx_v2");
const WORKSPACE: (&str, &str) = ("hipblas.dll", "hipblasSetWorkspace");
const HIP_6: (&str, &str) = ("amdhip64_6.dll", "hipInit");
const HIP_7: (&str, &str) = ("amdhip64_7.dll", "hipInit");

pub(super) fn write_client(sandbox: &Sandbox, name: &str, imports: Imports<'_>) {
    sandbox.write(name, dll(name, &["entry"], imports));
}

fn judge(sdk: Distribution, imports: Imports<'_>, flags: &[&str]) -> (Sandbox, Outcome) {
    let sandbox = sdk.sandbox();
    write_client(&sandbox, "client.dll", imports);
    let outcome = sandbox.run(&[&["abi", "client.dll", "--sdk", "sdk"], flags].concat());
    (sandbox, outcome)
}

#[test]
fn the_abi_comes_from_symbols_then_the_name_then_the_runtime() {
    let cases: [(Distribution, Imports<'_>, _); 8] = [
        (SDK_6_4, &[GEMM, HIP_6], json!([2, "match", null])),
        (WHEELS_7_2, &[GEMM, HIP_7], json!([3, "match", null])),
        (SDK_7_1, &[GEMM, HIP_7], json!([3, "bridged", "forward"])),
        (SDK_7_1, &[GEMM_V2, HIP_7], json!([2, "bridged", "2-to-3"])),
        (SDK_6_4, &[WORKSPACE], json!([3, "bridged", "3-to-2"])),
        (SDK_6_4, &[("LIBHIPBLAS.DLL", "hipblasSgemm")], json!([3, "bridged", "3-to-2"])),
        (SDK_6_4, &[("hipblas.dll", "hipblasSgemm")], json!([null, "match", null])),
        (SDK_7_1, &[("hipblas.dll", "hipblasSgemm")], json!([null, "bridged", "forward"])),
    ];
    for (sdk, imports, expected) in cases {
        let (sandbox, outcome) = judge(sdk, imports, &["--json"]);
        let report = outcome.succeeds().json();
        let import = &report["clients"][0]["imports"][0];
        assert_eq!(
            json!([import["abi"], import["verdict"], import["bridge"]]),
            expected,
            "{report}"
        );
        assert_eq!(rig::written(&sandbox).is_empty(), import["verdict"] == "match", "{report}");
    }
}

#[test]
fn the_same_name_is_no_evidence_of_a_match() {
    for sdk in [SDK_6_4, SDK_7_1, WHEELS_7_2] {
        let (sandbox, outcome) = judge(sdk, &[GEMM], &["--json"]);
        let report = outcome.exits(2).says("ambiguous").says("--client-abi 2").json();
        assert_eq!(report["clients"][0]["imports"][0]["verdict"], "ambiguous");
        assert!(!sandbox.path("out").exists());
    }
    judge(SDK_6_4, &[GEMM], &["--client-abi", "3"]).1.succeeds().says("hipBLAS 3 to 2 bridge");
    judge(SDK_6_4, &[GEMM], &["--client-abi", "2"]).1.succeeds().says("match");
    let (_, overruled) = judge(SDK_6_4, &[GEMM_V2], &["--client-abi", "3"]);
    overruled.succeeds().says("--client-abi is ignored").says("match");
}

#[test]
fn each_library_is_resolved_on_its_own() {
    let imports = [GEMM, HIP_7, ("hipblaslt.dll", "hipblasLtMatmulDescSetAttribute")];
    let (sandbox, outcome) = judge(WHEELS_7_2, &imports, &[]);
    outcome.succeeds().says("attributes 102 and 103");
    assert_eq!(rig::written(&sandbox), ["hipblaslt.dll"]);
    let forwarder =
        shimforge_binary::pe::Image::read(&sandbox.path("out/bin/hipblaslt.dll")).unwrap();
    let mangled = forwarder.exports.iter().find(|it| it.name.as_deref() == Some(rig::MANGLED));
    let (library, symbol) = mangled.unwrap().forward.clone().unwrap();
    assert_eq!((library.as_str(), symbol.to_string().as_str()), ("libhipblaslt", rig::MANGLED));
}

#[test]
fn what_cannot_be_bridged_is_refused_with_the_reason() {
    let cases: [(Distribution, Imports<'_>, &str); 7] = [
        (WHEELS_7_2, &[GEMM, HIP_6], "two HIP runtimes in one process"),
        (SDK_6_4, &[("libhipblas.dll", "hipblasGemmEx"), HIP_7], "use --sdk rocm-7.2"),
        (SDK_7_1, &[GEMM_V2, ("amdhip64.dll", "hipInit")], "it needs HIP 5"),
        (SDK_7_1, &[GEMM_V2, ("HIPBLAS.dll", "hipblasSetWorkspace")], "only hipBLAS 3 has"),
        (SDK_7_1, &[("hipblas.dll", "hipblasFuture")], "cannot serve hipblasFuture"),
        (SDK_7_1, &[GEMM_V2, ("rocblas.dll", "rocblas_gone")], "cannot serve rocblas_gone"),
        (SDK_7_1, &[("rocsolver.dll", "rocsolver_sgetrf")], "the SDK has no rocSOLVER"),
    ];
    for (sdk, imports, reason) in cases {
        let (sandbox, outcome) = judge(sdk, imports, &[]);
        outcome.exits(1).says(reason).says("hint: ");
        assert!(!sandbox.path("out").exists(), "{reason}");
    }
}

#[test]
fn one_name_cannot_serve_clients_of_both_abis() {
    let sandbox = SDK_7_1.sandbox();
    write_client(&sandbox, "old.dll", &[GEMM_V2]);
    write_client(&sandbox, "new.dll", &[GEMM, HIP_7]);
    let outcome = sandbox.run(&["abi", "old.dll", "new.dll", "--sdk", "sdk"]);
    outcome.exits(1).says("old.dll needs hipBLAS 2 and new.dll needs hipBLAS 3");
}

#[test]
fn ordinals_and_other_machines_are_refused() {
    let sandbox = SDK_7_1.sandbox();
    let run = |file| sandbox.run(&["abi", file, "--sdk", "sdk"]);
    sandbox.write("a.def", "LIBRARY hipblas.dll\nEXPORTS\nhipblasCreate @7 NONAME\n");
    for (machine, reason) in [("x64", "imports by ordinal"), ("arm64", "not an x64 file")] {
        let link = |args: &str| {
            let args = format!("{args} /machine:{machine}");
            let args: Vec<&str> = args.split(' ').collect();
            let lld = &crate::support::fixtures::LLVM.lld_link;
            crate::support::run_in(&sandbox.path(""), lld, &args);
        };
        link("/lib /def:a.def /out:a.lib");
        link("/dll /noentry /include:__imp_hipblasCreate /out:client.dll a.lib");
        run("client.dll").exits(1).says(reason);
    }
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = SDK_7_1.sandbox();
    write_client(&sandbox, "plain.dll", &[]);
    sandbox.write("cut.dll", &sandbox.read("plain.dll")[..600]);
    sandbox.write("notes.txt", "not a program, though long enough for a header");
    let run = |args: &[&str]| sandbox.run(&[&["abi", "--sdk", "sdk"], args].concat());
    run(&["plain.dll"]).succeeds().says("none of these");
    run(&["notes.txt"]).exits(1).says("notes.txt").says("no PE header");
    run(&["cut.dll"]).exits(1).says("cut short");
    run(&["absent.exe"]).exits(2).says("absent.exe");
    run(&["plain.dll", "--sdk", "none"]).exits(2).says("needs an SDK");
    run(&[]).exits(2);
}
