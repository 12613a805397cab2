//! The API of `cublas.h`, which has one hidden handle for each device and keeps the last status.

use std::ffi::c_char;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use shimforge_rocm::abi::Class;

use crate::api::{Cublas, Status};
use crate::cuda::*;
use crate::device::Device;
use crate::handle::State;
use crate::pointer::{DevicePtr, Out, Ptr, Text};
use crate::status::{Outcome, Result, Route, ensure_valid};
use shimforge_common::ffi::{catch, is_quiet, log_and_return};
use shimforge_common::hip::{self, memory};
use shimforge_common::report;
use shimforge_common::sync::lock;

static HANDLES: Mutex<Vec<(i32, Arc<State>)>> = Mutex::new(Vec::new());
static LAST_STATUS: AtomicI32 = AtomicI32::new(0);

/// The current device's handle, made on first use: calling `cublasInit` is optional.
pub fn handle() -> Result<Arc<State>> {
    let (ordinal, mut handles) = (Device::current()?.ordinal, lock(&HANDLES));
    if let Some((_, handle)) = handles.iter().find(|(device, _)| *device == ordinal) {
        return Ok(handle.clone());
    }
    let handle = Arc::new(State::new()?);
    handles.push((ordinal, handle.clone()));
    Ok(handle)
}

pub fn shut_down() -> Outcome {
    if !lock(&HANDLES).is_empty() {
        let ordinal = Device::current()?.ordinal;
        lock(&HANDLES).retain(|(device, _)| *device != ordinal);
    }
    Ok(Route::Host)
}

/// Runs a routine, and keeps its status for [`take_status`].
pub fn call(name: &'static str, routine: &mut dyn FnMut(&State) -> Outcome) {
    let outcome = catch(|| routine(&*handle()?));
    let status = if is_quiet(&outcome) {
        CUBLAS_STATUS_SUCCESS
    } else {
        log_and_return::<Cublas>(name, outcome.map(Route::name), &[])
    };
    LAST_STATUS.store(status.0, Ordering::Relaxed);
}

pub fn take_status() -> Status {
    cublasStatus_t(LAST_STATUS.swap(CUBLAS_STATUS_SUCCESS.0, Ordering::Relaxed))
}

pub fn allocate(n: i32, element: i32, address: Out<DevicePtr>) -> Outcome {
    ensure_valid(n > 0 && element > 0 && !address.is_null(), "there is nothing to allocate")?;
    hip::ensure_runtime()?;
    address.write(memory::allocate(n as usize * element as usize)?).map(|()| Route::Hip)
}

/// # Safety
/// The application owns the allocation, and has finished with it.
pub unsafe fn free(address: DevicePtr) -> Outcome {
    hip::ensure_runtime()?;
    // SAFETY: the caller promised it.
    unsafe { memory::free(address) }.map(|()| Route::Hip)
}

/// BLAS's report of a bad argument.
pub fn xerbla(routine: Text, position: i32) -> Outcome {
    let routine = routine.read().unwrap_or_default();
    report::warn(&format!("argument {position} of {} has an illegal value", routine.trim()));
    Ok(Route::Host)
}

/// A legacy argument, as the routines of the newer API take it.
pub trait Modern<T> {
    /// # Safety
    /// The result may point at `self`, which must outlive its use.
    unsafe fn modern(&mut self) -> T;
}

impl Modern<i64> for i32 {
    unsafe fn modern(&mut self) -> i64 {
        (*self).into()
    }
}

impl Modern<Ptr> for Ptr {
    unsafe fn modern(&mut self) -> Ptr {
        *self
    }
}

/// A scalar that is passed or returned by value, where the newer API has a pointer.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Value<T>(T);

impl<T: Class> Class for Value<T> {
    const CODE: u64 = T::CODE;
}

impl<T> Modern<Ptr> for Value<T> {
    unsafe fn modern(&mut self) -> Ptr {
        // SAFETY: the caller keeps the value alive, and it has the type of the routine's scalar.
        unsafe { Ptr::of_mut(self) }
    }
}

macro_rules! zeros {
    ($($ty:ty = $zero:expr;)*) => {$(
        impl Default for Value<$ty> {
            fn default() -> Self {
                Self($zero)
            }
        }
    )*};
}

zeros! {
    i32 = 0;
    f32 = 0.0;
    f64 = 0.0;
    float2 = float2 { x: 0.0, y: 0.0 };
    double2 = double2 { x: 0.0, y: 0.0 };
}

/// A mode given as a letter, in either case. An unknown one becomes a value that is refused.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Letter(c_char);

impl Class for Letter {
    const CODE: u64 = c_char::CODE;
}

macro_rules! letters {
    ($($mode:ident { $($letter:literal => $value:ident),* })*) => {$(
        impl Modern<$mode> for Letter {
            unsafe fn modern(&mut self) -> $mode {
                match (self.0 as u8).to_ascii_uppercase() {
                    $($letter => $value,)*
                    _ => $mode(-1),
                }
            }
        }
    )*};
}

letters! {
    cublasOperation_t { b'N' => CUBLAS_OP_N, b'T' => CUBLAS_OP_T, b'C' => CUBLAS_OP_C }
    cublasFillMode_t { b'L' => CUBLAS_FILL_MODE_LOWER, b'U' => CUBLAS_FILL_MODE_UPPER }
    cublasDiagType_t { b'N' => CUBLAS_DIAG_NON_UNIT, b'U' => CUBLAS_DIAG_UNIT }
    cublasSideMode_t { b'L' => CUBLAS_SIDE_LEFT, b'R' => CUBLAS_SIDE_RIGHT }
}
