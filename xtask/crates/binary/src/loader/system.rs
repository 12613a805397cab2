//! The DLLs that come with Windows. They are assumed to be present and complete, so that a load can
//! be explained on a host without Windows.

/// KnownDLLs and what they import: the loader takes these from System32 without a search.
const KNOWN: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 combase comdlg32 crypt32 gdi32 \
    gdiplus imagehlp imm32 kernel32 kernelbase msctf msvcp_win msvcrt normaliz nsi ntdll ole32 \
    oleaut32 psapi rpcrt4 sechost setupapi shcore shell32 shlwapi ucrtbase user32 win32u wintrust \
    wldap32 ws2_32";

/// Also in System32 on Windows 10 and 11, but a copy beside the program wins.
const INBOX: &str = "authz avicap32 avifil32 avrt bluetoothapis cabinet comctl32 credui cryptbase \
    cryptsp cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d9 d3dcompiler_47 dbgcore dbgeng dbghelp \
    dcomp ddraw devobj dhcpcsvc dinput8 directml dnsapi dsound dwmapi dwrite dxcore dxgi dxva2 evr \
    glu32 hid httpapi icu icuin icuuc iphlpapi ktmw32 mf mfplat mfreadwrite mmdevapi mpr msacm32 \
    mscms mscoree msi msimg32 msvfw32 mswsock ncrypt netapi32 ntmarta odbc32 oleacc oledlg \
    opengl32 pdh powrprof propsys rstrtmgr secur32 sspicli synchronization tdh uiautomationcore \
    urlmon userenv usp10 uxtheme version wer wevtapi windowscodecs winhttp wininet winmm winscard \
    winspool winusb wlanapi wsock32 wtsapi32 xinput1_4 xinput9_1_0 xmllite";

/// Microsoft's C++ runtime is not part of Windows, though most machines have it.
const VISUAL_CPP: [&str; 6] = ["vcruntime1", "msvcp1", "msvcr1", "vcomp1", "concrt1", "mfc1"];

/// Whether this is a KnownDLL or an API set. Like the functions below, it takes a lower-case file
/// name.
pub fn is_known(name: &str) -> bool {
    name.starts_with("api-ms-") || name.starts_with("ext-ms-") || listed(KNOWN, name)
}

pub(crate) fn is_inbox(name: &str) -> bool {
    listed(INBOX, name)
}

pub fn is_visual_cpp(name: &str) -> bool {
    // Debug builds, such as `msvcp140d.dll`, come only with Visual Studio.
    VISUAL_CPP.iter().any(|start| name.starts_with(start)) && !name.ends_with("d.dll")
}

/// `python311.dll` and the like, which are in the process before any extension loads.
pub fn is_python(name: &str) -> bool {
    let version = name.strip_prefix("python3").and_then(|rest| rest.strip_suffix(".dll"));
    version.is_some_and(|version| version.trim_end_matches('t').bytes().all(|c| c.is_ascii_digit()))
}

fn listed(list: &str, name: &str) -> bool {
    let stem = name.strip_suffix(".dll").or(name.strip_suffix(".drv"));
    list.split_whitespace().any(|entry| Some(entry) == stem)
}
