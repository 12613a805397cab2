// A HIP runtime that runs nothing, so that the host code of AMD's libraries can be called without a
// GPU. Device memory is host memory. It emulates the GPU named by $GFX.
//
// The x86-64 calling convention lets a function ignore its arguments, so most declare none.

#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

// Calls that made the host wait for the device.
int waits;

#define STUB(name, ...) int stub_##name(__VA_ARGS__) __asm__(#name); int stub_##name(__VA_ARGS__)
#define SUCCEED(name) STUB(name, void) { return 0; }
#define WAIT(name) STUB(name, void) { return waits++, 0; }
#define ANSWER(name, value) STUB(name, int *out) { return *out = (value), 0; }
#define ALLOCATE(name) STUB(name, void **out, size_t size) { return *out = calloc(1, size + 1), 0; }

SUCCEED(__hipPushCallConfiguration)
SUCCEED(__hipPopCallConfiguration)
SUCCEED(__hipRegisterFatBinary)
SUCCEED(__hipRegisterFunction)
SUCCEED(__hipUnregisterFatBinary)
SUCCEED(hipDeviceGetDefaultMemPool)
SUCCEED(hipEventCreate)
SUCCEED(hipEventDestroy)
SUCCEED(hipEventElapsedTime)
SUCCEED(hipEventRecord)
SUCCEED(hipExtGetLastError)
SUCCEED(hipExtModuleLaunchKernel)
SUCCEED(hipFreeAsync)
SUCCEED(hipGetLastError)
SUCCEED(hipGetStreamDeviceId)
SUCCEED(hipHostFree)
SUCCEED(hipLaunchKernel)
SUCCEED(hipMemcpy2DAsync)
SUCCEED(hipMemPoolTrimTo)
SUCCEED(hipMemset)
SUCCEED(hipMemsetAsync)
SUCCEED(hipModuleUnload)
SUCCEED(hipPointerGetAttributes)
SUCCEED(hipSetDevice)
SUCCEED(hipStreamQuery)

WAIT(hipDeviceSynchronize)
WAIT(hipFree)
WAIT(hipMemcpy)
WAIT(hipMemcpy2D)
WAIT(hipStreamSynchronize)

ANSWER(hipGetDevice, 0)
ANSWER(hipGetDeviceCount, 1)
ANSWER(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, 2)
ANSWER(hipRuntimeGetVersion, HIP_VERSION)

ALLOCATE(hipHostMalloc)
ALLOCATE(hipMalloc)
ALLOCATE(hipMallocAsync)

STUB(hipModuleLoad, void **out) { return *out = &waits, 0; }
STUB(hipModuleLoadData, void **out) { return *out = &waits, 0; }
STUB(hipModuleGetFunction, void **out) { return *out = &waits, 0; }
STUB(hipMemcpyAsync, void *to, void *from, size_t size) { return memmove(to, from, size), 0; }
STUB(hipStreamIsCapturing, void *stream, int *out) { return *out = 0; }

const char *hipGetErrorName(hipError_t error) { return "error"; }
const char *hipGetErrorString(hipError_t error) { return "error"; }

STUB(hipDeviceGetAttribute, int *out, hipDeviceAttribute_t which) {
    if (which == hipDeviceAttributeMaxSharedMemoryPerBlock) return *out = 65536, 0;
    return *out = which == hipDeviceAttributeNumberOfXccs ? 1 : 32, 0;
}

STUB(hipGetDevicePropertiesR0600, hipDeviceProp_t *out) {
    *out = (hipDeviceProp_t){
        .name = "AMD Radeon", .warpSize = 32, .multiProcessorCount = 32,
        .totalGlobalMem = 16ull << 30, .l2CacheSize = 4 << 20, .sharedMemPerBlock = 65536,
        .maxSharedMemoryPerMultiProcessor = 65536, .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048, .maxGridSize = {0x7fffffff, 65535, 65535},
        .clockRate = 2500000, .memoryClockRate = 1250000, .memoryBusWidth = 256,
    };
    strncpy(out->gcnArchName, getenv("GFX"), sizeof out->gcnArchName - 1);
    out->major = atoi(out->gcnArchName + 3) / 100;
    return 0;
}
