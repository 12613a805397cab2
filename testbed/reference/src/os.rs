//! The little that the device needs from the operating system.

use std::path::PathBuf;

pub(crate) use system::{caller, library_at, reserve_addresses};

/// The folder that holds this library.
pub(crate) fn own_folder() -> Option<PathBuf> {
    static ANCHOR: u8 = 0;
    Some(library_at((&raw const ANCHOR).addr() as u64)?.parent()?.to_owned())
}

/// Has the C runtime call `handler` when the process exits or this library is unloaded.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    atexit(handler);
}

#[cfg(unix)]
mod system {
    use std::ffi::{CStr, OsStr, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    /// Takes addresses that fault on any host access, and never gives them back.
    pub(crate) fn reserve_addresses(len: usize) -> Option<u64> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| start.addr() as u64)
    }

    pub(crate) fn library_at(address: u64) -> Option<PathBuf> {
        // SAFETY: `Dl_info` is plain pointers, and on success its name is a C string that lives
        // as long as the library does.
        let name = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const c_void, &mut info) != 0)
                .then(|| CStr::from_ptr(info.dli_fname))?
        };
        std::fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
    }

    /// The library or program whose call into this library is in progress.
    pub(crate) fn caller() -> Option<PathBuf> {
        let mut frames = [std::ptr::null_mut(); 32];
        // SAFETY: the capacity is that of `frames`.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
        let mut libraries = frames[..count as usize].iter().map(|at| library_at(at.addr() as u64));
        let own = libraries.next()?;
        libraries.find(|library| *library != own)?
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;
    use std::path::PathBuf;

    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
        GetModuleFileNameW, GetModuleHandleExW,
    };
    use windows_sys::Win32::System::Memory::{MEM_RESERVE, PAGE_NOACCESS, VirtualAlloc};
    use windows_sys::Win32::System::SystemServices::MEM_TOP_DOWN;

    /// Takes addresses that fault on any host access, and never gives them back.
    pub(crate) fn reserve_addresses(len: usize) -> Option<u64> {
        // SAFETY: a reservation at an address of the system's choice disturbs nothing.
        let start = unsafe {
            VirtualAlloc(std::ptr::null_mut(), len, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS)
        };
        (!start.is_null()).then(|| start.addr() as u64)
    }

    pub(crate) fn library_at(address: u64) -> Option<PathBuf> {
        const FROM_ADDRESS_UNCOUNTED: u32 =
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
        let mut module = std::ptr::null_mut();
        let mut name = vec![0; 32_768];
        // SAFETY: both outputs are live, and the capacity is that of `name`.
        let len = unsafe {
            (GetModuleHandleExW(FROM_ADDRESS_UNCOUNTED, address as *const u16, &mut module) != 0)
                .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32))?
        };
        Some(OsString::from_wide(&name[..len as usize]).into())
    }

    /// The caller is needed only to recognise AMD's libraries, whose Windows builds have not been
    /// run on this device.
    pub(crate) fn caller() -> Option<PathBuf> {
        None
    }
}
