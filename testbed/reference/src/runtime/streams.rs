//! Streams. Work runs only when something waits for it, and a wait runs only the work that it
//! depends on.

use std::collections::{BTreeMap, VecDeque};

use shimforge_rocm::hip::*;

use super::{Runtime, Task, Work, fresh_id, this_thread};
use crate::error::{HipResult, require};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

/// A stream that existed when it was looked up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId {
    pub id: u64,
    pub device: usize,
}

/// The point on a stream at which `position` items have run.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    stream: u64,
    position: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Null,
    /// Waits for the null stream, which in turn waits for it.
    Blocking,
    NonBlocking,
}

struct Item {
    /// Orders the items of all streams by the time of submission.
    ticket: u64,
    after: Vec<Mark>,
    work: Option<Work>,
}

struct Stream {
    device: usize,
    role: Role,
    queue: VecDeque<Item>,
    done: u64,
    /// The furthest position for which a query has returned `hipErrorNotReady`.
    polled: u64,
}

impl Stream {
    fn end(&self, id: u64) -> Mark {
        Mark { stream: id, position: self.done + self.queue.len() as u64 }
    }
}

#[derive(Default)]
pub(crate) struct Streams {
    all: BTreeMap<u64, Stream>,
    /// The null stream of each device, and each thread's own stream on it.
    implicit: BTreeMap<(usize, Option<u64>), u64>,
}

impl Streams {
    fn add(&mut self, device: usize, role: Role) -> u64 {
        let id = fresh_id();
        self.all.insert(id, Stream { device, role, queue: VecDeque::new(), done: 0, polled: 0 });
        id
    }

    fn implicit(&mut self, device: usize, thread: Option<u64>) -> u64 {
        if let Some(&id) = self.implicit.get(&(device, thread)) {
            return id;
        }
        let id = self.add(device, if thread.is_some() { Role::Blocking } else { Role::Null });
        self.implicit.insert((device, thread), id);
        id
    }

    /// The unfinished work elsewhere that the next item on `stream` has to follow.
    fn implied_by(&self, stream: StreamId) -> Vec<Mark> {
        let partner = match self.all[&stream.id].role {
            Role::Null => Role::Blocking,
            Role::Blocking => Role::Null,
            Role::NonBlocking => return Vec::new(),
        };
        (self.all.iter())
            .filter(|(_, other)| other.device == stream.device && other.role == partner)
            .filter(|(_, other)| !other.queue.is_empty())
            .map(|(&id, other)| other.end(id))
            .collect()
    }

    /// The item to run next during a wait for the whole device. The stream with the longest queue
    /// goes first, so streams interleave, which exposes memory that they share. On a tie the newest
    /// item goes first, so a consumer that does not wait for its producer overtakes it.
    fn next_on(&self, device: usize) -> Option<Mark> {
        let is_reached = |mark: &Mark| {
            self.all.get(&mark.stream).is_none_or(|stream| stream.done >= mark.position)
        };
        let streams = self.all.iter().filter(|(_, stream)| stream.device == device);
        let candidates = streams.filter_map(|(&id, stream)| {
            let item = stream.queue.front()?;
            let rank = (item.after.iter().all(is_reached), stream.queue.len(), item.ticket);
            Some((rank, Mark { stream: id, position: stream.done + 1 }))
        });
        candidates.max_by_key(|&(rank, _)| rank).map(|(_, mark)| mark)
    }

    pub(super) fn is_null(&self, stream: StreamId) -> bool {
        self.all[&stream.id].role == Role::Null
    }

    pub(super) fn is_blocking(&self, stream: StreamId) -> bool {
        self.all.get(&stream.id).is_some_and(|stream| stream.role == Role::Blocking)
    }
}

impl Runtime {
    pub(crate) fn create_stream(&mut self, blocking: bool) -> HipResult<u64> {
        let role = if blocking { Role::Blocking } else { Role::NonBlocking };
        Ok(self.streams.add(self.device()?, role))
    }

    /// The stream that a caller's handle names. The special handles follow the current device.
    pub(crate) fn stream(&mut self, handle: u64) -> HipResult<StreamId> {
        let device = self.device()?;
        let id = match handle {
            0 | LEGACY => self.streams.implicit(device, None),
            PER_THREAD => self.streams.implicit(device, Some(this_thread())),
            id => id,
        };
        let stream = self.streams.all.get(&id).ok_or(hipErrorContextIsDestroyed)?;
        Ok(StreamId { id, device: stream.device })
    }

    /// Like `stream`, but a destroyed stream aborts the process. Most of HIP 7's calls do not check
    /// their stream.
    pub(crate) fn unchecked_stream(&mut self, handle: u64) -> HipResult<StreamId> {
        let stream = self.stream(handle);
        if stream == Err(hipErrorContextIsDestroyed) {
            report!("{} was given a destroyed stream, on which HIP crashes", self.controls.call);
            std::process::abort();
        }
        stream
    }

