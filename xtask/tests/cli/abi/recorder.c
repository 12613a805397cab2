// The body of every export of a stand-in DLL. It notes the call in the handle, and returns 0.
typedef unsigned long long word;
struct call {
    const char *name;
    word arguments[23];
};

// Each export stores its own name here, then jumps to `record`.
const char *called;

int record(struct call *handle, ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, handle);
    handle->name = called;
    for (int at = 0; at < 23; at++) handle->arguments[at] = __builtin_va_arg(rest, word);
    return 0;
}
