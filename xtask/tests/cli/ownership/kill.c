/* Preloaded, this sends the process SIGKILL just before its Nth change to a folder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

static long left;

__attribute__((constructor)) static void start(void) {
    left = atol(getenv("KILL_AT"));
    unsetenv("LD_PRELOAD");
}

#define COUNT(name, parameters, arguments)                                 \
    int name parameters {                                                  \
        if (__atomic_sub_fetch(&left, 1, __ATOMIC_SEQ_CST) == 0)           \
            raise(SIGKILL);                                                \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #name))arguments;      \
    }

COUNT(rename, (const char *from, const char *to), (from, to))
COUNT(linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
COUNT(unlink, (const char *path), (path))
COUNT(unlinkat, (int folder, const char *path, int flags), (folder, path, flags))
COUNT(rmdir, (const char *path), (path))
COUNT(fsync, (int file), (file))
