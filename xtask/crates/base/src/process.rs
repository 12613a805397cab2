//! Runs child processes: short ones with their output captured, long ones with a log file.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use duct::Expression;
use fs_err::File;

use crate::error::failure;
use crate::{files, redact, ui};

/// How much of a failed command's output its error quotes.
const QUOTED_LINES: usize = 14;

/// Sets each variable, or removes one that has no value.
pub fn set_variables(
    command: &mut Command,
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, Option<impl AsRef<OsStr>>)>,
) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// The trimmed standard output of a short command, such as a version query.
pub fn ask(program: &Path, args: &[&str]) -> Result<String> {
    let shell = xshell::Shell::new()?;
    Ok(shell.cmd(program).args(args).quiet().ignore_stderr().read()?.trim().to_owned())
}

/// Runs a command and returns its standard output. A failure quotes what it printed.
pub fn output(what: &str, command: &Expression) -> Result<Vec<u8>> {
    let command = command.stdin_null().stdout_capture().stderr_capture().unchecked();
    let output = command.run().with_context(|| format!("cannot start {what}"))?;
    if !output.status.success() {
        let printed = [output.stderr, output.stdout].concat();
        let mut excerpt = Excerpt::default();
        redact::text(&String::from_utf8_lossy(&printed))
            .lines()
            .for_each(|line| excerpt.push(line));
        bail!("{what} failed ({})\n{}", output.status, excerpt.text());
    }
    Ok(output.stdout)
}

/// Runs a long command with its output in `log` and its latest line on the screen. A failure
/// quotes the first error, which in a parallel build is rarely near the end.
pub fn logged(what: &str, command: &Expression, log: &Path) -> Result<()> {
    files::create_parent(log)?;
    let mut file = File::create(log)?;
    let child = command.stdin_null().stderr_to_stdout().unchecked().reader();
    let child = child.with_context(|| format!("cannot start {what}"))?;
    let progress = ui::Progress::spinner(what);
    let mut last_shown = Instant::now();
    let mut excerpt = Excerpt::default();
    for line in BufReader::new(&child).split(b'\n') {
        let line = redact::text(String::from_utf8_lossy(&line?).trim_end());
        writeln!(file, "{line}")?;
        progress.message(line.trim());
        if !progress.is_visible() && last_shown.elapsed() > Duration::from_secs(60) {
            ui::status("Working", format_args!("{what}: {}", line.trim()));
            last_shown = Instant::now();
        }
        excerpt.push(&line);
    }
    let status = child.try_wait()?.context("the command closed its output and ran on")?.status;
    if !status.success() {
        return Err(failure(
            format!("{what} failed ({status})\n{}", excerpt.text()),
            format_args!("the whole output is in {}", log.display()),
        ));
    }
    Ok(())
}

/// The lines of an output that best explain a failure.
#[derive(Default)]
struct Excerpt {
    from_error: Vec<String>,
    /// Whether the error found so far only announces a compiler error that follows, as cargo's line
    /// about a build script, CMake's about a test compile and Ninja's `FAILED:` do.
    error_is_wrapper: bool,
    tail: VecDeque<String>,
}

impl Excerpt {
    fn push(&mut self, line: &str) {
        let line: String = line.chars().take(300).collect();
        let is_wrapper = line.contains("failed to run custom build command")
            || line.starts_with("CMake Error") && line.contains("CMakeTestC")
            || line.trim_start().starts_with("FAILED: ");
        if is_error(&line) && (self.from_error.is_empty() || self.error_is_wrapper) {
            self.error_is_wrapper = is_wrapper;
            self.from_error = vec![line.clone()];
        } else if (1..QUOTED_LINES).contains(&self.from_error.len()) {
            self.from_error.push(line.clone());
        }
        if self.tail.len() == QUOTED_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }

    fn text(self) -> String {
        let lines = if self.from_error.is_empty() { self.tail.into() } else { self.from_error };
        lines.iter().map(|line| format!("| {line}")).collect::<Vec<_>>().join("\n")
    }
}

fn is_error(line: &str) -> bool {
    let line = line.trim_start();
    ["error:", "error[", "fatal:", "CMake Error", "FAILED: ", "E: "]
        .iter()
        .any(|start| line.starts_with(start))
        || [
            ": error:",
            ": error C",
            ": error LNK",
            "fatal error",
            "' panicked at ",
            ") panicked at ",
        ]
        .iter()
        .any(|mark| line.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_error_is_quoted_and_not_cargos_wrapper() {
        let mut excerpt = Excerpt::default();
        excerpt.push("   Compiling thiserror v2");
        excerpt.push("error: failed to run custom build command for `llvm_zluda`");
        (0..500).for_each(|step| excerpt.push(&format!("[{step}/900] Building Error.cpp")));
        excerpt.push("Pass.cpp:3:1: error: unknown type name 'frob'");
        (0..500).for_each(|_| excerpt.push("error: a later consequence"));
        assert!(excerpt.text().starts_with("| Pass.cpp:3:1: error: unknown type name"));
    }
}
