//! The build's forwarders, and how `abi` changes a stack.

use shimforge_base::step::Steps;
use shimforge_binary::pe::Image;
use shimforge_build::abi;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;
use shimforge_model::sdk::Sdk;

use super::rig::{self, SDK_6_4, SDK_7_1, WHEELS_7_2};
use super::verdicts::write_client;
use crate::support::fixtures::{LLVM, dll};
use crate::support::{Sandbox, stand_in_build};

/// Runs the build's ABI step, and stages its files alone. Returns how many steps had to run.
fn build(sandbox: &Sandbox) -> anyhow::Result<usize> {
    let stack = Stack { root: sandbox.path("out"), target: Platform::Windows };
    let (sdk, steps) =
        (Sdk::inspect(&sandbox.path("sdk"), ""), Steps::under(&sandbox.path("work")));
    let items = abi::build(&sdk, &stack, &LLVM, &steps)?;
    stand_in_build::stage(
        &stand_in_build::settings(&sandbox.path(""), &[])?,
        Some(&sdk),
        &steps,
        &LLVM,
        "1",
        items,
    )?;
    Ok(steps.ran().len())
}

/// Where an export of a DLL in the stack leads.
fn destination(sandbox: &Sandbox, file: &str, symbol: &str) -> Option<String> {
    let image = Image::read(&sandbox.path("out/bin").join(file)).unwrap();
    let export = image.exports.into_iter().find(|export| export.name.as_deref() == Some(symbol))?;
    Some(export.forward.map_or("code".to_owned(), |(library, name)| format!("{library}.{name}")))
}

fn assert_matches_manifest(sandbox: &Sandbox) {
    let manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    assert_eq!(manifest.check(&sandbox.path("out")).unwrap(), Default::default());
}

#[test]
fn a_build_supplies_each_name_that_the_sdk_lacks() {
    let cases = [
        (SDK_6_4, ["libhipblas.dll", "libhipblaslt.dll"], "hipblas.hipblasGemmEx_v2"),
        (SDK_7_1, ["hipblas.dll", "hipblaslt.dll"], "libhipblas.hipblasGemmEx"),
        (WHEELS_7_2, ["libhipblas.dll", "hipblaslt.dll"], "hipblas.hipblasGemmEx"),
    ];
    for (sdk, mut names, gemm) in cases {
        let (sandbox, again) = (sdk.sandbox(), sdk.sandbox());
        assert_eq!(build(&sandbox).unwrap(), 2);
        assert_eq!(destination(&sandbox, names[0], "hipblasGemmEx").unwrap(), gemm);
        names.sort_unstable();
        assert_eq!(rig::written(&sandbox), names);
        assert_eq!(build(&sandbox).unwrap(), 0, "nothing changed");
        build(&again).unwrap();
        assert_eq!(sandbox.read("out/SHA256SUMS"), again.read("out/SHA256SUMS"));
    }
}

#[test]
fn a_build_bridges_what_a_partial_sdk_has() {
    let sandbox = Sandbox::new();
    let exports = ["hipblasGemmEx", "hipblasGemmEx_v2", "hipblasDotEx"];
    sandbox.write("sdk/bin/HipBLAS.dll", dll("hipblas.dll", &exports, &[]));
    build(&sandbox).unwrap();
    assert_eq!(rig::written(&sandbox), ["libhipblas.dll"]);
    assert_eq!(destination(&sandbox, "libhipblas.dll", "hipblasSetWorkspace").unwrap(), "code");
    // Without its `_v2` twin, a changed function would get arguments that it cannot read.
    assert_eq!(destination(&sandbox, "libhipblas.dll", "hipblasDotEx"), None);

    sandbox.write("sdk/bin/libhipblas.dll", dll("libhipblas.dll", &["hipblasCreate"], &[]));
    build(&sandbox).unwrap();
    assert_eq!(rig::written(&sandbox), [""; 0], "the SDK has both names");

    sandbox.write("sdk/bin/hipblaslt.dll", b"");
    let error = shimforge_base::error::one_line(&build(&sandbox).unwrap_err());
    assert!(error.contains("hipblaslt.dll") && error.contains("empty"), "{error}");
}

