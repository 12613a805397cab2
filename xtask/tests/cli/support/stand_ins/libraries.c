// Stands in for ZLUDA's libraries and for AMD's hiprtc: one DLL under several names. As in ZLUDA, a
// device pointer is a HIP pointer. The sums are done on the host. STAND_IN picks a misbehaviour.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define EXPORT __declspec(dllexport)

// What the real library names, and so would open its dialog over.
EXPORT const char backing[] = "rocsparse.dll";

static int acting(const char *part) {
    const char *given = getenv("STAND_IN");
    return given && strcmp(given, part) == 0;
}

static int hip(const char *name, const void *first, const void *second, size_t third) {
    char path[1024];
    snprintf(path, sizeof path, "%s\\bin\\amdhip64_7.dll", getenv("HIP_PATH"));
    void *function = (void *)GetProcAddress(LoadLibraryA(path), name);
    return ((int (*)(const void *, const void *, size_t))function)(first, second, third);
}

static void *fetch(const void *device, size_t words) {
    void *host = malloc(4 * words);
    if (hip("hipMemcpyDtoH", host, device, 4 * words)) abort();
    return host;
}

static int store(void *device, const void *host, size_t words) {
    return hip("hipMemcpyHtoD", device, host, 4 * words);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_DETACH && acting("hang-at-exit")) Sleep(INFINITE);
    return TRUE;
}

EXPORT int cuInit(unsigned flags) {
    if (acting("hang")) Sleep(INFINITE);
    if (acting("no-start")) return 801;
    if (acting("crash")) TerminateProcess(GetCurrentProcess(), 0xC0000005);
    return getenv("STAND_IN_LAUNCHED") ? 0 : 3;
}
EXPORT int cuDriverGetVersion(int *version) { return *version = 13050, 0; }
EXPORT int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
EXPORT int cuCtxSetCurrent(void *context) { return 0; }
EXPORT int cuCtxSynchronize(void) { return hip("hipDeviceSynchronize", 0, 0, 0); }
EXPORT int cuMemAlloc_v2(void **at, size_t size) { return hip("hipMalloc", at, (void *)size, 0); }
EXPORT int cuMemFree_v2(void *at) { return hip("hipFree", at, 0, 0); }
EXPORT int cuMemcpyHtoD_v2(void *to, void *from, size_t n) { return hip("hipMemcpyHtoD", to, from, n); }
EXPORT int cuMemcpyDtoH_v2(void *to, void *from, size_t n) { return hip("hipMemcpyDtoH", to, from, n); }

EXPORT int cuModuleLoadData(void **module, const char *ptx) {
    if (acting("no-ptx")) return 801;
    if (acting("slow")) Sleep(atoi(getenv("STAND_IN_MILLISECONDS")));
    return strstr(ptx, ".entry saxpy") ? 0 : 218;
}
EXPORT int cuModuleGetFunction(void **function, void *module, const char *name) { return 0; }

EXPORT int cuLaunchKernel(void *function, unsigned blocks, unsigned gy, unsigned gz, unsigned threads,
                          unsigned by, unsigned bz, unsigned shared, void *stream, void **arguments) {
    unsigned n = *(unsigned *)arguments[0];
    float a = *(float *)arguments[1];
    float *x = fetch(*(void **)arguments[2], n), *y = fetch(*(void **)arguments[3], n);
    for (unsigned i = 0; i < n && i < blocks * threads; i++) y[i] += a * x[i];
    if (acting("wrong")) y[n - 1] += 0.001f;
    printf("{\"outcome\":\"pass\"} \xff device printf with no line end");
    fflush(stdout);
    return store(*(void **)arguments[3], y, n);
}

// The code object is the file that STAND_IN_CODE names. Without one, compiling fails.
static const char compiler_log[] = "saxpy.hip:1: no compiler";
static char code[1 << 16];
static size_t code_size;

EXPORT int hiprtcCreateProgram(void **program) { return 0; }
EXPORT int hiprtcCompileProgram(void *program, int count, const char **flags) {
    if (!getenv("STAND_IN_CODE") || count != 1 || strcmp(flags[0], "--offload-arch=gfx1200")) return 6;
    code_size = fread(code, 1, sizeof code, fopen(getenv("STAND_IN_CODE"), "rb"));
    return 0;
}
EXPORT int hiprtcGetCodeSize(void *program, size_t *size) { return *size = code_size, 0; }
EXPORT int hiprtcGetCode(void *program, char *out) { return memcpy(out, code, code_size), 0; }
EXPORT int hiprtcGetProgramLogSize(void *program, size_t *size) { return *size = sizeof compiler_log, 0; }
EXPORT int hiprtcGetProgramLog(void *program, char *out) { return strcpy(out, compiler_log), 0; }
