//! Stream capture, and what breaks it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use shimforge_probe::library::{by_mut, by_ref};

use crate::device::*;

const GLOBAL: i32 = 0;
const RELAXED: i32 = 2;
const UNSUPPORTED: i32 = 900;
const INVALIDATED: i32 = 901;
const UNJOINED: i32 = 904;
const ISOLATION: i32 = 905;
const IMPLICIT: i32 = 906;

/// Captures `body`, and gives its status, that of the end of the capture, and the graph.
fn capture(device: &Device, stream: i64, body: &dyn Fn() -> i32) -> (i32, i32, i64) {
    ok!(device, hipStreamBeginCapture(stream, GLOBAL));
    let (status, mut graph) = (body(), 0i64);
    (status, call!(device, hipStreamEndCapture(stream, by_mut(&mut graph))), graph)
}

#[test]
fn captured_work_runs_once_for_each_launch_of_its_graph() {
    run(&[], |device| {
        let stream = new!(device, hipStreamCreate());
        let (handle, x) = (device.blas(stream), device.upload(&[1f32]));
        let (status, end, graph) = capture(device, stream, &|| device.scale(handle, x, 3.0));
        assert_eq!((status, end, device.value(x)), (0, 0, 1.0));
        let executable = new!(device, hipGraphInstantiateWithFlags(graph, 0));
        ok!(device, hipGraphDestroy(graph));
        ok!(device, hipGraphLaunch(executable, stream));
        ok!(device, hipGraphLaunch(executable, stream));
        assert_eq!(device.value(x), 9.0);
    });
}

#[test]
fn allocating_or_waiting_ends_a_capture() {
    let stderr = run(&[], |device| {
        let stream = new!(device, hipStreamCreate());
        let (handle, x) = (device.blas(stream), device.upload(&[1f32; 4]));
        let mut out = 0i64;
        let out = by_mut(&mut out);
        let gemm_with_device_scalars = || {
            ok!(device, rocblas_set_pointer_mode(handle, 1));
            call!(device, rocblas_sgemm(handle, N, N, 1, 1, 1, x, x, 1, x, 1, x, x, 1))
        };
        let breakers: [(&dyn Fn() -> i32, i32); 9] = [
            (&|| call!(device, hipMalloc(out, 4)), UNSUPPORTED),
            (&|| call!(device, hipFree(x)), UNSUPPORTED),
            (&|| call!(device, hipStreamSynchronize(stream)), UNSUPPORTED),
            (&|| call!(device, hipDeviceSynchronize()), UNSUPPORTED),
            (&|| call!(device, hipMemcpyDtoH(out, x, 4)), IMPLICIT),
            (&|| call!(device, rocblas_create_handle(out)), 6),
            (&|| call!(device, rocblas_set_workspace(handle, x, 16)), 6),
            (&|| call!(device, rocblas_sdot(handle, 1, x, 1, x, 1, out)), 6),
            (&gemm_with_device_scalars, 6),
        ];
        for (index, (breaker, status)) in breakers.into_iter().enumerate() {
            assert_eq!(capture(device, stream, breaker), (status, INVALIDATED, 0), "row {index}");
        }
    });
    assert_says(&stderr, "rocblas_sgemm allocates or waits");
}

#[test]
fn relaxed_mode_and_stream_order_allow_an_allocation() {
    run(&[], |device| {
        let stream = new!(device, hipStreamCreate());
        let (status, end, _) = capture(device, stream, &|| {
            new!(device, hipMallocAsync(4, stream));
            ok!(device, hipThreadExchangeStreamCaptureMode(by_mut(&mut { RELAXED })));
            call!(device, hipMalloc(by_mut(&mut 0i64), 4))
        });
        assert_eq!((status, end, device.count("captured-allocations")), (0, 0, 1));
    });
}

#[test]
fn a_forked_stream_has_to_be_joined() {
    run(&[], |device| {
        let [main, side] = [(); 2].map(|()| new!(device, hipStreamCreate()));
        let (handle, x) = (device.blas(side), device.upload(&[1f32]));
        let event = new!(device, hipEventCreate());
        let order = |first, then| {
            ok!(device, hipEventRecord(event, first));
            call!(device, hipStreamWaitEvent(then, event, 0))
        };
        let fork =
            || order(main, side) + call!(device, rocblas_sscal(handle, 1, by_ref(&2f32), x, 1));
        assert_eq!(capture(device, main, &fork), (0, UNJOINED, 0));
        let (status, end, graph) = capture(device, main, &|| fork() + order(side, main));
        assert_eq!((status, end), (0, 0));
        ok!(device, hipGraphLaunch(new!(device, hipGraphInstantiateWithFlags(graph, 0)), main));
        assert_eq!(device.value(x), 2.0);
    });
}

#[test]
fn an_event_cannot_be_waited_for_while_its_stream_is_captured() {
    run(&[], |device| {
        let [recorder, waiter] = [(); 2].map(|()| new!(device, hipStreamCreate()));
        let event = new!(device, hipEventCreate());
        ok!(device, hipEventRecord(event, recorder));
        let wait = || call!(device, hipStreamWaitEvent(waiter, event, 0));
        let (status, end, _) = capture(device, recorder, &wait);
        assert_eq!((status, end, wait()), (ISOLATION, 0, 0));
    });
}

#[test]
fn a_user_object_lives_until_the_last_launch_has_run_but_an_update_does_not_keep_it() {
    extern "C" fn mark(is_destroyed: &AtomicBool) {
        is_destroyed.store(true, SeqCst);
    }
    run(&[], |device| {
        let (stream, flags) =
            (new!(device, hipStreamCreate()), [(); 2].map(|()| AtomicBool::new(false)));
        let [first, second] = flags.each_ref().map(|flag| {
            let (_, _, graph) = capture(device, stream, &|| 0);
            let object =
                new!(device, hipUserObjectCreate(by_ref(flag), mark as *const () as i64, 1, 1));
            ok!(device, hipGraphRetainUserObject(graph, object, 1, 1));
            graph
        });
        let destroyed = || flags.each_ref().map(|flag| flag.load(SeqCst));
        let executable = new!(device, hipGraphInstantiateWithFlags(first, 0));
        ok!(device, hipGraphExecUpdate(executable, second, by_mut(&mut 0i64), by_mut(&mut 0i32)));
        [first, second].iter().for_each(|&graph| ok!(device, hipGraphDestroy(graph)));
        ok!(device, hipGraphLaunch(executable, stream));
        ok!(device, hipGraphExecDestroy(executable));
        assert_eq!(destroyed(), [false, true]);
        ok!(device, hipStreamSynchronize(stream));
        assert_eq!(destroyed(), [true, true]);
    });
}
