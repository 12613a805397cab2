//! The runtime itself, and the current device.

use std::ffi::CStr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use shimforge_rocm::function;
use shimforge_rocm::hip::*;
use shimforge_rocm::loader::Library;

use crate::call;
use crate::status::{Error, Result};

/// Loads the HIP runtime, unless the process has it.
pub fn ensure_runtime() -> Result<()> {
    Library::Hip.module().map(drop).map_err(Error::uninitialised)
}

pub fn runtime_version() -> Option<i32> {
    let mut version = 0;
    // SAFETY: the result goes to a local.
    unsafe { call!(Hip, hip::hipRuntimeGetVersion(&mut version)) }.ok().map(|()| version)
}

pub(crate) fn device_count() -> Result<i32> {
    ensure_runtime()?;
    let mut count = 0;
    // SAFETY: the result goes to a local.
    match unsafe { call!(Hip, hip::hipGetDeviceCount(&mut count)) } {
        Ok(()) if count > 0 => Ok(count),
        _ => Err(Error::uninitialised("HIP finds no GPU; `shimforge doctor` says why")),
    }
}

#[inline(always)]
pub(crate) fn current_device() -> Result<i32> {
    let mut ordinal = 0;
    // SAFETY: the result goes to a local.
    unsafe { call!(Hip, hip::hipGetDevice(&mut ordinal)) }?;
    Ok(ordinal)
}

/// Whether this device is current. If HIP fails, the answer is no and nothing is reported.
#[inline(always)]
pub fn is_current(ordinal: &AtomicI32) -> bool {
    let mut current = -1;
    if let Ok(ask) = function!(Hip, hip::hipGetDevice) {
        // SAFETY: the result goes to a local.
        unsafe { ask(&mut current) };
    }
    current == ordinal.load(Relaxed)
}

/// A device's name, its gfx target without feature suffixes, and its number of compute units.
pub(crate) fn identify(ordinal: i32) -> Result<(String, String, u32)> {
    // SAFETY: the structure is plain numbers, and has the size that this query fills.
    let properties = unsafe {
        let mut properties: hipDeviceProp_tR0600 = std::mem::zeroed();
        call!(Hip, hip::hipGetDevicePropertiesR0600(&mut properties, ordinal))?;
        properties
    };
    let [name, target] = [properties.name, properties.gcnArchName].map(|field| {
        let bytes = field.map(|letter| letter as u8);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
    });
    let gfx = target.split(':').next().unwrap_or_default();
    // On RDNA, HIP counts work-group processors, each of which is two compute units.
    let units = properties.multiProcessorCount * if gfx.starts_with("gfx1") { 2 } else { 1 };
    Ok((name, gfx.into(), units.unsigned_abs()))
}

/// Goes back to the application's device when dropped.
pub struct DeviceGuard(Option<i32>);

impl DeviceGuard {
    pub(crate) const UNCHANGED: Self = Self(None);
}

impl Drop for DeviceGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            set_device(previous).ok();
        }
    }
}

pub(crate) fn switch_device(ordinal: i32) -> Result<DeviceGuard> {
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
