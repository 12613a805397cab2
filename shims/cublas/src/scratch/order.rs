//! Lets streams take turns with something on the device, without making the host wait.

use crate::backend::hip::{self, Event, PER_THREAD_STREAM, Stream};
use crate::backend::memory::DeviceMemory;
use crate::pointer::Ptr;
use crate::status::Result;

/// The stream of the last use is never touched again, since the application may have destroyed it.
#[derive(Default)]
pub struct Order {
    relay: Option<Relay>,
    last: Option<Ptr>,
}

/// HIP refuses to wait for an event while the stream that recorded it is captured, and does not wait
/// while that is being destroyed. So a stream of ours passes the end of each use on.
struct Relay {
    used: Event,
    /// Present until the relay is dropped.
    stream: Option<Stream>,
    relayed: Event,
    /// A reset of the device destroys the stream, and this shows it.
    witness: DeviceMemory,
}

impl Relay {
    fn new() -> Result<Self> {
        let (used, relayed, witness) = (Event::new()?, Event::new()?, DeviceMemory::new(1)?);
        Ok(Self { used, stream: Some(Stream::new()?), relayed, witness })
    }

    fn pass_on(&self, from: Ptr) -> Result<()> {
        let ours = self.stream.as_ref().expect("a relay has its stream").address();
        self.used.record(from)?;
        self.used.hold(ours)?;
        self.relayed.record(ours)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if !self.witness.exists() {
            std::mem::forget(self.stream.take());
        }
    }
}

impl Order {
    /// Makes later work on `stream`, which is not being captured, follow the last use.
    pub fn enter(&mut self, stream: Ptr) -> Result<()> {
        match self.relay.as_ref().filter(|relay| relay.witness.exists()) {
            // This costs nothing if it is really the same stream, and not a new one at its address.
            Some(relay) if self.last == Some(stream) => relay.used.hold(stream),
            Some(relay) => relay.relayed.hold(stream),
            None => Relay::new().map(|relay| self.relay = Some(relay)),
        }
    }

    /// Ends the use that [`Order::enter`] began.
    pub fn leave(&mut self, stream: Ptr) {
        self.last = Some(stream).filter(|&stream| stream != PER_THREAD_STREAM);
        if self.relay.as_ref().is_some_and(|relay| relay.pass_on(stream).is_err()) {
            // A stream that fails this too will run nothing more.
            hip::synchronise(stream).ok();
            self.last = None;
        }
    }
}
