//! Devices and their properties.

use std::ffi::c_char;

use shimforge_rocm::hip::{self, *};

use crate::error::HipResult;
use crate::gpu::Gpu;
use crate::memory::CAPACITY;
use crate::runtime::CURRENT_DEVICE;

/// HIP 7.2.0, as in the `hip_version.h` that the build writes.
const VERSION: i32 = 70_200_000;

pub(super) const MAX_BLOCK_THREADS: u32 = 1024;
pub(super) const MAX_PROCESSOR_THREADS: u32 = 2048;
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub(super) const LDS_BYTES: u32 = 64 << 10;

export! { hip -> hipError_t;
    fn hipInit(rt, flags: u32) {
        rt.device()?;
        crate::error::require(flags == 0, hipErrorInvalidValue)
    }

    fn hipDriverGetVersion(_, version: *mut i32) { Ok(version.write(VERSION)?) }

    fn hipRuntimeGetVersion(_, version: *mut i32) { Ok(version.write(VERSION)?) }

    fn hipGetDeviceCount(rt, count: *mut i32) {
        count.write(rt.gpus.len() as i32)?;
        rt.device().map(drop)
    }

    fn hipGetDevice(rt, device: *mut i32) { Ok(device.write(rt.device()? as i32)?) }

    fn hipSetDevice(rt, device: i32) { rt.gpu(device).map(|_| CURRENT_DEVICE.set(device as usize)) }

    fn hipDeviceGet(rt, device: *mut hipDevice_t, ordinal: i32) {
        rt.gpu(ordinal)?;
        Ok(device.write(ordinal)?)
    }

    fn hipDeviceGetName(rt, name: *mut c_char, len: i32, device: hipDevice_t) {
        Ok(name.write_text(&rt.gpu(device)?.name(), len.max(0) as usize)?)
    }

    fn hipDeviceTotalMem(rt, bytes: *mut usize, device: hipDevice_t) {
        Ok(bytes.write(properties(rt.gpu(device)?).totalGlobalMem)?)
    }

    fn hipGetDevicePropertiesR0600(rt, out: *mut hipDeviceProp_tR0600, device: i32) {
        Ok(out.write(properties(rt.gpu(device)?))?)
    }

    fn hipDeviceGetAttribute(rt, out: *mut i32, which: hipDeviceAttribute_t, device: i32) {
        Ok(out.write(attribute(&properties(rt.gpu(device)?), which)?)?)
    }

    fn hipDeviceSynchronize(rt) {
        let device = rt.device()?;
        rt.refuse_during_any_capture(hipErrorStreamCaptureUnsupported)?;
        rt.wait_for_device(device)
    }

    fn hipDeviceReset(rt) {
        rt.fault = None;
        let device = rt.device()?;
        rt.reset_streams(device);
        rt.memory.release_device(device);
        Ok(())
    }
}

