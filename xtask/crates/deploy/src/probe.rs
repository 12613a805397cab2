//! Runs a probe in a process of its own, under a deadline, and says how it ended.
//!
//! `shimforge_protocol` describes the messages.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use shimforge_base::error;
use shimforge_protocol::MARKER;
use tempfile::NamedTempFile;

/// A probe that prints this much is stuck in a loop.
const MAX_OUTPUT: u64 = 32 << 20;
const QUOTED_LINES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    Wrong,
    Unsupported,
    Crashed,
    Hung,
    HungAtExit,
    NotRun,
}

impl Outcome {
    pub(crate) fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Unsupported | Self::NotRun)
    }
}

impl From<shimforge_protocol::Outcome> for Outcome {
    fn from(reported: shimforge_protocol::Outcome) -> Self {
        match reported {
            shimforge_protocol::Outcome::Pass => Self::Pass,
            shimforge_protocol::Outcome::Wrong => Self::Wrong,
            shimforge_protocol::Outcome::Unsupported => Self::Unsupported,
            shimforge_protocol::Outcome::NotRun => Self::NotRun,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Wrong => "wrong",
            Self::Unsupported => "unsupported",
            Self::Crashed => "crashed",
            Self::Hung => "hung",
            Self::HungAtExit => "hung at exit",
            Self::NotRun => "not run",
        })
    }
}

/// How long a probe may stay silent.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Deadlines {
    /// Seconds that one step of a probe may take
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = Self::default().timeout,
        value_parser = seconds()
    )]
    pub timeout: u32,
    /// Seconds allowed for a step that compiles kernels
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = Self::default().compile_timeout,
        value_parser = seconds()
    )]
    pub compile_timeout: u32,
}

fn seconds() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

impl Default for Deadlines {
    /// ZLUDA takes up to 100 s over a kernel's first use.
    fn default() -> Self {
        Self { timeout: 60, compile_timeout: 300 }
    }
}

/// How a probe ended.
#[derive(Debug)]
pub struct Finished {
    pub outcome: Outcome,
    pub detail: String,
    /// The result's data, whose form depends on the probe.
    pub data: Value,
    /// The libraries in the process, as it spells their paths.
    pub loaded: Vec<String>,
    /// The last lines that it printed, other than its messages.
    pub printed: Vec<String>,
    pub seconds: f64,
}

impl Finished {
    pub fn new(outcome: Outcome, detail: impl Into<String>) -> Self {
        let (loaded, printed) = (Vec::new(), Vec::new());
        Self { outcome, detail: detail.into(), data: Value::Null, loaded, printed, seconds: 0.0 }
    }
}

type Message = shimforge_protocol::Message<Value>;

/// Runs a program that speaks the protocol.
pub fn run(command: Command, deadlines: Deadlines) -> Finished {
    match watch(command, deadlines) {
        Ok(watched) => watched.judge(),
        Err(why) => Finished::new(Outcome::Crashed, error::one_line(&why)),
    }
}

/// What was seen of a process.
pub struct Watched {
    /// `None` if the process had to be killed.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    progress: Progress,
    pub seconds: f64,
}

struct Progress {
    step: String,
    compiles: bool,
    since: Instant,
    compiling: Duration,
    result: Option<Finished>,
}

/// Runs any program until it exits or misses a deadline.
pub fn watch(mut command: Command, deadlines: Deadlines) -> Result<Watched> {
    // Files and not pipes: Wine's server and a launcher's children would hold a pipe open.
    let (mut stdout, mut stderr) = (Capture::new()?, Capture::new()?);
    command.stdin(Stdio::null()).stdout(stdout.writer()?).stderr(stderr.writer()?);
    let started = Instant::now();
    let child = command.spawn();
    let mut child = Running(child.with_context(|| {
        format!("cannot start {}", std::path::Path::new(command.get_program()).display())
    })?);
    let mut progress = Progress {
        step: "start-up".to_owned(),
        compiles: false,
        since: started,
        compiling: Duration::ZERO,
        result: None,
    };
    let status = loop {
        let status = child.0.try_wait()?;
        stdout.new_lines()?.lines().filter_map(message).for_each(|message| progress.take(message));
        stderr.new_lines()?;
        let flooding = stdout.is_full() || stderr.is_full();
        if status.is_some() || flooding || progress.since.elapsed() > progress.allowance(deadlines)
        {
            break status;
        }
        std::thread::sleep((started.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE));
    };
    drop(child);
    let seconds = started.elapsed().as_secs_f64();
    Ok(Watched { status, stdout: stdout.text(), stderr: stderr.text(), progress, seconds })
}

const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// Device `printf` may leave text before the marker, or after the message.
fn message(line: &str) -> Option<Message> {
    let (_, json) = line.split_once(MARKER)?;
    serde_json::Deserializer::from_str(json).into_iter().next()?.ok()
}

