#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "saxpy.hip"

static void check(hipError_t status) {
    if (status == hipSuccess) return;
    std::fprintf(stderr, "%s\n", hipGetErrorString(status));
    std::exit(1);
}

int main() {
    const unsigned n = 1000, block = 256;
    const size_t bytes = n * sizeof(float);
    std::vector<float> values(n);
    std::iota(values.begin(), values.end(), 0.0f);

    float *x, *y;
    check(hipMalloc(&x, bytes));
    check(hipMalloc(&y, bytes));
    check(hipMemcpy(x, values.data(), bytes, hipMemcpyHostToDevice));
    check(hipMemcpy(y, values.data(), bytes, hipMemcpyHostToDevice));
    saxpy<<<(n + block - 1) / block, block>>>(n, 2.0f, x, y);
    check(hipGetLastError());
    check(hipMemcpy(values.data(), y, bytes, hipMemcpyDeviceToHost));

    for (unsigned i = 0; i < n; i++) {
        if (values[i] == 3.0f * i) continue;
        std::fprintf(stderr, "y[%u] is %g, expected %u\n", i, values[i], 3 * i);
        return 1;
    }
    std::puts("saxpy is correct");
}
