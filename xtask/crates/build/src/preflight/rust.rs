//! Finds and installs Rust toolchains: the user's own, and others for code that needs another
//! version.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shimforge_base::error::failure;
use shimforge_base::{files, paths, process, ui};
use shimforge_model::config::Config;
use shimforge_model::layout::Platform;

use super::{install, search, version, version_numbers};

#[derive(Clone, Debug)]
pub struct Rust {
    pub cargo: PathBuf,
    pub rustc: PathBuf,
    /// As in `rustc 1.95.0 (59807616e 2026-04-14)`.
    pub version: String,
}

/// A range of acceptable Rust releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RustRange {
    oldest: [u32; 3],
    /// The newest major and minor version. Any of its patch releases is accepted.
    newest: Option<[u32; 2]>,
}

fn numbers<const N: usize>(text: &str) -> [u32; N] {
    let found = version_numbers(text);
    std::array::from_fn(|index| found.get(index).copied().unwrap_or(0))
}

impl RustRange {
    pub fn new(oldest: &str, newest: Option<&str>) -> Self {
        Self { oldest: numbers(oldest), newest: newest.map(numbers) }
    }

    #[must_use]
    pub(crate) fn at_least(self, release: &str) -> Self {
        Self { oldest: self.oldest.max(numbers(release)), ..self }
    }

    pub fn holds(self, release: &str) -> bool {
        numbers(release) >= self.oldest && self.newest.is_none_or(|it| numbers(release) <= it)
    }

    /// The release to install, such as `1.96`. It is the newest in range that the config names,
    /// which suits the most ZLUDA versions, or else the oldest in range.
    fn choice(self, config: &Config) -> String {
        let named = config.zluda.versions.values().filter_map(|version| version.rust.as_ref());
        let fitting = named.chain([&config.tools.rust]).filter(|release| self.holds(release));
        let [major, minor, _] =
            fitting.map(|release| numbers(release)).max().unwrap_or(self.oldest);
        format!("{major}.{minor}")
    }

    /// rustup's arguments that install it beside the user's own, which stays the default.
    pub(super) fn rustup_arguments(self, config: &Config) -> String {
        let host =
            if cfg!(windows) { format!("-{}", Platform::HOST.triple()) } else { String::new() };
        format!(
            "toolchain install {}{host} --profile minimal --no-self-update",
            self.choice(config)
        )
    }
}

impl fmt::Display for RustRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.oldest {
            [major, minor, 0] => write!(f, "{major}.{minor}")?,
            [major, minor, patch] => write!(f, "{major}.{minor}.{patch}")?,
        }
        match self.newest {
            Some([major, minor]) => write!(f, " to {major}.{minor}"),
            None => write!(f, " or newer"),
        }
    }
}

impl Rust {
    pub fn find(config: &Config) -> Result<Self> {
        Self::locate()?.if_within(RustRange::new(&config.tools.rust, None))
    }

    /// A toolchain in this range: the user's own, else another of rustup's, else one that we
    /// installed.
    pub fn within(range: RustRange) -> Result<Self> {
        let own = Self::locate().and_then(|rust| rust.if_within(range));
        own.or_else(|problem| {
            let installed = paths::home().map(|home| files::children(&home.join("tools")));
            let installed = (installed.into_iter().flatten())
                .filter(|(name, _)| name.starts_with("rust-"))
                .map(|(_, prefix)| prefix.join("bin").join("cargo"));
            let mut others = of_rustup().into_iter().chain(installed);
            let fitting = |cargo: PathBuf| Self::beside(&cargo).ok()?.if_within(range).ok();
            others.find_map(fitting).ok_or(problem)
        })
    }

    fn if_within(self, range: RustRange) -> Result<Self> {
        ensure!(range.holds(self.release()), "found {}, and {range} is needed", self.release());
        if cfg!(windows) && version(&self.rustc, "-vV")?.contains("-windows-gnu") {
            bail!("found Rust for MinGW, and Rust for {} is needed", Platform::HOST.triple());
        }
        Ok(self)
    }

    pub(super) fn locate() -> Result<Self> {
        // Cargo sets `CARGO` for the programs that it runs. The rustc beside it is the real one,
        // not rustup's proxy.
        let cargo = which::which(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        let cargo = cargo.ok().context("not found")?;
        let beside = cargo.with_file_name("rustc");
        let rustc = (std::env::var_os("RUSTC").into_iter().chain([beside.into(), "rustc".into()]))
            .find_map(|name| which::which(name).ok())
            .context("not found")?;
        Ok(Self { version: version(&rustc, "--version")?, cargo, rustc })
    }

    fn beside(cargo: &Path) -> Result<Self> {
        let rustc = which::which(cargo.with_file_name("rustc"))?;
        Ok(Self { version: version(&rustc, "--version")?, cargo: cargo.to_owned(), rustc })
    }

    /// As in `1.95.0`.
    pub fn release(&self) -> &str {
        self.version.split(' ').nth(1).unwrap_or_default()
    }

    /// The full hash of the commit that rustc was built from.
    pub fn commit(&self) -> Result<String> {
        let details = version(&self.rustc, "-vV")?;
        let commit = details.lines().find_map(|line| line.strip_prefix("commit-hash: "));
        Ok(commit.unwrap_or("unknown").to_owned())
    }

    pub fn sysroot(&self) -> Result<PathBuf> {
        Ok(version(&self.rustc, "--print=sysroot")?.into())
    }

    /// A cargo command that uses this toolchain throughout, whichever one started this tool.
    pub fn cargo(&self, args: &[&str]) -> duct::Expression {
        let cargo =
            duct::cmd(&self.cargo, args).env("CARGO", &self.cargo).env("RUSTC", &self.rustc);
        crate::preflight::cargo::nested(cargo)
    }
}

/// The cargo of each stable toolchain that rustup has.
fn of_rustup() -> Vec<PathBuf> {
    let Some(rustup) = search::first("rustup") else { return Vec::new() };
    let listed = process::ask(&rustup, &["toolchain", "list"]).unwrap_or_default();
    let names = listed.lines().filter_map(|line| line.split_whitespace().next());
    let stable = names.filter(|name| !name.starts_with("nightly") && !name.starts_with("beta"));
    let cargo = |name| process::ask(&rustup, &["which", "--toolchain", name, "cargo"]).ok();
    stable.filter_map(cargo).map(Into::into).collect()
}

pub(super) fn install(range: RustRange, config: &Config) -> Result<()> {
    let (release, log) = (range.choice(config), paths::home()?.join("logs").join("rust.log"));
    ui::status("Installing", format_args!("Rust {release}, beside your own"));
    if let Some(rustup) = search::first("rustup") {
        let arguments = range.rustup_arguments(config);
        return process::logged("rustup", &duct::cmd(rustup, arguments.split(' ')), &log);
    }
    let micromamba = search::first("micromamba").filter(|_| !cfg!(windows)).ok_or_else(|| {
        failure(format!("cannot install Rust {release} without rustup"), "install rustup")
    })?;
    let prefix = install::own_prefix(&format!("rust-{release}"))?;
    files::remove(&prefix)?;
    install::conda(&micromamba, &prefix, &[&format!("rust={release}")], &log)
}
