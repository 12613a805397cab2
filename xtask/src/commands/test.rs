//! `test`: builds the stacks, then runs every crate's tests against them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use duct::Expression;
use shimforge_base::error::failure;
use shimforge_base::{error, files, ui};
use shimforge_build::preflight::{Llvm, Need, Rust, Toolchain, cargo};
use shimforge_build::provision::debian;
use shimforge_build::{pipeline, preflight};
use shimforge_deploy::wine::Wine;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::request::{SdkChoice, ZludaChoice};
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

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
    "gpg",
];

/// Those of them that the tests use on Windows.
const WINDOWS_PROGRAMS: &[&str] = &["cmake", "ninja", "python"];

/// The modules of `xtask/tests/cli` that run again on the tool's Windows build. Most others make
/// the tool compile something, and Wine has no compilers.
const UNDER_WINE: [&str; 12] = [
    "apps::started::",
    "card_on_windows::",
    "doctor::",
    "doctor_file::",
    "fetch::",
    "fresh_pc::",
    "install::",
    "path_forms::",
    "port_pack::",
    "run::",
    "smoke::",
    "tls::",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Add the long runs, and the tests on AMD's real libraries
    #[arg(long)]
    full: bool,
    /// Run rustfmt and clippy, for Linux and Windows, in place of the tests
    #[arg(long, conflicts_with = "full")]
    lint: bool,
    /// Run only the command tests of the tool's Windows build, under Wine
    #[arg(long, conflicts_with = "lint")]
    wine: bool,
    /// Run only the tests on AMD's real libraries, which download Debian's build of them
    #[arg(long, conflicts_with_all = ["lint", "wine"])]
    real: bool,
    /// Rewrite the generated files, in place of the tests. Run it on Linux
    #[arg(long, conflicts_with_all = ["full", "lint", "wine", "real", "filter"])]
    update: bool,
    /// Only check for the tools of the tests and the lints, or with --install-tools install them
    #[arg(long, conflicts_with_all = ["full", "lint", "wine", "real", "update", "filter"])]
    tools_only: bool,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let targets: &[Platform] = match (cfg!(windows), args.real) {
        (false, false) => &[Platform::Linux, Platform::Windows],
        (false, true) => &[Platform::Linux],
        (true, _) => &[Platform::Windows],
    };
    let mut needs: Vec<Need> = targets.iter().flat_map(|&target| Need::to_build(target)).collect();
    if args.lint || args.tools_only {
        needs.push(Need::Program("shellcheck"));
    }
    if !args.lint && !args.real {
        needs.extend(Need::to_run(Platform::Windows));
        let programs = if cfg!(windows) { WINDOWS_PROGRAMS } else { PROGRAMS };
        needs.extend(programs.iter().copied().map(Need::Program));
    }
    preflight::ensure(settings.tools(), None, &needs)?;
    let source = Source::in_checkout()?;
    let (mut checks, mut skipped) = (Vec::new(), Vec::new());
    if args.lint {
        checks = lints(settings, &source)?;
    } else if !args.real && !args.tools_only {
        checks = tests(settings, args, &source, targets)?;
    }
    if args.real || (args.full && !args.wine) {
        match real_tests(settings, args, &source)? {
            Ok(real) => checks.extend(real),
            Err(why) => skipped.push(format!("the tests on AMD's real libraries: {why}")),
        }
    }

    let mut failed = Vec::new();
    for (name, command) in &checks {
        ui::status("Running", name);
        let command = command.dir(&source.root).stdin_null().stdout_to_stderr().unchecked();
        if !command.run().context("cannot start cargo")?.status.success() {
            failed.push(*name);
        }
    }
    skipped.iter().for_each(|what| ui::status("SKIPPED", what));
    if !failed.is_empty() {
        return Err(failure(
            format!("{} failed", failed.join(" and ")),
            "the failures are listed above",
        ));
    }
    if args.update {
        // Last, since some of the other generated files are among its inputs.
        let plain =
            Settings { target: Platform::Windows, sdk: SdkChoice::None, ..settings.clone() };
        let manifest = build_stack("windows", plain, &source)?.manifest();
        files::copy(&manifest, &source.root.join("manifests").join("default.json"))?;
    }
    if settings.flags.json {
        let passed: Vec<_> = checks.iter().map(|(name, _)| name).collect();
        ui::print_json(&serde_json::json!({ "passed": passed, "skipped": skipped }))?;
    }
    Ok(ExitCode::SUCCESS)
}

