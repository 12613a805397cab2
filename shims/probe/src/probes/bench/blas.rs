//! A cuBLAS handle, and the route that a call took, as the overlay tells cuBLAS's loggers.

use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use shimforge_probe::library::{Library, by_mut};

use super::Call;

/// The bit of cuBLASLt's log mask for launches.
const LAUNCHES: i64 = 2;

static ROUTE: Mutex<Option<String>> = Mutex::new(None);

extern "C" fn hear(line: *const c_char) {
    // SAFETY: a logger's callback is given a C string.
    let line = unsafe { CStr::from_ptr(line) }.to_string_lossy();
    // `rocblas+own` is rocBLAS with our epilogue.
    let route = line.rsplit_once(") route=").and_then(|(_, it)| it.split(['+', '\n']).next());
    if let (Some(route), Ok(mut heard)) = (route.filter(|it| *it != "host"), ROUTE.lock()) {
        *heard = Some(route.into());
    }
}

extern "C" fn hear_lt(_level: i32, _function: *const c_char, line: *const c_char) {
    hear(line);
}

pub(super) struct Blas {
    pub blas: Library,
    pub lt: Library,
    pub handle: i64,
}

impl Blas {
    pub(super) fn open([blas, lt]: &[PathBuf; 2]) -> Result<Self> {
        let (blas, lt, mut handle) = (Library::open(blas)?, Library::open(lt)?, 0_i64);
        // SAFETY: `handle` has a handle's size.
        unsafe { blas.check("cublasCreate_v2", &[by_mut(&mut handle)], &[]) }?;
        Ok(Self { blas, lt, handle })
    }

    /// The loggers are on for this call alone, since they would slow the timed ones.
    pub(super) fn route_of(&self, call: &Call) -> Result<String> {
        self.listen(true)?;
        let outcome = call();
        self.listen(false)?;
        let route = ROUTE.lock().ok().and_then(|mut heard| heard.take());
        outcome.and(route.context("the library did not say which route it took"))
    }

    fn listen(&self, on: bool) -> Result<()> {
        let when_on = |value: i64| [if on { value } else { 0 }];
        let [hear, hear_lt] = [hear as *const (), hear_lt as *const ()]
            .map(|callback| when_on(callback.expose_provenance() as i64));
        // SAFETY: each callback is null, or has the prototype that its logger calls.
        unsafe {
            self.blas.check("cublasSetLoggerCallback", &hear, &[])?;
            self.lt.check("cublasLtLoggerSetCallback", &hear_lt, &[])?;
            self.lt.check("cublasLtLoggerSetMask", &when_on(LAUNCHES), &[])
        }
    }
}
