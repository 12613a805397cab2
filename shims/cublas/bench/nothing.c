// A HIP runtime, a rocBLAS and a hipBLASLt that do no work, so that timing a call measures only its
// caller. It is built once under each library's name; run.sh shows how.

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static char object[256] __attribute__((aligned(256)));
long long nothing_rocblas_calls, nothing_hipblaslt_calls;

#define SUCCEEDS(name) int name(void) { return 0; }
#define MAKES(name) int name(void **result) { *result = object; return 0; }
#define COUNTS(library, name) int name(void) { nothing_##library##_calls++; return 0; }

int hipGetDeviceCount(int *count) { *count = atoi(getenv("NOTHING_GPUS")); return 0; }
int hipGetDevice(int *ordinal) { *ordinal = 0; return 0; }

int hipGetDevicePropertiesR0600(char *properties) {
    enum { SIZE = 1472, GCN_ARCH_NAME = 1160 };
    memset(properties, 0, SIZE);
    strcpy(properties + GCN_ARCH_NAME, getenv("NOTHING_GFX"));
    return 0;
}

MAKES(hipMalloc)
SUCCEEDS(hipFree)
SUCCEEDS(hipThreadExchangeStreamCaptureMode)

MAKES(rocblas_create_handle)
SUCCEEDS(rocblas_destroy_handle)
SUCCEEDS(rocblas_set_stream)
SUCCEEDS(rocblas_set_workspace)
SUCCEEDS(rocblas_set_atomics_mode)
COUNTS(rocblas, rocblas_sgemm)
COUNTS(rocblas, rocblas_hgemm)
COUNTS(rocblas, rocblas_gemm_ex)
COUNTS(rocblas, rocblas_gemm_strided_batched_ex)

MAKES(hipblasLtCreate)
MAKES(hipblasLtMatmulDescCreate)
MAKES(hipblasLtMatrixLayoutCreate)
MAKES(hipblasLtMatmulPreferenceCreate)
SUCCEEDS(hipblasLtMatmulDescSetAttribute)
SUCCEEDS(hipblasLtMatrixLayoutSetAttribute)
SUCCEEDS(hipblasLtMatmulPreferenceSetAttribute)
SUCCEEDS(hipblasLtMatmulPreferenceDestroy)
COUNTS(hipblaslt, hipblasLtMatmul)

// One algorithm, as the caller zeroed it.
int hipblasLtMatmulAlgoGetHeuristic(void *handle, void *descriptor, void *a, void *b, void *c,
                                    void *d, void *preference, int room, void *results,
                                    int *found) {
    *found = 1;
    return 0;
}
