//! The HIP runtime.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use shimforge_rocm::function;
use shimforge_rocm::hip::*;
use shimforge_rocm::loader::Library;

use super::{call, capture};
use crate::pointer::Ptr;
use crate::status::{Error, Result};

pub const TO_DEVICE: hipMemcpyKind = hipMemcpyHostToDevice;
pub const TO_HOST: hipMemcpyKind = hipMemcpyDeviceToHost;

/// Names a different stream in each thread.
pub const PER_THREAD_STREAM: Ptr = Ptr(2);

/// ZLUDA's streams are HIP's. CUDA's name for the legacy stream is 1, which HIP 6's libraries may
/// not know, and which means what null does.
#[inline(always)]
pub fn stream(cuda: Ptr) -> Ptr {
    if cuda.0 == 1 { Ptr::NULL } else { cuda }
}

/// A failure that we have dealt with must not show up in the application's next check.
pub fn forget_last_error() {
    if let Ok(take_error) = function!(Hip, hip::hipGetLastError) {
        // SAFETY: it takes no arguments.
        unsafe { take_error() };
    }
}

pub fn require_runtime() -> Result<()> {
    Library::Hip.module().map(drop).map_err(Error::uninitialised)
}

pub fn runtime_version() -> Option<i32> {
    let mut version = 0;
    // SAFETY: the result goes to a local.
    unsafe { call!(Hip, hip::hipRuntimeGetVersion(&mut version)) }.ok().map(|()| version)
}

pub fn device_count() -> Result<i32> {
    require_runtime()?;
    let mut count = 0;
    // SAFETY: the result goes to a local.
    match unsafe { call!(Hip, hip::hipGetDeviceCount(&mut count)) } {
        Ok(()) if count > 0 => Ok(count),
        _ => Err(Error::uninitialised("HIP finds no GPU; `shimforge doctor` says why")),
    }
}

#[inline(always)]
pub fn current_device() -> Result<i32> {
    let mut ordinal = 0;
    // SAFETY: the result goes to a local.
    unsafe { call!(Hip, hip::hipGetDevice(&mut ordinal)) }?;
    Ok(ordinal)
}

/// A failure counts as no, and is left for [`current_device`] to find and report.
#[inline(always)]
pub fn is_current(ordinal: &AtomicI32) -> bool {
    let mut current = -1;
    if let Ok(ask) = function!(Hip, hip::hipGetDevice) {
        // SAFETY: the result goes to a local.
        unsafe { ask(&mut current) };
    }
    current == ordinal.load(Relaxed)
}

/// A device's gfx target, without feature suffixes, and its number of compute units.
pub fn identify(ordinal: i32) -> Result<(String, u32)> {
    // SAFETY: the structure is plain numbers, and has the size that this query fills.
    let properties = unsafe {
        let mut properties: hipDeviceProp_tR0600 = std::mem::zeroed();
        call!(Hip, hip::hipGetDevicePropertiesR0600(&mut properties, ordinal))?;
        properties
    };
    let name = properties.gcnArchName.map(|letter| letter as u8);
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    let gfx = name.split(':').next().unwrap_or_default();
    // On RDNA, HIP counts work-group processors, each of which is two compute units.
    let units = properties.multiProcessorCount * if gfx.starts_with("gfx1") { 2 } else { 1 };
    Ok((gfx.into(), units.unsigned_abs()))
}

/// Goes back to the application's device when dropped.
pub struct DeviceGuard(Option<i32>);

impl DeviceGuard {
    pub const UNCHANGED: Self = Self(None);
}

impl Drop for DeviceGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            set_device(previous).ok();
        }
    }
}

pub fn switch_device(ordinal: i32) -> Result<DeviceGuard> {
    let previous = current_device()?;
    if previous == ordinal {
        return Ok(DeviceGuard::UNCHANGED);
    }
    set_device(ordinal)?;
    Ok(DeviceGuard(Some(previous)))
}

#[cold]
fn set_device(ordinal: i32) -> Result<()> {
    // SAFETY: HIP checks the number.
    unsafe { call!(Hip, hip::hipSetDevice(ordinal)) }
}

pub fn synchronise(stream: Ptr) -> Result<()> {
    // SAFETY: the stream is that of the call in progress.
    unsafe { call!(Hip, hip::hipStreamSynchronize(stream.raw())) }
}

/// A stream that does not wait for the null stream.
pub struct Stream(Ptr);

impl Stream {
    pub fn new() -> Result<Self> {
        let (mut stream, flags) = (ptr::null_mut(), hipStreamNonBlocking as u32);
        // SAFETY: the result goes to a local.
        unsafe { call!(Hip, hip::hipStreamCreateWithFlags(&mut stream, flags)) }?;
        Ok(Self(Ptr(stream.expose_provenance())))
    }

    pub fn address(&self) -> Ptr {
        self.0
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and is not used again.
        unsafe { call!(Hip, hip::hipStreamDestroy(self.0.raw())) }.ok();
    }
}

pub struct Event(Ptr);

impl Event {
    pub fn new() -> Result<Self> {
        let (mut event, flags) = (ptr::null_mut(), hipEventDisableTiming as u32);
        // SAFETY: the result goes to a local.
        unsafe { call!(Hip, hip::hipEventCreateWithFlags(&mut event, flags)) }?;
        Ok(Self(Ptr(event.expose_provenance())))
    }

    pub fn record(&self, stream: Ptr) -> Result<()> {
        // SAFETY: the event is live, and the stream is that of the call in progress.
        unsafe { call!(Hip, hip::hipEventRecord(self.0.raw(), stream.raw())) }
    }

    /// Makes later work on `stream` wait for the last record. The host does not wait.
    pub fn hold(&self, stream: Ptr) -> Result<()> {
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

pub fn fill(address: Ptr, byte: i32, bytes: usize, stream: Ptr) -> Result<()> {
    // SAFETY: the application promised this much device memory.
    unsafe { call!(Hip, hip::hipMemsetAsync(address.raw(), byte, bytes, stream.raw())) }
}

pub fn copy(kind: hipMemcpyKind, to: Ptr, from: Ptr, bytes: usize, stream: Ptr) -> Result<()> {
    // SAFETY: the application promised this much memory on both sides.
    unsafe { call!(Hip, hip::hipMemcpyAsync(to.raw(), from.raw(), bytes, kind, stream.raw())) }
}

/// Copies `count` runs of `width` bytes. Each side is its address and the bytes from run to run.
/// Without a stream, it waits for the copy.
pub fn copy_runs(
    kind: hipMemcpyKind,
    (to, to_pitch): (Ptr, usize),
    (from, from_pitch): (Ptr, usize),
    [width, count]: [usize; 2],
    stream: Option<Ptr>,
) -> Result<()> {
    // HIP's copies that wait would end every capture in the process.
    let (on, _relaxed) = (stream.unwrap_or(Ptr::NULL), capture::relax());
    if count == 1 || (to_pitch == width && from_pitch == width) {
        copy(kind, to, from, width.saturating_mul(count), on)?;
    } else {
        let (to, from, on) = (to.raw(), from.raw(), on.raw());
        // SAFETY: the application promised these runs on both sides.
        unsafe {
            call!(
                Hip,
                hip::hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, count, kind, on)
            )
        }?;
    }
    if stream.is_none() { synchronise(on) } else { Ok(()) }
}
