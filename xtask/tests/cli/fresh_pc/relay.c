// Stands in for any Windows program. It sends its path, folder, arguments and variables to the test
// that listens on STAND_IN_PORT, and passes on the status and the output that come back.
#include <winsock2.h>
#include <windows.h>

static SOCKET test;

// In UTF-8, with its zero.
static void send_text(const wchar_t *value) {
    static char text[100000];
    send(test, text, WideCharToMultiByte(CP_UTF8, 0, value, -1, text, sizeof text, 0, 0), 0);
}

int wmain(int count, wchar_t **words) {
    WSADATA unused;
    WSAStartup(0x202, &unused);
    test = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, htons(atoi(getenv("STAND_IN_PORT")))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (connect(test, (struct sockaddr *)&address, sizeof address)) return 99;

    wchar_t path[1024];
    GetModuleFileNameW(0, path, 1024);
    send_text(path);
    GetCurrentDirectoryW(1024, path);
    send_text(path);
    send_text(_itow(count - 1, path, 10));
    for (int i = 1; i < count; i++) send_text(words[i]);
    for (wchar_t *entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1) send_text(entry);
    shutdown(test, SD_SEND);

    DWORD status = 99, written;
    recv(test, (char *)&status, 4, MSG_WAITALL);
    HANDLE output = GetStdHandle(status ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE);
    char bytes[4096];
    for (int got; (got = recv(test, bytes, sizeof bytes, 0)) > 0;) WriteFile(output, bytes, got, &written, 0);
    return status;
}