fn properties(gpu: &Gpu) -> hipDeviceProp_tR0600 {
    fn put(field: &mut [c_char], text: &str) {
        let room = field.len() - 1;
        field.iter_mut().zip(text.bytes().take(room)).for_each(|(to, byte)| *to = byte as c_char);
    }
    // SAFETY: the structure holds only integers and raw pointers, for which zero is a value.
    let mut p: hipDeviceProp_tR0600 = unsafe { std::mem::zeroed() };
    put(&mut p.name, &gpu.name());
    put(&mut p.gcnArchName, &gpu.target);
    put(&mut p.uuid.bytes, &format!("reference{:06}", gpu.slot));
    (p.major, p.minor) = (gpu.major(), gpu.minor());
    p.pciBusID = 3 + gpu.slot as i32;
    p.integrated = gpu.is_integrated().into();
    p.multiProcessorCount = gpu.processors();
    p.warpSize = if gpu.major() >= 10 { 32 } else { 64 };
    p.totalGlobalMem = CAPACITY;
    p.memPitch = i32::MAX as usize;
    p.sharedMemPerBlock = LDS_BYTES as usize;
    p.sharedMemPerBlockOptin = LDS_BYTES as usize;
    p.sharedMemPerMultiprocessor = LDS_BYTES as usize;
    p.maxSharedMemoryPerMultiProcessor = LDS_BYTES as usize;
    p.regsPerBlock = 65_536;
    p.regsPerMultiprocessor = 65_536;
    p.maxThreadsPerBlock = MAX_BLOCK_THREADS as i32;
    p.maxThreadsDim = [MAX_BLOCK_THREADS as i32; 3];
    p.maxGridSize = MAX_GRID.map(|limit| limit as i32);
    p.maxThreadsPerMultiProcessor = MAX_PROCESSOR_THREADS as i32;
    p.clockRate = 2_500_000;
    p.memoryClockRate = 1_250_000;
    p.memoryBusWidth = 128;
    p.l2CacheSize = 4 << 20;
    p.canMapHostMemory = 1;
    p.concurrentKernels = 1;
    p.hostRegisterSupported = 1;
    p.managedMemory = 1;
    p.memoryPoolsSupported = 1;
    p.unifiedAddressing = 1;
    p
}

fn attribute(p: &hipDeviceProp_tR0600, which: hipDeviceAttribute_t) -> HipResult<i32> {
    Ok(match which {
        hipDeviceAttributeCanMapHostMemory => p.canMapHostMemory,
        hipDeviceAttributeClockRate => p.clockRate,
        hipDeviceAttributeComputeCapabilityMajor => p.major,
        hipDeviceAttributeComputeCapabilityMinor => p.minor,
        hipDeviceAttributeConcurrentKernels => p.concurrentKernels,
        hipDeviceAttributeHostRegisterSupported => p.hostRegisterSupported,
        hipDeviceAttributeIntegrated => p.integrated,
        hipDeviceAttributeL2CacheSize => p.l2CacheSize,
        hipDeviceAttributeManagedMemory => p.managedMemory,
        hipDeviceAttributeMaxBlockDimX => p.maxThreadsDim[0],
        hipDeviceAttributeMaxBlockDimY => p.maxThreadsDim[1],
        hipDeviceAttributeMaxBlockDimZ => p.maxThreadsDim[2],
        hipDeviceAttributeMaxGridDimX => p.maxGridSize[0],
        hipDeviceAttributeMaxGridDimY => p.maxGridSize[1],
        hipDeviceAttributeMaxGridDimZ => p.maxGridSize[2],
        hipDeviceAttributeMaxPitch => p.memPitch as i32,
        hipDeviceAttributeMaxRegistersPerBlock => p.regsPerBlock,
        hipDeviceAttributeMaxSharedMemoryPerBlock
        | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => p.sharedMemPerBlock as i32,
        hipDeviceAttributeMaxThreadsPerBlock => p.maxThreadsPerBlock,
        hipDeviceAttributeMaxThreadsPerMultiProcessor => p.maxThreadsPerMultiProcessor,
        hipDeviceAttributeMemoryBusWidth => p.memoryBusWidth,
        hipDeviceAttributeMemoryClockRate => p.memoryClockRate,
        hipDeviceAttributeMemoryPoolsSupported => p.memoryPoolsSupported,
        hipDeviceAttributeMultiprocessorCount | hipDeviceAttributePhysicalMultiProcessorCount => {
            p.multiProcessorCount
        }
        hipDeviceAttributePciBusId => p.pciBusID,
        hipDeviceAttributePciDeviceId => p.pciDeviceID,
        hipDeviceAttributePciDomainId => p.pciDomainID,
        hipDeviceAttributeUnifiedAddressing => p.unifiedAddressing,
        hipDeviceAttributeWarpSize => p.warpSize,
        _ => {
            report!("hipDeviceGetAttribute does not know the attribute {}", which.0);
            return Err(hipErrorInvalidValue);
        }
    })
}
