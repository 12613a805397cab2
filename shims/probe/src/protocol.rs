//! What a probe tells its supervisor.
//!
//! Each message is [`MARKER`] and one JSON object, on a line of its own, so that it can be found
//! among whatever the libraries and the device print. `"event": "step"` comes before each piece
//! of work, and restarts the supervisor's deadline. `"event": "result"` comes once, last.

use std::fmt;
use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Starts every message. The number is the version of the protocol.
pub const MARKER: &str = "@shimforge-probe/1 ";

/// What a probe can say of itself. Crashes and hangs are for the supervisor to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    /// A wrong number, a wrong status, or a library that does not load.
    Wrong,
    /// The library declined, or lacks the function.
    Unsupported,
}

/// The last message of a probe.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    /// One line for people.
    pub detail: String,
    /// Particular to the probe.
    pub data: Value,
}

impl Report {
    pub fn pass(detail: impl Into<String>) -> Self {
        Self { outcome: Outcome::Pass, detail: detail.into(), data: Value::Null }
    }

    pub fn from_error(error: &anyhow::Error) -> Self {
        let outcome = if error.is::<Unsupported>() { Outcome::Unsupported } else { Outcome::Wrong };
        Self { outcome, detail: format!("{error:#}"), data: Value::Null }
    }

    /// Finds the result in a probe's stdout.
    pub fn find(stdout: &str) -> Option<Self> {
        let messages = stdout.lines().rev().filter_map(|line| line.strip_prefix(MARKER));
        messages.into_iter().find_map(|message| serde_json::from_str(message).ok())
    }

    /// Sends the result, with the list of loaded libraries.
    pub fn send(&self) {
        let Self { outcome, detail, data } = self;
        let loaded = crate::library::loaded();
        send(&json!({
            "event": "result", "outcome": outcome, "detail": detail, "data": data, "loaded": loaded,
        }));
    }
}

/// Announces the next piece of work.
pub fn step(name: &str) {
    send(&json!({ "event": "step", "name": name }));
}

/// Announces work that may compile kernels, which is allowed much longer.
pub fn compiling(name: &str) {
    send(&json!({ "event": "step", "name": name, "compiles": true }));
}

fn send(message: &Value) {
    // One write, led by a newline, in case something else has left a line open.
    let line = format!("\n{MARKER}{message}\n");
    // A closed pipe means that nobody is listening.
    let _ = std::io::stdout().write_all(line.as_bytes());
}

/// An error that says "this library does not do that", as opposed to doing it wrongly.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}
