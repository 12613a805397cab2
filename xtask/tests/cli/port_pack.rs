//! `port --pack`.

use std::sync::LazyLock;

use shimforge_base::digest::Sha256;
use shimforge_model::manifest::{Manifest, Origin, Release};

use crate::support::fixtures::{HIP_6_4, Tree, dll, real_exports, tree, under, write_tree, zip};
use crate::support::stand_ins::{PROGRAM, hold};
use crate::support::{Outcome, Sandbox, snapshot, tool_is_for_windows};

const INDEX: &str = "TensileLibrary_lazy_gfx1031.dat";
const HIP_6: (&str, &str) = ("amdhip64_6.dll", "hipInit");

pub(crate) static ROCBLAS: LazyLock<Vec<u8>> =
    LazyLock::new(|| dll("rocblas.dll", &real_exports("rocblas-4.4"), &[HIP_6]));

pub(crate) fn pack(rocblas: &[u8], index: &str) -> Tree {
    tree(&[
        ("rocblas.dll", rocblas),
        (&format!("library/{index}"), b"index"),
        (&format!("library/{}", index.replace("_lazy_", "_").replace(".dat", ".co")), b"code"),
        ("library/TensileLibrary_Type_SS_fallback.dat", b"shared"),
        ("library/install.bat", b"copy"),
        ("amdhip64_6.dll", b"another runtime"),
    ])
}

/// An SDK 6.4 in `sdk`, and the least that counts as a stack in `out`.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "sdk", &HIP_6_4);
    let mut manifest =
        Manifest::read(&shimforge_testkit::windows_stack().join("manifest.json")).unwrap();
    manifest.files.clear();
    let (json, sums) = manifest.render().unwrap();
    sandbox.write("out/manifest.json", json);
    sandbox.write("out/SHA256SUMS", sums);
    sandbox
}

fn add(sandbox: &Sandbox, files: &Tree, more: &[&str]) -> Outcome {
    sandbox.write("pack.zip", zip(files));
    sandbox.run(&[&["port", "--pack", "pack.zip", "--sdk", "sdk"], more].concat())
}

#[track_caller]
fn refused(sandbox: &Sandbox, files: &Tree, more: &[&str]) -> Outcome {
    let before = sandbox.read("out/manifest.json");
    let outcome = add(sandbox, files, more).exits(1);
    assert_eq!(sandbox.read("out/manifest.json"), before);
    assert!(!sandbox.path("out/bin").exists());
    outcome
}

#[test]
fn a_pack_is_copied_hashed_and_taken_out_again() {
    let sandbox = prepared();
    let (sdk, empty) = (snapshot(&sandbox.path("sdk")), sandbox.read("out/manifest.json"));
    let files = under("rocm gfx1031 for hip 6.4/v2", pack(&ROCBLAS, INDEX));
    let hash = Sha256::of(zip(&files));
    let report = add(&sandbox, &files, &["--json", "--sha256", &hash.to_string().to_uppercase()]);
    let report = report.succeeds().says("no longer uses rocBLAS on gfx906").json();
    assert_eq!(
        (&report["routes"][0]["gfx"], &report["routes"][0]["gemm"]),
        (&"gfx1031".into(), &"rocblas".into())
    );

    let manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    let paths: Vec<&str> = manifest.files.iter().map(|entry| entry.path.as_str()).collect();
    let library = |name| format!("bin/rocblas/library/{name}");
    assert_eq!(
        paths,
        [
            "bin/rocblas.dll",
            &library("TensileLibrary_Type_SS_fallback.dat"),
            &library("TensileLibrary_gfx1031.co"),
            &library(INDEX)
        ]
    );
    assert!(manifest.check(&sandbox.path("out")).unwrap().is_empty());
    assert_eq!(
        manifest.files[0].origin,
        Origin::Prebuilt { from: "pack.zip".into(), sha256: Some(hash) }
    );
    assert_eq!(snapshot(&sandbox.path("sdk")), sdk);

    add(&sandbox, &pack(&ROCBLAS, "TensileLibrary_lazy_gfx1032.dat"), &[]).succeeds();
    assert!(!sandbox.path("out").join(library(INDEX)).exists(), "the first pack's index stayed");

    sandbox.run(&["port", "--remove-pack"]).succeeds().says("4 files");
    assert_eq!(sandbox.read("out/manifest.json"), empty);
    assert!(!sandbox.path("out/bin").exists());
    sandbox.run(&["port", "--remove-pack"]).succeeds().says("no pack");
}

#[test]
fn a_pack_can_still_be_removed_after_a_release_is_unpacked_over_it() {
    let sandbox = prepared();
    let mut release = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    let (files, omitted, unsigned) = Default::default();
    release.release = Some(Release { source: Sha256::of(""), files, omitted, unsigned });
    add(&sandbox, &pack(&ROCBLAS, INDEX), &[]).succeeds();
    let (json, sums) = release.render().unwrap();
    sandbox.write("out/manifest.json", json);
    sandbox.write("out/SHA256SUMS", sums);
    sandbox.run(&["port", "--remove-pack"]).succeeds().says("4 files");
    assert!(!sandbox.path("out/bin/rocblas.dll").exists());
}

