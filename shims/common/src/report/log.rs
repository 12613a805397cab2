//! The log that `SHIMFORGE_LOG` controls.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use shimforge_rocm::environment::path_variable;

use crate::sync::lock;

enum Log {
    /// Warnings go to stderr, and nothing else is written.
    Warnings,
    Silent,
    Stderr,
    File(File),
}

fn log() -> &'static Log {
    static LOG: OnceLock<Log> = OnceLock::new();
    LOG.get_or_init(|| {
        match path_variable("SHIMFORGE_LOG").as_deref().map(Path::to_string_lossy).as_deref() {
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
        }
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

pub fn append_to(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// Writes a line if `SHIMFORGE_LOG` is on.
pub fn note(message: &str) {
    if log().is_verbose() {
        log().write(message);
    }
}

/// Writes a line unless `SHIMFORGE_LOG` is `off`. The same message is written only once.
pub fn warn(message: &str) {
    static WRITTEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&WRITTEN).insert(message.into()) {
        log().write(message);
    }
}

pub(super) fn is_verbose() -> bool {
    log().is_verbose()
}
