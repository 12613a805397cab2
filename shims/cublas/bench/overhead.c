// Times GEMM calls over the do-nothing libraries: direct, through the overlay, and through hipBLAS.
// usage: overhead LIBROCBLAS LIBCUBLAS [LIBHIPBLAS]
// Prints one JSON line for each form of GEMM: nanoseconds a call, and the overlay's allocations.

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 2000, SECONDS = 6, N = 64 };
enum { DIRECT, OVERLAY, HIPBLAS, LIBRARIES };
enum { SGEMM, HGEMM, GEMM_EX, HALF_SCALARS, STRIDED_EX, AFTER_SETTERS, FORMS };

static const char *const names[FORMS] = {
    "cublasSgemm_v2", "cublasHgemm", "cublasGemmEx", "cublasGemmEx-half-scalars",
    "cublasGemmStridedBatchedEx", "cublasGemmEx-after-setters",
};

typedef void *P;
typedef long long L;
typedef int Gemm(P, int, int, int, int, int, P, P, int, P, int, P, P, int);
typedef int GemmEx(P, int, int, int, int, int, P, P, int, int, P, int, int, P, P, int, int, int, int);
typedef int StridedEx(P, int, int, int, int, int, P, P, int, int, L, P, int, int, L, P,
                      P, int, int, L, int, int, int);
typedef int RocGemmEx(P, int, int, int, int, int, P, P, int, int, P, int, int, P, P, int, int,
                      P, int, int, int, int, int, int);
typedef int RocStridedEx(P, int, int, int, int, int, P, P, int, int, L, P, int, int, L, P,
                         P, int, int, L, P, int, int, L, int, int, int, int, int);

static const struct {
    const char *label, *create, *set_stream, *set_workspace, *sgemm, *hgemm, *ex, *strided_ex;
    int none, f16, compute_f16, compute_f32, algorithm;
} apis[LIBRARIES] = {
    {"direct", "rocblas_create_handle", "rocblas_set_stream", "rocblas_set_workspace",
     "rocblas_sgemm", "rocblas_hgemm", "rocblas_gemm_ex", "rocblas_gemm_strided_batched_ex",
     111, 150, 150, 151, 0},
    {"overlay", "cublasCreate_v2", "cublasSetStream_v2", "cublasSetWorkspace_v2",
     "cublasSgemm_v2", "cublasHgemm", "cublasGemmEx", "cublasGemmStridedBatchedEx",
     0, 2, 64, 68, -1},
    {"hipblas", "hipblasCreate", "hipblasSetStream", "hipblasSetWorkspace",
     "hipblasSgemm", "hipblasHgemm", "hipblasGemmEx", "hipblasGemmStridedBatchedEx",
     111, 2, 0, 2, 160},
};

// These stand in front of glibc's, for every library in the process.
static volatile L allocations;
P __libc_malloc(size_t), __libc_calloc(size_t, size_t), __libc_realloc(P, size_t);
P __libc_memalign(size_t, size_t);
P malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
P calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
P realloc(P old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }
int posix_memalign(P *result, size_t alignment, size_t bytes) {
    allocations++;
    return (*result = __libc_memalign(alignment, bytes)) ? 0 : 12;
}

static void fail(const char *what, const char *why) {
    fprintf(stderr, "error: %s: %s\n", what, why);
    exit(1);
}

