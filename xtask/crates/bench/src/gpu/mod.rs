//! Times each route of a shim on the GPU in this machine, with one run of the probe for each.

pub mod chart;
mod measured;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};
use shimforge_base::error::failure;
use shimforge_base::ui;
use shimforge_build::omitted;
use shimforge_deploy::launch::{self, Search, Session};
use shimforge_deploy::probe::{self, Deadlines, Outcome};
use shimforge_deploy::runner::Runner;
use shimforge_model::catalogue::{self, Bench, Shim};
use shimforge_model::manifest::Manifest;
use shimforge_model::settings::Settings;
use shimforge_protocol::{Timed, Timing};
use shimforge_rocm::tuned;

pub use self::measured::{Measured, Row};
use crate::winners;

/// The reference device computes on the CPU, so its problems are this many times smaller.
const SHRINK: &str = "128";

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "on-gpu")]
pub struct Options {
    /// Time only these types on the GPU
    #[arg(long, value_name = "TYPES", value_delimiter = ',', ignore_case = true, value_parser = [
        "f32", "f16", "bf16",
    ])]
    pub types: Vec<String>,
    #[command(flatten)]
    pub launch: launch::Options,
}

/// A shim that declares a `[bench]`.
pub type Group = (&'static Shim, &'static Bench);

/// None if the catalogue is unreadable, which the command reports.
pub fn groups() -> impl Iterator<Item = Group> {
    let shims = catalogue::load().into_iter().flat_map(|it| &it.shims);
    shims.filter_map(|shim| Some((shim, shim.bench.as_ref()?)))
}

/// Calls `work` with the stack on the GPU that `run` would choose.
pub fn with_session<T>(
    settings: &Settings,
    options: &launch::Options,
    work: impl FnOnce(Session, &Manifest) -> Result<T>,
) -> Result<T> {
    let (stack, manifest) = omitted::complete_stack(settings)?;
    launch::verify(&stack, &manifest)?;
    let runner = Runner::new(settings, &stack)?;
    let search = Search::for_application(settings, &runner, (&stack, &manifest), options)?;
    work(search.session(settings, &runner, &stack, options)?, &manifest)
}

/// What a reader must know about figures from this device, if they are not a Radeon's.
pub fn caveat(session: &Session) -> Option<&'static str> {
    match session.gpu() {
        gpu if gpu.is_reference() => Some(
            "The reference device runs shrunken problems on the CPU. These figures are no GPU's.",
        ),
        gpu if gpu.is_test_device() => Some(
            "This test device imitates AMD's libraries on another GPU. These figures are no \
             Radeon's.",
        ),
        _ => None,
    }
}

/// Runs the probe's suites on one GPU.
pub struct Timer<'a> {
    pub session: &'a Session<'a>,
    pub options: &'a Options,
    pub runs: usize,
}

/// One run of the probe.
pub struct Pass {
    pub timed: Vec<Timed>,
    /// The shims' warnings.
    pub warnings: Vec<String>,
}

impl Pass {
    /// Fails on a wrong result, and notes what was not timed.
    pub fn require_right(&self) -> Result<()> {
        for Timed { name, timing, .. } in &self.timed {
            match timing {
                Timing::Right { .. } => {}
                Timing::Skipped { reason } => {
                    ui::note(format_args!("{name} is left out: {reason}"))
                }
                Timing::Wrong { detail } => {
                    let next = "`shimforge report` writes a file that shows this to the project";
                    return Err(failure(format!("{name} is wrong: {detail}"), next));
                }
            }
        }
        Ok(())
    }
}

impl Timer<'_> {
    /// The probe on `shim`'s libraries, with none of the user's settings that steer or slow a call.
    pub fn command(&self, shim: &Shim, suite: &str) -> Command {
        let Session { stack, runner, runtime, .. } = self.session;
        let runs = self.runs.to_string();
        let mut words = vec!["bench", "--suite", suite, "--runs", &runs];
        if self.session.gpu().is_reference() {
            words.extend(["--shrink", SHRINK]);
        }
        let types = Vec::from_iter(self.options.types.iter().map(|name| name.to_lowercase()));
        words.extend(types.iter().flat_map(|name| ["--only", name]));
        let mut files = vec![("--hip".to_owned(), runtime.path.clone())];
        files.extend(stack.libraries(shim, shim.newest()));
        let files = files.iter().flat_map(|(flag, file)| [flag.into(), runner.path(file)]);
        let arguments: Vec<OsString> = words.into_iter().map(Into::into).chain(files).collect();
        let mut command = self.session.direct(&stack.probe(), &arguments);
        launch::use_default_routes(&mut command, shim);
        command.env_remove("SHIMFORGE_LOG").env_remove("SHIMFORGE_STATS");
        command
    }

    pub fn run(command: Command, deadlines: Deadlines) -> Result<Pass> {
        let watched = probe::watch(command, deadlines)?;
        let warnings = watched.stderr.lines().filter_map(|line| line.strip_prefix("shimforge: "));
        let warnings = warnings.map(str::to_owned).collect();
        let finished = watched.judge();
        if finished.outcome != Outcome::Pass {
            let message = format!("{}: {}", finished.outcome, finished.detail);
            let next = "`shimforge smoke` checks the stack layer by layer; a stack from an earlier \
                        version must be built again";
            return Err(failure(message, next));
        }
        Ok(Pass { timed: serde_json::from_value(finished.data)?, warnings })
    }

    fn has_kernels(&self, route: &str) -> bool {
        let row = self.session.gpu().routes(&self.session.routes);
        row.is_some_and(|row| row.has_kernels(route) != Some(false))
    }

    /// A pass that crashes or hangs is among the result's faults, and the others still run.
    pub fn measure(&self, (shim, bench): Group) -> Result<Measured> {
        let run = |name: &str, command| {
            ui::status("Measuring", format_args!("{}: {name}", bench.name));
            let _progress = ui::Progress::spinner(name);
            Self::run(command, self.options.launch.deadlines).map(|pass| pass.timed)
        };
        let mut measured = Measured::new(bench);
        measured.add_default(run("the default", self.command(shim, &bench.name)));

        let mut routes = Vec::from_iter(bench.routes.iter().map(|route| (shim, route)));
        if let Some(name) = &bench.peer_shim {
            let peer = catalogue::load()?.get(name);
            let missing = || format!("`peer_shim` names {name}, which is no shim");
            routes.push((peer.with_context(missing)?, &bench.peer_route));
        }
        for (shim, route) in routes {
            if self.has_kernels(route) {
                let mut command = self.command(shim, &bench.name);
                command.envs(shim.variable("ROUTE").map(|variable| (variable, route)));
                measured.add_route(route, run(route, command));
            } else {
                let loss = if *route == bench.peer_route { ", so there is no ratio" } else { "" };
                let gfx = &self.session.gpu().gfx;
                measured.left_out.push(format!("{route} has no kernels for {gfx}{loss}"));
            }
        }
        if let Some(folder) = tuned::folder() {
            let sdks = winners::sdks(&folder, shim, self.session);
            let hip = self.session.sdk.hip_title();
            if sdks.iter().any(|title| title.as_ref().is_none_or(|it| it.contains(&hip))) {
                let mut command = self.command(shim, &bench.name);
                command.env(tuned::VARIABLE, self.session.runner.path(&folder));
                measured.add_tuned(run("with the winners of `tune`", command));
            } else if !sdks.is_empty() {
                measured.left_out.push("the winners, which are another SDK's; tune again".into());
            }
        }
        measured.conclude(&bench.peer_route);
        Ok(measured)
    }
}
