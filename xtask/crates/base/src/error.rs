//! Errors as the user sees them: what failed, the evidence, then a hint about what to do next.

use std::fmt;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::{Error, Result};

use crate::{redact, ui};

/// A link in an error chain that attaches a hint or the usage flag to the error that it wraps.
#[derive(Debug)]
struct Marked {
    mark: Mark,
    cause: Error,
}

#[derive(Debug)]
enum Mark {
    /// What to do next.
    Hint(String),
    /// The command line or the config is at fault, which gives exit status 2.
    Usage,
}

impl Mark {
    fn on(self, cause: Error) -> Error {
        Error::new(Marked { mark: self, cause })
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mark {
            Mark::Hint(hint) => write!(f, "hint: {hint}"),
            Mark::Usage => f.write_str("bad usage"),
        }
    }
}

impl std::error::Error for Marked {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref())
    }
}

/// A failed step or check, with what to do next.
pub fn failure(message: impl Into<String>, hint: impl fmt::Display) -> Error {
    advised(Error::msg(message.into()), hint)
}

/// An error, with what to do next.
pub fn advised(error: Error, hint: impl fmt::Display) -> Error {
    Mark::Hint(hint.to_string()).on(error)
}

/// Bad usage or config, with what to do next.
pub fn usage(message: impl Into<String>, hint: impl fmt::Display) -> Error {
    Mark::Usage.on(failure(message, hint))
}

/// Adds advice to an error on its way up.
pub trait Advise<T> {
    /// Says what to do next.
    fn hint(self, hint: impl fmt::Display) -> Result<T>;
    /// Like [`Self::hint`], but only if the error has no hint yet.
    fn default_hint(self, hint: impl fmt::Display) -> Result<T>;
    /// Blames the command line or the config, for exit status 2.
    fn bad_usage(self) -> Result<T>;
}

impl<T, E: Into<Error>> Advise<T> for Result<T, E> {
    fn hint(self, hint: impl fmt::Display) -> Result<T> {
        self.map_err(|error| advised(error.into(), hint))
    }

    fn default_hint(self, hint: impl fmt::Display) -> Result<T> {
        self.map_err(Into::into)
            .map_err(|error| if has_hint(&error) { error } else { advised(error, hint) })
    }

    fn bad_usage(self) -> Result<T> {
        self.map_err(|error| Mark::Usage.on(error.into()))
    }
}

/// An error's causes, outermost first, and its hints.
pub fn describe(error: &Error) -> (Vec<String>, Vec<String>) {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().filter(|link| !link.is::<Marked>()) {
        let text = redact::text(&cause.to_string());
        if !text.is_empty() && !causes.last().is_some_and(|last| last.contains(&text)) {
            causes.push(text);
        }
    }
    let mut hints = Vec::from_iter(hints(error).map(redact::text));
    hints.reverse();
    // A full or unwritable disk explains the failure better than the hint of the step that hit it.
    if let Some(advice) = disk_advice(error, &causes) {
        hints = vec![advice.to_owned()];
    }
    (causes, hints)
}

/// An error on one line, without its hints, for a warning or a report.
pub fn one_line(error: &Error) -> String {
    describe(error).0.join(": ")
}

/// Whether the error comes from a full disk, here or in a child process.
pub fn is_disk_full(error: &Error) -> bool {
    io_kinds(error).any(|kind| {
        matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    }) || error.chain().any(|cause| cause.to_string().contains("No space left on device"))
}

fn has_hint(error: &Error) -> bool {
    hints(error).next().is_some()
}

/// The error's hints, outermost first.
fn hints(error: &Error) -> impl Iterator<Item = &str> {
    marks(error).filter_map(|mark| match mark {
        Mark::Hint(hint) => Some(hint.as_str()),
        Mark::Usage => None,
    })
}

fn is_usage(error: &Error) -> bool {
    marks(error).any(|mark| matches!(mark, Mark::Usage))
}

fn marks(error: &Error) -> impl Iterator<Item = &Mark> {
    error.chain().filter_map(|link| Some(&link.downcast_ref::<Marked>()?.mark))
}

fn io_kinds(error: &Error) -> impl Iterator<Item = ErrorKind> {
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind)
}

fn disk_advice(error: &Error, causes: &[String]) -> Option<&'static str> {
    if is_disk_full(error) {
        return Some(
            "the disk is full; free some space (`clean` trims the cache), or move --cache or \
             --out to another disk, then run the same command again",
        );
    }
    let refused = io_kinds(error)
        .any(|kind| matches!(kind, ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied));
    (refused && !has_hint(error) && !causes.is_empty()).then_some(
        "check the permissions there, or give --cache or --out a folder you can write to",
    )
}

/// Prints an error and returns the exit status that it calls for.
pub fn report(error: &Error) -> ExitCode {
    let (causes, hints) = describe(error);
    let status = if is_usage(error) { 2 } else { 1 };
    ui::error(&causes, &hints);
    ExitCode::from(status)
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn hints_follow_causes_and_usage_survives_context() {
        let error = Err::<(), _>(usage("no such SDK", "try none")).context("fetch").unwrap_err();
        assert_eq!(
            describe(&error),
            (vec!["fetch".into(), "no such SDK".into()], vec!["try none".into()])
        );
        assert!(is_usage(&error));
    }

    #[test]
    fn a_cause_that_reads_like_a_hint_stays_a_cause() {
        let from_git = Err::<(), _>(Error::msg("hint: use --force"));
        let error = from_git.default_hint("check the URL").unwrap_err();
        assert_eq!(
            describe(&error),
            (vec!["hint: use --force".into()], vec!["check the URL".into()])
        );
    }

    #[test]
    fn a_full_disk_replaces_other_advice() {
        let error =
            Err::<(), _>(io::Error::from(ErrorKind::StorageFull)).hint("retry").unwrap_err();
        let (_, hints) = describe(&error);
        assert!(hints.len() == 1 && hints[0].starts_with("the disk is full"), "{hints:?}");
    }
}