static P find(P library, const char *name) {
    P address = dlsym(library, name);
    if (!address) fail(name, dlerror());
    return address;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

#define REPEAT(call) for (int i = 0; i < CALLS; i++) status |= (call)
// As PyTorch does before every GEMM.
#define SETTERS() (set_stream(h, 0) | set_workspace(h, workspace, sizeof workspace))

static double round_of(int l, int form, P library, P h) {
    static float single = 1, x[1];
    static unsigned short half = 0x3c00;
    static char workspace[4096] __attribute__((aligned(256)));
    int (*set_stream)(P, P) = find(library, apis[l].set_stream);
    int (*set_workspace)(P, P, size_t) = find(library, apis[l].set_workspace);
    P f = find(library, form == SGEMM        ? apis[l].sgemm
                        : form == HGEMM      ? apis[l].hgemm
                        : form == STRIDED_EX ? apis[l].strided_ex
                                             : apis[l].ex);
    P one = form == HGEMM || form == HALF_SCALARS ? (P)&half : &single;
    int op = apis[l].none, t = apis[l].f16, algo = apis[l].algorithm, status = 0;
    int sum = form == HALF_SCALARS ? apis[l].compute_f16 : apis[l].compute_f32;
    const L s = N * N;
#define ROC_EX() ((RocGemmEx *)f)(h, op, op, N, N, N, one, x, t, N, x, t, N, one, x, t, N, \
                                  x, t, N, sum, algo, 0, 0)
#define EX() ((GemmEx *)f)(h, op, op, N, N, N, one, x, t, N, x, t, N, one, x, t, N, sum, algo)
    double start = now();
    if (form == SGEMM || form == HGEMM)
        REPEAT(((Gemm *)f)(h, op, op, N, N, N, one, x, N, x, N, one, x, N));
    else if (form == STRIDED_EX && l == DIRECT)
        REPEAT(((RocStridedEx *)f)(h, op, op, N, N, N, one, x, t, N, s, x, t, N, s, one,
                                   x, t, N, s, x, t, N, s, 8, sum, algo, 0, 0));
    else if (form == STRIDED_EX)
        REPEAT(((StridedEx *)f)(h, op, op, N, N, N, one, x, t, N, s, x, t, N, s, one,
                                x, t, N, s, 8, sum, algo));
    else if (form == AFTER_SETTERS && l == DIRECT) REPEAT(SETTERS() || ROC_EX());
    else if (form == AFTER_SETTERS) REPEAT(SETTERS() || EX());
    else if (l == DIRECT) REPEAT(ROC_EX());
    else REPEAT(EX());
    double each = (now() - start) / CALLS;
    if (status) fail(names[form], "it did not succeed");
    return each;
}

int main(int argc, char **argv) {
    int count = argc - 1, rounds = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : INT_MAX;
    if (count < 2 || count > LIBRARIES) fail("usage", "overhead LIBROCBLAS LIBCUBLAS [LIBHIPBLAS]");
    if (rounds < 1) fail("ROUNDS", "it must be a number of at least 1");
    P libraries[LIBRARIES], handles[LIBRARIES];
    for (int l = 0; l < count; l++) {
        // Every do-nothing library then counts in the first one's variables.
        int scope = l == DIRECT ? RTLD_GLOBAL : RTLD_LOCAL;
        if (!(libraries[l] = dlopen(argv[l + 1], RTLD_LAZY | scope))) fail(argv[l + 1], dlerror());
        int (*create)(P *) = find(libraries[l], apis[l].create);
        if (create(&handles[l])) fail(apis[l].create, "it did not succeed");
    }
    L *on_rocblas = find(libraries[DIRECT], "nothing_rocblas_calls");
    L *on_hipblaslt = find(libraries[DIRECT], "nothing_hipblaslt_calls");
    struct {
        double least[LIBRARIES];
        // Those of the first round, in which the overlay meets the problem, and of all later ones.
        L allocated[2];
        const char *route;
    } results[FORMS] = {0};
    // Rounds are short and the least counts. Libraries and forms all take turns, so that each is
    // timed in the quietest moments of the whole run.
    double end = getenv("ROUNDS") ? INFINITY : now() + SECONDS * 1e9;
    for (int round = 0; round < rounds && now() < end; round++)
        for (int form = 0; form < FORMS; form++)
            for (int l = 0; l < count; l++) {
                *on_rocblas = *on_hipblaslt = allocations = 0;
                double each = round_of(l, form, libraries[l], handles[l]);
                if (*on_rocblas + *on_hipblaslt != CALLS) fail(names[form], "calls went astray");
                if (round == 0 || each < results[form].least[l]) results[form].least[l] = each;
                if (l != OVERLAY) continue;
                results[form].allocated[round > 0] += allocations;
                results[form].route = *on_hipblaslt ? "hipblaslt" : "rocblas";
            }
    for (int form = 0; form < FORMS; form++) {
        const double *least = results[form].least;
        const L *allocated = results[form].allocated;
        printf("{\"name\":\"%s\",\"gpus\":%s,\"route\":\"%s\"", names[form],
               getenv("NOTHING_GPUS"), results[form].route);
        printf(",\"first_allocations\":%lld,\"later_allocations\":%lld", allocated[0],
               allocated[1]);
        for (int l = 0; l < count; l++) printf(",\"%s_ns\":%.2f", apis[l].label, least[l]);
        if (count == LIBRARIES)
            printf(",\"ratio\":%.2f",
                   (least[OVERLAY] - least[DIRECT]) / (least[HIPBLAS] - least[DIRECT]));
        puts("}");
    }
}
