//! Errors in terms that fit any library, and the trait that turns them into one library's statuses.

use std::fmt;
use std::num::NonZeroI32;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There is no usable GPU, runtime or handle.
    NotInitialized,
    NoMemory,
    /// An argument is wrong.
    Invalid,
    /// The call is valid, and the shim cannot serve it. The user is told once.
    Unsupported,
    /// The code is for another GPU.
    ArchMismatch,
    /// A copy to or from the device failed.
    Mapping,
    ExecutionFailed,
    Internal,
    /// The number of a status that only this library has, such as one for a zero pivot.
    Specific(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub reason: &'static str,
    /// The status that AMD's library gave, if `reason` does not identify it.
    pub amd_status: Option<NonZeroI32>,
}

impl Error {
    pub const fn new(kind: ErrorKind, reason: &'static str) -> Self {
        Self { kind, reason, amd_status: None }
    }

    pub const fn invalid(reason: &'static str) -> Self {
        Self::new(ErrorKind::Invalid, reason)
    }

    pub const fn unsupported(reason: &'static str) -> Self {
        Self::new(ErrorKind::Unsupported, reason)
    }

    pub const fn uninitialised(reason: &'static str) -> Self {
        Self::new(ErrorKind::NotInitialized, reason)
    }

    pub const fn no_memory(reason: &'static str) -> Self {
        Self::new(ErrorKind::NoMemory, reason)
    }

    #[must_use]
    pub const fn with_amd_status(self, status: i32) -> Self {
        Self { amd_status: NonZeroI32::new(status), ..self }
    }
}

impl From<shimforge_kernels::Unsupported> for Error {
    fn from(refusal: shimforge_kernels::Unsupported) -> Self {
        Self::unsupported(refusal.0)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason)?;
        self.amd_status.map_or(Ok(()), |status| write!(f, " with status {status}"))
    }
}

/// [`ErrorKind::Invalid`] unless the condition holds.
#[inline(always)]
pub fn ensure_valid(condition: bool, reason: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::invalid(reason)) }
}

/// [`ErrorKind::Unsupported`] unless the condition holds.
#[inline(always)]
pub fn ensure_supported(condition: bool, reason: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::unsupported(reason)) }
}

/// What a successful call returns to its export: the name of the code that did the work, for the
/// log and the statistics.
pub trait RouteName: Copy {
    fn route_name(self) -> &'static str;
}

/// The route of a call that ran nothing on the device.
pub const HOST_ROUTE: &str = "host";

impl RouteName for () {
    #[inline]
    fn route_name(self) -> &'static str {
        HOST_ROUTE
    }
}

impl RouteName for &'static str {
    fn route_name(self) -> &'static str {
        self
    }
}

/// The statuses of one library. Major versions that number them differently each implement it.
pub trait Api {
    type Status: Copy;
    const SUCCESS: Self::Status;

    fn status(kind: ErrorKind) -> Self::Status;

    /// The name of the status's constant, for the log and the statistics.
    fn status_name(status: Self::Status) -> &'static str;

    /// For a library whose API can describe its last error. It must not panic.
    fn failed(_function: &'static str, _error: Error) {}

    /// For a library whose API has a logger of its own: reads that logger's environment variables,
    /// and calls [`set_logger_on`](crate::report::set_logger_on). It may be called repeatedly.
    fn init_logger() {}

    /// Passes a call to that logger. `text` has the arguments and the outcome.
    fn log(_function: &'static str, _outcome: Result<&'static str>, _text: &str) {}
}
