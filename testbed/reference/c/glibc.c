// Moves a starting process to the glibc in the folder that SHIMFORGE_GLIBC names.
//
// Debian's newest ROCm needs a newer glibc than most systems have, and a glibc works only with its
// own loader. Starting `ld.so PROGRAM` would leave out scripts and child processes, and would make
// /proc/self/exe name the loader. So this library goes into LD_AUDIT, which every process inherits,
// and which the system's loader opens before any library of the program. It maps the other loader
// as the kernel would, and jumps to it.
//
// No C library has been loaded at that point, and none may be.

#include <elf.h>
#include <stddef.h>
#include <sys/syscall.h>

enum { PAGE = 4096, MOST_SEGMENTS = 32, LONGEST_PATH = 4096 };
enum { PRIVATE = 0x2, FIXED = 0x10, ANONYMOUS = 0x20 };

static long call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static size_t length(const char *text) {
    size_t count = 0;
    while (text[count]) count++;
    return count;
}

// Returns the new end of the text.
static char *append(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

static long must(long result) {
    static const char message[] =
        "shimforge: cannot start the loader in SHIMFORGE_GLIBC; build the stack again\n";
    if (result < 0) {
        call(SYS_write, 2, (long)message, sizeof message - 1, 0, 0, 0);
        call(SYS_exit_group, 127, 0, 0, 0, 0, 0);
    }
    return result;
}

// `name` ends in '='.
static const char *variable(char **environment, const char *name) {
    for (; *environment; environment++) {
        size_t same = 0;
        while (name[same] && name[same] == (*environment)[same]) same++;
        if (!name[same]) return *environment + same;
    }
    return "";
}

static long page_start(long address) { return address & -PAGE; }
static long page_end(long address) { return page_start(address + PAGE - 1); }

static const Elf64_Ehdr *map(const char *path) {
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr segments[MOST_SEGMENTS];
    } head;
    long file = must(call(SYS_open, (long)path, 0, 0, 0, 0, 0)), size = 0;
    must(call(SYS_read, file, (long)&head, sizeof head, 0, 0, 0) - (long)sizeof head);
    must(head.file.e_phoff == sizeof head.file && head.file.e_phnum <= MOST_SEGMENTS ? 0 : -1);
    const Elf64_Phdr *segments = head.segments, *end = segments + head.file.e_phnum;
    for (const Elf64_Phdr *s = segments; s < end; s++) {
        if (s->p_type == PT_LOAD) size = s->p_vaddr + s->p_memsz;
    }
    // Reserve the whole range as writable zeros. What no segment then covers stays that way.
    long base = must(call(SYS_mmap, 0, page_end(size), 3, PRIVATE | ANONYMOUS, -1, 0));
    for (const Elf64_Phdr *s = segments; s < end; s++) {
        if (s->p_type != PT_LOAD) continue;
        long access = 1 | (s->p_flags & PF_W ? 2 : 0) | (s->p_flags & PF_X ? 4 : 0);
        long start = page_start(base + s->p_vaddr), stored = base + s->p_vaddr + s->p_filesz;
        long offset = page_start(s->p_offset);
        must(call(SYS_mmap, start, stored - start, access, PRIVATE | FIXED, file, offset));
        while (s->p_memsz > s->p_filesz && stored % PAGE) *(volatile char *)stored++ = 0;
    }
    call(SYS_close, file, 0, 0, 0, 0, 0);
    return (const Elf64_Ehdr *)base;
}

__attribute__((constructor)) static void start(int count, char **arguments, char **environment) {
    char **after = environment;
    while (*after++) {}
    Elf64_auxv_t *auxiliary = (Elf64_auxv_t *)after, *last = auxiliary;
    for (; last->a_type != AT_NULL; last++) {
        // If the loader was itself started as the program, as it is after the jump below, then it
        // has been chosen already.
        if (last->a_type == AT_BASE && last->a_un.a_val == 0) return;
    }
    const char *glibc = variable(environment, "SHIMFORGE_GLIBC=");
    const char *others = variable(environment, "LD_LIBRARY_PATH=");
    if (!*glibc || count == 0) return;

    // These arrays outlive the jump, as the new stack grows below them.
    char loader[length(glibc) + 32], search[length(glibc) + length(others) + 2];
    char program[LONGEST_PATH + 1];
    append(append(loader, glibc), "/ld-linux-x86-64.so.2");
    append(append(append(search, glibc), *others ? ":" : ""), others);
    long link = (long)"/proc/self/exe";
    program[must(call(SYS_readlink, link, (long)program, LONGEST_PATH, 0, 0, 0))] = 0;

    const Elf64_Ehdr *image = map(loader);
    long entry = (long)image + image->e_entry;
    for (Elf64_auxv_t *item = auxiliary; item < last; item++) {
        if (item->a_type == AT_PHDR) item->a_un.a_val = (long)image + image->e_phoff;
        if (item->a_type == AT_PHNUM) item->a_un.a_val = image->e_phnum;
        if (item->a_type == AT_ENTRY) item->a_un.a_val = entry;
        if (item->a_type == AT_BASE) item->a_un.a_val = 0;
    }

    // What the kernel leaves on a new stack: the count, the arguments, the environment and the
    // auxiliary vector.
    const char *first[] = {loader, "--argv0", arguments[0], "--library-path", search, program};
    size_t added = sizeof first / sizeof *first, rest = (char **)(last + 1) - environment;
    _Alignas(16) const char *stack[1 + added + count + rest], **next = stack;
    *next++ = (const char *)(added + count - 1);
    for (size_t index = 0; index < added; index++) *next++ = first[index];
    for (int index = 1; index <= count; index++) *next++ = arguments[index];
    for (size_t index = 0; index < rest; index++) *next++ = environment[index];
    __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(stack), "r"(entry), "d"(0) : "memory");
}

// Zero asks the loader to drop this library.
unsigned la_version(unsigned version) {
    (void)version;
    return 0;
}
