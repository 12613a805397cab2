//! Handles, streams, workspaces, and what the library says when it cannot serve.

use shimforge_probe::library::by_mut;

use crate::model::{Axis, Direction, Kind, Layer};
use crate::stack::*;

/// It packs its filter, and splits its sums, so every direction needs a workspace.
fn layer() -> Layer {
    Layer::new(Kind::F32, 2, [32, 16], &[Axis::same(9, 3), Axis::same(8, 3)])
}

fn handle_on(rig: &Rig, stream: i64) -> i64 {
    let handle = rig.make("cudnnCreate", &[]);
    rig.ok("cudnnSetStream", &[handle, stream]);
    handle
}

fn last_error(rig: &Rig, capacity: usize) -> String {
    let mut text = vec![b'?'; capacity];
    rig.call("cudnnGetLastErrorString", &[by_mut(&mut *text), capacity as i64]);
    std::ffi::CStr::from_bytes_until_nul(&text).unwrap().to_str().unwrap().into()
}

#[test]
fn nothing_is_loaded_or_allocated_before_the_first_computation() {
    let scenario = scenario(|rig: &Rig| {
        let job = layer().prepare(rig, handle_on(rig, 0), Direction::Forward);
        let (loads, allocations) = (|| rig.count("calls:hipModuleLoad"), rig.count("allocations"));
        assert_eq!((loads(), allocations), (0, 4));
        job.check();
        assert_eq!((loads(), rig.count("allocations")), (1, allocations));
    });
    scenario.run("gfx1100", &[]);
}

/// The reference device runs work only when something waits for it.
#[test]
fn a_call_is_queued_on_the_handles_stream_and_can_be_captured_without_a_workspace() {
    let scenario = scenario(|rig: &Rig| {
        let stream = rig.stream();
        for direction in Direction::ALL {
            let handle = handle_on(rig, stream);
            let mut job = layer().prepare(rig, handle, direction);
            assert_ne!(std::mem::take(&mut job.workspace)[1], 0, "{direction:?}");
            let graph = rig.capture(stream, || assert_eq!(job.call(), 0));
            rig.ok("cudnnDestroy", &[handle]);
            assert!(job.first_difference().is_some());
            rig.ok("hipGraphLaunch", &[graph, stream]);
            assert_eq!(job.first_difference(), None, "{direction:?}");

            let job = layer().prepare(rig, handle_on(rig, stream), direction);
            let waits = rig.count("synchronizations");
            assert_eq!((job.call(), rig.count("synchronizations")), (0, waits));
            assert_ne!(rig.count("pending"), 0);
            rig.ok("hipStreamSynchronize", &[stream]);
            assert_eq!((rig.count("pending"), job.first_difference()), (0, None));
        }
    });
    scenario.run("gfx1201", &[]);
}

#[test]
fn without_memory_or_a_live_handle_a_call_says_why_and_changes_nothing() {
    let scenario = scenario(|rig: &Rig| {
        let handle = handle_on(rig, 0);
        let mut job = layer().prepare(rig, handle, Direction::Forward);
        let (allocations, untouched) = (rig.count("live-allocations"), job.first_difference());
        job.workspace[1] = 16;
        rig.inject(c"fail:hipMalloc");
        assert_eq!((job.call(), job.first_difference()), (NO_DEVICE_MEMORY, untouched));
        rig.inject(c"");
        job.check();
        rig.ok("cudnnDestroy", &[handle]);
        assert_eq!(rig.count("live-allocations"), allocations);

        for dead in [handle, job.first[1], 8] {
            job.first[0] = dead;
            assert_eq!(job.call(), BAD_PARAM);
        }
        let said = "cudnnConvolutionForward: the handle is null, destroyed or not ours";
        assert_eq!([last_error(rig, 99), last_error(rig, 99)], [said, ""]);
        job.call();
        assert_eq!(last_error(rig, 6), "cudnn");
    });
    scenario.run("gfx1030", &[]);
}

#[test]
fn without_a_gpu_there_is_no_handle() {
    let create = |rig: &Rig| rig.call("cudnnCreate", &[by_mut(&mut 0_i64)]);
    let log = scenario(|rig| assert_eq!(create(rig), NOT_INITIALIZED)).run("none", &[]);
    assert!(log.contains("HIP finds no GPU"), "{log}");
}

#[test]
fn a_gpu_without_kernels_is_told_to_port() {
    let scenario = scenario(|rig: &Rig| {
        let job = layer().prepare(rig, handle_on(rig, 0), Direction::Forward);
        assert_eq!([job.call(), job.call()], [NOT_SUPPORTED; 2]);
    });
    let log = scenario.run("gfx1010", &[]);
    assert_eq!(log.matches("see `shimforge port gfx1010`").count(), 1, "{log}");
}

#[test]
fn threads_share_the_scratch_memory_without_interfering() {
    let work = || {
        let rig = &Rig::open(&Stack::native());
        let handle = handle_on(rig, rig.stream());
        let mut jobs = Direction::ALL.map(|direction| layer().prepare(rig, handle, direction));
        for job in &mut jobs {
            job.workspace = [0; 2];
            assert_eq!(job.call(), 0);
        }
        assert_eq!(jobs.map(|job| job.first_difference()), [None; 3]);
    };
    let scenario = scenario(|_: &Rig| {
        std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(work))))
    });
    scenario.run("gfx1100", &[]);
}
