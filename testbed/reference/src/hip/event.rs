//! Events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use shimforge_rocm::hip::{self, *};

use super::objects;
use crate::error::{HipResult, require};
use crate::host::Ptr;
use crate::memory::Memory;
use crate::runtime::{Frontier, Mark, Runtime};

#[derive(Clone)]
pub(super) struct Event {
    device: usize,
    timed: bool,
    state: State,
}

#[derive(Clone)]
enum State {
    Unused,
    /// The point on the stream, and the time at which the stream reached it.
    Recorded(Mark, Arc<OnceLock<Instant>>),
    Captured(Frontier),
}

export! { hip -> hipError_t;
    fn hipEventCreate(rt, out: *mut hipEvent_t) { create(rt, out, 0) }

    fn hipEventCreateWithFlags(rt, out: *mut hipEvent_t, flags: u32) { create(rt, out, flags) }

    fn hipEventDestroy(rt, event: hipEvent_t) {
        objects(rt).events.remove(event).map(drop).ok_or(hipErrorInvalidHandle)
    }

    fn hipEventRecord(rt, event: hipEvent_t, stream: hipStream_t) {
        record(rt, event, stream.address())
    }

    fn hipEventSynchronize(rt, event: hipEvent_t) {
        mark_of(rt, event)?.map_or(Ok(()), |mark| rt.wait_for(mark))
    }

    fn hipEventQuery(rt, event: hipEvent_t) {
        mark_of(rt, event)?.map_or(Ok(()), |mark| rt.poll(mark))
    }

    fn hipStreamWaitEvent(rt, stream: hipStream_t, event: hipEvent_t, flags: u32) {
        require(flags == 0, hipErrorInvalidValue)?;
        let stream = rt.unchecked_stream(stream.address())?;
        match find(rt, event)?.state {
            State::Unused => {}
            State::Recorded(mark, _) => {
                require(!rt.is_captured_now(mark), hipErrorStreamCaptureIsolation)?;
                rt.follow(stream, mark);
            }
            State::Captured(frontier) => rt.join_capture(stream, &frontier)?,
        }
        Ok(())
    }

    fn hipEventElapsedTime(rt, out: *mut f32, start: hipEvent_t, stop: hipEvent_t) {
        let (start, stop) = (time_of(rt, start)?, time_of(rt, stop)?);
        let seconds = (stop - start).as_secs_f32() - (start - stop).as_secs_f32();
        Ok(out.write(seconds * 1000.0)?)
    }
}

fn create(rt: &mut Runtime, out: Ptr<hipEvent_t>, flags: u32) -> HipResult {
    let timed = flags & hipEventDisableTiming as u32 == 0;
    let event = Event { device: rt.device()?, timed, state: State::Unused };
    Ok(out.required()?.write_address(objects(rt).events.add(event))?)
}

fn find(rt: &mut Runtime, event: Ptr<ihipEvent_t>) -> HipResult<Event> {
    rt.device()?;
    objects(rt).events.get(event).cloned().ok_or(hipErrorInvalidHandle)
}

pub(super) fn record(rt: &mut Runtime, event: Ptr<ihipEvent_t>, stream: u64) -> HipResult {
    let stream = rt.unchecked_stream(stream)?;
    let Event { device, timed, .. } = find(rt, event)?;
    require(device == stream.device, hipErrorInvalidHandle)?;
    let state = if let Some(frontier) = rt.frontier(stream) {
        State::Captured(frontier)
    } else {
        let time = Arc::new(OnceLock::new());
        let reached = Arc::clone(&time);
        let stamp = move |_: &mut Memory| {
            reached.get_or_init(Instant::now);
            Ok(())
        };
        if timed {
            rt.submit(stream, Arc::new(stamp))?;
        }
        State::Recorded(rt.mark(stream), time)
    };
    objects(rt).events.get(event).ok_or(hipErrorInvalidHandle)?.state = state;
    Ok(())
}

/// What the host has to wait for, if anything.
fn mark_of(rt: &mut Runtime, event: Ptr<ihipEvent_t>) -> HipResult<Option<Mark>> {
    match find(rt, event)?.state {
        State::Unused => Ok(None),
        State::Recorded(mark, _) => rt.refuse_unsafe_call().map(|()| Some(mark)),
        State::Captured(frontier) => rt.refuse_captured_event(&frontier).map(|()| None),
    }
}

fn time_of(rt: &mut Runtime, event: Ptr<ihipEvent_t>) -> HipResult<Instant> {
    match find(rt, event)? {
        Event { timed: true, state: State::Recorded(_, time), .. } => {
            time.get().copied().ok_or(hipErrorNotReady)
        }
        _ => Err(hipErrorInvalidHandle),
    }
}
