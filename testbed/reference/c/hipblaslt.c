// AMD's hipBLASLt allocates and clears a handle's memory through its own imports of HIP, and ends
// the process if one of them fails. The overlay redirects those imports. So the emulated hipBLASLt
// needs imports too, and these two functions pass them to the code in src/hipblaslt/handle.rs.

#ifdef _WIN32
#define IMPORT __declspec(dllimport)
#else
#define IMPORT
#endif

IMPORT void hipMalloc(void), hipMemset(void), hipFree(void);
IMPORT int shimforge_reference_hipblaslt_create(void *out, void *allocate, void *clear);
IMPORT int shimforge_reference_hipblaslt_destroy(void *handle, void *release);

int shimforge_hipblasLtCreate(void *out) {
    return shimforge_reference_hipblaslt_create(out, (void *)hipMalloc, (void *)hipMemset);
}

int shimforge_hipblasLtDestroy(void *handle) {
    return shimforge_reference_hipblaslt_destroy(handle, (void *)hipFree);
}
