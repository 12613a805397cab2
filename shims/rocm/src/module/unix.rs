use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

pub fn loaded(name: &str) -> *mut c_void {
    CString::new(name).map_or(ptr::null_mut(), |name| reopen(&name))
}

fn reopen(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string, and with RTLD_NOLOAD no library's code runs.
    unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
}

pub fn load(path: &Path) -> Result<NonNull<c_void>, String> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the name is a C string. The library's initialisers are ROCm's, which we must trust.
    let module = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    NonNull::new(module).ok_or_else(|| {
        // SAFETY: dlopen has just failed on this thread, so dlerror gives a C string.
        unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()
    })
}

pub fn containing(address: usize) -> *mut c_void {
    // SAFETY: `Dl_info` is four pointers, and dladdr only compares the address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut info) == 0 || info.dli_fname.is_null() {
            return ptr::null_mut();
        }
        reopen(CStr::from_ptr(info.dli_fname))
    }
}

pub fn symbol(module: NonNull<c_void>, name: &CStr) -> *mut c_void {
    // SAFETY: the module is loaded and the name is a C string.
    unsafe { libc::dlsym(module.as_ptr(), name.as_ptr()) }
}

/// The start of glibc's and musl's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
}

pub fn path(module: NonNull<c_void>) -> Option<PathBuf> {
    let mut map: *const LinkMap = ptr::null();
    // SAFETY: this request writes one pointer, to a record that lives as long as the module.
    let name = unsafe {
        if libc::dlinfo(module.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
            return None;
        }
        CStr::from_ptr((*map).name)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}
