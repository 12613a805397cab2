//! Who owns device memory and AMD's handles, and for how long.

use shimforge_probe::library::{by_mut, by_ref};

use crate::matmul::{F16, Matmul, assert_close};
use crate::rig::*;
use crate::stack::Stack;

const MIB: usize = 1 << 20;

/// A GEMM whose scalars are on the device, so that rocBLAS's result passes through scratch.
struct Staged {
    product: Product,
    one: i64,
    factor: f32,
}

impl Staged {
    fn new(rig: &Rig, factor: f32) -> Self {
        let a = rig.upload(&[1_f32, 2.0, 3.0, 4.0].map(|x| x * factor));
        Self { product: Product { a, ..Product::new(rig) }, one: rig.upload(&[1_f32]), factor }
    }

    fn queue(&self, rig: &Rig, handle: i64, stream: i64) {
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        assert_eq!(self.product.run_with(rig, handle, self.one), 0);
    }

    #[track_caller]
    fn assert_ran(&self, rig: &Rig, times: usize) {
        self.product.assert_ran(rig, times * self.factor as usize);
    }
}

on_both!(a_graph_shares_no_scratch_and_keeps_its_own_as_long_as_it_lives);
fn a_graph_shares_no_scratch_and_keeps_its_own_as_long_as_it_lives(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let works = [1.0, 2.0, 3.0].map(|factor| Staged::new(rig, factor));
        let (streams, start) = ([0; 3].map(|_| rig.stream()), rig.used_memory());
        let handle = rig.handle();
        works[0].queue(rig, handle, streams[0]);
        // Both are captured on one stream, and launched on two.
        let graphs =
            [1, 2].map(|n| rig.capture(streams[1], || works[n].queue(rig, handle, streams[1])));
        let launch = || (0..2).for_each(|n| rig.ok("hipGraphLaunch", &[graphs[n], streams[n + 1]]));
        launch();
        works.iter().for_each(|work| work.assert_ran(rig, 1));

        rig.ok("cublasDestroy_v2", &[handle]);
        launch();
        graphs.iter().for_each(|&graph| rig.ok("hipGraphExecDestroy", &[graph]));
        works[1..].iter().for_each(|work| work.assert_ran(rig, 2));
        assert_eq!(rig.used_memory(), start);
    });
    for gfx in ["gfx1030", "gfx1201"] {
        scenario.run_on(&stack(), gfx, &[]);
    }
}

on_both!(a_graph_of_hipblaslts_kernels_outlives_the_handle);
fn a_graph_of_hipblaslts_kernels_outlives_the_handle(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (product, stream, handle) = (Product::new(rig), rig.stream(), rig.handle());
        let graph = rig.capture(stream, || assert_eq!(product.run_lt(rig, handle, stream), 0));
        rig.ok("cublasDestroy_v2", &[handle]);
        rig.ok("hipGraphLaunch", &[graph, stream]);
        product.assert_ran(rig, 1);
    });
    let log = scenario.run_on(&stack(), "gfx1201", &[HIPBLASLT_FIRST, ("SHIMFORGE_LOG", "1")]);
    assert!(log.contains("route=hipblaslt"), "{log}");
}

