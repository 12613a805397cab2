//! Reports each call to the log, the statistics, and the logger of the library's own API.

mod log;
#[allow(unsafe_code)]
pub mod statistics;

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicU8, Ordering};

pub use self::log::{append_to, note, warn};
use crate::status::{Api, ErrorKind, Result};

/// A call's parameters, by name.
pub type Parameters<'a> = &'a [(&'static str, &'a dyn Debug)];

/// The log or the statistics are on, or the environment has not been read yet.
const ENVIRONMENT: u8 = 1;
/// The library's own logger is on.
const LOGGER: u8 = 2;

/// The first call finds a bit set and reads the environment, so nothing has to run at load.
static LISTENERS: AtomicU8 = AtomicU8::new(ENVIRONMENT);

/// Whether successful calls must be reported too.
#[inline(always)]
pub fn is_on() -> bool {
    LISTENERS.load(Ordering::Relaxed) != 0
}

/// Says whether [`Api::log`] wants calls.
pub fn set_logger_on(on: bool) {
    match on {
        true => LISTENERS.fetch_or(LOGGER, Ordering::Relaxed),
        false => LISTENERS.fetch_and(!LOGGER, Ordering::Relaxed),
    };
}

/// `outcome` is the name of the route, or the error.
pub(crate) fn call<A: Api>(
    function: &'static str,
    outcome: Result<&'static str>,
    status: A::Status,
    parameters: Parameters,
) {
    let status = A::status_name(status);
    let refusal = outcome.err().filter(|error| error.kind == ErrorKind::Unsupported);
    if let Some(error) = refusal {
        warn(&format!("{function} is not supported: {error}"));
    }
    statistics::count(function, outcome.unwrap_or("none"), status);
    A::init_logger();
    if !log::is_verbose() && !statistics::is_on() {
        LISTENERS.fetch_and(!ENVIRONMENT, Ordering::Relaxed);
    }
    let has_logger = LISTENERS.load(Ordering::Relaxed) & LOGGER != 0;
    if !has_logger && !log::is_verbose() {
        return;
    }
    let mut text = String::from("(");
    for (index, (parameter, value)) in parameters.iter().enumerate() {
        write!(text, "{}{parameter}={value:?}", if index > 0 { ", " } else { "" }).ok();
    }
    match outcome {
        Ok(route) => write!(text, ") route={route}"),
        Err(error) => write!(text, ") {status}: {error}"),
    }
    .ok();
    if refusal.is_none() {
        note(&format!("{function}{text}"));
    }
    if has_logger {
        A::log(function, outcome, &text);
    }
}
