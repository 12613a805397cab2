//! How a call or queued work fails, and how the device says why.

use std::io::Write;

use shimforge_rocm::hip::{hipError_t, hipErrorIllegalAddress};

/// Writes one line to stderr. Unlike `eprintln!`, it survives a closed pipe.
macro_rules! report {
    ($($format:tt)*) => { $crate::error::write_line(&format!($($format)*)) };
}

pub(crate) fn write_line(text: &str) {
    let _ = std::io::stderr().write_all(format!("reference device: {text}\n").as_bytes());
}

pub(crate) type HipResult<T = ()> = Result<T, hipError_t>;

/// Why queued work could not finish.
pub(crate) struct Fault {
    pub error: hipError_t,
    pub reason: String,
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self { error: hipErrorIllegalAddress, reason }
    }
}

/// Fails with `status` unless `condition` holds.
pub(crate) fn require<S>(condition: bool, status: S) -> Result<(), S> {
    if condition { Ok(()) } else { Err(status) }
}
