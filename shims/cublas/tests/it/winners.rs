//! The winners that `shimforge tune` keeps, and the trials that find them.

use std::fs;
use std::path::{Path, PathBuf};

use shimforge_rocm::tuned;

use crate::fast_path::takes_fast_path;
use crate::rig::*;
use crate::stack::Stack;

const PROBLEM: &str = "2x2x2x1 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,Host 1,F32 32MiB";
const LOG: (&str, &str) = ("SHIMFORGE_LOG", "1");

/// The same GEMM through both APIs. It says whether the fast path was taken.
fn products() -> Scenario {
    scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        product.run(rig, handle);
        eprintln!("fast path: {}", takes_fast_path(rig, &product, handle));
        assert_eq!(product.run_lt(rig, handle, 0), 0);
        product.assert_ran(rig, 3);
    })
}

fn only_child(folder: &Path) -> PathBuf {
    let children = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    assert_eq!(children.len(), 1, "{children:?}");
    children[0].clone()
}

/// A folder of winners, and the file in it for this GPU, as a trial names it.
fn tried(scenario: &Scenario, gfx: &str) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    scenario.run(gfx, &[(tuned::TRIALS, folder.path().to_str().unwrap())]);
    let file = only_child(&only_child(&folder.path().join("cublas")));
    assert_eq!(Vec::from_iter(tuned::read(&file).unwrap().into_keys()), [PROBLEM]);
    (folder, file)
}

fn winning(problem: &str, winner: &str) -> String {
    format!("shimforge-winners 1\n{problem} = {winner} 1 ns, default rocblas 2 ns\n")
}

#[test]
fn a_winner_serves_only_its_card_sdk_and_workspace_and_yields_to_a_named_route() {
    let scenario = products();
    let (folder, file) = tried(&scenario, "gfx1200");
    fs::write(&file, winning(PROBLEM, "own 0")).unwrap();
    let on_own = |stack: &Stack, more: &[(&str, &str)]| {
        let variables = [&[LOG, (tuned::VARIABLE, folder.path().to_str().unwrap())], more].concat();
        let log = scenario.run_on(stack, "gfx1200", &variables);
        assert!(!log.contains(": tuned "), "{log}");
        log.matches("route=own").count()
    };
    let (_copy, stack) = Stack::native().temporary_copy();
    assert_eq!(on_own(&stack, &[]), 3);
    for setting in [
        (tuned::VARIABLE, "OFF"),
        ("SHIMFORGE_BLAS_ROUTE", "rocblas"),
        ("SHIMFORGE_BLAS_WORKSPACE_MB", "8"),
    ] {
        assert_eq!(on_own(&stack, &[setting]), 0, "{setting:?}");
    }

    let kernels =
        stack.in_sdk("hipblaslt", "hipblaslt").join("library/Kernels.so-000-gfx1200.hsaco");
    fs::remove_file(&kernels).unwrap();
    fs::write(&kernels, "newer").unwrap();
    assert_eq!([&stack, &Stack::native()].map(|stack| on_own(stack, &[])), [0, 3]);

    let card = file.parent().unwrap();
    fs::rename(card, card.with_file_name(tuned::card("RX 9060", "gfx1200", 32))).unwrap();
    assert_eq!(on_own(&Stack::native(), &[]), 0, "another card of the same target");
}

#[test]
fn only_a_winner_for_a_small_gemm_costs_the_fast_path() {
    let scenario = products();
    let (folder, file) = tried(&scenario, "gfx1030");
    let is_fast = |problem: &str| {
        fs::write(&file, winning(problem, "own 0")).unwrap();
        let variables = [(tuned::VARIABLE, folder.path().to_str().unwrap())];
        scenario.run("gfx1030", &variables).contains("fast path: true")
    };
    assert!(is_fast(&PROBLEM.replace("2x2x2x1", "1024x1024x1024x1")));
    assert!(!is_fast(PROBLEM));
}

#[test]
fn a_damaged_or_foreign_file_leaves_the_default_and_is_not_changed() {
    let scenario = products();
    let (folder, file) = tried(&scenario, "gfx1030");
    let variables = [LOG, (tuned::VARIABLE, folder.path().to_str().unwrap())];
    let takes_default = |warning: &str| {
        let log = scenario.run("gfx1030", &variables);
        assert!(log.matches("route=rocblas").count() == 3 && log.contains(warning), "{log}");
    };
    let good = winning(PROBLEM, "own 0");
    for (bytes, warning) in [
        (good.replace("winners 1", "winners 2").into_bytes(), "has version 2"),
        (vec![0xFF, 0, 0xFE, b'\n'], "is not a file of winners"),
        (Vec::new(), "is not a file of winners"),
        (good[..good.len() - 9].into(), "0 winners"),
        (winning(PROBLEM, "miopen 0").into(), "0 winners"),
        (winning(PROBLEM, "hipblaslt 18446744073709551615").into(), "0 winners"),
        // This GPU has no hipBLASLt.
        (winning(PROBLEM, "hipblaslt 0").into(), "1 winners"),
    ] {
        fs::write(&file, &bytes).unwrap();
        takes_default(warning);
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    takes_default("is not a file of winners");
}

#[test]
fn a_route_with_another_result_cannot_win() {
    let scenario = scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        // This fault spoils a library's result and a kernel's in different ways.
        rig.inject(c"wrong-numbers");
        product.run(rig, handle);
    });
    let folder = tempfile::tempdir().unwrap();
    let log = scenario.run("gfx1030", &[(tuned::TRIALS, folder.path().to_str().unwrap())]);
    assert!(
        log.contains("own 0 cannot win a 2x2x2 GEMM: its result differs from rocblas's"),
        "{log}"
    );
    let trials = tuned::read(&only_child(&only_child(&folder.path().join("cublas")))).unwrap();
    assert!(!trials[PROBLEM].is_winner());
}

#[test]
fn a_result_of_zeros_proves_nothing_so_a_later_call_is_timed() {
    let scenario = scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        Product { a: rig.upload(&[0_f32; 4]), ..product }.run(rig, handle);
        eprintln!("now with numbers");
        product.run(rig, handle);
        product.assert_ran(rig, 1);
    });
    let folder = tempfile::tempdir().unwrap();
    let log = scenario.run("gfx1030", &[LOG, (tuned::TRIALS, folder.path().to_str().unwrap())]);
    let (before, after) = log.split_once("now with numbers").unwrap();
    assert_eq!([before, after].map(|part| part.matches(": tuned 2x2x2x1").count()), [0, 1]);
}