#[test]
fn bridges_are_listed_kept_over_builds_and_runs_and_removed() {
    let sandbox = WHEELS_7_2.sandbox();
    let run = |file| sandbox.run(&["abi", file, "--sdk", "sdk"]).succeeds();
    write_client(&sandbox, "old.dll", &[("hipblas.dll", "hipblasGemmEx_v2")]);
    let of_either_abi = [("hipblaslt.dll", "hipblasLtMatmul"), ("hipblas.dll", "hipblasSgemm")];
    write_client(&sandbox, "either.dll", &of_either_abi);
    build(&sandbox).unwrap();
    let as_built = sandbox.read("out/SHA256SUMS");
    run("old.dll").says("must be found first");
    run("either.dll");
    build(&sandbox).unwrap();
    assert_matches_manifest(&sandbox);
    assert_eq!(destination(&sandbox, "hipblas.dll", "hipblasGemmEx").unwrap(), "code");
    let other_name = destination(&sandbox, "libhipblas.dll", "hipblasGemmEx");
    assert_eq!(other_name.unwrap(), "hipblas_sdk.hipblasGemmEx");

    sandbox.run(&["abi", "--remove"]).succeeds();
    assert_matches_manifest(&sandbox);
    build(&sandbox).unwrap();
    assert_eq!(sandbox.read("out/SHA256SUMS"), as_built);
}

#[test]
fn an_earlier_bridge_never_hides_the_dll_that_a_client_matches() {
    let sandbox = WHEELS_7_2.sandbox();
    SDK_6_4.write(&sandbox, "sdk6");
    write_client(&sandbox, "old.dll", &[("hipblas.dll", "hipblasGemmEx_v2")]);
    write_client(&sandbox, "new.dll", &[("hipblas.dll", "hipblasSetWorkspace")]);
    for (client, sdk) in [("new.dll", "sdk"), ("old.dll", "sdk6")] {
        sandbox.run(&["abi", "old.dll", "--sdk", "sdk"]).succeeds();
        sandbox.run(&["abi", client, "--sdk", sdk]).succeeds().says("match");
        assert_eq!(rig::written(&sandbox), ["libhipblas.dll"]);
        let gemm = destination(&sandbox, "libhipblas.dll", "hipblasGemmEx").unwrap();
        assert!(gemm.starts_with("hipblas."), "{gemm}");
    }
}

#[test]
fn files_of_others_and_stacks_of_other_sdks_are_left_alone() {
    let sandbox = SDK_7_1.sandbox();
    write_client(&sandbox, "old.dll", &[("hipblas.dll", "hipblasGemmEx_v2")]);
    let mine = sandbox.write("out/bin/hipblas.dll", "mine");
    sandbox.run(&["abi", "old.dll", "--sdk", "sdk"]).exits(1).says("is in the way");
    assert_eq!(sandbox.read("out/bin/hipblas.dll"), b"mine");

    std::fs::remove_file(mine).unwrap();
    build(&sandbox).unwrap();
    SDK_6_4.write(&sandbox, "sdk6");
    sandbox.run(&["abi", "old.dll", "--sdk", "sdk6"]).exits(1).says("built with another SDK");
}

#[test]
fn bridges_follow_the_sdk_and_outlive_the_first_build() {
    let sandbox = WHEELS_7_2.sandbox();
    write_client(&sandbox, "old.dll", &[("hipblas.dll", "hipblasGemmEx_v2")]);
    sandbox.run(&["abi", "old.dll", "--sdk", "sdk"]).succeeds();
    let bridge = sandbox.read("out/bin/hipblas.dll");
    // SDK 6.4 serves that client itself, and a bridge would hide its DLL.
    for (sdk, expected) in
        [(WHEELS_7_2, Some(&bridge)), (SDK_6_4, None), (WHEELS_7_2, Some(&bridge))]
    {
        shimforge_base::files::remove(&sandbox.path("sdk")).unwrap();
        sdk.write(&sandbox, "sdk");
        build(&sandbox).unwrap();
        assert_matches_manifest(&sandbox);
        assert!(std::fs::read(sandbox.path("out/bin/hipblas.dll")).ok().as_ref() == expected);
    }
    shimforge_base::files::remove(&sandbox.path("sdk")).unwrap();
    SDK_7_1.write(&sandbox, "sdk");
    build(&sandbox).unwrap();
    let v2 = destination(&sandbox, "hipblas.dll", "hipblasGemmEx_v2");
    assert_eq!(v2.unwrap(), "libhipblas.hipblasGemmEx");
}
