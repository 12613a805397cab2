//! `run`: starts an application on the stack.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure};
use shimforge_base::finding::Finding;
use shimforge_base::{paths, ui};
use shimforge_build::omitted;
use shimforge_deploy::launch::{Search, Session, zluda};
use shimforge_deploy::runner::Runner;
use shimforge_deploy::{launch, probe};
use shimforge_model::layout::Platform;
use shimforge_model::python::Environment;
use shimforge_model::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Compile the application's kernels first: those in its folder, its Python's packages, or PATH
    #[arg(long, value_name = "PATH", num_args = 0..=1, require_equals = true)]
    warm: Option<Option<PathBuf>>,
    /// Make the checks and print the environment, but start nothing
    #[arg(long, conflicts_with = "warm")]
    dry_run: bool,
    /// Start it even if the GPU has no kernels
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    launch: launch::Options,
    /// The program and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "APP")]
    line: Vec<OsString>,
}

pub fn run(settings: &Settings, args: &Args) -> Result<ExitCode> {
    let (stack, manifest) = omitted::complete_stack(settings)?;
    launch::verify(&stack, &manifest)?;
    let runner = Runner::new(settings, &stack)?;
    let application = Application::find(&runner, &args.line)?;
    let Application { program, arguments } = &application;
    let search = Search::for_application(settings, &runner, (&stack, &manifest), &args.launch)?;
    let mut session = search.session(settings, &runner, &stack, &args.launch)?;
    application.admit(settings, &mut session, Some(args.force))?;
    if manifest.inputs.zluda.is_none() && session.launcher.is_none() {
        let shims = settings.catalogue.replacements().filter(|shim| manifest.has_shim(shim));
        let titles = Vec::from_iter(shims.map(|shim| shim.title.as_str())).join(", ");
        ui::note(format_args!("the stack has no ZLUDA, so it provides only {titles}"));
    }

    let mut command = session.command(program, arguments)?;
    let text = |value: &OsString| value.to_string_lossy().into_owned();
    let env: BTreeMap<_, _> =
        session.env.iter().map(|(name, value)| (*name, value.as_ref().map(text))).collect();
    let document = |exit_code: Option<i32>| {
        let (gpu, ran_on, program) = (session.gpu(), session.describe(), program.to_string_lossy());
        serde_json::json!({
            "program": program, "ran_on": ran_on, "gpu": gpu, "env": env, "exit_code": exit_code
        })
    };
    if args.dry_run {
        if settings.flags.json {
            ui::print_json(&document(None))?;
        } else {
            env.iter().for_each(|(name, value)| {
                ui::print(format_args!("{name}={}", value.as_deref().unwrap_or("")))
            });
        }
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(path) = &args.warm {
        warm(&session, &path.as_ref().map_or_else(|| Ok(kernels_of(program)), paths::from_user)?)?;
    }
    ui::status("Running", format_args!("{} on {}", paths::show(program), session.describe()));
    if !settings.flags.json {
        hand_over(&mut command).with_context(|| application.unstartable())?;
    } else {
        // stdout is reserved for the JSON document.
        command.stdout(std::io::stderr());
    }
    let status = application.wait_for(&mut command)?;
    if settings.flags.json {
        ui::print_json(&document(status.code()))?;
    }
    // From 0xC0000000 up, the code is an exception and not the program's own.
    if status.code().is_none_or(|code| code.cast_unsigned() >> 28 == 0xC) {
        ui::note(format_args!(
            "it ended with {}; `shimforge doctor APP` explains a load",
            probe::describe(status)
        ));
    }
    // `ExitCode` holds one byte, and Windows' exit codes have four.
    std::process::exit(status.code().unwrap_or(1))
}

/// A program with its arguments. A Python script becomes its interpreter's first argument.
pub(super) struct Application {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Application {
    pub(super) fn find(runner: &Runner, line: &[OsString]) -> Result<Self> {
        let mut program = launch::find_program(runner, line[0].as_ref())?;
        let mut arguments = line[1..].to_vec();
        if let Some(python) = launch::python_for(runner, &program)? {
            arguments.insert(0, runner.path(&std::mem::replace(&mut program, python)));
        }
        Ok(Self { program, arguments })
    }

    /// Gives the session what this program needs, and stops at a fault. `force` is the value of
    /// `--force`, if the command has that flag.
    pub(super) fn admit(
        &self,
        settings: &Settings,
        session: &mut Session,
        force: Option<bool>,
    ) -> Result<()> {
        let program = &self.program;
        session.env.extend(zluda::variable_for(program).map(|(name, it)| (name, Some(it.into()))));
        let mapping = session.choice.mapping(&session.runtime.gpus);
        mapping.iter().for_each(|line| ui::status("Found", line));
        session.choice.findings.extend(shimforge_deploy::hooks::out_of_reach(program));
        let heeded = heed(findings(settings, session, program), force == Some(true));
        if force.is_some() { heeded.hint("--force starts it all the same") } else { heeded }
    }

    fn unstartable(&self) -> String {
        format!("cannot start {}", self.program.display())
    }

    pub(super) fn wait_for(&self, command: &mut Command) -> Result<ExitStatus> {
        let status = command.status().with_context(|| self.unstartable());
        status.hint("`shimforge doctor APP` explains a load")
    }
}

fn findings(settings: &Settings, session: &Session, program: &Path) -> Vec<Finding> {
    let Session { stack, sdk, .. } = session;
    let mut findings = session.choice.findings.clone();
    if session.launcher.is_some() {
        findings.extend(zluda::dialogs_later(stack, sdk));
        findings.extend(zluda::not_redirected(settings.catalogue, program));
    }
    findings
}

/// Prints the warnings, and stops at a fault unless forced.
fn heed(findings: Vec<Finding>, force: bool) -> Result<()> {
    let (faults, warnings): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|finding| finding.is_fault() && !force);
    warnings.iter().for_each(launch::warn_of);
    faults.into_iter().next().map_or(Ok(()), |fault| Err(fault.into_error()))
}

/// On Unix the application takes over this process, with its signals and its exit status.
#[cfg(unix)]
fn hand_over(command: &mut Command) -> std::io::Result<()> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

/// On Windows this process must outlast the application, to pass on its exit code.
#[cfg(windows)]
fn hand_over(_: &mut Command) -> std::io::Result<()> {
    outlast_interrupts();
    Ok(())
}

/// Ctrl+C goes to every process on the terminal. After this, it ends only the application.
#[cfg(unix)]
pub(super) fn outlast_interrupts() {
    // A child would inherit an ignored signal, but not a handler.
    extern "C" fn handled(_signal: i32) {}
    // SAFETY: the handler is a function of this program, and touches nothing.
    unsafe { libc::signal(libc::SIGINT, handled as *const () as libc::sighandler_t) };
}

/// Ctrl+C goes to every process on the console. After this, it ends only the application.
#[cfg(windows)]
pub(super) fn outlast_interrupts() {
    extern "system" fn handled(_event: u32) -> i32 {
        1
    }
    // Without a console there is no Ctrl+C, so a failure changes nothing.
    // SAFETY: the handler is a function of this program, and touches nothing.
    unsafe { windows_sys::Win32::System::Console::SetConsoleCtrlHandler(Some(handled), 1) };
}

/// Where a program's CUDA kernels are likely to be.
fn kernels_of(program: &Path) -> PathBuf {
    let folder = program.parent().unwrap_or(program).to_owned();
    Environment::at(program).map_or(folder, |environment| environment.packages)
}

fn warm(session: &Session, kernels: &Path) -> Result<()> {
    const REMINDER: Duration = Duration::from_secs(30);
    let target: Platform = session.stack.target;
    let precompile = session.stack.shipped().join(target.program("zluda_precompile"));
    if !precompile.is_file() {
        return Err(failure(
            "--warm needs zluda_precompile, which this stack lacks",
            "build it with --zluda",
        ));
    }
    std::fs::metadata(kernels)
        .with_context(|| format!("--warm: cannot read {}", kernels.display()))
        .bad_usage()?;
    ui::status(
        "Compiling",
        format_args!("the kernels in {}; each can take 100 s", paths::show(kernels)),
    );
    // zluda_precompile shows its own progress on a terminal, so it inherits our stderr. Without a
    // terminal, we print a line now and then.
    let mut command = session.direct(&precompile, &[session.runner.path(kernels)]);
    let child = command.stdin(Stdio::null()).stdout(std::io::stderr()).spawn();
    let mut child = child.context("cannot start zluda_precompile")?;
    let (started, mut reminded) = (Instant::now(), Instant::now());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if reminded.elapsed() > REMINDER && !std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            ui::status("Compiling", format_args!("for {} s", started.elapsed().as_secs()));
            reminded = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    if !status.success() {
        let message = format!("zluda_precompile failed ({})", probe::describe(status));
        return Err(failure(message, "without --warm, each kernel is compiled at its first use"));
    }
    ui::status("Compiled", format_args!("in {} s", started.elapsed().as_secs()));
    Ok(())
}