/// As llama.cpp does for each token. HIP leaves an updated executable with its first user objects.
#[test]
fn executables_that_are_updated_again_and_again_stay_apart_in_bounded_memory() {
    scenario(|rig| {
        const ROUNDS: usize = 400;
        let (works, streams) =
            ([1.0, 2.0].map(|x| Staged::new(rig, x)), [rig.stream(), rig.stream()]);
        let (start, handle) = (rig.used_memory(), rig.handle());
        let record = |n: usize| rig.record(streams[0], || works[n].queue(rig, handle, streams[0]));
        let executables = [0, 1].map(|n| rig.instantiate(record(n)));
        let launch =
            || (0..2).for_each(|n| rig.ok("hipGraphLaunch", &[executables[n], streams[n]]));
        for _ in 0..ROUNDS {
            for (n, executable) in executables.into_iter().enumerate() {
                let (graph, mut out) = (record(n), [0_i64; 2]);
                let [node, result] = out.each_mut().map(by_mut);
                rig.ok("hipGraphExecUpdate", &[executable, graph, node, result]);
                rig.ok("hipGraphDestroy", &[graph]);
            }
            launch();
            rig.ok("hipDeviceSynchronize", &[]);
        }
        assert!(rig.used_memory() - start < MIB + MIB / 8);
        rig.ok("cublasDestroy_v2", &[handle]);
        launch();
        works.iter().for_each(|work| work.assert_ran(rig, ROUNDS + 1));
        executables.iter().for_each(|&graph| rig.ok("hipGraphExecDestroy", &[graph]));
        assert_eq!(rig.used_memory(), start);
    })
    .run("gfx1030", &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
}

on_both!(no_call_disturbs_another_threads_capture);
fn no_call_disturbs_another_threads_capture(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (product, staged) = (Product::new(rig), Staged::new(rig, 1.0));
        let (captured, stream) = (rig.stream(), rig.stream());
        let calls = || {
            let (handle, mut values) = (rig.handle(), [0_f32; 4]);
            product.run(rig, handle);
            rig.ok("cublasGetVector", &[2, 4, product.c, 2, by_mut(&mut values), 1]);
            assert_eq!(values[..2], [23.0, 31.0]);
            rig.ok("cublasSetMatrix", &[2, 2, 4, by_ref(&[0_f32; 4]), 2, product.c, 2]);
            rig.ok("cublasSetStream_v2", &[handle, stream]);
            assert_eq!(product.run_lt(rig, handle, stream), 0);
            rig.ok("cublasSdot_v2", &[handle, 4, product.a, 1, product.b, 1, by_mut(&mut values)]);
            rig.ok("cublasSnrm2_v2", &[handle, 2, product.a + 8, 1, by_mut(&mut values[1])]);
            assert_eq!(values[..2], [70.0, 5.0]);
            staged.queue(rig, handle, stream);
            rig.ok("cublasDestroy_v2", &[handle]);

            rig.ok("cublasInit", &[]);
            let mut memory = 0_i64;
            rig.ok("cublasAlloc", &[4, 4, by_mut(&mut memory)]);
            rig.ok("cublasFree", &[memory]);
            rig.ok("cublasShutdown", &[]);
        };
        rig.capture(captured, || std::thread::scope(|scope| drop(scope.spawn(calls))));
        product.assert_ran(rig, 1);
        staged.assert_ran(rig, 1);
    });
    for gfx in ["gfx1030", "gfx1031", "gfx1201"] {
        scenario.run_on(&stack(), gfx, &[]);
    }
}

#[test]
fn a_failed_set_up_is_reported_and_the_next_is_whole() {
    let scenario = scenario(|rig| {
        let fault = std::ffi::CString::new(std::env::var("FAULT").unwrap()).unwrap();
        let (product, start) = (Product::new(rig), rig.used_memory());
        for create in ["cublasCreate_v2", "cublasLtCreate"] {
            rig.inject(&fault);
            assert_eq!(rig.call(create, &[by_mut(&mut 0_i64)]), ALLOC_FAILED, "{create}");
            assert_eq!((rig.used_memory(), rig.count("live-handles")), (start, 0));
        }
        rig.inject(c"");
        let (handle, matmul) = (rig.handle(), Matmul::plain(F16, [20, 17, 9]));
        for route in 1..=3 {
            assert_close(&matmul.run(rig, handle, route)[0], &matmul.model(), 0.0, matmul);
        }
        product.run(rig, handle);
    });
    let faults = ["hipModuleLoadData", "hipModuleGetFunction", "rocblas_create_handle"];
    let faults = faults.map(|name| format!("fail:{name}")).into_iter();
    for fault in faults.chain((0..2).map(|count| format!("memory-for:{count}"))) {
        let log = scenario.run("gfx1200", &[("FAULT", &fault), ("SHIMFORGE_LOG", "1")]);
        for route in ["hipblaslt", "rocblas", "own"] {
            assert!(log.contains(&format!("route={route}\n")), "{fault}: {log}");
        }
    }
}

#[test]
fn a_library_that_fails_once_is_left_out_of_one_handle_only() {
    let log = scenario(|rig| {
        let product = Product::new(rig);
        let matmuls = [c"fail:hipblasLtCreate", c""].map(|fault| {
            rig.inject(fault);
            product.run(rig, rig.handle());
            rig.count("calls:hipblasLtMatmul$")
        });
        assert_eq!(matmuls, [0, 1]);
    })
    .run("gfx1200", &[HIPBLASLT_FIRST]);
    assert!(log.contains("hipBLASLt failed to initialise"), "{log}");
}