type Check = (&'static str, Expression);

fn lints(settings: &Settings, source: &Source) -> Result<Vec<Check>> {
    let windows = Toolchain::find(&settings.config, Platform::Windows, None)?;
    let clippy = ["--workspace", "--all-targets", "--", "--deny", "warnings"];
    let mut checks = vec![
        ("rustfmt", duct::cmd!(&windows.rust.cargo, "fmt", "--all", "--check")),
        ("clippy for Windows", cargo::command(source, &windows, "clippy", &clippy)?),
    ];
    if !cfg!(windows) {
        // This uses the same target folder as the Windows run, so that they share build scripts and
        // macros.
        let linux = Toolchain::find(&settings.config, Platform::Linux, None)?;
        checks.push(("clippy for Linux", cargo::command(source, &linux, "clippy", &clippy)?));
    }
    Ok(checks)
}

/// Cargo's arguments that select the tool's own package.
const TOOL: [&str; 3] = ["--package", "shimforge", "--no-default-features"];

/// Cargo's arguments that select the tool's crates, and those that select all others.
///
/// They run separately, so that the tool's tests reuse what `cargo xtask` has just compiled. In one
/// run, the other crates' features would change the tool's dependencies. The binding generator is a
/// program of its own.
fn groups(source: &Source) -> [Vec<String>; 2] {
    let folders = files::children(&source.root.join("xtask").join("crates")).into_iter();
    let crates =
        folders.filter(|(name, _)| name != "bindings").map(|(name, _)| format!("shimforge-{name}"));
    let crates = Vec::from_iter(crates.chain(["shimforge".to_owned()]));
    [("--no-default-features", "--package"), ("--workspace", "--exclude")].map(|(first, flag)| {
        let named = crates.iter().flat_map(|name| [flag.to_owned(), name.clone()]);
        [first.to_owned()].into_iter().chain(named).collect()
    })
}

/// Is in the name of each test that compares a generated file with what it should hold.
const GENERATED: &str = "generated";

/// Selects the long tests. The other ignored ones need AMD's libraries, the tool's Windows build,
/// or PyTorch.
const LONG: [&str; 7] =
    ["--ignored", "--skip", "real", "--skip", "fresh_pc::", "--skip", "pytorch_itself"];

/// Runs of `cargo test`, and the variables that tell the tests what has been built for them.
struct Suite {
    cargo: PathBuf,
    env: Vec<(String, OsString)>,
}

impl Suite {
    fn new(settings: &Settings, args: &Args) -> Result<Self> {
        let mut env = vec![("SHIMFORGE_TEST_TOOL".into(), std::env::current_exe()?.into())];
        // clang may be one that we installed, and so not on PATH.
        env.push(("SHIMFORGE_CLANG".into(), Llvm::find(&settings.config, None)?.clang.into()));
        // The developer's own winners would change the routes that the tests expect.
        env.push(("SHIMFORGE_TUNED".into(), "off".into()));
        env.extend(args.full.then(|| ("SHIMFORGE_TEST_FULL".into(), "1".into())));
        env.extend(args.update.then(|| ("UPDATE_EXPECT".into(), "1".into())));
        Ok(Self { cargo: Rust::find(&settings.config)?.cargo, env })
    }

    fn add_stack(&mut self, name: &str, settings: Settings, source: &Source) -> Result<()> {
        let variable = format!("SHIMFORGE_TEST_STACK_{}", name.to_uppercase());
        self.env.push((variable, build_stack(name, settings, source)?.root.into()));
        Ok(())
    }

    fn command(&self, selection: &[impl AsRef<str>], names: &[&str]) -> Expression {
        let selection = Vec::from_iter(selection.iter().map(AsRef::as_ref));
        let line =
            [&["test", "--locked", "--no-fail-fast"], &selection[..], &["--"], names].concat();
        let command = cargo::nested(duct::cmd(&self.cargo, line));
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }
}

/// Builds a stack without ZLUDA, in the tests' folder of this name.
fn build_stack(name: &str, settings: Settings, source: &Source) -> Result<Stack> {
    let out = source.root.join("target").join("test-stacks").join(name);
    Ok(pipeline::build(&Settings { out, zluda: ZludaChoice::None, ..settings }, &[])?.stack)
}

/// The tests on AMD's real libraries. The inner error says why Debian's packages are unavailable.
fn real_tests(
    settings: &Settings,
    args: &Args,
    source: &Source,
) -> Result<Result<Vec<Check>, String>> {
    let sdk = SdkChoice::configured(&settings.config, "debian")
        .context("the config has no [sdk.debian]")?;
    let settings = Settings { target: Platform::Linux, sdk, ..settings.clone() };
    let pins = settings.sdk.debian().context("[sdk.debian] is of another kind")?;
    if let Err(why) = debian::obtain(&settings.cache, pins) {
        return Ok(Err(error::one_line(&why)));
    }
    let mut suite = Suite::new(&settings, args)?;
    suite.env.push(("SHIMFORGE_TEST_CACHE".into(), settings.cache.dir.clone().into()));
    suite.add_stack("debian", settings, source)?;
    let names = ["--ignored", args.filter.as_deref().unwrap_or("real")];
    let [tool, shims] = groups(source);
    Ok(Ok(vec![
        ("the shims' tests on AMD's libraries", suite.command(&shims, &names)),
        ("the tool's tests on AMD's libraries", suite.command(&tool, &names)),
    ]))
}

fn tests(
    settings: &Settings,
    args: &Args,
    source: &Source,
    targets: &[Platform],
) -> Result<Vec<Check>> {
    let mut suite = Suite::new(settings, args)?;
    for &target in targets {
        let plain = Settings { target, sdk: SdkChoice::None, ..settings.clone() };
        suite.add_stack(&target.to_string(), plain, source)?;
    }
    if cfg!(windows) {
        // Windows cannot replace the running tool, which testing its package may relink.
        suite
            .env
            .push(("CARGO_TARGET_DIR".into(), source.root.join("target").join("tests").into()));
    } else {
        Wine::prepare(&settings.config)?;
    }
    let ([tool, shims], filter) =
        (groups(source), args.filter.as_deref().or(args.update.then_some(GENERATED)));
    let mut checks = Vec::new();
    if !args.wine || cfg!(windows) {
        checks.extend([
            ("the shims' tests", suite.command(&shims, filter.as_slice())),
            ("the tool's tests", suite.command(&tool, filter.as_slice())),
        ]);
    }
    if args.full && !args.wine {
        let names = [&LONG, filter.as_slice()].concat();
        checks.extend([
            ("the shims' long tests", suite.command(&shims, &names)),
            ("the tool's long tests", suite.command(&tool, &names)),
        ]);
    }
    if !cfg!(windows) && (args.wine || filter.is_none()) {
        let windows = Toolchain::find(&settings.config, Platform::Windows, None)?;
        let built =
            cargo::target_dir(source).join(Platform::Windows.triple()).join("debug/shimforge.exe");
        // `fresh_pc` is ignored elsewhere, and the tests on AMD's libraries are ignored here.
        let names = args.filter.as_deref().map_or(UNDER_WINE.to_vec(), |filter| vec![filter]);
        let names =
            [&["--include-ignored", "--skip", "real::", "--skip", "the_native_tool"][..], &names]
                .concat();
        let commands =
            suite.command(&[&tool[..], &["--test".into(), "cli".into()]].concat(), &names);
        checks.extend([
            ("the tool's Windows build", cargo::command(source, &windows, "build", &TOOL)?),
            ("its tests under Wine", commands.env("SHIMFORGE_TEST_WINDOWS_TOOL", built)),
        ]);
    }
    Ok(checks)
}
