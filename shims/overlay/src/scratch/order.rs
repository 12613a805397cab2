//! Lets streams take turns with something on the device, without making the host wait.

use crate::backend::hip::{self, Event};
use crate::pointer::Ptr;
use crate::status::Result;

/// An event after the last use. The stream of that use is never touched again, since the
/// application may have destroyed it. Nor is the event queried, which would end a capture that has
/// since begun on that stream.
#[derive(Default)]
pub struct Order(Option<Event>);

impl Order {
    /// Makes later work on `stream`, which is not being captured, follow the last use. HIP refuses
    /// while the stream of that use is being captured.
    pub fn enter(&mut self, stream: Ptr) -> Result<()> {
        match &self.0 {
            Some(last_use) => last_use.hold(stream),
            None => Event::new().map(|event| self.0 = Some(event)),
        }
    }

    /// Ends the use that [`Order::enter`] began.
    pub fn leave(&self, stream: Ptr) {
        if self.0.as_ref().is_some_and(|last_use| last_use.record(stream).is_err()) {
            // A stream that fails this too will run nothing more.
            hip::synchronise(stream).ok();
        }
    }
}
