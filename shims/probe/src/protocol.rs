//! Sends the messages of [`shimforge_protocol`] on stdout.

use std::io::Write;

use serde_json::{Value, json};
pub use shimforge_protocol::Outcome;
use shimforge_protocol::{MARKER, Message};

use crate::library::{Unsupported, loaded};

/// A probe's result.
#[derive(Debug)]
pub struct Report {
    pub outcome: Outcome,
    /// One line for people.
    pub detail: String,
    /// Differs between probes.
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
        stdout.lines().rev().find_map(|line| {
            match serde_json::from_str(line.strip_prefix(MARKER)?).ok()? {
                Message::Result { outcome, detail, data, .. } => {
                    Some(Self { outcome, detail, data })
                }
                Message::Step { .. } => None,
            }
        })
    }

    /// Sends the result, with the list of loaded libraries.
    pub fn send(self) {
        let Self { outcome, detail, data } = self;
        send(&Message::Result { outcome, detail, data, loaded: loaded() });
    }
}

/// Announces the next piece of work.
pub fn step(name: &str) {
    send(&Message::Step { name: name.to_owned(), compiles: false });
}

/// Announces work that may compile kernels, which gets a longer deadline.
pub fn compiling(name: &str) {
    send(&Message::Step { name: name.to_owned(), compiles: true });
}

fn send(message: &Message<Value>) {
    // One write that starts with a newline, in case a library has left a line unfinished.
    let line = format!("\n{MARKER}{}\n", json!(message));
    // If the pipe is closed, the supervisor has gone and there is nobody to tell.
    let _ = std::io::stdout().write_all(line.as_bytes());
}