    pub(crate) fn destroy_stream(&mut self, handle: u64) -> HipResult {
        require(handle > PER_THREAD, hipErrorInvalidHandle)?;
        let stream = self.unchecked_stream(handle)?;
        self.leave_capture(stream);
        self.run_to(self.streams.all[&stream.id].end(stream.id));
        self.streams.all.remove(&stream.id);
        Ok(())
    }

    /// Drops the streams of one device together with their work.
    pub(crate) fn reset_streams(&mut self, device: usize) {
        self.streams.all.retain(|_, stream| stream.device != device);
        self.streams.implicit.retain(|&(owner, _), _| owner != device);
        self.captures = Default::default();
    }

    pub(crate) fn is_blocking(&self, stream: StreamId) -> bool {
        self.streams.is_blocking(stream)
    }

    /// Whether the stream of this mark has since begun a capture.
    pub(crate) fn is_captured_now(&mut self, mark: Mark) -> bool {
        let device = self.streams.all.get(&mark.stream).map(|stream| stream.device);
        device.is_some_and(|device| self.is_capturing(StreamId { id: mark.stream, device }))
    }

    pub(crate) fn pending_work(&self) -> u64 {
        let items = self.streams.all.values().flat_map(|stream| &stream.queue);
        items.filter(|item| item.work.is_some()).count() as u64
    }

    /// Queues a task, or adds it to the graph that `stream` is capturing.
    pub(crate) fn submit(&mut self, stream: StreamId, task: Task) -> HipResult {
        self.submit_work(stream, Work { call: self.controls.call, task })
    }

    pub(crate) fn submit_work(&mut self, stream: StreamId, work: Work) -> HipResult {
        if let Some(capture) = self.captures.of(stream) {
            return capture.add(stream, work);
        }
        self.push(stream, None, Some(work));
        Ok(())
    }

    /// Holds back later work on `stream` until `mark`.
    pub(crate) fn follow(&mut self, stream: StreamId, mark: Mark) {
        self.push(stream, Some(mark), None);
    }

    fn push(&mut self, stream: StreamId, mark: Option<Mark>, work: Option<Work>) {
        let mut after = self.streams.implied_by(stream);
        after.extend(mark);
        if let Some(stream) = self.streams.all.get_mut(&stream.id) {
            stream.queue.push_back(Item { ticket: fresh_id(), after, work });
        }
    }

    /// The point after everything queued so far on `stream`, and after all that this implies.
    pub(crate) fn mark(&mut self, stream: StreamId) -> Mark {
        if !self.streams.implied_by(stream).is_empty() {
            self.push(stream, None, None);
        }
        self.streams.all[&stream.id].end(stream.id)
    }

    /// `hipStreamSynchronize`.
    pub(crate) fn synchronize(&mut self, stream: StreamId) -> HipResult {
        self.refuse_wait(stream)?;
        let mark = self.mark(stream);
        self.wait_for(mark)
    }

    pub(crate) fn wait_for(&mut self, mark: Mark) -> HipResult {
        self.controls.waiting("a stream");
        self.run_to(mark);
        self.fault.map_or(Ok(()), Err)
    }

    pub(crate) fn wait_for_device(&mut self, device: usize) -> HipResult {
        self.controls.waiting("the device");
        while let Some(mark) = self.streams.next_on(device) {
            self.run_to(mark);
        }
        self.fault.map_or(Ok(()), Err)
    }

    /// A query of a stream or an event. The first one reports pending work as not ready. The next
    /// one runs that work, so that a polling loop ends.
    pub(crate) fn poll(&mut self, mark: Mark) -> HipResult {
        if let Some(stream) = self.streams.all.get_mut(&mark.stream)
            && mark.position > stream.done.max(stream.polled)
        {
            stream.polled = mark.position;
            return Err(hipErrorNotReady);
        }
        self.run_to(mark);
        self.fault.map_or(Ok(()), Err)
    }

    pub(crate) fn poll_stream(&mut self, stream: StreamId) -> HipResult {
        let mut marks = self.streams.implied_by(stream);
        marks.push(self.streams.all[&stream.id].end(stream.id));
        let outcomes: Vec<_> = marks.into_iter().map(|mark| self.poll(mark)).collect();
        outcomes.into_iter().collect()
    }

    fn run_to(&mut self, mark: Mark) {
        while let Some(stream) = self.streams.all.get_mut(&mark.stream)
            && stream.done < mark.position
            && let Some(item) = stream.queue.pop_front()
        {
            stream.done += 1;
            let device = stream.device;
            // Dependencies name only older items, so the recursion is no deeper than there are
            // streams.
            for &earlier in &item.after {
                self.run_to(earlier);
            }
            if let Some(work) = item.work.filter(|_| self.fault.is_none()) {
                self.memory.running_on = device;
                if let Err(fault) = (work.task)(&mut self.memory) {
                    report!("fault in work queued by {}: {}", work.call, fault.reason);
                    self.fault = Some(fault.error);
                }
            }
        }
    }
}
