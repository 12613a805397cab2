//! The HIP runtime, implemented on CUDA's.

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;

use shimforge_rocm::hip::{self, *};

use crate::cubins;
use crate::libraries::{self, cuda};

type Pointer = *mut c_void;

/// Functions that HIP copied from CUDA's runtime, enums and flags included.
macro_rules! same_as_cuda {
    ($($name:ident = $twin:ident($($arg:ident: $ty:ty),*);)*) => {
        exports! { hip, hipError_t;
            $(fn $name($($arg: $ty),*) { cuda!($twin($($arg => $ty),*)) })*
        }
    };
}

same_as_cuda! {
    hipInit = cuInit(flags: u32);
    hipGetDevice = cudaGetDevice(device: *mut i32);
    hipSetDevice = cudaSetDevice(device: i32);
    hipGetDeviceCount = cudaGetDeviceCount(count: *mut i32);
    hipGetLastError = cudaGetLastError();
    hipDeviceSynchronize = cudaDeviceSynchronize();
    hipMalloc = cudaMalloc(pointer: *mut Pointer, size: usize);
    hipFree = cudaFree(pointer: Pointer);
    hipMallocAsync = cudaMallocAsync(pointer: *mut Pointer, size: usize, stream: hipStream_t);
    hipFreeAsync = cudaFreeAsync(pointer: Pointer, stream: hipStream_t);
    hipMemcpy = cudaMemcpy(to: Pointer, from: *const c_void, size: usize, kind: hipMemcpyKind);
    hipMemcpyAsync = cudaMemcpyAsync(
        to: Pointer, from: *const c_void, size: usize, kind: hipMemcpyKind, stream: hipStream_t
    );
    hipMemcpy2D = cudaMemcpy2D(
        to: Pointer, to_pitch: usize, from: *const c_void, from_pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind
    );
    hipMemcpy2DAsync = cudaMemcpy2DAsync(
        to: Pointer, to_pitch: usize, from: *const c_void, from_pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind, stream: hipStream_t
    );
    hipMemsetAsync = cudaMemsetAsync(to: Pointer, value: i32, size: usize, stream: hipStream_t);
    hipMemset2DAsync = cudaMemset2DAsync(
        to: Pointer, pitch: usize, value: i32, width: usize, height: usize, stream: hipStream_t
    );
    hipStreamSynchronize = cudaStreamSynchronize(stream: hipStream_t);
    hipStreamWaitEvent = cudaStreamWaitEvent(stream: hipStream_t, event: hipEvent_t, flags: u32);
    hipStreamIsCapturing = cudaStreamIsCapturing(
        stream: hipStream_t, status: *mut hipStreamCaptureStatus
    );
    hipThreadExchangeStreamCaptureMode = cudaThreadExchangeStreamCaptureMode(
        mode: *mut hipStreamCaptureMode
    );
    hipRuntimeGetVersion = cudaRuntimeGetVersion(version: *mut i32);
    hipStreamCreateWithFlags = cudaStreamCreateWithFlags(stream: *mut hipStream_t, flags: u32);
    hipStreamDestroy = cudaStreamDestroy(stream: hipStream_t);
    hipPointerGetAttribute = cuPointerGetAttribute(
        data: Pointer, attribute: hipPointer_attribute, pointer: hipDeviceptr_t
    );
    hipStreamGetCaptureInfo_v2 = cuStreamGetCaptureInfo_v2(
        stream: hipStream_t, status: *mut hipStreamCaptureStatus, id: *mut u64,
        graph: *mut hipGraph_t, nodes: *mut *const hipGraphNode_t, count: *mut usize
    );
    hipUserObjectCreate = cudaUserObjectCreate(
        object: *mut hipUserObject_t, data: Pointer, destructor: hipHostFn_t, count: u32, flags: u32
    );
    hipUserObjectRelease = cudaUserObjectRelease(object: hipUserObject_t, count: u32);
    hipGraphRetainUserObject = cudaGraphRetainUserObject(
        graph: hipGraph_t, object: hipUserObject_t, count: u32, flags: u32
    );
    hipEventCreateWithFlags = cudaEventCreateWithFlags(event: *mut hipEvent_t, flags: u32);
    hipEventRecord = cudaEventRecord(event: hipEvent_t, stream: hipStream_t);
    hipEventQuery = cudaEventQuery(event: hipEvent_t);
    hipEventSynchronize = cudaEventSynchronize(event: hipEvent_t);
    hipEventDestroy = cudaEventDestroy(event: hipEvent_t);
    hipModuleGetFunction = cuModuleGetFunction(
        function: *mut hipFunction_t, module: hipModule_t, name: *const c_char
    );
    hipModuleUnload = cuModuleUnload(module: hipModule_t);
}

/// The Radeon that this device emulates, which decides the shim's routes.
pub(crate) fn gfx() -> String {
    std::env::var("SHIMFORGE_NVIDIA_GFX").unwrap_or_else(|_| "gfx1200".into())
}

