//! Scratch memory on the device, for calls that bring too little.
//!
//! Nothing is allocated until a call needs it. Calls that run at once take turns with a few arenas,
//! whatever the number of handles, threads and streams. Captured calls use their graph's.

mod arena;
mod buffer;
mod graphs;
mod order;

use std::sync::{Arc, Mutex, MutexGuard};

use self::arena::Arena;
pub use self::buffer::Buffer;
pub use self::graphs::Graphs;
use self::graphs::SharedArena;
pub use self::order::Order;
use crate::backend::capture::Capture;
use crate::backend::hip::PER_THREAD_STREAM;
use crate::pointer::Ptr;
use crate::report::lock;
use crate::status::Result;
use crate::thread;

/// HIP spreads a device's streams over four hardware queues, so more would gain little.
const SLOTS: usize = 4;

#[derive(Default)]
struct Slot {
    arena: Arena,
    order: Order,
}

/// A stream, and for the per-thread stream, its thread.
type User = (Ptr, usize);

/// One device's scratch. Every handle on the device keeps it alive.
pub struct Scratch {
    slots: [Mutex<Slot>; SLOTS],
    /// Who had which slot, the most recent first. This only spares streams from waiting for each
    /// other: what keeps them apart is the slot's order.
    users: Mutex<[(Option<User>, usize); SLOTS]>,
    graphs: Arc<Graphs>,
}

impl Scratch {
    pub fn new(graphs: Arc<Graphs>) -> Self {
        let users = Mutex::new(std::array::from_fn(|slot| (None, slot)));
        Self { slots: Default::default(), users, graphs }
    }

    /// For one call on `stream`. A thread must not hold two at once.
    pub fn lease(&self, stream: Ptr) -> Result<Lease<'_>> {
        if let Some(capture) = Capture::of(stream)? {
            return Ok(Lease(Source::Graph(self.graphs.arena(&capture, stream)?)));
        }
        let mut slot = lock(&self.slots[self.slot_for(stream)]);
        slot.order.enter(stream)?;
        Ok(Lease(Source::Slot(slot, stream)))
    }

    /// The slot that this stream had last, or else the one that has been idle longest.
    fn slot_for(&self, stream: Ptr) -> usize {
        let user = Some((stream, if stream == PER_THREAD_STREAM { thread::id() } else { 0 }));
        let mut users = lock(&self.users);
        let place = users.iter().position(|(last, _)| *last == user).unwrap_or(SLOTS - 1);
        users[..=place].rotate_right(1);
        users[0].0 = user;
        users[0].1
    }
}

/// The right to queue work that uses scratch, until it is dropped.
pub struct Lease<'scratch>(Source<'scratch>);

enum Source<'scratch> {
    Slot(MutexGuard<'scratch, Slot>, Ptr),
    Graph(SharedArena),
}

impl Lease<'_> {
    /// A piece that overlaps none of the first `taken` that this lease gave.
    pub fn take(&mut self, taken: usize, bytes: usize) -> Result<Buffer> {
        match &mut self.0 {
            Source::Slot(slot, _) => slot.arena.take(taken, bytes),
            Source::Graph(arena) => lock(arena).take(taken, bytes),
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Source::Slot(slot, stream) = &mut self.0 {
            slot.order.leave(*stream);
            slot.arena.shrink();
        }
    }
}
