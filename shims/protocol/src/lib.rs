//! The messages that a probe sends to the program that supervises it.
//!
//! A probe writes each message to stdout as [`MARKER`] and one JSON object, on a line of its own.
//! The marker lets the supervisor find it among whatever the libraries and the device print.

use serde::{Deserialize, Serialize};

/// Starts every message. The number is the version of the protocol.
pub const MARKER: &str = "@shimforge-probe/1 ";

/// `Data` is the type of a result's `data`, which differs between probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[serde(bound(deserialize = "Data: Deserialize<'de> + Default"))]
pub enum Message<Data> {
    /// Comes before each piece of work, and restarts the supervisor's deadline.
    Step {
        name: String,
        /// The work may compile kernels, so it gets a longer deadline.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        compiles: bool,
    },
    /// Comes once, last.
    Result {
        outcome: Outcome,
        /// One line for people.
        detail: String,
        #[serde(default)]
        data: Data,
        /// The paths of the libraries that the process had loaded.
        #[serde(default)]
        loaded: Vec<String>,
    },
}

/// How a probe ended. A probe cannot report its own crash or hang; the supervisor detects those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    /// A wrong number, a wrong status, or a library that does not load.
    Wrong,
    /// The library declined the call, or lacks the function.
    Unsupported,
    /// What it was to check is absent, as in a Python without torch.
    NotRun,
}

/// One problem of the `bench` probe, whose `data` is a list of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    pub name: String,
    /// The floating-point operations in one call.
    pub flops: f64,
    #[serde(flatten)]
    pub timing: Timing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Timing {
    /// `route` is the one that ran, which may not be the one that was asked for.
    Right {
        route: String,
        seconds: f64,
    },
    /// A wrong number, or a call that failed.
    Wrong {
        detail: String,
    },
    Skipped {
        reason: String,
    },
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn messages_have_their_released_json() {
        let step = |compiles| Message::Step { name: "x".into(), compiles };
        let result = Message::Result {
            outcome: Outcome::Unsupported,
            detail: "d".into(),
            data: json!([1]),
            loaded: vec!["a.dll".into()],
        };
        let released = json!({
            "event": "result", "outcome": "unsupported", "detail": "d", "data": [1],
            "loaded": ["a.dll"],
        });
        for (message, released) in [
            (step(false), json!({ "event": "step", "name": "x" })),
            (step(true), json!({ "event": "step", "name": "x", "compiles": true })),
            (result, released),
        ] {
            assert_eq!(json!(message), released);
            assert_eq!(Message::deserialize(released).unwrap(), message);
        }
    }

    #[test]
    fn a_result_may_leave_out_its_data_and_libraries() {
        let short = json!({ "event": "result", "outcome": "pass", "detail": "" });
        let (outcome, detail) = (Outcome::Pass, String::new());
        let expected = Message::Result { outcome, detail, data: Value::Null, loaded: Vec::new() };
        assert_eq!(Message::deserialize(short).unwrap(), expected);
    }
}