/// Comes before the GPU's own name, so that no report can be mistaken for one from a Radeon.
const NAME: &str = "shimforge test device on ";
const CUDA_MULTIPROCESSOR_COUNT: i32 = 16;
/// The marks in a launch's `extra` list. Only the last differs from CUDA's, which is null.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;
const END: usize = 3;

exports! { hip, hipError_t;
    fn hipGetDevicePropertiesR0600(properties: *mut hipDeviceProp_tR0600, device: i32) {
        let properties = properties.as_mut().ok_or(hipErrorInvalidValue)?;
        *properties = std::mem::zeroed();
        cuda!(cudaDeviceGetAttribute(
            &mut properties.multiProcessorCount => *mut i32,
            CUDA_MULTIPROCESSOR_COUNT => i32,
            device => i32,
        ))?;
        let (start, rest) = properties.name.split_at_mut(NAME.len());
        start.iter_mut().zip(NAME.bytes()).for_each(|(to, from)| *to = from as c_char);
        let (name, room) = (rest.as_mut_ptr(), rest.len() as i32);
        cuda!(cuDeviceGetName(name => *mut c_char, room => i32, device => i32))?;
        cuda!(cuDeviceTotalMem_v2(&mut properties.totalGlobalMem => *mut usize, device => i32))?;
        for (to, from) in properties.gcnArchName[..255].iter_mut().zip(gfx().bytes()) {
            *to = from as c_char;
        }
        properties.warpSize = 32;
        properties.maxThreadsPerBlock = 1024;
        properties.maxGridSize = [i32::MAX, 65_535, 65_535];
        Ok(())
    }

    fn hipMemcpyHtoD(to: hipDeviceptr_t, from: *const c_void, size: usize) {
        ok(hipMemcpy(to, from, size, hipMemcpyHostToDevice))
    }

    fn hipMemcpyDtoH(to: Pointer, from: hipDeviceptr_t, size: usize) {
        ok(hipMemcpy(to, from, size, hipMemcpyDeviceToHost))
    }

    // The shim passes AMD machine code. This loads the same source, compiled by nvcc, instead.
    fn hipModuleLoadData(module: *mut hipModule_t, image: *const c_void) {
        let header = image.cast::<[u8; 64]>().as_ref().ok_or(hipErrorInvalidValue)?;
        let length = cubins::length_of(header).ok_or(hipErrorInvalidImage)?;
        let image = std::slice::from_raw_parts(image.cast(), length);
        let path = cubins::twin_of(image, &libraries::folder()).ok_or(hipErrorFileNotFound)?;
        // The driver needs a current context, which selecting the device gives this thread.
        let mut device = 0;
        ok(hipGetDevice(&mut device))?;
        ok(hipSetDevice(device))?;
        let path = CString::new(path.into_os_string().into_vec()).map_err(|_| hipErrorFileNotFound)?;
        cuda!(cuModuleLoad(module => *mut hipModule_t, path.as_ptr() => *const c_char))
    }

    fn hipModuleLaunchKernel(
        function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared: u32, stream: hipStream_t, parameters: *mut Pointer,
        extra: *mut Pointer,
    ) {
        // HIP counts the threads along each axis in 32 bits.
        for (blocks, threads) in [(grid_x, block_x), (grid_y, block_y), (grid_z, block_z)] {
            blocks.checked_mul(threads).ok_or(hipErrorInvalidValue)?;
        }
        let mut list = extra.cast::<[Pointer; 5]>().as_ref().map(cuda_extra).transpose()?;
        let extra = list.as_mut().map_or(null_mut(), |list| list.as_mut_ptr());
        cuda!(cuLaunchKernel(
            function => hipFunction_t, grid_x => u32, grid_y => u32, grid_z => u32, block_x => u32,
            block_y => u32, block_z => u32, shared => u32, stream => hipStream_t,
            parameters => *mut Pointer, extra => *mut Pointer,
        ))
    }
}

fn ok(status: hipError_t) -> Result<(), hipError_t> {
    if status == hipSuccess { Ok(()) } else { Err(status) }
}

/// Translates a launch's `extra` list for CUDA. HIP accepts the list in this one order only.
fn cuda_extra(list: &[Pointer; 5]) -> Result<[Pointer; 5], hipError_t> {
    match list.map(|entry| entry.addr()) {
        [BUFFER_POINTER, _, BUFFER_SIZE, _, END] => {
            Ok([list[0], list[1], list[2], list[3], null_mut()])
        }
        _ => Err(hipErrorInvalidValue),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hips_end_mark_is_accepted_and_it_becomes_cudas() {
        let list = |end| [1, 0x1000, 2, 0x2000, end].map(std::ptr::without_provenance_mut);
        assert_eq!(cuda_extra(&list(3)), Ok(list(0)));
        assert_eq!(cuda_extra(&list(0)), Err(hipErrorInvalidValue));
    }
}
