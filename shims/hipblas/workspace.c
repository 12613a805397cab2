// hipblasSetWorkspace, which hipBLAS 2 lacks. A hipBLAS handle is a rocBLAS handle.

#include <stddef.h>

enum status {
    SUCCESS = 0,
    NOT_INITIALIZED = 1,
    ALLOC_FAILED = 2,
    INVALID_VALUE = 3,
    INTERNAL_ERROR = 6,
    NOT_SUPPORTED = 7,
    UNKNOWN = 11,
};

typedef int set_workspace(void *handle, void *workspace, size_t bytes);

#ifdef _WIN32
__declspec(dllimport) void *LoadLibraryA(const char *name);
__declspec(dllimport) set_workspace *GetProcAddress(void *module, const char *name);

// The handle belongs to the rocBLAS that hipBLAS has loaded, and LoadLibraryA with a bare name
// returns that one. If the bridge imported rocBLAS instead, it would search for its own copy, and
// would need one even for calls that do not use it.
static set_workspace *find_set_workspace(void) {
    static set_workspace *_Atomic found;
    if (!found) {
        void *rocblas = LoadLibraryA("rocblas.dll");
        if (rocblas) found = GetProcAddress(rocblas, "rocblas_set_workspace");
    }
    return found;
}
#else
set_workspace rocblas_set_workspace;
static set_workspace *find_set_workspace(void) { return rocblas_set_workspace; }
#endif

enum status shimforge_hipblasSetWorkspace(void *handle, void *workspace, size_t bytes) {
    set_workspace *set = find_set_workspace();
    if (!set) return NOT_SUPPORTED;
    switch (set(handle, workspace, bytes)) {
    case 0:  // success
    case 9:  // size_increased
    case 10: // size_unchanged
        return SUCCESS;
    case 1: // invalid_handle
        return NOT_INITIALIZED;
    case 2: // not_implemented
        return NOT_SUPPORTED;
    case 3:  // invalid_pointer
    case 4:  // invalid_size
    case 11: // invalid_value
        return INVALID_VALUE;
    case 5: // memory_error
        return ALLOC_FAILED;
    case 6: // internal_error
        return INTERNAL_ERROR;
    default:
        return UNKNOWN;
    }
}
