//! Everything that the tool prints. Progress goes to stderr, results to stdout.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::redact;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static JSON_OWED: AtomicBool = AtomicBool::new(false);

fn to_stderr(line: impl Display) {
    let line = redact::text(&line.to_string());
    // A closed pipe is the reader's choice, and no reason to fail a build.
    BARS.suspend(|| drop(writeln!(io::stderr(), "{line}")));
}

/// A line of progress, such as `Building kernels for gfx1200`.
pub fn status(verb: &str, message: impl Display) {
    to_stderr(format_args!("{verb:>12} {message}"));
}

pub fn warn(message: impl Display) {
    to_stderr(format_args!("warning: {message}"));
}

pub fn note(message: impl Display) {
    to_stderr(format_args!("note: {message}"));
}

/// A command's result, for people.
pub fn print(text: impl Display) {
    BARS.suspend(|| drop(writeln!(io::stdout(), "{text}")));
}

/// Promises one JSON document on stdout: the result, or else the error.
pub fn promise_json() {
    JSON_OWED.store(true, Ordering::Relaxed);
}

/// A command's result, for programs.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?);
    JSON_OWED.store(false, Ordering::Relaxed);
    Ok(())
}

pub(crate) fn error(causes: &[String], hints: &[String]) {
    let indented: Vec<_> = causes.iter().map(|cause| cause.replace('\n', "\n  ")).collect();
    to_stderr(format_args!("error: {}", indented.join("\n  ")));
    for hint in hints {
        to_stderr(format_args!("hint: {hint}"));
    }
    if JSON_OWED.load(Ordering::Relaxed) {
        print(serde_json::json!({ "error": { "message": causes.join(": "), "hints": hints } }));
    }
}

/// Asks a yes-or-no question. Without a terminal the answer is no.
pub fn confirm(question: &str) -> bool {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    BARS.suspend(|| {
        let _ = write!(io::stderr(), "{question} [y/N] ");
        let mut answer = String::new();
        io::stdin().lock().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
    })
}

/// A progress bar that leaves the screen when dropped. Without a terminal it draws nothing.
pub struct Progress(ProgressBar);

impl Progress {
    /// Counts bytes.
    pub fn bytes(name: &str) -> Self {
        Self::new(name, "{prefix} [{bar:24}] {bytes}/{total_bytes} {bytes_per_sec} {eta}")
    }

    /// Shows the time taken and the latest message.
    pub fn spinner(name: &str) -> Self {
        let progress = Self::new(name, "{spinner} {prefix} {elapsed} {wide_msg}");
        progress.0.enable_steady_tick(Duration::from_millis(200));
        progress
    }

    fn new(name: &str, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style.progress_chars("=> "));
        Self(BARS.add(bar.with_prefix(name.to_owned())))
    }

    pub fn set(&self, done: u64, total: Option<u64>) {
        if let Some(total) = total {
            self.0.set_length(total);
        }
        self.0.set_position(done);
    }

    pub fn message(&self, message: &str) {
        self.0.set_message(message.to_owned());
    }

    pub(crate) fn is_visible(&self) -> bool {
        !BARS.is_hidden()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Rows as left-aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A size such as `553.2 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000 => format!("{bytes} bytes"),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
