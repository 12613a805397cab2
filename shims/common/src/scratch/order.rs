//! Serialises the uses of a device resource across streams, without making the host wait.

use crate::hip::memory::DeviceMemory;
use crate::hip::{self, Event, OwnedStream};
use crate::pointer::Stream;
use crate::status::Result;

/// The stream of the last use is only compared, since the application may have destroyed it.
#[derive(Default)]
pub struct StreamOrder {
    relay: Option<Relay>,
    last: Option<Stream>,
}

/// HIP refuses to wait for an event while the stream that recorded it is being captured, and does
/// not wait while that stream is being destroyed. So a stream of ours waits for each use, and
/// records a second event that other streams can always wait for.
struct Relay {
    used: Event,
    /// Present until the relay is dropped.
    stream: Option<OwnedStream>,
    relayed: Event,
    /// A reset of the device destroys the stream and frees this, which can be detected.
    reset_detector: DeviceMemory,
}

impl Relay {
    fn new() -> Result<Self> {
        let (used, relayed, reset_detector) = (Event::new()?, Event::new()?, DeviceMemory::new(1)?);
        Ok(Self { used, stream: Some(OwnedStream::new()?), relayed, reset_detector })
    }

    fn record(&self, from: Stream) -> Result<()> {
        // SAFETY: the relay owns the stream, and the copy does not outlive this function.
        #[allow(unsafe_code)]
        let ours = unsafe { self.stream.as_ref().expect("a relay has its stream").get() };
        self.used.record(from)?;
        self.used.make_wait(ours)?;
        self.relayed.record(ours)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if !self.reset_detector.exists() {
            std::mem::forget(self.stream.take());
        }
    }
}

impl StreamOrder {
    /// Makes later work on `stream`, which is not being captured, follow the last use.
    pub fn enter(&mut self, stream: Stream) -> Result<()> {
        match self.relay.as_ref().filter(|relay| relay.reset_detector.exists()) {
            // This costs nothing if it is really the same stream, and not a new one at its address.
            Some(relay) if self.last == Some(stream) => relay.used.make_wait(stream),
            Some(relay) => relay.relayed.make_wait(stream),
            None => Relay::new().map(|relay| self.relay = Some(relay)),
        }
    }

    /// Ends the use that [`StreamOrder::enter`] began.
    pub fn leave(&mut self, stream: Stream) {
        self.last = Some(stream).filter(|&stream| stream != Stream::PER_THREAD);
        if self.relay.as_ref().is_some_and(|relay| relay.record(stream).is_err()) {
            // A stream that fails this too will run nothing more.
            hip::synchronise(stream).ok();
            self.last = None;
        }
    }
}
