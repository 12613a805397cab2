//! Scratch memory on the device, for calls that bring none.
//!
//! Work on two streams may overlap, so each stream gets a buffer of its own. A remembered stream
//! is only ever compared: the application may have destroyed it, and HIP 7 does not check.

use crate::backend::hip::{self, DeviceMemory, Event};
use crate::pointer::Ptr;
use crate::status::{Error, Result};
use crate::{settings, thread};

/// The last of these is shared by all further streams, which take turns through an event.
const MOST_BUFFERS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    pub address: Ptr,
    pub bytes: usize,
}

impl Buffer {
    /// The part of an application's workspace that is aligned as cuBLAS asks, but does not check.
    pub fn aligned(address: Ptr, bytes: usize) -> Self {
        let skipped = address.0.wrapping_neg() % 256;
        if address.is_null() || bytes <= skipped {
            return Self::default();
        }
        Self { address, bytes }.after(skipped)
    }

    pub fn after(self, bytes: usize) -> Self {
        Self { address: self.address.offset(bytes as i64), bytes: self.bytes - bytes }
    }

    pub fn contains(self, address: Ptr) -> bool {
        (self.address.0..=self.address.0 + self.bytes).contains(&address.0)
    }
}

enum User {
    NoneYet,
    /// A stream, and for the per-thread stream, its thread.
    Stream(Ptr, usize),
    /// Any stream, after the event that ends the last use.
    Shared(Event),
}

struct Entry {
    user: User,
    memory: DeviceMemory,
}

#[derive(Default)]
pub struct Workspaces {
    entries: Vec<Entry>,

    /// Whether the call in progress has the shared buffer.
    sharing: bool,
    /// Outgrown buffers. Queued work or a captured graph may still use them.
    outgrown: Vec<DeviceMemory>,
}

fn usual_memory() -> Result<DeviceMemory> {
    DeviceMemory::new(settings::get().workspace_bytes)
}

impl Workspaces {
    /// The first buffer, allocated now for whichever stream comes first.
    pub fn first(&mut self) -> Result<Buffer> {
        if self.entries.is_empty() {
            self.entries.push(Entry { user: User::NoneYet, memory: usual_memory()? });
        }
        Ok(self.entries[0].memory.buffer())
    }

    /// Whether the buffer that [`Workspaces::get`] last gave is this stream's for good.
    pub fn is_settled(&self, stream: Ptr) -> bool {
        stream != hip::PER_THREAD_STREAM && self.owned_by(stream, 0).is_some()
    }

    fn owned_by(&self, stream: Ptr, thread: usize) -> Option<usize> {
        let owns =
            |entry: &Entry| matches!(entry.user, User::Stream(s, t) if (s, t) == (stream, thread));
        self.entries.iter().position(owns)
    }

    /// A buffer of at least `bytes` for work on `stream`. Under capture nothing is allocated.
    pub fn get(&mut self, stream: Ptr, bytes: usize) -> Result<Buffer> {
        const CAPTURING: Error =
            Error::no_memory("under graph capture, this call needs a larger workspace");
        let thread = if stream == hip::PER_THREAD_STREAM { thread::id() } else { 0 };
        if self.entries.is_empty() && hip::is_capturing(stream) {
            return Err(CAPTURING);
        }
        self.first()?;
        let first = &mut self.entries[0].user;
        if matches!(first, User::NoneYet) {
            *first = User::Stream(stream, thread);
        }
        let index = match self.owned_by(stream, thread) {
            Some(index) => index,
            None if hip::is_capturing(stream) => 0,
            None => self.admit(stream, thread)?,
        };
        let memory = &mut self.entries[index].memory;
        if memory.buffer().bytes < bytes {
            if hip::is_capturing(stream) {
                return Err(CAPTURING);
            }
            let larger = DeviceMemory::new(bytes.max(2 * memory.buffer().bytes))?;
            self.outgrown.push(std::mem::replace(memory, larger));
        }
        Ok(memory.buffer())
    }

    fn admit(&mut self, stream: Ptr, thread: usize) -> Result<usize> {
        if self.entries.len() < MOST_BUFFERS {
            let is_last = self.entries.len() == MOST_BUFFERS - 1;
            let user =
                if is_last { User::Shared(Event::new()?) } else { User::Stream(stream, thread) };
            self.entries.push(Entry { user, memory: usual_memory()? });
        }
        let index = self.entries.len() - 1;
        if let User::Shared(last_use) = &self.entries[index].user {
            last_use.hold(stream)?;
            self.sharing = true;
        }
        Ok(index)
    }

    /// Ends a call on `stream`.
    pub fn release(&mut self, stream: Ptr) {
        if std::mem::take(&mut self.sharing)
            && let Some(Entry { user: User::Shared(last_use), .. }) = self.entries.last()
        {
            // A stream that cannot take an event has failed, and the application will hear of it.
            last_use.record(stream).ok();
        }
    }
}
