//! Stream capture, and the calls that HIP forbids while it goes on.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use shimforge_rocm::hip::*;

use super::{Runtime, StreamId, UserObject, Work, fresh_id, this_thread};
use crate::error::{HipResult, require};

#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// Captured work in the order of submission, which satisfies every dependency.
    pub nodes: Vec<Work>,
    pub objects: Vec<Arc<UserObject>>,
}

/// For each stream of a capture, how many of its nodes come before some point.
type Progress = BTreeMap<StreamId, usize>;

/// The point in a capture that an event marks, when it is recorded during that capture.
#[derive(Clone)]
pub(crate) struct Frontier {
    capture: u64,
    progress: Progress,
}

thread_local! {
    pub static CAPTURE_MODE: Cell<hipStreamCaptureMode> =
        const { Cell::new(hipStreamCaptureModeGlobal) };
}

pub(super) struct Capture {
    id: u64,
    origin: StreamId,
    thread: u64,
    mode: hipStreamCaptureMode,
    valid: bool,
    members: BTreeMap<StreamId, Progress>,
    graph: Graph,
}

impl Capture {
    pub(super) fn add(&mut self, stream: StreamId, work: Work) -> HipResult {
        require(self.valid, hipErrorStreamCaptureInvalidated)?;
        *self.members.entry(stream).or_default().entry(stream).or_default() += 1;
        self.graph.nodes.push(work);
        Ok(())
    }

    fn is_joined(&self) -> bool {
        let reached = &self.members[&self.origin];
        self.members.iter().all(|(stream, own)| own.get(stream) == reached.get(stream))
    }
}

#[derive(Default)]
pub(crate) struct Captures(Vec<Capture>);

impl Captures {
    pub(crate) fn graph(&mut self, id: u64) -> Option<&mut Graph> {
        self.0.iter_mut().find(|capture| capture.id == id).map(|capture| &mut capture.graph)
    }

    pub(super) fn of(&mut self, stream: StreamId) -> Option<&mut Capture> {
        self.0.iter_mut().find(|capture| capture.members.contains_key(&stream))
    }
}

impl Runtime {
    pub(crate) fn begin_capture(
        &mut self,
        origin: StreamId,
        mode: hipStreamCaptureMode,
    ) -> HipResult {
        require(!self.streams.is_null(origin), hipErrorStreamCaptureUnsupported)?;
        require((0..=2).contains(&mode.0), hipErrorInvalidValue)?;
        require(self.captures.of(origin).is_none(), hipErrorIllegalState)?;
        self.captures.0.push(Capture {
            id: fresh_id(),
            origin,
            thread: this_thread(),
            mode,
            valid: true,
            members: [(origin, Progress::new())].into(),
            graph: Graph::default(),
        });
        Ok(())
    }

    pub(crate) fn end_capture(&mut self, stream: StreamId) -> HipResult<(u64, Graph)> {
        let index = (self.captures.0.iter())
            .position(|capture| capture.members.contains_key(&stream))
            .ok_or(hipErrorIllegalState)?;
        let capture = &self.captures.0[index];
        require(capture.origin == stream, hipErrorStreamCaptureUnmatched)?;
        let may_end =
            capture.mode == hipStreamCaptureModeRelaxed || capture.thread == this_thread();
        require(may_end, hipErrorStreamCaptureWrongThread)?;
        let capture = self.captures.0.remove(index);
        require(capture.valid, hipErrorStreamCaptureInvalidated)?;
        require(capture.is_joined(), hipErrorStreamCaptureUnjoined)?;
        Ok((capture.id, capture.graph))
    }

    pub(super) fn leave_capture(&mut self, stream: StreamId) {
        self.captures.0.retain(|capture| capture.origin != stream);
        if let Some(capture) = self.captures.of(stream) {
            capture.members.remove(&stream);
        }
    }

    pub(crate) fn is_capturing(&mut self, stream: StreamId) -> bool {
        self.captures.of(stream).is_some()
    }

    /// The status of `stream`, and the id of its capture.
    pub(crate) fn capture_status(
        &mut self,
        stream: StreamId,
    ) -> HipResult<(hipStreamCaptureStatus, u64)> {
        if self.streams.is_null(stream) {
            let mut members = self.captures.0.iter().flat_map(|capture| capture.members.keys());
            let implicit = members.any(|&member| self.streams.is_blocking(member));
            require(!implicit, hipErrorStreamCaptureImplicit)?;
        }
        Ok(match self.captures.of(stream) {
            None => (hipStreamCaptureStatusNone, 0),
            Some(capture) if capture.valid => (hipStreamCaptureStatusActive, capture.id),
            Some(capture) => (hipStreamCaptureStatusInvalidated, capture.id),
        })
    }

    pub(crate) fn frontier(&mut self, stream: StreamId) -> Option<Frontier> {
        let capture = self.captures.of(stream)?;
        Some(Frontier { capture: capture.id, progress: capture.members[&stream].clone() })
    }

    /// Makes `stream` wait for a captured event, so that the stream joins that capture.
    pub(crate) fn join_capture(&mut self, stream: StreamId, frontier: &Frontier) -> HipResult {
        let elsewhere = self.captures.of(stream).is_some_and(|own| own.id != frontier.capture);
        let Some(capture) = self.captures.0.iter_mut().find(|c| c.id == frontier.capture) else {
            return Ok(());
        };
        require(!elsewhere, hipErrorStreamCaptureMerge)?;
        require(!self.streams.is_null(stream), hipErrorStreamCaptureImplicit)?;
        let progress = capture.members.entry(stream).or_default();
        for (&member, &count) in &frontier.progress {
            let known = progress.entry(member).or_default();
            *known = count.max(*known);
        }
        Ok(())
    }

    /// Refuses to wait for an event of a capture that is still going on.
    pub(crate) fn refuse_captured_event(&mut self, frontier: &Frontier) -> HipResult {
        self.invalidate(hipErrorCapturedEvent, |capture| capture.id == frontier.capture)
    }

    /// Refuses an allocation or the like, under the calling thread's capture mode.
    pub(crate) fn refuse_unsafe_call(&mut self) -> HipResult {
        let (mode, thread) = (CAPTURE_MODE.get(), this_thread());
        self.invalidate(hipErrorStreamCaptureUnsupported, |capture| {
            let own = capture.thread == thread && capture.mode != hipStreamCaptureModeRelaxed;
            let global = [mode, capture.mode] == [hipStreamCaptureModeGlobal; 2];
            mode != hipStreamCaptureModeRelaxed && (own || global)
        })
    }

    /// Refuses a wait for `stream`, or a query of it.
    pub(crate) fn refuse_wait(&mut self, stream: StreamId) -> HipResult {
        if self.streams.is_null(stream) {
            return Ok(());
        }
        self.invalidate(hipErrorStreamCaptureUnsupported, |c| c.members.contains_key(&stream))?;
        self.refuse_unsafe_call()
    }

    /// Refuses a call that no capture, in any mode or thread, allows.
    pub(crate) fn refuse_during_any_capture(&mut self, error: hipError_t) -> HipResult {
        self.invalidate(error, |_| true)
    }

    fn invalidate(&mut self, error: hipError_t, broken: impl Fn(&Capture) -> bool) -> HipResult {
        let mut outcome = Ok(());
        for capture in self.captures.0.iter_mut().filter(|capture| broken(capture)) {
            if std::mem::take(&mut capture.valid) {
                report!("{} allocates or waits, which ends a stream capture", self.controls.call);
            }
            outcome = Err(error);
        }
        outcome
    }
}