on_both!(handles_work_after_a_reset_and_free_nothing_twice);
fn handles_work_after_a_reset_and_free_nothing_twice(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let used_handle = || {
            let (handle, product, staged) =
                (rig.handle(), Product::new(rig), Staged::new(rig, 1.0));
            assert_eq!(product.run_lt(rig, handle, 0), 0);
            staged.queue(rig, handle, 0);
            product.assert_ran(rig, 1);
            staged.assert_ran(rig, 1);
            handle
        };
        rig.ok("cublasDestroy_v2", &[used_handle()]);
        rig.ok("hipDeviceReset", &[]);
        let first = used_handle();
        rig.ok("hipDeviceReset", &[]);
        let second = used_handle();
        rig.ok("hipDeviceReset", &[]);
        // On a real GPU, the addresses of their memory may be the application's by now.
        let frees = rig.count("calls:hipFree");
        [first, second].iter().for_each(|&handle| rig.ok("cublasDestroy_v2", &[handle]));
        assert_eq!(rig.count("calls:hipFree"), frees);
    });
    scenario.run_on(&stack(), "gfx1030", &[]);
    scenario.run_on(&stack(), "gfx1201", &[HIPBLASLT_FIRST]);
}

on_both!(sixteen_threads_hold_little_and_the_last_destroy_returns_it);
fn sixteen_threads_hold_little_and_the_last_destroy_returns_it(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let works = [0; 16].map(|_| (Product::new(rig), Staged::new(rig, 1.0), rig.stream()));
        let start = rig.used_memory();
        // cuBLASLt is another library than the one that makes and destroys the second handle.
        for (create, destroy) in
            [("cublasLtCreate", "cublasLtDestroy"), ("cublasCreate_v2", "cublasDestroy_v2")]
        {
            let (shared, together) = (rig.make(create, &[]), std::sync::Barrier::new(16));
            std::thread::scope(|scope| {
                for (product, staged, stream) in &works {
                    let together = &together;
                    scope.spawn(move || {
                        let handle = rig.handle();
                        together.wait();
                        assert_eq!(product.run_lt(rig, shared, *stream), 0);
                        staged.queue(rig, handle, *stream);
                        together.wait();
                        // Each of the two libraries has one hipBLASLt handle, of 25 MiB.
                        assert!(rig.used_memory() - start < 51 * MIB);
                        rig.ok("cublasDestroy_v2", &[handle]);
                    });
                }
            });
            rig.ok(destroy, &[shared]);
            assert_eq!(rig.used_memory(), start, "{create}");
        }
        for (product, staged, _) in &works {
            product.assert_ran(rig, 2);
            staged.assert_ran(rig, 2);
        }
    });
    scenario.run_on(&stack(), "gfx1030", &[]);
    scenario.run_on(&stack(), "gfx1201", &[HIPBLASLT_FIRST]);
}

#[test]
fn scratch_is_taken_on_need_and_an_outsized_piece_is_not_kept() {
    scenario(|rig| {
        let (n, start) = (1024, rig.used_memory());
        let (handle, [a, b]) = (rig.handle(), [0; 2].map(|_| rig.make("hipMalloc", &[4 * n * n])));
        let held = || rig.used_memory() - start - 8 * MIB;
        let one = by_ref(&1_f32);
        rig.ok("cublasSgemm_v2", &[handle, 0, 0, 64, 64, 64, one, a, 64, a, 64, one, b, 64]);
        rig.ok("cublasSaxpy_v2", &[handle, n, one, a, 1, b, 1]);
        assert_eq!(held(), 1, "only the handle's token");
        let allocations = rig.count("allocations");
        rig.ok("cublasStrsm_v2", &[handle, 0, 0, 0, 0, n, n, one, a, n, b, n]);
        assert!(rig.count("allocations") > allocations + 1 && held() <= 2 * MIB + 2, "{}", held());
    })
    .run("gfx1030", &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1"), ("SHIMFORGE_REFERENCE_DRY", "1")]);
}

#[test]
fn the_scratch_of_many_graphs_is_returned_with_the_last_of_them() {
    scenario(|rig| {
        let (n, stream, handle) = (256, rig.stream(), rig.handle());
        let (matrix, start) = (rig.make("hipMalloc", &[4 * n * n]), rig.used_memory());
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        let product = [handle, 0, 0, n, n, 1, matrix, matrix, n, matrix, 1, matrix, matrix, n];
        let graphs = [0; 8].map(|_| rig.capture(stream, || rig.ok("cublasSgemm_v2", &product)));
        assert_eq!(rig.used_memory() - start, 2 * MIB);
        graphs.iter().for_each(|&graph| rig.ok("hipGraphExecDestroy", &[graph]));
        assert_eq!(rig.used_memory(), start);
    })
    .run("gfx1030", &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
}
