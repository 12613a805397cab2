//! Visual Studio's layout, with just enough of a C and C++ library for the real clang-cl and
//! lld-link to build small programs against.

use std::sync::LazyLock;

use shimforge_base::files;

use super::pc::Machine;
use crate::support::fixtures::LLVM;
use crate::support::{Sandbox, run_in};

pub(super) const ROOT: &str = "Program Files/VS";

const RUNTIME: &str = r#"
int main(void);
int mainCRTStartup(void) { return main(); }
int puts(const char *text) { return 0; }
void _CxxThrowException(void) {}
void __CxxFrameHandler3(void) {}
void __std_terminate(void) {}
void __security_check_cookie(void) {}
long long __security_cookie;
void *type_info __asm__("??_7type_info@@6B@");
"#;
/// As in `yvals_core.h`.
const STDEXCEPT: &str = r#"
#if __clang_major__ < OLDEST_CLANG && !defined(_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH)
#error STL1000: Unexpected compiler version, expected Clang OLDEST_CLANG or newer.
#endif
namespace std {
struct exception {};
struct runtime_error : exception { runtime_error(const char *) {} };
}
"#;
/// What CMake links every program to.
const SYSTEM_LIBRARIES: &str =
    "kernel32 user32 gdi32 winspool shell32 ole32 oleaut32 uuid comdlg32 advapi32";
const EMPTY_LIBRARY: &str = "!<arch>\n";

static LIBCMT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (sandbox, target) = (Sandbox::new(), "--target=x86_64-pc-windows-msvc");
    sandbox.write("crt.c", RUNTIME);
    run_in(&sandbox.path(""), &LLVM.clang, &[target, "-c", "crt.c", "-o", "crt.obj"]);
    run_in(&sandbox.path(""), &LLVM.lld_link, &["/lib", "crt.obj", "/out:crt.lib"]);
    sandbox.read("crt.lib")
});

/// Adds a toolset whose library refuses clang below `oldest_clang`, and makes it the default.
pub(super) fn add_toolset(machine: &Machine, version: &str, oldest_clang: u32) {
    let (root, write) = (machine.c(ROOT), |path, text: &[u8]| files::write(path, text).unwrap());
    let toolset = root.join("VC/Tools/MSVC").join(version);
    machine.put(&toolset.join("bin/HostX64/x64"), "cl link", version);
    let stdexcept = STDEXCEPT.replace("OLDEST_CLANG", &oldest_clang.to_string());
    let default = root.join("VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt");
    let own = [
        (toolset.join("include/stdexcept"), stdexcept.as_bytes()),
        (toolset.join("lib/x64/libcmt.lib"), &LIBCMT),
        (toolset.join("lib/x64/oldnames.lib"), EMPTY_LIBRARY.as_bytes()),
        (default, version.as_bytes()),
    ];
    own.iter().for_each(|(path, bytes)| write(path, bytes));
    machine.put(&machine.c("Program Files (x86)/Microsoft Visual Studio/Installer"), "vswhere", "");
}

pub(super) fn add_windows_sdk(machine: &Machine) {
    let write = |path: &str, text| files::write(&machine.c("Kits").join(path), text).unwrap();
    write("include/10.0.26100.0/ucrt/stdio.h", "int puts(const char *);\n");
    write("lib/10.0.26100.0/ucrt/x64/libucrt.lib", EMPTY_LIBRARY);
    for name in SYSTEM_LIBRARIES.split(' ') {
        write(&format!("lib/10.0.26100.0/um/x64/{name}.lib"), EMPTY_LIBRARY);
    }
    machine.put(&machine.c("Kits/bin/10.0.26100.0/x64"), "mt", "");
    let kits = r"C:\Kits\";
    machine.register(r"HKLM\SOFTWARE\Microsoft\Windows Kits\Installed Roots", "KitsRoot10", kits);
    let key = r"HKLM\SOFTWARE\Microsoft\Microsoft SDKs\Windows\v10.0";
    machine.register(key, "InstallationFolder", kits);
}
