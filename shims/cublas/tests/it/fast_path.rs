//! When the fast path is taken, and that no GEMM allocates once its problem is known.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use shimforge_probe::library::by_ref;

use crate::rig::*;

/// Only the fast path calls rocBLAS's typed GEMMs.
pub(crate) fn takes_fast_path(rig: &Rig, product: &Product, handle: i64) -> bool {
    let before = rig.count("calls:rocblas_sgemm$");
    product.run(rig, handle);
    rig.count("calls:rocblas_sgemm$") > before
}

#[test]
fn it_stays_enabled_while_the_settings_come_back_to_what_they_were() {
    scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        let (workspace, first, second) = (rig.upload(&[0_u8; 8192]), rig.stream(), rig.stream());
        let with = |stream, bytes| {
            rig.ok("cublasSetStream_v2", &[handle, stream]);
            rig.ok("cublasSetWorkspace_v2", &[handle, workspace, bytes]);
            let taken = takes_fast_path(rig, &product, handle);
            rig.ok("hipStreamSynchronize", &[stream]);
            assert_eq!(rig.count("pending"), 0, "work went to another stream");
            taken
        };
        let steps = [(first, 8192), (first, 8192), (second, 8192), (second, 4096), (second, 4096)];
        assert_eq!(
            steps.map(|(stream, bytes)| with(stream, bytes)),
            [false, true, false, false, true]
        );

        // A call in another pointer mode leaves rocBLAS's handle in that mode.
        rig.ok("cublasSetPointerMode_v2", &[handle, 1]);
        rig.ok("cublasSscal_v2", &[handle, 4, rig.upload(&[1_f32]), product.c, 1]);
        rig.ok("cublasSetPointerMode_v2", &[handle, 0]);
        assert_eq!([with(second, 4096), with(second, 4096)], [false, true]);

        // Another thread cannot take it, or enable it for the owner.
        let elsewhere = std::thread::scope(|scope| scope.spawn(|| with(second, 4096)).join());
        assert!(!elsewhere.unwrap());
        product.assert_ran(rig, 8);
    })
    .run("gfx1030", &[]);
}

/// The change lands at a different moment of the owner's call in each round.
#[test]
fn a_stream_that_another_thread_sets_during_a_call_is_not_lost() {
    scenario(|rig| {
        const ROUNDS: usize = 20_000;
        let (product, handle) = (Product::new(rig), rig.handle());
        let (first, second, turn) = (rig.stream(), rig.stream(), AtomicUsize::new(0));
        let wait_for = |wanted| {
            while turn.load(SeqCst) != wanted {
                std::thread::yield_now();
            }
        };
        let mut lost = 0;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for round in 0..ROUNDS {
                    wait_for(2 * round + 1);
                    (0..round % 1000).for_each(|_| std::hint::spin_loop());
                    rig.ok("cublasSetStream_v2", &[handle, second]);
                    turn.fetch_add(1, SeqCst);
                }
            });
            for round in 0..ROUNDS {
                rig.ok("cublasSetStream_v2", &[handle, first]);
                turn.fetch_add(1, SeqCst);
                product.run(rig, handle);
                wait_for(2 * round + 2);
                rig.ok("hipDeviceSynchronize", &[]);
                product.run(rig, handle);
                rig.ok("hipStreamSynchronize", &[second]);
                lost += rig.count("pending");
            }
        });
        assert_eq!(lost, 0, "products went to the stream that was set before");
    })
    .run("gfx1030", &[]);
}

#[test]
fn with_several_gpus_it_is_enabled_only_while_the_handles_own_is_current() {
    scenario(|rig| {
        rig.ok("hipSetDevice", &[1]);
        let (product, handle) = (Product::new(rig), rig.handle());
        let taken = [1, 1, 0, 1].map(|device| {
            rig.ok("hipSetDevice", &[device]);
            takes_fast_path(rig, &product, handle)
        });
        assert_eq!(taken, [false, true, false, true]);
        product.assert_ran(rig, 4);
    })
    .run("gfx1103,gfx1030", &[]);
}

#[test]
fn a_null_result_gets_the_same_status_whether_or_not_it_is_enabled() {
    let statuses = scenario(|rig| {
        let product = Product::new(rig);
        for (alpha, beta, status) in [(0_f32, 1_f32, 0), (0.0, 2.0, 7), (1.0, 1.0, 7)] {
            let (handle, alpha, beta) = (rig.handle(), by_ref(&alpha), by_ref(&beta));
            let arguments = [handle, 0, 0, 2, 2, 2, alpha, product.a, 2, product.b, 2, beta, 0, 2];
            assert_eq!(rig.call("cublasSgemm_v2", &arguments), status);
            product.run(rig, handle);
            assert_eq!(rig.call("cublasSgemm_v2", &arguments), status);
        }
    });
    for gfx in ["gfx1030", "gfx1200", "gfx1031"] {
        statuses.run(gfx, &[]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_repeated_product_allocates_nothing_on_the_host() {
    let script = shimforge_testkit::checkout().join("shims/cublas/bench/run.sh");
    let mut harness = std::process::Command::new("bash");
    harness.arg(script).arg(crate::stack::Stack::native().library("cublas")).env("ROUNDS", "3");
    let output = harness.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let rows: Vec<serde_json::Value> = rows.map(Result::unwrap).collect();
    assert!(rows.iter().all(|row| row["later_allocations"] == 0), "{rows:#?}");
    // Remembering a choice does allocate, which shows that the harness counts.
    let remembers =
        |row: &serde_json::Value| row["route"] == "hipblaslt" && row["first_allocations"] != 0;
    assert!(rows.iter().any(remembers), "{rows:#?}");
}
