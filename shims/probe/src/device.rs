//! Device memory, through either the HIP runtime or the CUDA driver API.

use std::path::Path;

use anyhow::Result;

use crate::library::{Library, by_mut, by_ref};

/// `hipErrorNotSupported` and `CUDA_ERROR_NOT_SUPPORTED`.
const NOT_SUPPORTED: i32 = 801;

struct Names {
    allocate: &'static str,
    free: &'static str,
    write: &'static str,
    read: &'static str,
    synchronize: &'static str,
}

/// The current device of a runtime.
pub struct Device {
    library: Library,
    names: Names,
}

impl Device {
    /// The current device of this HIP runtime.
    pub fn hip(path: &Path) -> Result<Self> {
        let names = Names {
            allocate: "hipMalloc",
            free: "hipFree",
            write: "hipMemcpyHtoD",
            read: "hipMemcpyDtoH",
            synchronize: "hipDeviceSynchronize",
        };
        Ok(Self { library: Library::open(path)?, names })
    }

    /// Device 0 of this CUDA driver, with its primary context made current.
    pub fn cuda(path: &Path) -> Result<Self> {
        let names = Names {
            allocate: "cuMemAlloc_v2",
            free: "cuMemFree_v2",
            write: "cuMemcpyHtoD_v2",
            read: "cuMemcpyDtoH_v2",
            synchronize: "cuCtxSynchronize",
        };
        let device = Self { library: Library::open(path)?, names };
        let mut context = 0_i64;
        // A driver that does not start has failed, even if it calls that "not supported".
        // SAFETY: the only pointer is to `context`, which has a handle's size.
        unsafe {
            device.library.check("cuInit", &[0], &[])?;
            device.library.check("cuDevicePrimaryCtxRetain", &[by_mut(&mut context), 0], &[])?;
            device.library.check("cuCtxSetCurrent", &[context], &[])?;
        }
        Ok(device)
    }

    /// Calls a function of the runtime, and turns its status into a result.
    ///
    /// # Safety
    /// `arguments` must be valid for the function.
    pub unsafe fn check(&self, name: &str, arguments: &[i64]) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.library.check(name, arguments, &[NOT_SUPPORTED]) }
    }

    /// Waits for all work on the device.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the function takes no arguments.
        unsafe { self.check(self.names.synchronize, &[]) }
    }

    /// Allocates `size` bytes, and leaves them as they are.
    pub fn allocate(&self, size: usize) -> Result<Memory<'_>> {
        let mut address = 0_i64;
        // SAFETY: `address` has a device pointer's size.
        unsafe { self.check(self.names.allocate, &[by_mut(&mut address), size as i64]) }?;
        Ok(Memory { device: self, address, size })
    }
}

/// An allocation, freed when dropped.
pub struct Memory<'a> {
    device: &'a Device,
    address: i64,
    size: usize,
}

impl Memory<'_> {
    /// The device pointer, as an argument slot.
    pub fn address(&self) -> i64 {
        self.address
    }

    /// Replaces the whole contents.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.size, "a write covers its allocation");
        let arguments = [self.address, by_ref(bytes), self.size as i64];
        // SAFETY: both sides hold `size` bytes.
        unsafe { self.device.check(self.device.names.write, &arguments) }
    }

    /// Reads the whole contents.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0_u8; self.size];
        let arguments = [by_mut(&mut *bytes), self.address, self.size as i64];
        // SAFETY: both sides hold `size` bytes.
        unsafe { self.device.check(self.device.names.read, &arguments) }?;
        Ok(bytes)
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        // SAFETY: the address came from this runtime and is freed once. A failure here follows a
        // device fault that an earlier call has reported.
        let _ = unsafe { self.device.check(self.device.names.free, &[self.address]) };
    }
}
