//! Gets hooks into Python. One turns off PyTorch's memory-efficient attention, and the other
//! applies the start record of an installation.
//!
//! `install` writes each as a `.pth` file. `run` needs only the first, and changes no file in the
//! environment. It puts a `sitecustomize` module on `PYTHONPATH`, and uses a start script for a
//! Python that ignores that variable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::{files, paths, text};
use shimforge_model::python::{self, Environment};

use crate::app::lower_name;
use crate::runner::Runner;

pub const ATTENTION_PTH: &str = "shimforge_attention.pth";
pub const INSTALLED_PTH: &str = "shimforge_installed.pth";
const HOOK: &str = include_str!("shimforge_attention.py");
const START: &str = "shimforge_start.py";
const FILES: [(&str, &str); 3] = [
    ("shimforge_attention.py", HOOK),
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    (START, include_str!("shimforge_start.py")),
];

/// The text of [`ATTENTION_PTH`]. The whole hook is on the one line that Python runs, so it leaves
/// no `__pycache__` behind.
pub(crate) fn attention_pth() -> String {
    let code = serde_json::Value::from(HOOK);
    format!(
        "# Turns off torch's memory-efficient attention. `shimforge uninstall` removes this file.\n\
         import sys; exec({code}, {{\"__name__\": \"shimforge_attention\"}})\n"
    )
}

/// The text of [`INSTALLED_PTH`]. `record` is the start record's path from `site-packages`.
pub(crate) fn installed_pth(record: &str) -> String {
    // Python before 3.13 reads a `.pth` file in the system's code page.
    let escaped = record.chars().map(|c| match c {
        c if c.is_ascii_alphanumeric() || "._-/".contains(c) => c.to_string(),
        c => format!("\\U{:08x}", u32::from(c)),
    });
    let hook = include_str!("shimforge_installed.py");
    let code =
        serde_json::Value::from(format!("{hook}\n\nstart('{}')\n", escaped.collect::<String>()));
    format!(
        "# Loads CUDA's libraries for a Radeon. `shimforge uninstall` removes this file.\n\
         {RECORD_COMMENT}{}\n\
         import sys; exec({code}, {{\"__name__\": \"shimforge_installed\"}})\n",
        percent_encoding::utf8_percent_encode(record, percent_encoding::CONTROLS)
    )
}

const RECORD_COMMENT: &str = "# Record: ";

/// The start record that the hook in this `site-packages` applies.
pub(crate) fn installed_record(packages: &Path) -> Option<PathBuf> {
    let hook = text::read(&packages.join(INSTALLED_PTH)).ok()?;
    let record = hook.lines().find_map(|line| line.strip_prefix(RECORD_COMMENT))?;
    Some(paths::resolve(
        packages,
        &percent_encoding::percent_decode_str(record).decode_utf8_lossy(),
    ))
}

/// The folder of Python files for `run`.
pub struct Hook(PathBuf);

impl Hook {
    pub fn prepare() -> Result<Self> {
        let digest = Sha256::of(FILES.map(|(_, text)| text).concat());
        let folder = paths::home()?.join("python").join(digest.short());
        for (name, text) in FILES {
            if !std::fs::read_to_string(folder.join(name)).is_ok_and(|found| found == text) {
                files::write_atomic(&folder.join(name), text)
                    .hint("set SHIMFORGE_HOME to a folder that you can write to")?;
            }
        }
        Ok(Self(folder))
    }

    /// `PYTHONPATH`, with the hook's folder before its current value.
    pub fn variable(&self, runner: &Runner) -> Result<(&'static str, Option<OsString>)> {
        let separator = if cfg!(windows) || runner.wine.is_some() { ";" } else { ":" };
        let mut value = runner.path(&self.0);
        if value.to_string_lossy().contains(separator) {
            return Err(failure(
                format!("{} has a `{separator}`, so PYTHONPATH cannot hold it", self.0.display()),
                "set SHIMFORGE_HOME to another folder",
            ));
        }
        if let Some(inherited) = std::env::var_os("PYTHONPATH").filter(|it| !it.is_empty()) {
            value.extend([separator.into(), inherited]);
        }
        Ok(("PYTHONPATH", Some(value)))
    }

    /// The arguments for `program`, with the start script if it is a Python that needs one.
    pub fn arguments(&self, runner: &Runner, program: &Path, given: &[OsString]) -> Vec<OsString> {
        match split(given).filter(|_| is_python(program)) {
            Some(line) if line.ignores_path || program.parent().is_some_and(is_embedded) => {
                [line.options, vec![runner.path(&self.0.join(START))], line.program].concat()
            }
            _ => given.to_vec(),
        }
    }
}

/// A warning, if `program` may start an embedded Python, which ignores `PYTHONPATH` and so misses
/// the hook.
pub fn out_of_reach(program: &Path) -> Option<Finding> {
    let folder = program.parent().filter(|_| !is_python(program))?;
    let below = files::children(folder).into_iter().map(|(_, path)| path);
    let mut pythons = below.chain([folder.to_owned()]).filter(|it| it.join("python.exe").is_file());
    let python = pythons.find(|folder| is_embedded(folder))?;
    let packages = Environment::at(&python)?.packages;
    (packages.join("torch").is_dir() && !packages.join(ATTENTION_PTH).exists()).then(|| {
        Severity::Warning.finding(
            "attention-on",
            "torch's memory-efficient attention stays on in an embedded Python that another \
             program starts",
            format!(
                "give `run` its python.exe, or use `shimforge install {}`",
                paths::quoted(&python)
            ),
        )
    })
}

fn is_python(program: &Path) -> bool {
    let name = lower_name(program);
    let version = name.trim_end_matches(".exe").strip_prefix("python");
    version.is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || ".wt".contains(c)))
}

fn is_embedded(folder: &Path) -> bool {
    python::path_file(folder).is_some()
}

/// Python's command line, cut where the options end.
struct Line {
    options: Vec<OsString>,
    ignores_path: bool,
    /// `-c CODE`, `-m MODULE` or a script, and then its arguments.
    program: Vec<OsString>,
}

/// Splits Python's arguments. Returns `None` if the program comes from the standard input.
fn split(arguments: &[OsString]) -> Option<Line> {
    let (mut options, mut ignores_path) = (Vec::new(), false);
    let mut rest = arguments.iter().cloned();
    let first: Vec<OsString> = loop {
        let word = rest.next()?;
        let flags = match word.to_str() {
            Some("-") => return None,
            Some("--") => break vec![rest.next()?],
            Some(long) if long.starts_with("--") => {
                let takes_value = long == "--check-hash-based-pycs";
                options.extend([word].into_iter().chain(rest.by_ref().take(takes_value.into())));
                continue;
            }
            Some(short) if short.starts_with('-') => short,
            _ => break vec![word],
        };
        // Letters may share a dash, and the last may have its value attached.
        let (letters, valued) =
            flags.split_at(flags.find(['c', 'm', 'W', 'X']).unwrap_or(flags.len()));
        ignores_path |= letters.contains(['I', 'E', 'S']);
        options.extend((letters != "-").then(|| letters.into()));
        let Some((letter, attached)) = valued.split_at_checked(1) else { continue };
        let value = if attached.is_empty() { rest.next()? } else { attached.into() };
        let pair = vec![format!("-{letter}").into(), value];
        if matches!(letter, "c" | "m") {
            break pair;
        }
        options.extend(pair);
    };
    Some(Line { options, ignores_path, program: first.into_iter().chain(rest).collect() })
}
