// The library that shim.toml declares, in the version given by -DMAJOR. It uses no C runtime.

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
int _fltused;
#else
#define EXPORT
#endif

typedef struct __attribute__((aligned(8))) { float x, y; } float2;
typedef struct __attribute__((aligned(16))) { double x, y; } double2;
typedef struct { int words[5]; } options_t;

// All of the cases' buffers are on the host, so this is all that the probe needs of a runtime.
EXPORT int hipDeviceSynchronize(void) { return 0; }

EXPORT int demoGetProperty(int property, int *value) {
    *value = property == 0 ? MAJOR : 0;
    return 0;
}

// 33 arguments, so that every type is passed on the stack as well as in registers.
EXPORT int demoEcho(
    float a0, int a1, double a2, long long a3,
    double2 a4, signed char a5, float2 a6, unsigned a7,
    float a8, int a9, double a10, long long a11,
    double2 a12, signed char a13, float2 a14, unsigned a15,
    float a16, int a17, double a18, long long a19,
    double2 a20, signed char a21, float2 a22, unsigned a23,
    float a24, int a25, double a26, long long a27,
    double2 a28, signed char a29, float2 a30, unsigned a31,
    double *out) {
    double all[] = {
        a0, a1, a2, a3, a4.x, a4.y, a5, a6.x, a6.y, a7,
        a8, a9, a10, a11, a12.x, a12.y, a13, a14.x, a14.y, a15,
        a16, a17, a18, a19, a20.x, a20.y, a21, a22.x, a22.y, a23,
        a24, a25, a26, a27, a28.x, a28.y, a29, a30.x, a30.y, a31,
    };
    for (unsigned i = 0; i < sizeof all / sizeof *all; i++) out[i] = all[i];
    return 0;
}

EXPORT double2 demoWiden(int shift, float2 z) { return (double2){z.x + shift, z.y}; }
EXPORT float2 demoNarrow(double2 z, float scale) { return (float2){z.x * scale, z.y}; }
EXPORT const char *demoName(void) { return "demo"; }
EXPORT int demoReturn(int status) { return status; }
EXPORT int demoConfigure(options_t options) { return options.words[0]; }

EXPORT int demoStore(double *to, double value) {
    *to = value;
    return 0;
}

// Its prototype differs between the versions, and no header declares it.
#if MAJOR == 1
EXPORT float demoHalf(float value) { return value / 2; }
#else
EXPORT double demoHalf(double value) { return value / 2; }
#endif
