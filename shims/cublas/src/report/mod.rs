//! Who hears of a call: `SHIMFORGE_LOG`, the statistics, and the loggers of NVIDIA's API.

pub mod loggers;
pub mod statistics;

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::cuda::CUBLAS_STATUS_NOT_SUPPORTED;
use crate::edge::Parameters;
use crate::settings;
use crate::status::{Outcome, describe};

/// Starts true, so that the first call reads the environment and nothing is done at load.
static WATCHED: AtomicBool = AtomicBool::new(true);

#[inline(always)]
pub(crate) fn is_watched() -> bool {
    WATCHED.load(Ordering::Relaxed)
}

enum Log {
    /// Warnings go to stderr, and nothing else is written.
    Warnings,
    Silent,
    Stderr,
    File(File),
}

fn log() -> &'static Log {
    static LOG: OnceLock<Log> = OnceLock::new();
    LOG.get_or_init(|| match settings::variable("SHIMFORGE_LOG").as_deref() {
        None => Log::Warnings,
        Some("0" | "off") => Log::Silent,
        Some(path) if path.contains(['/', '\\', '.']) => match append_to(path.as_ref()) {
            Ok(file) => Log::File(file),
            Err(error) => {
                Log::Stderr.write(&format!("cannot write SHIMFORGE_LOG to {path}: {error}"));
                Log::Stderr
            }
        },
        Some(_) => Log::Stderr,
    })
}

impl Log {
    fn is_verbose(&self) -> bool {
        matches!(self, Self::Stderr | Self::File(_))
    }

    /// One write for each line, so that threads and libraries do not interleave.
    fn write(&self, message: &str) {
        let line = format!("shimforge: {message}\n");
        match self {
            Self::Silent => {}
            Self::Warnings | Self::Stderr => drop(std::io::stderr().write_all(line.as_bytes())),
            Self::File(file) => drop({ file }.write_all(line.as_bytes())),
        }
    }
}

pub(crate) fn append_to(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// A log must outlive a panic in some other call.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Something for whoever asked for the log.
pub(crate) fn note(message: &str) {
    if log().is_verbose() {
        log().write(message);
    }
}

/// Something that the user should hear, once.
pub(crate) fn warn(message: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SAID).insert(message.into()) {
        log().write(message);
    }
}

pub(crate) fn call(name: &'static str, outcome: Outcome, parameters: Parameters) {
    let refusal = outcome.err().filter(|error| error.status == CUBLAS_STATUS_NOT_SUPPORTED);
    if let Some(error) = refusal {
        warn(&format!("{name} is not supported: {}", error.reason));
    }
    statistics::count(name, outcome);
    let logged = loggers::update_watch(log().is_verbose() || statistics::is_on());
    if !logged && !log().is_verbose() {
        return;
    }
    let mut text = String::from("(");
    for (index, (parameter, value)) in parameters.iter().enumerate() {
        write!(text, "{}{parameter}={value:?}", if index > 0 { ", " } else { "" }).ok();
    }
    match outcome {
        Ok(route) => write!(text, ") route={}", route.name()),
        Err(error) => write!(text, ") {}: {}", status_name(outcome), error.reason),
    }
    .ok();
    if refusal.is_none() {
        note(&format!("{name}{text}"));
    }
    loggers::write(name, outcome, &text);
}

fn status_name(outcome: Outcome) -> &'static str {
    let status = outcome.map_or_else(|error| error.status, |_| crate::cuda::CUBLAS_STATUS_SUCCESS);
    describe(status)[0].to_str().unwrap_or_default()
}
