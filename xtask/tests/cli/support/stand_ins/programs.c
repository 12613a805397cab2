// Stands in for ZLUDA's programs and for an application. Its file name says which it is.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

// The launcher adds these to the child's imports, from its own folder and by ordinal 1.
static const wchar_t *const injected[] = {
    L"nvcuda", L"nvapi64", L"nvml", L"cudnn64_8", L"cudnn64_9", L"cublas64_11", L"cublas64_12",
    L"cublas64_13", L"cublaslt64_11", L"cublaslt64_12", L"cublaslt64_13", L"cusparse64_10",
    L"cusparse64_11", L"cusparse64_12", L"cufft64_10", L"cufft64_11", L"cufft64_12"};
_Static_assert(sizeof injected / sizeof *injected == 17, "the list is whole");

// It names them in ANSI, and is silent when the child cannot start.
static int can_inject(const wchar_t *own_path) {
    for (const wchar_t *at = own_path; *at; at++)
        if (*at > 127) return 0;
    for (int i = 0; i < 17; i++) {
        wchar_t path[1100];
        wcscpy(path, own_path);
        wcscat(wcscpy(wcsrchr(path, '\\') + 1, injected[i]), L".dll");
        HMODULE library = LoadLibraryExW(path, 0, DONT_RESOLVE_DLL_REFERENCES);
        if (!library || !GetProcAddress(library, (const char *)1)) return 0;
    }
    return 1;
}

// Joins the arguments without quoting, ties the child's life to its own, passes the exit code on.
static int launcher(const wchar_t *own_path, int count, wchar_t **words) {
    static wchar_t line[32768];
    if (count < 3 || wcscmp(words[1], L"--")) return 2;
    if (!can_inject(own_path)) return 53;
    for (int i = 2; i < count; i++) wcscat(wcscat(line, i > 2 ? L" " : L""), words[i]);
    SetEnvironmentVariableW(L"STAND_IN_LAUNCHED", L"1");
    STARTUPINFOW startup = {sizeof startup};
    PROCESS_INFORMATION child;
    if (!CreateProcessW(0, line, 0, 0, TRUE, CREATE_SUSPENDED, 0, 0, &startup, &child)) return 1;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    HANDLE job = CreateJobObjectW(0, 0);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    DWORD code;
    GetExitCodeProcess(child.hProcess, &code);
    return code;
}

// Prints a line for each flag, last first, and exits 0 whatever it printed.
static int cuda_check(int count, wchar_t **words) {
    const wchar_t *failing = _wgetenv(L"STAND_IN_ERROR"), *silent = _wgetenv(L"STAND_IN_SILENT");
    for (int i = count - 1; i > 0; i--) {
        const wchar_t *name = words[i] + 2;
        if (silent && !wcscmp(name, silent)) continue;
        int fails = failing && !wcscmp(name, failing);
        printf("%-10ls: %s\n", name, fails ? "ERROR: Initialization(\"<&>\", 1)" : "OK (C:\\a b.dll)");
    }
    return 0;
}

static void show(const char *label, const wchar_t *value) {
    static char text[100000];
    WideCharToMultiByte(CP_UTF8, 0, value, -1, text, sizeof text, 0, 0);
    printf("%s=[%s]\n", label, text);
}

// Prints what it was given. `load DLL` and `python DLL` print the loader's error for each search
// order; `hold DLL` keeps a DLL loaded until its input ends; `scan DIR` keeps a folder
// open likewise; `exit N` sets the exit code.
static int application(int count, wchar_t **words) {
    const wchar_t *verb = count == 3 ? words[1] : L"";
    if (!wcscmp(verb, L"load") || !wcscmp(verb, L"python") || !wcscmp(verb, L"hold")) {
        DWORD python = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
        DWORD flags = verb[0] == 'p' ? python : LOAD_WITH_ALTERED_SEARCH_PATH;
        printf("%lu\n", LoadLibraryExW(words[2], 0, flags) ? 0 : GetLastError());
        fflush(stdout);
        while (verb[0] == 'h' && getchar() != EOF) {}
        return 0;
    }
    if (!wcscmp(verb, L"scan")) {
        CreateFileW(words[2], GENERIC_READ, FILE_SHARE_READ, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, 0);
        puts("open");
        fflush(stdout);
        while (getchar() != EOF) {}
        return 0;
    }
    for (int i = 1; i < count; i++) show("arg", words[i]);
    const char *names[] = {"HIP_PATH", "HIP_VISIBLE_DEVICES", "ROCBLAS_TENSILE_LIBPATH", "ZLUDA_CC",
                           "ZLUDA_SM", "STAND_IN_LAUNCHED"};
    for (int i = 0; i < 6; i++) printf("%s=[%s]\n", names[i], getenv(names[i]) ?: "");
    return wcscmp(verb, L"exit") ? 0 : _wtoi(words[2]);
}

int wmain(int count, wchar_t **words) {
    wchar_t path[1024];
    GetModuleFileNameW(0, path, 1024);
    const wchar_t *name = wcsrchr(path, '\\') + 1;
    if (!wcscmp(name, L"zluda.exe")) return launcher(path, count, words);
    if (!wcscmp(name, L"cuda_check.exe")) return cuda_check(count, words);
    if (wcscmp(name, L"zluda_precompile.exe")) return application(count, words);
    show("precompiled", words[count - 1]);
    return getenv("STAND_IN") != 0;
}
