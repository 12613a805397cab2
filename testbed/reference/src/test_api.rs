//! The two exports that AMD's libraries lack: tests call them to read counters and inject faults.

use std::ffi::c_char;

use crate::controls::Faults;
use crate::host::Ptr;
use crate::{hipblaslt, rocblas, runtime};

/// The value of a counter since the process began, or -1 if there is none of that name.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn shimforge_reference_count(name: *const c_char) -> i64 {
    // SAFETY: promised by the caller.
    let name = unsafe { Ptr::new(name) }.read_text().unwrap_or_default();
    let rt = &mut *runtime::lock();
    let counters = &rt.controls.counters;
    let count: u64 = match name.as_str() {
        "synchronizations" => counters.synchronizations,
        "allocations" => counters.allocations,
        "captured-allocations" => counters.captured_allocations,
        "live-allocations" => rt.memory.live_allocations(),
        "live-handles" => (rocblas::handles(rt).len() + hipblaslt::live_objects(rt)) as u64,
        "pending" => rt.pending_work(),
        other => match other.strip_prefix("calls:") {
            Some(prefix) => counters.calls(prefix),
            None => return -1,
        },
    };
    count as i64
}

/// Replaces the faults in force with a list in the form of `SHIMFORGE_REFERENCE_FAULT`.
/// Returns 0, or -1 and changes nothing if the list is not understood.
///
/// # Safety
/// `list` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn shimforge_reference_inject(list: *const c_char) -> i32 {
    // SAFETY: promised by the caller.
    let list = unsafe { Ptr::new(list) }.read_text().unwrap_or_default();
    let Some(faults) = Faults::parse(&list) else { return -1 };
    runtime::lock().controls.faults = faults;
    0
}
