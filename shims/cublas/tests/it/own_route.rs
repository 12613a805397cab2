//! Our kernels alone, in an SDK that has no rocBLAS, hipBLASLt or rocSOLVER.

use std::fs;

use shimforge_probe::library::{by_mut, by_ref};
use shimforge_testkit::{checkout, llvm};

use crate::conformance::{RECORDED, UNSERVED_WITHOUT_FP8, replay_files, without_fp8};
use crate::rig::*;
use crate::stack::Stack;
use crate::tables;

/// One target for each instruction set. gfx1150 adds scalar floats to RDNA3.
const GENERATIONS: [&str; 5] = ["gfx1010", "gfx1030", "gfx1100", "gfx1150", "gfx1201"];

const ROCSOLVER: [&str; 2] = ["rocsolver.dll", "librocsolver.so.0"];
const AMD_LIBRARIES: [[&str; 2]; 3] =
    [["rocblas.dll", "librocblas.so.5"], ["libhipblaslt.dll", "libhipblaslt.so.1"], ROCSOLVER];

/// A copy of the stack that lacks these libraries. It lasts as long as the first value.
fn without(libraries: &[[&str; 2]]) -> (tempfile::TempDir, Stack) {
    let (folder, stack) = Stack::native().temporary_copy();
    for [windows, linux] in libraries {
        fs::remove_file(stack.in_sdk(windows, linux)).unwrap();
    }
    (folder, stack)
}

fn all_cases_pass_on<'a>(targets: impl IntoIterator<Item = &'a str>) {
    let (_folder, stack) = without(&AMD_LIBRARIES);
    for gfx in targets {
        let object = stack.shims.join(format!("kernels/{gfx}.hsaco"));
        if !object.exists() {
            llvm::compile(&checkout().join("shims/kernels/hip/kernels.hip"), gfx, &[], &object);
        }
        let replay = replay_files(&stack, gfx, &[], &[]);
        let summary = &replay.summary;
        let as_expected = summary.unsupported.iter().all(|failure| without_fp8(&failure.id));
        assert!(summary.wrong.is_empty() && as_expected, "{gfx}: {summary}\n{}", replay.log);
        assert_eq!(summary.passed, RECORDED - UNSERVED_WITHOUT_FP8, "{gfx}");

        // An empty problem succeeds on the host, and shows nothing about a kernel.
        let has_run = |name: &str| replay.routes.get(name).is_some_and(|it| it.contains("own"));
        let ours = tables::routes().iter().filter(|(_, it)| it.iter().any(|it| it == "own"));
        let missed = Vec::from_iter(ours.filter(|(name, _)| !has_run(name)));
        assert!(missed.is_empty(), "{gfx}: no case ran our kernels for {missed:?}");
    }
}

#[test]
fn all_cases_pass_on_each_generation() {
    all_cases_pass_on(GENERATIONS);
}

#[test]
#[ignore = "compiles the kernels for ten more targets: cargo xtask test --full"]
fn all_cases_pass_on_the_other_targets() {
    all_cases_pass_on(llvm::RDNA.into_iter().filter(|gfx| !GENERATIONS.contains(gfx)));
}

#[test]
fn every_working_function_has_a_route_that_needs_no_library() {
    let needs_none = |route: &String| ["own", "hip", "host"].contains(&route.as_str());
    let lacking = tables::routes().iter().filter(|(_, routes)| !routes.iter().any(needs_none));
    assert_eq!(Vec::from_iter(lacking), []);
}

#[test]
fn the_solvers_are_ours_where_only_rocsolver_is_missing() {
    let (_folder, stack) = without(&[ROCSOLVER]);
    let replay = replay_files(&stack, "gfx1100", &[], &["--only", "lapack/", "--only", "level2/"]);
    for solver in ["getrf", "getrs", "getri", "matinv", "geqrf", "gels"] {
        assert_eq!(replay.assert_passed().routes_of(&format!("cublasZ{solver}Batched")), ["own"]);
    }
    assert_eq!(replay.routes_of("cublasZtrsv_v2"), ["rocblas"]);
}

