// A CUDA program. It loads the DLL that its argument names, as a plug-in, and then reports on the
// driver, on cuBLAS and on its variables. With LINKED, the runtime is in the program itself.
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static void show(const char *name) {
    char path[1024] = "";
    if (GetModuleHandleA(name)) GetModuleFileNameA(GetModuleHandleA(name), path, sizeof path);
    printf("%s=[%s]\n", name, path);
}

int main(int count, char **words) {
    char path[1024];
    if (count > 1 && GetFullPathNameA(words[1], sizeof path, path, 0) &&
        !LoadLibraryExA(path, 0, LOAD_WITH_ALTERED_SEARCH_PATH))
        return 3;
#ifdef LINKED
    int version = LoadLibraryExA("nvcuda.dll", 0, LOAD_LIBRARY_SEARCH_SYSTEM32) != 0;
    HMODULE blas = LoadLibraryA("cublas64_12.dll");
#else
    // The names of the runtime and of cuBLAS are arguments, so that this program is no client.
    int version = 0;
    ((int (*)(int *))GetProcAddress(GetModuleHandleA(words[2]), "cudaDriverGetVersion"))(&version);
    HMODULE blas = LoadLibraryA(words[3]);
#endif
    printf("driver=[%s]\n", version ? "found" : "none");
    void *handle;
    int (*create)(void **) = (int (*)(void **))GetProcAddress(blas, "cublasCreate_v2");
    printf("create=[%d]\n", create ? create(&handle) : -1);
    show("amdhip64_7");
    const char *names[] = {"HIP_PATH", "HIP_VISIBLE_DEVICES", "ROCBLAS_TENSILE_LIBPATH", "ZLUDA_CC"};
    for (int i = 0; i < 4; i++) printf("%s=[%s]\n", names[i], getenv(names[i]) ?: "");
    return 0;
}
