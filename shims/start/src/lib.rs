//! `shimforge-start.dll`, which applies the [start record](shimforge_rocm::installed) when it
//! loads.
//!
//! CUDA's runtime looks for the driver in System32 alone, unless the process already has one. So
//! `install` adds this DLL to the imports of whatever holds that runtime.

#![cfg(windows)]

use std::ffi::c_void;
use std::io::Write;

const PROCESS_ATTACH: u32 = 1;

/// The export that is imported, as ordinal 1. Nothing calls it.
#[unsafe(no_mangle)]
extern "C" fn shimforge_start() {}

/// It never fails the load, so that an application with a CPU path still starts. The libraries that
/// it loads under the loader's lock do nothing when they are loaded.
#[unsafe(no_mangle)]
extern "system" fn DllMain(_module: *mut c_void, reason: u32, _reserved: *mut c_void) -> i32 {
    if reason == PROCESS_ATTACH {
        for why in std::panic::catch_unwind(shimforge_rocm::installed::start).unwrap_or_default() {
            let _ = writeln!(std::io::stderr(), "shimforge: {why}; run `shimforge install` again");
        }
    }
    1
}
