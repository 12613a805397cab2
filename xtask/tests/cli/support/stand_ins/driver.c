// Stands in for ZLUDA's driver library in what it asks of HIP. It imports the functions that the
// real one imports beyond the overlay's, and runs a kernel for which there is no listing: the code
// object that STAND_IN_CODE names.
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

#define UNCALLED(X) \
    X(hipArray3DCreate) X(hipArrayCreate) X(hipArrayDestroy) X(hipDestroyTextureObject) \
    X(hipDeviceCanAccessPeer) X(hipDeviceGetLimit) X(hipDeviceGetPCIBusId) \
    X(hipDeviceGetStreamPriorityRange) X(hipDeviceGetUuid) X(hipDeviceSetLimit) \
    X(hipDrvMemcpy2DUnaligned) X(hipDrvMemcpy3D) X(hipDrvPointerGetAttributes) X(hipFreeHost) \
    X(hipFuncGetAttribute) X(hipFuncSetAttribute) X(hipGraphExecUpdate) X(hipHostGetDevicePointer) \
    X(hipMemAllocPitch) X(hipMemGetAddressRange) X(hipMemcpyHtoA) X(hipMemcpyParam2D) \
    X(hipMemcpy_spt) X(hipMemsetD16) X(hipMemsetD16Async) X(hipModuleGetGlobal) \
    X(hipModuleGetTexRef) X(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) \
    X(hipModuleOccupancyMaxPotentialBlockSize) X(hipPointerGetAttribute) \
    X(hipStreamCreateWithPriority) X(hipStreamGetCaptureInfo_v2) X(hipTexObjectCreate) \
    X(hipTexObjectGetResourceDesc) X(hipTexRefSetAddress) X(hipTexRefSetAddress2D) \
    X(hipTexRefSetAddressMode) X(hipTexRefSetArray) X(hipTexRefSetFilterMode) X(hipTexRefSetFlags) \
    X(hipTexRefSetFormat) X(hipTexRefSetMipmappedArray) X(hipUnbindTexture)
#define DECLARE(name) int name(void);
#define ADDRESS(name) name,
UNCALLED(DECLARE)
EXPORT int (*const imported[])(void) = {UNCALLED(ADDRESS)};
_Static_assert(sizeof imported / sizeof *imported == 43, "the list is whole");

// Every argument is an integer or a pointer, and the caller cleans up.
typedef void *P;
#define PASS_ON(cuda, hip) \
    int hip(P, P, P, P, P, P, P, P, P, P, P); \
    EXPORT int cuda(P a, P b, P c, P d, P e, P f, P g, P h, P i, P j, P k) { \
        return hip(a, b, c, d, e, f, g, h, i, j, k); \
    }
PASS_ON(cuInit, hipInit)
PASS_ON(cuCtxSynchronize, hipDeviceSynchronize)
PASS_ON(cuMemAlloc_v2, hipMalloc)
PASS_ON(cuMemFree_v2, hipFree)
PASS_ON(cuMemcpyHtoD_v2, hipMemcpyHtoD)
PASS_ON(cuMemcpyDtoH_v2, hipMemcpyDtoH)
PASS_ON(cuModuleGetFunction, hipModuleGetFunction)
PASS_ON(cuLaunchKernel, hipModuleLaunchKernel)

EXPORT int cuDevicePrimaryCtxRetain(void) { return hipUnbindTexture() == 801 ? 0 : 1; }
EXPORT int cuCtxSetCurrent(void) { return 0; }

int hipModuleLoadData(P module, const char *image);

EXPORT int cuModuleLoadData(P module) {
    static char code[1 << 16];
    FILE *file = fopen(getenv("STAND_IN_CODE"), "rb");
    return file && fread(code, 1, sizeof code, file) ? hipModuleLoadData(module, code) : 218;
}
