//! Device memory, which may be allocated and freed during any graph capture.

use std::ptr;

use shimforge_rocm::hip::*;

use super::capture;
use crate::call;
use crate::pointer::{DevicePtr, RawPtr};
use crate::status::Result;

pub fn allocate(bytes: usize) -> Result<DevicePtr> {
    let (mut address, _relaxed) = (ptr::null_mut(), capture::relax());
    // SAFETY: the result goes to a local.
    unsafe { call!(Hip, hip::hipMalloc(&mut address, bytes)) }?;
    // SAFETY: `hipMalloc` gives device memory.
    Ok(unsafe { RawPtr(address.expose_provenance()).assume_device() })
}

/// This waits for all work on the memory's device.
///
/// # Safety
/// The caller owns the allocation, and nothing uses it afterwards.
pub unsafe fn free(address: DevicePtr) -> Result<()> {
    let _relaxed = capture::relax();
    // SAFETY: the caller owns the allocation.
    unsafe { call!(Hip, hip::hipFree(address.raw())) }
}

/// Tells an allocation from a later one at the same address. A reset of the device frees all memory
/// without telling its owners.
#[derive(Clone, Copy)]
pub struct Allocation {
    address: DevicePtr,
    id: Option<u64>,
}

impl Allocation {
    pub fn at(address: DevicePtr) -> Self {
        let (mut id, which) = (0_u64, HIP_POINTER_ATTRIBUTE_BUFFER_ID);
        let to = (&raw mut id).cast();
        // SAFETY: HIP only looks the address up, and writes an id of 32 or 64 bits to a local.
        let asked = unsafe { call!(Hip, hip::hipPointerGetAttribute(to, which, address.raw())) };
        Self { address, id: asked.ok().map(|()| id) }
    }

    pub fn exists(self) -> bool {
        Self::at(self.address).id == self.id
    }
}

/// Freed when dropped, unless a reset has done so.
pub struct DeviceMemory {
    allocation: Allocation,
    pub bytes: usize,
}

impl DeviceMemory {
    pub fn new(bytes: usize) -> Result<Self> {
        Ok(Self { allocation: Allocation::at(allocate(bytes)?), bytes })
    }

    pub fn address(&self) -> DevicePtr {
        self.allocation.address
    }

    pub fn exists(&self) -> bool {
        self.allocation.exists()
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        if self.exists() {
            // SAFETY: this value made the allocation, and is its only owner.
            unsafe { free(self.address()) }.ok();
        }
    }
}
