//! Scratch memory on the device, for calls whose workspace is too small.
//!
//! Nothing is allocated until a call needs it. Concurrent calls share a few arenas, whatever the
//! number of handles, threads and streams. Captured calls use an arena that their graph owns.

mod arena;
mod buffer;
mod graphs;
mod order;

use std::sync::{Arc, Mutex, MutexGuard};

use self::arena::Arena;
pub use self::buffer::Buffer;
pub(crate) use self::graphs::Graphs;
use self::graphs::SharedArena;
pub use self::order::StreamOrder;
use crate::hip::capture::Capture;
use crate::pointer::Stream;
use crate::status::Result;
use crate::sync::lock;
use crate::thread;

/// HIP spreads a device's streams over four hardware queues, so more would gain little.
const SLOTS: usize = 4;

struct Slot {
    arena: Arena,
    order: StreamOrder,
}

/// A stream, and for the per-thread stream, its thread.
type User = (Stream, usize);

/// One device's scratch. Every handle on the device keeps it alive.
pub struct Scratch {
    slots: [Mutex<Slot>; SLOTS],
    /// The last user of each slot, the most recent first. This only saves waits between streams;
    /// correctness comes from the slot's [`StreamOrder`].
    users: Mutex<[(Option<User>, usize); SLOTS]>,
    graphs: Arc<Graphs>,
}

impl Scratch {
    pub(crate) fn new(graphs: Arc<Graphs>, budget: usize) -> Self {
        let slot =
            |_| Mutex::new(Slot { arena: Arena::new(budget), order: StreamOrder::default() });
        let users = Mutex::new(std::array::from_fn(|slot| (None, slot)));
        Self { slots: std::array::from_fn(slot), users, graphs }
    }

    fn lease(&self, stream: Stream) -> Result<Lease<'_>> {
        if let Some(capture) = Capture::of(stream)? {
            return Ok(Lease(Backing::Graph(self.graphs.arena(&capture, stream)?)));
        }
        let mut slot = lock(&self.slots[self.slot_for(stream)]);
        slot.order.enter(stream)?;
        Ok(Lease(Backing::Slot(slot, stream)))
    }

    /// The slot that this stream had last, or else the one that has been idle longest.
    fn slot_for(&self, stream: Stream) -> usize {
        let user = Some((stream, if stream == Stream::PER_THREAD { thread::id() } else { 0 }));
        let mut users = lock(&self.users);
        let place = users.iter().position(|(last, _)| *last == user).unwrap_or(SLOTS - 1);
        users[..=place].rotate_right(1);
        users[0].0 = user;
        users[0].1
    }
}

/// The scratch memory of one call, which must enqueue its work before it drops this. A thread must
/// not hold two at once.
pub struct CallScratch<'scratch> {
    scratch: &'scratch Scratch,
    /// Absent until the call needs memory.
    lease: Option<Lease<'scratch>>,
    pieces: usize,
}

/// A point in a call, to which [`CallScratch::rewind`] returns.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl<'scratch> CallScratch<'scratch> {
    #[inline]
    pub fn new(scratch: &'scratch Scratch) -> Self {
        Self { scratch, lease: None, pieces: 0 }
    }

    /// Memory that overlaps no other piece of this call: from the front of the application's
    /// `workspace` if that is large enough, and otherwise ours. `stream` is the same each time.
    pub fn take(&mut self, workspace: &mut Buffer, stream: Stream, bytes: usize) -> Result<Buffer> {
        if let Some(buffer) = workspace.split_off(bytes.max(1)) {
            return Ok(buffer);
        }
        let lease = match &mut self.lease {
            Some(lease) => lease,
            none => none.insert(self.scratch.lease(stream.canonical())?),
        };
        lease.take(self.pieces, bytes).inspect(|_| self.pieces += 1)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.pieces)
    }

    /// Lets the call's later work reuse the pieces that were taken since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.pieces = mark.0;
    }
}

/// The right to queue work that uses scratch, until it is dropped.
struct Lease<'scratch>(Backing<'scratch>);

enum Backing<'scratch> {
    Slot(MutexGuard<'scratch, Slot>, Stream),
    Graph(SharedArena),
}

impl Lease<'_> {
    /// A piece that overlaps none of the first `taken` that this lease gave.
    fn take(&mut self, taken: usize, bytes: usize) -> Result<Buffer> {
        match &mut self.0 {
            Backing::Slot(slot, _) => slot.arena.take(taken, bytes),
            Backing::Graph(arena) => lock(arena).take(taken, bytes),
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Backing::Slot(slot, stream) = &mut self.0 {
            slot.order.leave(*stream);
            slot.arena.shrink();
        }
    }
}