#[test]
fn with_no_kernels_at_all_a_function_is_refused_once() {
    let (_folder, stack) = Stack::native().without_own_kernels();
    let replay = replay_files(&stack, "gfx1031", &[], &["--only", "level2/Ssymv"]);
    let summary = &replay.summary;
    assert!(summary.wrong.is_empty() && summary.unsupported.len() > 1, "{summary}");
    let told: Vec<_> = replay.log.lines().filter(|line| line.contains("cublasSsymv_v2 ")).collect();
    assert_eq!(told.len(), 1, "{told:?}");
    assert!(told[0].contains("has no kernels for gfx1031"), "{told:?}");
}

/// These are the routines that need scratch memory to be right.
#[test]
fn calls_that_need_scratch_can_be_captured() {
    let scenario = scenario(|rig| {
        let (handle, stream, mut status) = (rig.handle(), rig.stream(), 0_i32);
        let [a, x, inverse] =
            [&[2_f32, 0.0, 1.0, 4.0][..], &[1.0; 2], &[9.0; 4]].map(|it| rig.upload(it));
        let ([pa, px, pinverse], info) =
            ([a, x, inverse].map(|it| rig.upload(&[it])), rig.upload(&[-1]));
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        let executable = rig.capture(stream, || {
            rig.ok("cublasStrmv_v2", &[handle, 1, 0, 0, 2, a, 2, x, 1]);
            rig.ok("cublasSscal_v2", &[handle, 2, by_ref(&3_f32), x, 1]);
            rig.ok("cublasSmatinvBatched", &[handle, 2, pa, 2, pinverse, 2, info, 1]);
            rig.ok(
                "cublasSgelsBatched",
                &[handle, 0, 2, 2, 1, pa, 2, px, 2, by_mut(&mut status), 0, 1],
            );
        });
        assert_eq!(rig.download::<f32>(x, 2), [1.0; 2]);
        (0..2).for_each(|_| rig.ok("hipGraphLaunch", &[executable, stream]));
        assert_eq!(rig.download::<f32>(x, 2), [9.0; 2]);
        assert_eq!(rig.download::<f32>(inverse, 4), [0.5, 0.0, -0.125, 0.25]);
    });
    scenario.run("gfx1031", &[]);
}

/// The factors of each matrix take 4 kB of scratch memory, so this batch has two parts.
#[test]
fn matinv_runs_in_parts_that_fit_the_limit_on_scratch() {
    let scenario = scenario(|rig| {
        let (handle, n, count) = (rig.handle(), 32, 250);
        let diagonal = |member: usize| (1 << (member % 7)) as f32;
        let matrices = |value: &dyn Fn(usize) -> f32| {
            let element = |at| if at % (n * n) % (n + 1) == 0 { value(at / (n * n)) } else { 0.0 };
            Vec::from_iter((0..n * n * count).map(element))
        };
        let [a, c] = [(); 2].map(|()| rig.upload(&matrices(&diagonal)));
        let [pa, pc] = [a, c].map(|start| {
            rig.upload(&Vec::from_iter((0..count).map(|it| start + (4 * n * n * it) as i64)))
        });
        let info = rig.upload(&vec![-1; count]);
        rig.ok("cublasSmatinvBatched", &[handle, 32, pa, 32, pc, 32, info, count as i64]);
        assert!(rig.download::<f32>(c, n * n * count) == matrices(&|it| diagonal(it).recip()));
        assert_eq!(rig.download::<i32>(info, count), vec![0; count]);
    });
    let variables = [("SHIMFORGE_BLAS_WORKSPACE_MB", "1"), ("SHIMFORGE_REFERENCE_TRACE", "1")];
    let log = scenario.run("gfx1031", &variables);
    assert_eq!(log.matches("small_lu_f32").count(), 2, "{log}");
}
