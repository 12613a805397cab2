// Stands in for CUDA's runtime. Like NVIDIA's, it takes the driver from System32 alone, unless the
// process already has one. `wheels.rs` checks that on NVIDIA's.
#include <windows.h>

__declspec(dllexport) int cudaDriverGetVersion(int *version) {
    HMODULE driver = LoadLibraryExA("nvcuda.dll", 0, LOAD_LIBRARY_SEARCH_SYSTEM32);
    *version = driver ? 12080 : 0;
    return 0;
}

__declspec(dllexport) int cudaMalloc(void) { return 0; }
__declspec(dllexport) int cudaMallocManaged(void) { return 0; }
__declspec(dllexport) int cudaStreamQuery(void) { return 0; }
