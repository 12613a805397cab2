// Makes the calls in calls.inc, and prints for each its status and what reached the stand-in.
typedef unsigned long long word;
typedef int function(void *handle, ...);
struct call {
    const char *name;
    word arguments[23];
};

int printf(const char *format, ...);
void exit(int status);
char *getenv(const char *name);
void *LoadLibraryExA(const char *name, void *unused, unsigned flags);
function *GetProcAddress(void *module, const char *name);

#ifdef BY_PATH
#define ADDRESS(name) 0
#else
#define ADDRESS(name) name
#define CALL(name, ...) function name;
#include "calls.inc"
#undef CALL
#endif

#define CALL(name, ...) {ADDRESS(name), {#name, {__VA_ARGS__}}},
static const struct {
    function *address;
    struct call call;
} CALLS[] = {
#include "calls.inc"
};

// What the C runtime would provide for delay imports.
extern char __ImageBase[];
function *__delayLoadHelper2(const unsigned *descriptor, function **slot) {
    const word *names = (const word *)(__ImageBase + descriptor[4]);
    word name = names[slot - (function **)(__ImageBase + descriptor[3])];
    void *module = LoadLibraryExA(__ImageBase + descriptor[1], 0, 0);
    return *slot = GetProcAddress(module, __ImageBase + name + 2);
}

void start(void) {
    for (unsigned index = 0; index < sizeof CALLS / sizeof *CALLS; index++) {
        function *address = CALLS[index].address;
#ifdef BY_PATH
        // As Python loads a library: its own folder and System32 are searched, and PATH is not.
        void *module = LoadLibraryExA(getenv("BY_PATH"), 0, 0x100 | 0x800);
        address = module ? GetProcAddress(module, CALLS[index].call.name) : 0;
        if (!address) exit(1);
#endif
        const word *a = CALLS[index].call.arguments;
        static struct call seen;
        seen.name = "nothing";
        int status = address(&seen, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                             a[10], a[11], a[12], a[13], a[14], a[15], a[16], a[17], a[18], a[19],
                             a[20], a[21], a[22]);
        printf("%s %d", seen.name, status);
        for (int at = 0; at < 23; at++) printf(" %I64u", seen.arguments[at]);
        printf("\n");
    }
    exit(0);
}