/// A pack is staged as a build is, and needs no compiler, so this runs under Wine too.
#[test]
fn a_stack_is_not_changed_under_a_running_program() {
    let sandbox = prepared();
    add(&sandbox, &pack(&ROCBLAS, INDEX), &[]).succeeds();
    sandbox.write("out/bin/amdhip64_6.dll", sandbox.read("sdk/bin/amdhip64_6.dll"));
    let before = snapshot(&sandbox.path("out"));
    let app = sandbox.write("app.exe", &*PROGRAM);
    let mut holder = hold(&app, &sandbox.path("out/bin/rocblas.dll"));

    let newer = [&ROCBLAS[..], b"newer"].concat();
    let other = pack(&newer, "TensileLibrary_lazy_gfx1032.dat");
    // Elsewhere nothing is locked, and the program keeps the file that it has mapped.
    if tool_is_for_windows() {
        for refused in [add(&sandbox, &other, &[]), sandbox.run(&["port", "--remove-pack"])] {
            refused.exits(1).says("rocblas.dll is in use").says("close that program");
            assert_eq!(snapshot(&sandbox.path("out")), before);
        }
    }
    // A run that leaves the loaded file alone has no reason to stop.
    add(&sandbox, &pack(&ROCBLAS, INDEX), &[]).succeeds();
    assert!(holder.wait().unwrap().success());
    add(&sandbox, &other, &[]).succeeds();
    assert_eq!(sandbox.read("out/bin/rocblas.dll"), newer);
}

#[test]
fn a_pack_for_another_sdk_is_refused() {
    let sandbox = prepared();
    let built = |imports| pack(&dll("rocblas.dll", &["rocblas_sgemm"], imports), INDEX);
    refused(&sandbox, &built(&[("amdhip64_7.dll", "hipInit")]), &[]).says("built for HIP 7");
    refused(&sandbox, &built(&[("amdhip64.dll", "hipInit")]), &[]).says("built for HIP 5");
    refused(&sandbox, &built(&[HIP_6, ("libhipblaslt.dll", "hipblasLtCreate")]), &[])
        .says("libhipblaslt.dll");

    // The same runtime, but an older rocBLAS than the SDK's hipBLAS was linked with.
    let hipblas = dll("hipblas.dll", &["hipblasCreate"], &[("rocblas.dll", "rocblas_sgemm_64")]);
    sandbox.write("sdk/bin/hipblas.dll", hipblas);
    refused(&sandbox, &built(&[HIP_6]), &[]).says("another SDK").says("rocblas_sgemm_64");
}

#[test]
fn a_pack_for_another_gpu_is_refused() {
    let sandbox = prepared();
    let good = pack(&ROCBLAS, INDEX);
    refused(&sandbox, &good, &["RX 6600"]).says("kernels for gfx1031, and none for gfx1032");

    let code = std::fs::read(shimforge_testkit::windows_stack().join("bin/kernels/gfx1030.hsaco"))
        .unwrap();
    let renamed = [good, tree(&[("library/Kernels.so-000-gfx1031.hsaco", &code)])].concat();
    refused(&sandbox, &renamed, &[]).says("named for gfx1031, but its code is for gfx1030");

    let original = [&ROCBLAS[..], b"hipv4-amdgcn-amd-amdhsa--gfx1030\0"].concat();
    refused(&sandbox, &pack(&original, INDEX), &[]).says("code for gfx1030, and none for gfx1031");
}

#[test]
fn incomplete_damaged_and_unsafe_packs_are_refused() {
    let sandbox = prepared();
    let good = pack(&ROCBLAS, INDEX);
    refused(&sandbox, &good[1..].to_vec(), &[]).says("no rocblas.dll");
    refused(&sandbox, &tree(&[("inner.7z", b"7z")]), &[]).says("no kernel index").says("inner.7z");
    refused(&sandbox, &pack(b"<html>", INDEX), &[]).says("not a DLL");
    refused(&sandbox, &good, &["--sha256", &"0".repeat(64)]).says("does not match --sha256");
    refused(&sandbox, &[good, tree(&[("../escaped", b"x")])].concat(), &[]).says("escaped");
    assert!(!sandbox.path("cache/escaped").exists());

    sandbox.write("page.zip", "<html>");
    sandbox
        .run(&["port", "--pack", "page.zip", "--sdk", "sdk"])
        .exits(1)
        .says("cannot unpack page.zip");
    sandbox.run(&["port", "--pack", "absent.zip", "--sdk", "sdk"]).exits(2).says("absent.zip");
    sandbox
        .run(&["port", "--pack", "pack.zip", "--sdk", "none"])
        .exits(2)
        .says("name it with --sdk");
}

#[test]
fn a_bundle_of_packs_needs_the_target() {
    let sandbox = prepared();
    let other = [&ROCBLAS[..], b"second"].concat();
    let second = under("gfx1032", pack(&other, "TensileLibrary_lazy_gfx1032.dat"));
    let bundle = [under("gfx1031", pack(&ROCBLAS, INDEX)), second].concat();
    refused(&sandbox, &bundle, &[])
        .says("several kernel folders: gfx1031/library, gfx1032/library");
    write_tree(&sandbox, "unpacked", &bundle);
    sandbox.run(&["port", "gfx1032", "--pack", "unpacked", "--sdk", "sdk"]).succeeds();
    assert_eq!(sandbox.read("out/bin/rocblas.dll"), other);
}

#[test]
fn a_path_past_the_windows_limit_is_reported() {
    let sandbox = prepared();
    let name = format!("library/{}.co", "x".repeat(240));
    let files = [pack(&ROCBLAS, INDEX), tree(&[(&name, b"code")])].concat();
    add(&sandbox, &files, &[]).succeeds().says("characters shorter, with --out");
}
