//! The shim on Debian's build of AMD's libraries, whose kernels run on the interpreter.

use std::fs;

use shimforge_rocm::kernel_folder::{Kernels, for_gfx};
use shimforge_rocm::kernel_name::Tile;
use shimforge_testkit::{debian_environment, full};

use crate::conformance::{is_unserved, replay_all, replay_files, without_fp8};
use crate::matmul::*;
use crate::rig::*;
use crate::stack::Stack;

fn replay(gfx: &str, route: &str, excused: fn(&str) -> bool) -> Vec<String> {
    let stack = Stack::real();
    let replay = if full() {
        replay_all(&stack, gfx, route, excused)
    } else {
        replay_files(&stack, gfx, &[("SHIMFORGE_BLAS_ROUTE", route)], &["--sample", "60"])
    };
    let summary = &replay.summary;
    let as_expected = summary.unsupported.iter().all(|failure| excused(&failure.id));
    assert!(
        summary.passed > 500 && summary.wrong.is_empty() && as_expected,
        "{summary}\n{}",
        replay.log
    );
    println!("{gfx}, {route}: {}", summary.to_string().lines().last().unwrap());
    replay.routes.into_values().flatten().collect()
}

fn assert_has(routes: &[String], wanted: &[&str]) {
    assert!(wanted.iter().all(|route| routes.iter().any(|taken| taken == route)), "{routes:?}");
}

#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn the_recorded_cases_pass_on_rdna2() {
    assert_has(&replay("gfx1030", "auto", without_fp8), &["rocblas", "rocsolver"]);
}

#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn the_recorded_cases_pass_on_rdna3() {
    for route in ["auto", "hipblaslt"] {
        assert_has(&replay("gfx1100", route, without_fp8), &["hipblaslt", "rocblas", "rocsolver"]);
    }
}

#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn the_recorded_cases_pass_on_rdna4() {
    for route in ["auto", "hipblaslt"] {
        assert_has(&replay("gfx1201", route, is_unserved), &["hipblaslt", "rocblas", "rocsolver"]);
    }
}

/// A sample would miss the few on which one of AMD's kernels is wrong.
#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn every_case_of_rounding_and_unread_inputs_passes() {
    let stack = Stack::real();
    for (gfx, route) in [("gfx1030", "auto"), ("gfx1100", "hipblaslt"), ("gfx1201", "hipblaslt")] {
        let cases = stack.cases("numerics.jsonl.gz");
        stack.replay(gfx, &[("SHIMFORGE_BLAS_ROUTE", route)], &[&cases]).assert_passed();
    }
}

/// A sample would miss the few arguments that AMD's libraries do not check.
#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn every_bad_argument_gets_nvidias_status() {
    replay_files(&Stack::real(), "gfx1030", &[], &["--only", "arguments/"]).assert_passed();
}

/// The recorded cases are too small for these kernels. Left to itself, hipBLASLt would run the
/// ragged shapes on kernels that read past the end of A or B.
#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn transposing_loads_are_right_and_stay_within_the_operands() {
    let scenario = scenario(|rig| {
        let handle = rig.handle();
        for ty in [BF16, I8, E4M3] {
            for shape in [[8, 1152, 256], [530, 270, 72], [4096, 16, 94], [1024, 1024, 32]] {
                let matmul = Matmul { transposed: [false, true], ..Matmul::plain(ty, shape) };
                assert_close(&matmul.run(rig, handle, 0)[0], &matmul.model(), 0.0, matmul);
            }
        }
    });
    let trace = [("SHIMFORGE_REFERENCE_TRACE", "1")];
    let log =
        ["gfx1200", "gfx1201"].map(|gfx| scenario.run_on(&Stack::real(), gfx, &trace)).concat();
    for types in ["_BBS_", "_I8II_", "_F8BS_"] {
        let transposes = |line: &str| line.contains("_DTVA1_") || line.contains("_DTVB1_");
        assert!(log.lines().any(|line| line.contains(types) && transposes(line)), "{types}");
    }
}

