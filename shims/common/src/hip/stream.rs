//! Streams and events.

use std::ptr;

use shimforge_rocm::hip::*;

use crate::call;
use crate::pointer::{RawPtr, Stream};
use crate::status::Result;

pub fn synchronise(stream: Stream) -> Result<()> {
    // SAFETY: the stream is that of the call in progress.
    unsafe { call!(Hip, hip::hipStreamSynchronize(stream.raw())) }
}

/// A stream of ours, which does not wait for the null stream.
pub struct OwnedStream(Stream);

impl OwnedStream {
    pub fn new() -> Result<Self> {
        let (mut stream, flags) = (ptr::null_mut(), hipStreamNonBlocking as u32);
        // SAFETY: the result goes to a local.
        unsafe { call!(Hip, hip::hipStreamCreateWithFlags(&mut stream, flags)) }?;
        // SAFETY: HIP has just made it, and only `drop` destroys it.
        Ok(Self(unsafe { Stream::from_address(stream.expose_provenance()) }))
    }

    /// # Safety
    /// The result must not be used after this is dropped.
    pub unsafe fn get(&self) -> Stream {
        self.0
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and is not used again.
        unsafe { call!(Hip, hip::hipStreamDestroy(self.0.raw())) }.ok();
    }
}

pub struct Event(RawPtr);

impl Event {
    pub fn new() -> Result<Self> {
        let (mut event, flags) = (ptr::null_mut(), hipEventDisableTiming as u32);
        // SAFETY: the result goes to a local.
        unsafe { call!(Hip, hip::hipEventCreateWithFlags(&mut event, flags)) }?;
        Ok(Self(RawPtr(event.expose_provenance())))
    }

    pub fn record(&self, stream: Stream) -> Result<()> {
        // SAFETY: the event is live, and the stream is that of the call in progress.
        unsafe { call!(Hip, hip::hipEventRecord(self.0.raw(), stream.raw())) }
    }

    /// Makes later work on `stream` wait for the last record. The host does not wait.
    pub fn make_wait(&self, stream: Stream) -> Result<()> {
        // SAFETY: the event is live, and the stream is that of the call in progress.
        unsafe { call!(Hip, hip::hipStreamWaitEvent(stream.raw(), self.0.raw(), 0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live, and HIP keeps it until its waits are over.
        unsafe { call!(Hip, hip::hipEventDestroy(self.0.raw())) }.ok();
    }
}
