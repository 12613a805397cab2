//! Streams, threads, workspaces and graph capture.

use shimforge_probe::library::{by_mut, by_ref};

use crate::rig::*;

/// Runs the scenario on each route.
fn on_each_route(scenario: &Scenario, variables: &[(&str, &str)]) -> [String; 3] {
    let first = [variables, &[HIPBLASLT_FIRST]].concat();
    [("gfx1200", &*first), ("gfx1030", variables), ("gfx1031", variables)]
        .map(|(gfx, variables)| scenario.run(gfx, variables))
}

/// Products with scalars on the host and on the device, a dot product and a norm: all the calls
/// that want scratch memory, and that cuBLAS only queues.
struct Work {
    product: Product,
    one: i64,
    results: i64,
}

impl Work {
    fn new(rig: &Rig) -> Self {
        Self {
            product: Product::new(rig),
            one: rig.upload(&[1_f32]),
            results: rig.upload(&[0_f32; 2]),
        }
    }

    fn queue(&self, rig: &Rig, handle: i64, stream: i64) {
        let Product { a, b, .. } = self.product;
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 0]);
        self.product.run(rig, handle);
        self.product.run(rig, handle);
        assert_eq!(self.product.run_lt(rig, handle, stream), 0);
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        assert_eq!(self.product.run_with(rig, handle, self.one), 0);
        rig.ok("cublasSdot_v2", &[handle, 4, a, 1, b, 1, self.results]);
        rig.ok("cublasSnrm2_v2", &[handle, 2, a + 8, 1, self.results + 4]);
    }

    #[track_caller]
    fn assert_ran(&self, rig: &Rig, times: usize) {
        self.product.assert_ran(rig, 4 * times);
        assert_eq!(rig.download::<f32>(self.results, 2), [70.0, 5.0]);
    }
}

#[test]
fn calls_only_queue_their_work_and_repeat_without_allocating() {
    let scenario = scenario(|rig| {
        let (work, handle, stream) = (Work::new(rig), rig.handle(), rig.stream());
        work.queue(rig, handle, stream);
        let counters = || {
            ["synchronizations", "allocations", "calls:hipblasLtMatmulAlgoGetHeuristic"]
                .map(|name| rig.count(name))
        };
        let before = counters();
        work.queue(rig, handle, stream);
        assert_eq!(counters(), before);
        assert!(rig.count("pending") > 0);
        rig.ok("hipStreamSynchronize", &[stream]);
        assert_eq!(rig.count("pending"), 0, "work went to another stream");
        work.assert_ran(rig, 2);
    });
    on_each_route(&scenario, &[]);
}

#[test]
fn the_first_calls_can_be_captured() {
    let scenario = scenario(|rig| {
        let (work, handle, stream) = (Work::new(rig), rig.handle(), rig.stream());
        let executable = rig.capture(stream, || work.queue(rig, handle, stream));
        assert_eq!(rig.count("captured-allocations"), 0);
        work.product.assert_ran(rig, 0);
        (0..3).for_each(|_| rig.ok("hipGraphLaunch", &[executable, stream]));
        work.assert_ran(rig, 3);
    });
    on_each_route(&scenario, &[]);
}

#[test]
fn one_handle_serves_many_streams_in_bounded_memory() {
    let scenario = scenario(|rig| {
        let (handle, works) = (rig.handle(), Vec::from_iter((0..40).map(|_| Work::new(rig))));
        let before = rig.count("allocations");
        for (index, work) in works.iter().enumerate() {
            let stream = rig.stream();
            work.queue(rig, handle, stream);
            if index % 2 == 1 {
                rig.ok("hipStreamDestroy", &[stream]);
            }
        }
        works.iter().for_each(|work| work.assert_ran(rig, 1));
        assert!(rig.count("allocations") - before < 24);
    });
    on_each_route(&scenario, &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
}

#[test]
fn sixteen_threads_run_clean_on_their_own_handles_and_on_a_shared_one() {
    let scenario = scenario(|rig| {
        let (shared, start) = (rig.handle(), std::sync::Barrier::new(16));
        std::thread::scope(|scope| {
            for index in 0..16 {
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    let (work, common, handle) = (Work::new(rig), Product::new(rig), rig.handle());
                    // 2 is the per-thread stream.
                    let stream = if index % 4 == 0 { 2 } else { rig.stream() };
                    for _ in 0..8 {
                        work.queue(rig, handle, stream);
                        common.run(rig, shared);
                    }
                    work.assert_ran(rig, 8);
                    common.assert_ran(rig, 8);
                    rig.ok("cublasDestroy_v2", &[handle]);
                });
            }
        });
    });
    for log in on_each_route(&scenario, &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]) {
        // hipBLASLt takes no scalars from the device.
        assert!(log.lines().all(|line| line.contains("hipblaslt cannot serve")), "{log}");
    }
}

