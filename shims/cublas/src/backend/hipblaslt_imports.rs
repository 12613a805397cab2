//! Keeps hipBLASLt from ending the process as it makes or destroys a handle.
//!
//! It allocates, clears and frees a handle's memory with `hipMalloc`, `hipMemset` and `hipFree`,
//! and calls `exit(1)` if one fails. `hipMemset` fails while any thread captures a graph, and HIP
//! has no harmless way to ask whether one does. So hipBLASLt's imports of the three are redirected
//! here. Outside [`guarded`] the calls go on to HIP, or to another library of ours that did the
//! same.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use shimforge_rocm::function;
use shimforge_rocm::hip::*;
use shimforge_rocm::module::{Module, own_folder};

use crate::status::Result;
use shimforge_common::hip::{self, capture, memory};
use shimforge_common::pointer::{DevicePtr, RawPtr};
use shimforge_common::report;

thread_local! {
    /// The first failure that hipBLASLt was not told of, while this thread is in [`guarded`].
    static OUTCOME: Cell<Option<Result<()>>> = const { Cell::new(None) };
    static ALLOCATED: Cell<DevicePtr> = const { Cell::new(DevicePtr::NULL) };
}

/// Where each import led before.
static ALLOCATE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static CLEAR: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static RELEASE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Runs a call of hipBLASLt, and gives the last memory that it allocated, or null. It fails if the
/// call does, or if HIP failed it.
pub(super) fn guarded(call: impl FnOnce() -> Result<()>) -> Result<DevicePtr> {
    static REDIRECTED: Once = Once::new();
    REDIRECTED.call_once(redirect);
    let _relaxed = capture::relax();
    OUTCOME.set(Some(Ok(())));
    ALLOCATED.set(DevicePtr::NULL);
    let own = call();
    OUTCOME.take().unwrap_or(Ok(())).and(own).map(|()| ALLOCATED.get())
}

fn redirect() {
    // This keeps our code loaded for as long as hipBLASLt can call it.
    own_folder();
    let create = function!(Hipblaslt, hipblaslt::hipblasLtCreate).ok();
    let Some(library) = create.and_then(|create| Module::containing(create as usize)) else {
        return;
    };
    let replacements = [
        (c"hipMalloc", allocate as hipMalloc as *mut c_void, &ALLOCATE),
        (c"hipMemset", clear as hipMemset as *mut c_void, &CLEAR),
        (c"hipFree", release as hipFree as *mut c_void, &RELEASE),
    ];
    for (name, replacement, previous) in replacements {
        // SAFETY: each replacement has the function's prototype, and does its work.
        if !unsafe { library.redirect(name, replacement, previous) } {
            report::note(&format!("hipBLASLt has no import of {name:?} to guard"));
        }
    }
}

/// Outside [`guarded`], `None`. Within it, does `work` unless something has failed, and succeeds.
fn absorb(work: impl FnOnce() -> Result<()>) -> Option<hipError_t> {
    OUTCOME.set(Some(OUTCOME.get()?.and_then(|()| work())));
    Some(hipSuccess)
}

macro_rules! passed_on {
    ($previous:ident, $name:ident($($argument:expr),*)) => {
        std::mem::transmute::<*mut c_void, Option<$name>>($previous.load(Ordering::Acquire))
            .or_else(|| function!(Hip, hip::$name).ok())
            .map_or(hipErrorNotSupported, |next| next($($argument),*))
    };
}

unsafe extern "C" fn allocate(out: *mut *mut c_void, bytes: usize) -> hipError_t {
    let mut address = DevicePtr::NULL;
    let absorbed = absorb(|| memory::allocate(bytes).map(|allocated| address = allocated));
    ALLOCATED.set(address);
    // SAFETY: hipBLASLt calls this as it would `hipMalloc`.
    unsafe {
        absorbed
            .inspect(|_| out.write(address.raw()))
            .unwrap_or_else(|| passed_on!(ALLOCATE, hipMalloc(out, bytes)))
    }
}

/// On a stream of its own, which no capture involves.
unsafe extern "C" fn clear(start: *mut c_void, value: i32, bytes: usize) -> hipError_t {
    let absorbed = absorb(|| {
        let owned = hip::OwnedStream::new()?;
        // SAFETY: hipBLASLt passes device memory, and the stream is used only in this block.
        let (start, stream) =
            unsafe { (RawPtr(start.expose_provenance()).assume_device(), owned.get()) };
        // SAFETY: hipBLASLt calls this as it would `hipMemset`.
        unsafe { hip::fill(start, value, bytes, stream) }?;
        hip::synchronise(stream)
    });
    // SAFETY: hipBLASLt calls this as it would `hipMemset`.
    absorbed.unwrap_or_else(|| unsafe { passed_on!(CLEAR, hipMemset(start, value, bytes)) })
}

unsafe extern "C" fn release(start: *mut c_void) -> hipError_t {
    // SAFETY: hipBLASLt passes device memory.
    let address = unsafe { RawPtr(start.expose_provenance()).assume_device() };
    // SAFETY: hipBLASLt frees its own allocation.
    let absorbed = absorb(|| unsafe { memory::free(address) });
    // SAFETY: hipBLASLt calls this as it would `hipFree`.
    absorbed.unwrap_or_else(|| unsafe { passed_on!(RELEASE, hipFree(start)) })
}