/// hipBLASLt's first choice for these is unsafe, and it lists the others in the order of their
/// addresses.
#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn every_process_takes_the_same_kernel_in_place_of_an_unsafe_one() {
    let scenario = scenario(|rig| {
        let (handle, x) = (rig.handle(), rig.make("hipMalloc", &[1 << 28]));
        let one = shimforge_probe::library::by_ref(&1_f32);
        for (input, output) in [(F16, F16), (BF16, BF16), (F16, F32), (BF16, F32)] {
            for [m, n, k] in [[1280, 77, 2048], [3000, 3000, 3000]] {
                let operands = [x, input, m, x, input, n, one, x, output, m, 68, -1];
                rig.ok("cublasGemmEx", &[&[handle, 0, 1, m, n, k, one][..], &operands].concat());
            }
        }
    });
    let [first, others @ ..] = [(); 3].map(|()| {
        let log = scenario.run_on(&Stack::real(), "gfx1201", &[("SHIMFORGE_REFERENCE_DRY", "1")]);
        Vec::from_iter(log.split(' ').filter(|word| Tile::of(word).is_some()).map(String::from))
    });
    assert_eq!(others, [first.clone(), first.clone()]);
    assert_eq!(first.len(), 8);
    assert!(first.iter().flat_map(|name| Tile::of(name)).all(|it| it.wmma && !it.is_tiny()));
}

/// Each folder holds gfx1102's files, under the names that `rename` gives.
#[test]
#[ignore = "needs AMD's libraries: cargo xtask test --real"]
fn the_rule_for_kernel_folders_agrees_with_rocblas() {
    let scenario = scenario(|rig| {
        let Product { a, b, c } = Product::new(rig);
        let (handle, one) =
            (rig.make("rocblas_create_handle", &[]), shimforge_probe::library::by_ref(&1_f32));
        rig.ok("rocblas_sgemm", &[handle, 111, 111, 2, 2, 2, one, a, 2, b, 2, one, c, 2]);
        Product { a, b, c }.assert_ran(rig, 1);
    });
    const INDEX: &str = "TensileLibrary_lazy_gfx1102.dat";
    let index_as =
        |new: &'static str| move |name: &str| if name == INDEX { new } else { name }.to_owned();
    type Rename<'a> = &'a dyn Fn(&str) -> String;
    let layouts: [(&str, bool, Rename); 6] = [
        ("gfx1102", true, &str::to_owned),
        ("gfx1102", true, &|name| format!("gfx1102/{name}")),
        ("gfx1102", true, &index_as("TensileLibrary_gfx1102.dat")),
        ("gfx1102", false, &index_as("TensileLibrary_lazy_gfx1102.yaml")),
        ("gfx1102", false, &index_as("TensileLibrary_lazy_gfx1102-xnack-.dat")),
        ("gfx1103", false, &index_as("TensileLibrary_lazy_gfx1103.dat")),
    ];
    let (_, source) =
        debian_environment().iter().find(|(name, _)| name == "ROCBLAS_TENSILE_LIBPATH").unwrap();
    for (gfx, serves, rename) in layouts {
        let folder = tempfile::tempdir().unwrap();
        for name in fs::read_dir(source)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        {
            if name.contains("gfx1102") || !name.contains("gfx") {
                let link = folder.path().join(rename(&name));
                fs::create_dir_all(link.parent().unwrap()).unwrap();
                #[cfg(unix)]
                std::os::unix::fs::symlink(format!("{source}/{name}"), link).unwrap();
            }
        }
        let variables = [("ROCBLAS_TENSILE_LIBPATH", folder.path().to_str().unwrap())];
        let (works, log) = scenario.try_on(&Stack::real(), gfx, &variables);
        let by_rule = Kernels::read(&for_gfx(folder.path(), gfx), gfx).is_ok();
        assert_eq!([works, by_rule], [serves; 2], "{gfx} {}\n{log}", rename(INDEX));
    }
}