#[test]
fn the_applications_workspace_is_used_until_the_stream_is_set() {
    scenario(|rig| {
        let (product, one, handle) = (Product::new(rig), rig.upload(&[1_f32]), rig.handle());
        let workspace = rig.upload(&[-1_f32; 1024]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        let staged_there = || {
            rig.ok("hipMemset", &[workspace, 0, 4096]);
            assert_eq!(product.run_with(rig, handle, one), 0);
            rig.download::<f32>(workspace, 1024).contains(&46.0)
        };
        rig.ok("cublasSetWorkspace_v2", &[handle, workspace, 4096]);
        assert!(staged_there());
        rig.ok("cublasSetStream_v2", &[handle, 0]);
        assert!(!staged_there());
        product.assert_ran(rig, 2);
    })
    .run("gfx1030", &[]);
}

/// Without a workspace there is no split-K, which weight gradients need for their speed.
#[test]
fn hipblaslt_gets_a_workspace_on_any_stream_but_never_in_a_graph() {
    scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        let (workspace, first, second) = (rig.upload(&[0_u8; 8192]), rig.stream(), rig.stream());
        let is_used = |stream, captured| {
            rig.ok("hipMemset", &[workspace, 0, 8192]);
            rig.ok("hipDeviceSynchronize", &[]);
            rig.ok("cublasSetStream_v2", &[handle, stream]);
            rig.ok("cublasSetWorkspace_v2", &[handle, workspace, 8192]);
            if captured {
                let executable = rig.capture(stream, || product.run(rig, handle));
                rig.ok("hipGraphLaunch", &[executable, stream]);
            } else {
                product.run(rig, handle);
            }
            rig.download::<u8>(workspace, 8192).iter().any(|&byte| byte != 0)
        };
        let calls = [(first, false), (second, false), (first, true), (first, false)];
        assert_eq!(calls.map(|(stream, graph)| is_used(stream, graph)), [true, true, false, true]);
        product.assert_ran(rig, 4);
    })
    .run("gfx1200", &[HIPBLASLT_FIRST]);
}

/// The reference device's best algorithm needs 4096 bytes.
#[test]
fn hipblaslt_keeps_within_the_applications_workspace() {
    scenario(|rig| {
        let (Product { a, b, c }, one) = (Product::new(rig), by_ref(&1_f32));
        let handle = rig.make("cublasLtCreate", &[]);
        let descriptor = rig.make("cublasLtMatmulDescCreate", &[68, 0]);
        let l = rig.make("cublasLtMatrixLayoutCreate", &[0, 2, 2, 2]);
        let preference = rig.make("cublasLtMatmulPreferenceCreate", &[]);
        let is_used = |bytes: i64| {
            let (workspace, mut result) = (rig.upload(&[0_u8; 8192]), [0_u64; 12]);
            let (result, mut count) = (by_mut(&mut result), 0_i32);
            rig.ok("cublasLtMatmulPreferenceSetAttribute", &[preference, 1, by_ref(&bytes), 8]);
            rig.ok(
                "cublasLtMatmulAlgoGetHeuristic",
                &[handle, descriptor, l, l, l, l, preference, 1, result, by_mut(&mut count)],
            );
            let searches = rig.count("calls:hipblasLtMatmulAlgoGetHeuristic");
            let product = [handle, descriptor, one, a, l, b, l, one, c, l, c, l];
            let rest = [result, workspace, bytes, rig.stream()];
            let before = rig.used_memory();
            rig.ok("cublasLtMatmul", &[&product[..], &rest].concat());
            assert!(rig.used_memory() - before < 4096, "it took scratch of ours");
            assert_eq!(rig.count("calls:hipblasLtMatmulAlgoGetHeuristic"), searches);
            rig.download::<u8>(workspace, 8192).iter().any(|&byte| byte != 0)
        };
        assert_eq!([4000, 8192].map(is_used), [false, true]);
        Product { a, b, c }.assert_ran(rig, 2);
    })
    .run("gfx1200", &[HIPBLASLT_FIRST]);
}

#[test]
fn a_workspace_too_small_for_rocblas_is_outgrown() {
    scenario(|rig| {
        const N: usize = 640;
        let handle = rig.handle();
        let twice_identity =
            Vec::from_iter((0..N * N).map(|at| if at % (N + 1) == 0 { 2_f32 } else { 0.0 }));
        let (a, b, n) = (rig.upload(&twice_identity), rig.upload(&vec![6_f32; N * N]), N as i64);
        rig.ok("cublasSetWorkspace_v2", &[handle, rig.upload(&[0_u8; 256]), 256]);
        let before = rig.count("allocations");
        rig.ok("cublasStrsm_v2", &[handle, 0, 0, 0, 0, n, n, by_ref(&1_f32), a, n, b, n]);
        assert!(rig.count("allocations") > before);
        assert!(rig.download::<f32>(b, N * N).iter().all(|&x| x == 3.0));
    })
    .run("gfx1030", &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
}
