//! What would make AMD's libraries end the process, read freed memory or wait.

use std::sync::Barrier;

use shimforge_probe::library::{by_mut, by_ref};

use crate::matmul::*;
use crate::rig::*;
use crate::stack::Stack;

on_both!(handles_come_and_go_while_another_thread_captures);
fn handles_come_and_go_while_another_thread_captures(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (product, handle, stream) = (Product::new(rig), rig.handle(), rig.stream());
        rig.ok("cublasSetStream_v2", &[handle, stream]);
        let mut made = [0; 2];
        let graph = rig.capture(stream, || {
            product.run(rig, handle);
            let make = || made = [rig.handle(), rig.make("cublasLtCreate", &[])];
            std::thread::scope(|scope| drop(scope.spawn(make)));
        });
        rig.ok("hipGraphLaunch", &[graph, stream]);
        product.assert_ran(rig, 1);
        let matmul = Matmul::plain(F16, [20, 17, 9]);
        for handle in made {
            assert_close(&matmul.run(rig, handle, 1)[0], &matmul.model(), 0.0, matmul);
        }

        // The last of these takes hipBLASLt's handle with it.
        rig.capture(stream, || {
            [handle, made[0]].iter().for_each(|&handle| rig.ok("cublasDestroy_v2", &[handle]));
            rig.ok("cublasLtDestroy", &[made[1]]);
        });
    });
    for gfx in ["gfx1100", "gfx1201"] {
        assert!(!scenario.run_on(&stack(), gfx, &[]).contains("failed to initialise"));
    }
}

on_both!(a_handle_that_finds_no_memory_is_refused_and_the_next_is_whole);
fn a_handle_that_finds_no_memory_is_refused_and_the_next_is_whole(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let before = rig.count("live-allocations");
        rig.inject(c"fail:hipMalloc");
        assert_eq!(rig.call("cublasCreate_v2", &[by_mut(&mut 0_i64)]), ALLOC_FAILED);
        assert_eq!(rig.count("live-allocations"), before);
        rig.inject(c"");
        let (handles, matmul) = ([rig.handle(), rig.handle()], Matmul::plain(F16, [20, 17, 9]));
        assert_close(&matmul.run(rig, handles[0], 0)[0], &matmul.model(), 0.0, matmul);
        rig.inject(c"fail:hipFree");
        handles.into_iter().for_each(|handle| rig.ok("cublasDestroy_v2", &[handle]));
    });
    let log = scenario.run_on(&stack(), "gfx1201", &[("SHIMFORGE_LOG", "1")]);
    assert!(log.contains("route=hipblaslt"), "{log}");
}

on_both!(no_destroyed_stream_reaches_rocblas);
fn no_destroyed_stream_reaches_rocblas(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (product, mut handle) = (Product::new(rig), rig.handle());
        // More streams than the shim keeps handles for.
        for turn in 0..70 {
            let stream = rig.stream();
            rig.ok("cublasSetStream_v2", &[handle, stream]);
            product.run(rig, handle);
            rig.ok("hipStreamDestroy", &[stream]);
            if turn == 1 {
                rig.ok("cublasDestroy_v2", &[handle]);
                handle = rig.handle();
            }
        }
        rig.ok("cublasSetStream_v2", &[handle, 0]);
        product.run(rig, handle);
        product.assert_ran(rig, 71);
        rig.ok("cublasDestroy_v2", &[handle]);
    });
    for gfx in ["gfx1030", "gfx1201"] {
        scenario.run_on(&stack(), gfx, &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
    }
}

on_both!(a_second_stream_can_be_first_met_under_capture);
fn a_second_stream_can_be_first_met_under_capture(stack: fn() -> Stack) {
    scenario(|rig| {
        let (product, handle, streams) =
            (Product::new(rig), rig.handle(), [rig.stream(), rig.stream()]);
        let queue = |stream| {
            rig.ok("cublasSetStream_v2", &[handle, stream]);
            product.run(rig, handle);
        };
        queue(streams[0]);
        product.assert_ran(rig, 1);
        let graph = rig.capture(streams[1], || queue(streams[1]));
        assert_eq!(rig.count("captured-allocations"), 0);
        rig.ok("hipGraphLaunch", &[graph, streams[1]]);
        product.assert_ran(rig, 2);
    })
    .run_on(&stack(), "gfx1201", &[]);
}

on_both!(arrays_of_pointers_are_not_waited_for);
fn arrays_of_pointers_are_not_waited_for(stack: fn() -> Stack) {
    let scenario = scenario(|rig| {
        let (product, handle, one) = (Product::new(rig), rig.handle(), by_ref(&1_f32));
        let [a, b, c] = [product.a, product.b, product.c].map(|matrix| rig.upload(&[matrix]));
        let (waits, setting) =
            (rig.count("synchronizations"), std::env::var("ROCBLAS_USE_HIPBLASLT"));
        rig.ok("cublasSgemmBatched", &[handle, 0, 0, 2, 2, 2, one, a, 2, b, 2, one, c, 2, 1]);
        assert_eq!(rig.count("synchronizations"), waits);
        product.assert_ran(rig, 1);
        assert_ne!(setting.as_deref(), Ok("0"), "the overlay's setting stayed");
    });
    scenario.run_on(&stack(), "gfx1201", &[]);
    scenario.run_on(&stack(), "gfx1201", &[("ROCBLAS_USE_HIPBLASLT", "1")]);
}

#[test]
fn two_libraries_that_make_handles_at_once_leave_the_environment_as_it_was() {
    scenario(|rig| {
        // Each version of the library is a copy of the code, with statics of its own.
        let other = Rig::open(&Stack::native().version(12));
        let (before, start) = (Vec::from_iter(std::env::vars_os()), Barrier::new(2));
        let make = |rig: &Rig| {
            start.wait();
            (0..20).for_each(|_| _ = rig.handle());
        };
        for _ in 0..25 {
            std::thread::scope(|scope| {
                scope.spawn(|| make(&other));
                make(rig);
            });
            assert_eq!(std::env::vars_os().find(|variable| !before.contains(variable)), None);
        }
    })
    .run("gfx1030", &[("SHIMFORGE_BLAS_WORKSPACE_MB", "1")]);
}
