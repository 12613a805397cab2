//! Handles, descriptors, versions and devices.

use shimforge_probe::library::{by_mut, by_ref, loaded};

use crate::matmul::Matmul;
use crate::rig::*;
use crate::stack::Stack;

/// The functions that the recorded release of cuBLAS lacks or hides. A test below calls each.
pub(crate) const UNRECORDED: [&str; 7] = [
    "cublasSetEnvironmentMode",
    "cublasGetEnvironmentMode",
    "cublasLtDisableCpuInstructionsSetMask",
    "cublasLtGroupedMatrixLayoutCreate",
    "cublasLtGroupedMatrixLayoutInit_internal",
    "cublasLtMatmulAlgoGetHeuristicForStream",
    "cublasLtMatmulAlgoCheckForStream",
];

#[test]
fn the_unrecorded_functions_work() {
    let [set_mode, get_mode, set_mask, create_grouped, init_grouped, heuristic, check] = UNRECORDED;
    scenario(|rig| {
        let (handle, mut mode) = (rig.handle(), 0_i32);
        rig.ok(set_mode, &[handle, 1]);
        rig.ok(get_mode, &[handle, by_mut(&mut mode)]);
        assert_eq!(mode, 1);
        assert_eq!([5, 0].map(|mask| rig.call(set_mask, &[mask])), [0, 5]);

        let mut memory = [0_u64; 14];
        rig.ok(init_grouped, &[by_mut(&mut memory), 112, 2, 3, 256, 512, 768]);
        // Too little memory for the arrays is refused, and what it held is kept.
        assert_eq!(rig.call(init_grouped, &[by_mut(&mut memory), 64, 0, 1, 8, 8, 8]), 3);
        for layout in [by_mut(&mut memory), rig.make(create_grouped, &[2, 3, 256, 512, 768])] {
            for (id, bytes, wanted) in
                [(0, 4, 2), (5, 4, 3), (8, 4, 2), (9, 8, 256), (10, 8, 512), (11, 8, 768)]
            {
                let mut value = 0_i64;
                rig.ok(
                    "cublasLtMatrixLayoutGetAttribute",
                    &[layout, id, by_mut(&mut value), bytes, 0],
                );
                assert_eq!(value, wanted, "attribute {id}");
            }
        }

        let ([descriptor, a, b, c, d], stream) =
            (Matmul::plain(0, [4, 3, 2]).describe(rig), rig.stream());
        let (mut results, mut found) = ([[0_u64; 12]; 5], 0_i32);
        let preference = rig.make("cublasLtMatmulPreferenceCreate", &[]);
        let (room, count) = (by_mut(&mut results), by_mut(&mut found));
        rig.ok(heuristic, &[handle, descriptor, a, b, c, d, preference, 4, room, count, stream]);
        assert_eq!(found, 3, "one for each route");
        rig.ok(check, &[handle, descriptor, a, b, c, d, room + 96, room + 4 * 96, stream]);
        assert_eq!(results[4], results[1]);
    })
    .run("gfx1200", &[]);
}

#[test]
fn each_version_answers_as_itself_and_loads_nothing_to_do_so() {
    scenario(|_| {
        for (version, number, cudart) in
            [(11, 111_103, 11_080), (12, 120_902, 12_080), (13, 131_100, 13_000)]
        {
            let (rig, mut answer) = (Rig::open(&Stack::native().version(version)), 0_i32);
            rig.ok("cublasGetVersion_v2", &[0, by_mut(&mut answer)]);
            assert_eq!([answer, rig.call("cublasLtGetVersion", &[])], [number; 2]);
            assert_eq!(rig.call("cublasGetCudartVersion", &[]), cudart);
            rig.ok("cublasLtGetProperty", &[0, by_mut(&mut answer)]);
            assert_eq!(answer, i32::from(version));

            // Preference 13 is an SM count in version 11, nothing in 12, and a size in 13.
            let (preference, mut bytes) =
                (rig.make("cublasLtMatmulPreferenceCreate", &[]), 0_usize);
            rig.call(
                "cublasLtMatmulPreferenceGetAttribute",
                &[preference, 13, 0, 0, by_mut(&mut bytes)],
            );
            assert_eq!(bytes, [4, 0, 8][usize::from(version) - 11]);
        }
        assert!(!loaded().iter().any(|library| library.contains("amdhip")));
    })
    .run("gfx1200", &[]);
}