impl Progress {
    fn take(&mut self, message: Message) {
        if self.compiles {
            self.compiling += self.since.elapsed();
        }
        (self.since, self.compiles) = (Instant::now(), false);
        match message {
            Message::Step { name, compiles } => (self.step, self.compiles) = (name, compiles),
            Message::Result { outcome, detail, data, loaded } => {
                self.result =
                    Some(Finished { data, loaded, ..Finished::new(outcome.into(), detail) });
            }
        }
    }

    fn allowance(&self, deadlines: Deadlines) -> Duration {
        Duration::from_secs(u64::from(match (&self.result, self.compiles) {
            (Some(_), _) => deadlines.timeout.min(20),
            (None, true) => deadlines.compile_timeout,
            (None, false) => deadlines.timeout,
        }))
    }
}

impl Watched {
    pub fn judge(self) -> Finished {
        let printed = self.printed();
        let Progress { step, since, compiling, result, .. } = self.progress;
        let mut finished = match (result, self.status) {
            (None, None) => {
                let waited = since.elapsed().as_secs();
                Finished::new(Outcome::Hung, format!("no progress for {waited} s in {step}"))
            }
            (None, Some(status)) => {
                let last = printed.last().map(|line| format!(": {line}")).unwrap_or_default();
                Finished::new(Outcome::Crashed, format!("{} in {step}{last}", describe(status)))
            }
            (Some(result), status) => after_result(result, status),
        };
        if compiling >= Duration::from_secs(2) {
            finished.detail += &format!(" (compiled for {} s)", compiling.as_secs());
        }
        Finished { printed, seconds: self.seconds, ..finished }
    }

    /// The last lines of both outputs, without the protocol's.
    pub fn printed(&self) -> Vec<String> {
        let lines = self.stdout.lines().chain(self.stderr.lines()).map(str::trim_end);
        let plain = lines.filter(|line| !line.is_empty() && !line.contains(MARKER));
        let mut last: Vec<String> =
            plain.rev().take(QUOTED_LINES).map(|line| line.chars().take(300).collect()).collect();
        last.reverse();
        last
    }
}

/// Combines a probe's reported result with how it exited. A crash or a hang at exit overrides a
/// pass, but not wrong numbers.
fn after_result(mut result: Finished, status: Option<ExitStatus>) -> Finished {
    let expected = i32::from(result.outcome != Outcome::Pass);
    let (outcome, ending) = match status {
        Some(status) if status.code() == Some(expected) => return result,
        Some(status) => (Outcome::Crashed, format!("{} on the way out", describe(status))),
        None => (Outcome::HungAtExit, "it never exited".to_owned()),
    };
    result.detail = format!("{}; then {ending}", result.detail);
    if result.outcome != Outcome::Wrong {
        result.outcome = outcome;
    }
    result
}

/// An exit status, with the name of a Windows exception.
pub fn describe(status: ExitStatus) -> String {
    let name = match status.code().map(i32::cast_unsigned) {
        Some(0xC000_0005) => " (access violation)",
        Some(0xC000_0135) => " (a DLL is missing)",
        Some(0xC000_0139) => " (a DLL lacks a function)",
        Some(0xC000_0409) => " (abort)",
        _ => "",
    };
    format!("{status}{name}")
}

/// Kills the process when dropped. Killing ZLUDA's launcher ends its child too.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // A process stuck in a driver may outlive the kill, so the wait is bounded.
        let _ = self.0.kill();
        let started = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && started.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(MIN_PAUSE);
        }
    }
}

/// One output of a running process.
struct Capture {
    file: NamedTempFile,
    bytes: Vec<u8>,
    /// Where the last whole line that was handed out ends.
    seen: usize,
}

impl Capture {
    fn new() -> Result<Self> {
        let file = NamedTempFile::with_prefix("shimforge-probe-");
        Ok(Self {
            file: file.context("cannot create a temporary file")?,
            bytes: Vec::new(),
            seen: 0,
        })
    }

    fn writer(&self) -> Result<File> {
        Ok(self.file.reopen()?)
    }

    fn new_lines(&mut self) -> Result<String> {
        let before = self.bytes.len();
        self.file.as_file().take(MAX_OUTPUT - before as u64).read_to_end(&mut self.bytes)?;
        let last = self.bytes[before..].iter().rposition(|&byte| byte == b'\n');
        let end = last.map_or(self.seen, |at| before + at + 1);
        let start = std::mem::replace(&mut self.seen, end);
        Ok(String::from_utf8_lossy(&self.bytes[start..end]).into_owned())
    }

    fn is_full(&self) -> bool {
        self.bytes.len() as u64 >= MAX_OUTPUT
    }

    fn text(self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_found_among_device_output() {
        let line = format!(r#"thread 3: {MARKER}{{"event":"step","name":"x"}}thread 4: 1.0"#);
        assert!(matches!(message(&line), Some(Message::Step { name, .. }) if name == "x"));
        assert!(message(r#"{"event":"result","outcome":"pass","detail":""}"#).is_none());
    }
}
