//! What a check found, with its evidence and the next step.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something will not work. `doctor` exits 1.
    Fault,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// A stable name for the kind of finding, for scripts.
    pub kind: String,
    pub message: String,
    pub evidence: Vec<String>,
    pub next: String,
}

impl Severity {
    /// Makes a finding of this severity. `next`, which tells the user what to do, is mandatory.
    pub fn finding(
        self,
        kind: impl Into<String>,
        message: impl Into<String>,
        next: impl Into<String>,
    ) -> Finding {
        let (kind, message, next) = (kind.into(), message.into(), next.into());
        Finding { severity: self, kind, message, evidence: Vec::new(), next }
    }
}

impl Finding {
    pub fn with(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Fault
    }

    /// The message and its evidence, a line each.
    fn text(&self) -> String {
        self.evidence.iter().fold(self.message.clone(), |text, line| text + "\n" + line)
    }

    pub fn into_error(self) -> anyhow::Error {
        crate::error::failure(self.text(), self.next)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            Severity::Fault => "fault",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        write!(f, "{label}: {}\n  next: {}", self.text().replace('\n', "\n  "), self.next)
    }
}