#[test]
fn a_stray_handle_gives_a_status() {
    static IN_A_MODULE: [u128; 4] = [7; 4];
    scenario(|rig| {
        let (product, live, destroyed) = (Product::new(rig), rig.handle(), rig.handle());
        assert_eq!(product.run_lt(rig, destroyed, 0), 0);
        rig.ok("cublasDestroy_v2", &[destroyed]);
        let (lt, heap) = (rig.make("cublasLtCreate", &[]), vec![0xa5_u8; 4096]);
        rig.ok("cublasLtDestroy", &[lt]);
        rig.handle();
        for stray in
            [0, 16, -16, live + 1, destroyed, lt, by_ref(&*heap), by_ref(&IN_A_MODULE), product.a]
        {
            assert_eq!(product.run_with(rig, stray, by_ref(&1_f32)), NOT_INITIALIZED, "{stray:#x}");
            assert_eq!(product.run_lt(rig, stray, 0), NOT_INITIALIZED, "{stray:#x}");
            assert_eq!(rig.call("cublasDestroy_v2", &[stray]), NOT_INITIALIZED, "{stray:#x}");
        }
        assert_eq!(rig.call("cublasLtDestroy", &[live]), NOT_INITIALIZED);
        product.run(rig, live);
        product.assert_ran(rig, 2);
    })
    .run("gfx1200", &[]);
}

#[test]
fn a_descriptor_stays_inside_its_memory_and_is_refused_once_destroyed() {
    scenario(|rig| {
        let set = |descriptor, id, value: i64| {
            rig.call("cublasLtMatmulDescSetAttribute", &[descriptor, id, by_ref(&value), 8])
        };
        // The size in the headers of CUDA 11.0, from before scale pointers.
        let mut memory = [u64::MAX; 32];
        rig.ok("cublasLtMatmulDescInit_internal", &[by_mut(&mut memory), 88, 68, 0]);
        assert_eq!([8, 20].map(|id| set(by_mut(&mut memory), id, 256)), [0, 3]);
        assert_eq!(memory[11..], [u64::MAX; 21]);

        let created = rig.make("cublasLtMatmulDescCreate", &[68, 0]);
        let layout = rig.make("cublasLtMatrixLayoutCreate", &[0, 2, 2, 2]);
        rig.ok("cublasLtMatmulDescDestroy", &[created]);
        assert_eq!([created, layout].map(|stray| set(stray, 8, 256)), [INVALID_VALUE; 2]);
    })
    .run("gfx1200", &[]);
}

#[test]
fn with_no_gpu_or_no_runtime_creation_fails_and_says_why() {
    let scenario = scenario(|rig| {
        for create in ["cublasCreate_v2", "cublasLtCreate"] {
            assert_eq!(rig.call(create, &[by_mut(&mut 0_i64)]), NOT_INITIALIZED);
        }
    });
    assert!(scenario.run("none", &[]).contains("HIP finds no GPU"));
    let nowhere = tempfile::tempdir().unwrap();
    let log = scenario.run("none", &[("HIP_PATH", nowhere.path().to_str().unwrap())]);
    // A machine that has ROCm in its system folders finds that, and goes on to look for a GPU.
    assert!(log.contains("set HIP_PATH") || log.contains("HIP finds no GPU"), "{log}");
}

#[test]
fn routes_are_decided_for_each_device_and_the_current_one_is_kept() {
    scenario(|rig| {
        let made = [0, 1, 2].map(|device| {
            rig.ok("hipSetDevice", &[device]);
            (rig.handle(), Product::new(rig))
        });
        let counters =
            ["calls:hipModuleLaunchKernel", "calls:rocblas_gemm", "calls:hipblasLtMatmul$"];
        for (device, (handle, product)) in made.iter().enumerate() {
            let (other, before) = ((device as i64 + 1) % 3, counters.map(|name| rig.count(name)));
            rig.ok("hipSetDevice", &[other]);
            product.run(rig, *handle);
            assert_eq!(rig.make("hipGetDevice", &[]), other);
            rig.ok("hipSetDevice", &[device as i64]);
            assert_eq!(product.run_lt(rig, *handle, 0), 0);
            product.assert_ran(rig, 2);
            for (route, name) in counters.into_iter().enumerate() {
                assert_eq!(
                    rig.count(name) - before[route],
                    if route == device { 2 } else { 0 },
                    "{name}"
                );
            }
        }
    })
    .run("gfx1103,gfx1030,gfx1200:xnack-", &[HIPBLASLT_FIRST]);
}

#[test]
fn destroyed_handles_give_their_memory_back() {
    scenario(|rig| {
        let product = Product::new(rig);
        let cycle = |count| {
            let handles: Vec<_> = (0..count).map(|_| rig.handle()).collect();
            handles.iter().for_each(|&handle| product.run(rig, handle));
            handles.iter().for_each(|&handle| rig.ok("cublasDestroy_v2", &[handle]));
            ["live-allocations", "live-handles"].map(|name| rig.count(name))
        };
        assert_eq!(cycle(1), cycle(5));
        product.assert_ran(rig, 6);
    })
    .run("gfx1200", &[]);
}
