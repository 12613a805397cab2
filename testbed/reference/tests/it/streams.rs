//! Queued work runs only when something waits for it, so a missing dependency gives wrong numbers.

use shimforge_probe::library::by_mut;

use crate::device::*;

const PER_THREAD: i64 = 2;

/// Doubles a 1 on `producer`, copies it on `consumer`, and gives the copy.
fn handed_over(device: &Device, producer: i64, consumer: i64, with_event: bool) -> f32 {
    let (x, copy) = (device.upload(&[1f32]), device.upload(&[0f32]));
    assert_eq!(device.scale(device.blas(producer), x, 2.0), 0);
    if with_event {
        let event = new!(device, hipEventCreate());
        ok!(device, hipEventRecord(event, producer));
        ok!(device, hipStreamWaitEvent(consumer, event, 0));
    }
    ok!(device, hipMemcpyAsync(copy, x, 4, DEVICE_TO_DEVICE, consumer));
    ok!(device, hipDeviceSynchronize());
    device.value(copy)
}

#[test]
fn only_events_and_the_null_stream_order_two_streams() {
    run(&[], |device| {
        let [a, b] = [(); 2].map(|()| new!(device, hipStreamCreate()));
        let free = new!(device, hipStreamCreateWithFlags(NON_BLOCKING));
        for (producer, consumer) in [(a, b), (b, a), (free, 0), (0, free), (PER_THREAD, a)] {
            assert_eq!(handed_over(device, producer, consumer, false), 1.0, "a stale value");
            assert_eq!(handed_over(device, producer, consumer, true), 2.0);
        }
        for (producer, consumer) in [(a, a), (a, 0), (0, a), (PER_THREAD, 0), (1, PER_THREAD)] {
            assert_eq!(handed_over(device, producer, consumer, false), 2.0);
        }
    });
}

#[test]
fn a_copy_to_pinned_memory_waits_its_turn_and_one_to_pageable_memory_blocks() {
    run(&[], |device| {
        let (stream, x) = (new!(device, hipStreamCreate()), device.upload(&[5f32]));
        let pinned = new!(device, hipHostMalloc(4, 0));
        // SAFETY: pinned memory is the host's, and four bytes were allocated.
        let read = || unsafe { std::ptr::with_exposed_provenance::<f32>(pinned as usize).read() };
        let waits = device.count("synchronizations");
        ok!(device, hipMemcpyAsync(pinned, x, 4, DEVICE_TO_HOST, stream));
        assert!(read().is_nan());
        assert_eq!((device.count("pending"), device.count("synchronizations")), (1, waits));

        let mut pageable = 0f32;
        ok!(device, hipMemcpyAsync(by_mut(&mut pageable), x, 4, DEVICE_TO_HOST, stream));
        assert_eq!((read(), pageable), (5.0, 5.0));
        assert_eq!((device.count("pending"), device.count("synchronizations")), (0, waits + 1));
    });
}

#[test]
fn polling_sees_unfinished_work_and_then_ends() {
    run(&[], |device| {
        let (stream, x) = (new!(device, hipStreamCreate()), device.upload(&[1f32]));
        let [start, stop] = [(); 2].map(|()| new!(device, hipEventCreate()));
        ok!(device, hipEventRecord(start, stream));
        ok!(device, hipMemsetAsync(x, 0, 4, stream));
        ok!(device, hipEventRecord(stop, stream));
        let mut time = -1f32;
        assert_eq!(call!(device, hipEventElapsedTime(by_mut(&mut time), start, stop)), NOT_READY);
        assert_eq!([(); 2].map(|()| call!(device, hipEventQuery(stop))), [NOT_READY, 0]);
        ok!(device, hipEventElapsedTime(by_mut(&mut time), start, stop));
        assert!(time >= 0.0);
        ok!(device, hipMemsetAsync(x, 0, 4, stream));
        assert_eq!([(); 2].map(|()| call!(device, hipStreamQuery(0))), [NOT_READY, 0]);
    });
}

#[test]
fn a_destroyed_stream_is_fatal() {
    let stderr = dies(&[], |device| {
        let stream = new!(device, hipStreamCreate());
        ok!(device, hipStreamDestroy(stream));
        call!(device, hipStreamIsCapturing(stream, by_mut(&mut 0i32)));
    });
    assert_says(&stderr, "hipStreamIsCapturing was given a destroyed stream");
}

#[test]
fn threads_have_their_own_streams_and_results() {
    run(&[], |device| {
        std::thread::scope(|scope| {
            for thread in 1..=16u8 {
                scope.spawn(move || {
                    let (handle, x) =
                        (device.blas(PER_THREAD), device.upload(&[f32::from(thread)]));
                    for round in 0..50 {
                        assert_eq!(device.scale(handle, x, [4.0, 0.5][round % 2]), 0);
                    }
                    ok!(device, hipStreamSynchronize(PER_THREAD));
                    assert_eq!(device.value(x), f32::from(thread) * 2f32.powi(25));
                    ok!(device, rocblas_destroy_handle(handle));
                    ok!(device, hipFree(x));
                });
            }
        });
        assert_eq!((device.count("live-allocations"), device.count("live-handles")), (0, 0));
    });
}

#[test]
fn streams_run_in_turns_so_that_shared_scratch_shows() {
    run(&[], |device| {
        let (scratch, results) = (device.upload(&[0f32]), device.upload(&[0f32; 2]));
        let inputs = device.upload(&[1f32, 2.0]);
        for offset in [0, 4] {
            let stream = new!(device, hipStreamCreateWithFlags(NON_BLOCKING));
            ok!(device, hipMemcpyAsync(scratch, inputs + offset, 4, DEVICE_TO_DEVICE, stream));
            ok!(device, hipMemcpyAsync(results + offset, scratch, 4, DEVICE_TO_DEVICE, stream));
        }
        ok!(device, hipDeviceSynchronize());
        assert_eq!(device.download::<f32>(results, 2), [1.0, 1.0]);
    });
}

#[test]
fn two_streams_in_one_workspace_of_rocblas_are_a_fault() {
    let stderr = run(&[], |device| {
        let (x, workspace) = (device.upload(&[1f32; 2]), device.upload(&[0u8; 256]));
        let handles = [(); 2].map(|()| device.blas(new!(device, hipStreamCreate())));
        handles
            .iter()
            .for_each(|&handle| ok!(device, rocblas_set_workspace(handle, workspace, 256)));
        for handle in handles {
            ok!(device, rocblas_set_pointer_mode(handle, 1));
            ok!(device, rocblas_sdot(handle, 1, x, 1, x, 1, x + 4));
        }
        assert_ne!(call!(device, hipDeviceSynchronize()), 0);
    });
    assert_says(&stderr, "work on another stream wrote to the workspace");
}
