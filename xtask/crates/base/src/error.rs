//! Errors as the user sees them: the thing, the evidence, then the next step.

use std::fmt;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::{Error, Result};

use crate::{redact, ui};

/// Marks a link of an error chain as advice. `anyhow` hides the types of inner links, so the
/// mark is in the text.
const HINT: &str = "hint: ";

/// Marks an error as the caller's: bad usage or config, exit status 2.
#[derive(Debug)]
struct Usage;

impl fmt::Display for Usage {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

/// A failed step or check, with what to do next.
pub fn failure(message: impl Into<String>, hint: impl fmt::Display) -> Error {
    advised(Error::msg(message.into()), hint)
}

/// An error, with what to do next.
pub fn advised(error: Error, hint: impl fmt::Display) -> Error {
    error.context(format!("{HINT}{hint}"))
}

/// Bad usage or config, with what to do next.
pub fn usage(message: impl Into<String>, hint: impl fmt::Display) -> Error {
    failure(message, hint).context(Usage)
}

/// Adds advice to an error on its way up.
pub trait Advise<T> {
    /// Says what to do next.
    fn hint(self, hint: impl fmt::Display) -> Result<T>;
    /// The same, unless the error already says so.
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
        self.map_err(|error| error.into().context(Usage))
    }
}

/// An error's causes, outermost first, and its hints.
pub fn describe(error: &Error) -> (Vec<String>, Vec<String>) {
    let mut causes: Vec<String> = Vec::new();
    let mut hints = Vec::new();
    for text in error.chain().map(|it| redact::text(&it.to_string())).filter(|it| !it.is_empty()) {
        match text.strip_prefix(HINT) {
            Some(hint) => hints.insert(0, hint.to_owned()),
            None if causes.last().is_some_and(|last| last.contains(&text)) => {}
            None => causes.push(text),
        }
    }
    // The state of the disk explains the failure better than whichever step happened to meet it.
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
    error.chain().any(|cause| cause.to_string().starts_with(HINT))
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
    let status = if error.downcast_ref::<Usage>().is_some() { 2 } else { 1 };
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
        assert!(error.downcast_ref::<Usage>().is_some());
    }

    #[test]
    fn a_full_disk_replaces_other_advice() {
        let error =
            Err::<(), _>(io::Error::from(ErrorKind::StorageFull)).hint("retry").unwrap_err();
        let (_, hints) = describe(&error);
        assert!(hints.len() == 1 && hints[0].starts_with("the disk is full"), "{hints:?}");
    }
}
