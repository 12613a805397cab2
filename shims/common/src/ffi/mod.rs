//! The FFI edge. The macros in `macros.rs` turn a table into exports, and these are their helpers.
//!
//! Every export adds a row to the function table. Each that has parameters is compared with its
//! declaration in the bindings at compile time. Each that returns a status catches panics and reports
//! to the logs. The body of any other must not panic, since that would abort the application.

mod macros;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::report::{self, Parameters};
use crate::status::{Api, Error, ErrorKind, Result};

/// Turns a panic into an error.
#[inline(always)]
pub fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    const PANIC: Error = Error::new(ErrorKind::Internal, "the shim panicked");
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(PANIC))
}

/// Whether the call succeeded, and no log wants to know.
#[inline(always)]
pub fn is_quiet<R>(outcome: &Result<R>) -> bool {
    outcome.is_ok() && !report::is_on()
}

/// Reports a call, and gives its status. `outcome` is the name of the route, or the error.
#[cold]
#[inline(never)]
pub fn log_and_return<A: Api>(
    function: &'static str,
    outcome: Result<&'static str>,
    parameters: Parameters,
) -> A::Status {
    let status = outcome.map_or_else(|error| A::status(error.kind), |_| A::SUCCESS);
    if let Err(error) = outcome {
        A::failed(function, error);
    }
    let report = || report::call::<A>(function, outcome, status, parameters);
    catch_unwind(AssertUnwindSafe(report)).ok();
    status
}

/// For the prototype check: a parameter may stand for any declared type that is passed in the same
/// way. A [`Handle`](crate::handle::Handle) has a stricter function of this name.
#[doc(hidden)]
pub trait AnyDeclared {
    fn declared<C>() -> Option<C> {
        None
    }
}

impl<T> AnyDeclared for T {}
