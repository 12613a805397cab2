//! `test`: builds the stacks, then runs every crate's tests against them.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use duct::Expression;

use crate::error::failure;
use crate::layout::Target;
use crate::preflight::{self, Need, Rust, Toolchain};
use crate::settings::{SdkChoice, Settings, ZludaChoice};
use crate::shims::cargo;
use crate::source::Source;
use crate::wine::Wine;
use crate::{pipeline, ui};

/// The outside programs that tests use, as keys of `[tools.programs]`.
const PROGRAMS: &[&str] = &[
    "cmake",
    "ninja",
    "git",
    "git-lfs",
    "python",
    "sccache",
    "7z",
    "wixl",
    "msitools",
    "openssl",
    "minisign",
    "osslsigncode",
];

/// The modules of `xtask/tests/cli` that run again on the tool's Windows build. Most others make
/// the tool compile something, and Wine has no compilers.
const UNDER_WINE: [&str; 8] = [
    "doctor::",
    "doctor_file::",
    "fetch::",
    "install::",
    "path_forms::",
    "port_pack::",
    "run::",
    "smoke::",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Add the long runs
    #[arg(long)]
    full: bool,
    /// Run rustfmt and clippy, for Linux and Windows, in place of the tests
    #[arg(long, conflicts_with = "full")]
    lint: bool,
    /// Run only the command tests of the tool's Windows build, under Wine
    #[arg(long, conflicts_with = "lint")]
    wine: bool,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let targets: &[Target] =
        if cfg!(windows) { &[Target::Windows] } else { &[Target::Linux, Target::Windows] };
    let mut needs: Vec<Need> = targets.iter().flat_map(|&target| Need::to_build(target)).collect();
    if args.lint {
        needs.push(Need::Program("shellcheck"));
    } else {
        needs.extend(Need::to_run(Target::Windows));
        let installable =
            |key: &&str| !cfg!(windows) || settings.config.tools.programs[*key].winget.is_some();
        needs.extend(PROGRAMS.iter().copied().filter(installable).map(Need::Program));
    }
    preflight::ensure(settings, None, &needs)?;
    let source = Source::in_checkout()?;
    let checks = if args.lint {
        lints(settings, &source)?
    } else {
        tests(settings, args, &source, targets)?
    };

    let mut failed = Vec::new();
    for (name, command) in &checks {
        ui::status("Running", name);
        let command = command.dir(&source.root).stdin_null().stdout_to_stderr().unchecked();
        if !command.run().context("cannot start cargo")?.status.success() {
            failed.push(*name);
        }
    }
    if !failed.is_empty() {
        return Err(failure(
            format!("{} failed", failed.join(" and ")),
            "the failures are listed above",
        ));
    }
    if settings.flags.json {
        ui::print_json(
            &serde_json::json!({ "passed": checks.iter().map(|(name, _)| name).collect::<Vec<_>>() }),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

type Check = (&'static str, Expression);

fn lints(settings: &Settings, source: &Source) -> Result<Vec<Check>> {
    let windows = Toolchain::find(&settings.config, Target::Windows, None)?;
    let clippy = ["--workspace", "--all-targets", "--", "--deny", "warnings"];
    let mut checks = vec![
        ("rustfmt", duct::cmd!(&windows.rust.cargo, "fmt", "--all", "--check")),
        ("clippy for Windows", cargo::command(source, &windows, "clippy", &clippy)?),
    ];
    if !cfg!(windows) {
        // In the same folder as the other, so that the two share their build scripts and macros.
        let linux = Toolchain::find(&settings.config, Target::Linux, None)?;
        checks.push(("clippy for Linux", cargo::command(source, &linux, "clippy", &clippy)?));
    }
    Ok(checks)
}

fn tests(
    settings: &Settings,
    args: &Args,
    source: &Source,
    targets: &[Target],
) -> Result<Vec<Check>> {
    let mut env: Vec<(String, OsString)> =
        vec![("SHIMFORGE_TEST_TOOL".into(), std::env::current_exe()?.into())];
    env.extend(args.full.then(|| ("SHIMFORGE_TEST_FULL".into(), "1".into())));
    for &target in targets {
        let out = source.root.join("target").join("test-stacks").join(target.to_string());
        env.push((
            format!("SHIMFORGE_TEST_STACK_{}", target.to_string().to_uppercase()),
            out.clone().into(),
        ));
        let plain = Settings {
            target,
            out,
            sdk: SdkChoice::None,
            zluda: ZludaChoice::None,
            ..settings.clone()
        };
        pipeline::build(&plain, &[])?;
    }
    if cfg!(windows) {
        // Windows cannot replace the running tool, which testing its package may relink.
        env.push(("CARGO_TARGET_DIR".into(), source.root.join("target").join("tests").into()));
    } else {
        Wine::prepare(&settings.config)?;
    }
    let rust = Rust::find(&settings.config)?;
    let test = |selection: &[&str], names: &[&str]| {
        let names = args.filter.as_deref().map_or(names.to_vec(), |filter| vec![filter]);
        let line = [&["test", "--locked", "--no-fail-fast"], selection, &["--"], &names].concat();
        let command = cargo::nested(duct::cmd(&rust.cargo, line));
        env.iter().fold(command, |command, (name, value)| command.env(name, value))
    };
    // Apart, the tool's tests reuse what `cargo xtask` has just compiled. Together, the other
    // crates' features would change its dependencies.
    let others =
        ["shimforge", "shimforge-archive", "shimforge-bindings"].map(|name| ["--exclude", name]);
    let tool = ["--package", "shimforge", "--no-default-features"];
    let mut checks = Vec::new();
    if !args.wine || cfg!(windows) {
        let shims = [&["--workspace"], others.as_flattened()].concat();
        checks.extend([
            ("the shims' tests", test(&shims, &[])),
            ("the tool's tests", test(&tool, &[])),
        ]);
    }
    if !cfg!(windows) && (args.wine || args.filter.is_none()) {
        let windows = Toolchain::find(&settings.config, Target::Windows, None)?;
        let built =
            cargo::target_dir(source).join(Target::Windows.triple()).join("debug/shimforge.exe");
        let commands = test(&[&tool[..], &["--test", "cli"]].concat(), &UNDER_WINE);
        checks.extend([
            ("the tool's Windows build", cargo::command(source, &windows, "build", &tool)?),
            ("its tests under Wine", commands.env("SHIMFORGE_TEST_WINDOWS_TOOL", built)),
        ]);
    }
    Ok(checks)
}
