//! Sets up the environment for running a program on the stack. `run` and `smoke` share it, so that
//! the probes test exactly what an application gets.

pub mod gpu;
mod libraries;
mod quote;
mod script;
mod setup;
pub mod zluda;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use shimforge_base::error::failure;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::host::Host;
use shimforge_base::{process, ui};
use shimforge_binary::loader::{Machine, find_in};
use shimforge_build::{preflight, provision};
use shimforge_model::catalogue::Shim;
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::Manifest;
use shimforge_model::routes::Routes;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_rocm::{installed, tuned};

use self::gpu::{Choice, Gpu, Runtime};
pub use self::script::python_for;
pub use self::setup::Setup;
pub use self::zluda::injected;
use crate::hooks::Hook;
use crate::probe::Deadlines;
use crate::runner::Runner;

pub(crate) const REFERENCE_GFX: &str = "SHIMFORGE_REFERENCE_GFX";
/// Names the `llvm-objdump` with which the reference device disassembles the kernels that ZLUDA
/// compiles at run time.
const REFERENCE_OBJDUMP: &str = "SHIMFORGE_REFERENCE_OBJDUMP";
/// The variables that name the kernel folders of rocBLAS and hipBLASLt.
pub(crate) const KERNEL_PATHS: [&str; 2] = ["ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Device {
    /// The GPU if there is one, else the reference device
    #[default]
    Auto,
    /// A GPU of the SDK's runtime, or an error
    Gpu,
    /// The stack's CPU stand-in for a GPU
    Reference,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "launch")]
pub struct Options {
    /// What to run on
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub device: Device,
    /// The GPU, by number, gfx, PCI address or part of its name [default: the best supported]
    #[arg(long, value_name = "WHICH")]
    pub gpu: Option<String>,
    #[command(flatten)]
    pub deadlines: Deadlines,
}

/// The SDKs that were asked for a GPU, in order. The last is the one to use, if it has any.
pub struct Search {
    pub tried: Vec<(Sdk, Runtime)>,
    emulated: Option<Gfx>,
}

/// A stack, an SDK and a GPU that have been put together.
pub struct Session<'a> {
    pub runner: &'a Runner,
    pub stack: &'a Stack,
    pub sdk: &'a Sdk,
    pub runtime: &'a Runtime,
    pub routes: Routes,
    pub choice: Choice,
    /// A variable with no value is removed.
    pub env: Vec<(&'static str, Option<OsString>)>,
    pub launcher: Option<PathBuf>,
    hook: Hook,
}

/// The SDK for a built stack, if there is one for its system. Only Debian's SDK can run on the
/// reference device. Without it, that device uses its own imitations of AMD's libraries.
pub fn sdk_for(
    settings: &Settings,
    stack: &Stack,
    manifest: &Manifest,
    options: &Options,
) -> Result<Option<Sdk>> {
    let wants_debian = match settings.flags.sdk {
        Some(_) => settings.sdk.debian().is_some(),
        None => manifest.inputs.sdk.as_ref().is_some_and(|sdk| !sdk.packages.is_empty()),
    };
    if options.device == Device::Reference && !wants_debian {
        return Ok(None);
    }
    let sdk = provision::for_stack(settings.sdk_request(), stack)?
        .filter(|sdk| sdk.target == stack.target);
    if let Some(fault) = sdk.as_ref().and_then(Sdk::too_old) {
        return Err(fault.into_error());
    }
    if wants_debian && !sdk.as_ref().is_some_and(Sdk::is_debian) {
        return Err(failure(
            format!("the stack in {} has no Debian build of ROCm to run on", stack.root.display()),
            "build it with --target linux --sdk debian, or add --sdk none to do without",
        ));
    }
    Ok(sdk)
}

/// The runtime that goes with an SDK: its own, or else the one that the driver installed.
pub(crate) fn runtime_of(sdk: &Sdk) -> Option<PathBuf> {
    let from_driver =
        || find_in(&Machine::here().system32()?, &format!("amdhip64_{}.dll", sdk.hip_major()?));
    sdk.runtime.as_ref().map(|runtime| runtime.path.clone()).or_else(from_driver)
}

/// The GPU for the reference device to emulate: one that the stack was built for. It is `None` if
/// the user has set `SHIMFORGE_REFERENCE_GFX`.
pub fn reference_gfx(manifest: &Manifest, wanted: &[Gfx]) -> Option<Gfx> {
    // The reference device executes only RDNA instructions.
    let built = manifest.gfx.iter().copied().filter(|gfx| gfx.is_rdna());
    let best = built.max_by_key(|&gfx| (wanted.contains(&gfx), gfx.name() == "gfx1200", gfx));
    best.filter(|_| std::env::var_os(REFERENCE_GFX).is_none_or(|value| value.is_empty()))
}

impl Search {
    /// Asks `sdk`'s runtime for GPUs and, failing that and if allowed, the reference device.
    pub fn new(
        runner: &Runner,
        stack: &Stack,
        sdk: Option<Sdk>,
        emulated: Option<Gfx>,
        options: &Options,
    ) -> Result<Self> {
        let imitation = Sdk::inspect(&stack.reference(), "it is the reference device");
        let on_reference = runtime_of(&imitation)
            .map(|runtime| (sdk.clone().filter(Sdk::is_debian).unwrap_or(imitation), runtime));
        let on_gpu = sdk.and_then(|sdk| runtime_of(&sdk).map(|runtime| (sdk, runtime)));
        let on_gpu = on_gpu.filter(|_| options.device != Device::Reference);
        let on_reference = on_reference.filter(|_| options.device != Device::Gpu);
        let mut tried: Vec<(Sdk, Runtime)> = Vec::new();
        for (sdk, path) in on_gpu.into_iter().chain(on_reference) {
            if tried.last().is_none_or(|(_, last)| last.gpus.is_empty() && last.path != path) {
                runner.admit(&sdk.root)?;
                let probed =
                    Runtime::probe(runner, stack, Some(&sdk), &path, emulated, options.deadlines);
                tried.push((sdk, probed));
            }
        }
        Ok(Self { tried, emulated })
    }

    /// Why there is no GPU, if there is none.
    pub(crate) fn obstacle(&self) -> Option<Finding> {
        let Some((_, last)) = self.tried.last() else {
            let next = "name one with --sdk DIR or HIP_PATH, or fetch one with --sdk rocm-7.2";
            return Some(Severity::Fault.finding(
                "no-sdk",
                "there is no SDK with a HIP runtime",
                next,
            ));
        };
        let line = |(_, runtime): &(Sdk, Runtime)| {
            format!(
                "{}: {}, {}",
                runtime.path.display(),
                runtime.probe.outcome,
                runtime.probe.detail
            )
        };
        last.gpus.is_empty().then(|| {
            let next = "`shimforge doctor` tries every HIP runtime on this machine";
            Severity::Fault
                .finding("no-gpu", "HIP finds no GPU", next)
                .with(self.tried.iter().map(line))
        })
    }

    pub fn session<'a>(
        &'a self,
        settings: &Settings,
        runner: &'a Runner,
        stack: &'a Stack,
        options: &Options,
    ) -> Result<Session<'a>> {
        if let Some(obstacle) = self.obstacle() {
            return Err(obstacle.into_error());
        }
        let (sdk, runtime) = self.tried.last().expect("there is no obstacle");
        let routes = Routes::of(Some(sdk), Some(stack));
        let mut choice = gpu::choose(runtime, &routes, options.gpu.as_deref())?;
        choice.findings.extend(gpu::override_warning(stack.target == Platform::Windows));

        let found = libraries::variables(runner, stack, sdk, &runtime.path).into_iter();
        let mut env: Vec<_> = found.map(|(name, value)| (name, Some(value))).collect();
        let [visibility, others @ ..] = gpu::VISIBILITY;
        env.push((visibility, choice.variable.clone().map(Into::into)));
        env.extend(others.map(|name| (name, None)));
        // These variables must be set before the process starts. A value left over from another SDK
        // makes it crash.
        let one_target = choice.visible.iter().all(|gpu| gpu.gfx == choice.visible[0].gfx);
        let gfx = choice.visible[0].target().filter(|_| one_target);
        for (name, kernels) in KERNEL_PATHS.into_iter().zip([&routes.rocblas, &routes.hipblaslt]) {
            let folder = gfx.map(|gfx| kernels.for_gfx(gfx)).filter(|folder| folder.is_dir());
            if let Some(inherited) = shimforge_base::paths::from_env(name)
                .filter(|path| !path.starts_with(&kernels.path) || folder.is_none())
            {
                choice.findings.push(Severity::Warning.finding(
                    "stale-kernel-path",
                    format!("{name}={} is not used", inherited.display()),
                    "unset it; `cargo xtask port --pack` adds a community kernel pack, after \
                     checking it",
                ));
            }
            env.push((name, folder.map(|folder| runner.path(&folder))));
        }
        let emulated = self.emulated.filter(|_| choice.visible[0].is_reference());
        env.extend(emulated.map(|gfx| (REFERENCE_GFX, Some(gfx.name().into()))));

        // On Linux the reference device loads LLVM itself.
        if choice.visible[0].is_reference()
            && stack.target == Platform::Windows
            && std::env::var_os(REFERENCE_OBJDUMP).is_none()
            && let Ok(objdump) = preflight::objdump(&settings.config, Some(sdk))
        {
            env.push((REFERENCE_OBJDUMP, Some(runner.path(&objdump))));
        }

        // Under Wine the shims would look in the prefix's data folder, and not in this user's.
        let winners = tuned::folder().and_then(|folder| dunce::canonicalize(folder).ok());
        let winners = winners.filter(|_| runner.wine.is_some());
        env.extend(winners.map(|folder| (tuned::VARIABLE, Some(runner.path(&folder)))));

        env.push((installed::UNDER_RUN, Some("1".into())));
        let hook = Hook::prepare()?;
        env.push(hook.variable(runner)?);

        let launcher = zluda::launcher(stack);
        Ok(Session { runner, stack, sdk, runtime, routes, choice, env, launcher, hook })
    }
}

impl Session<'_> {
    /// The application's device 0.
    pub fn gpu(&self) -> &Gpu {
        &self.choice.visible[0]
    }

    /// Warns of what was found wrong with the GPU and its choice.
    pub fn warn(&self) {
        self.choice.findings.iter().for_each(warn_of);
    }

    /// Describes the device for a report, so that an emulated run cannot be mistaken for one on a
    /// GPU.
    pub fn describe(&self) -> String {
        let gpu = self.gpu();
        let place =
            if self.runner.wine.is_some() || Host::here().wine { ", under Wine" } else { "" };
        match gpu.is_reference() {
            true if self.sdk.is_debian() => format!(
                "the reference device emulating {}, with Debian's build of AMD's libraries, not a \
                 GPU",
                gpu.gfx
            ),
            true => format!("the reference device emulating {}{place}, not a GPU", gpu.gfx),
            false if gpu.is_test_device() => {
                format!("the {}, emulating {}, not a Radeon", gpu.name, gpu.gfx)
            }
            false => format!("{} ({}), {}{place}", gpu.name, gpu.gfx, self.sdk.title()),
        }
    }

    /// A command for `program` in this environment, through ZLUDA's launcher if there is one.
    pub fn command(&self, program: &Path, arguments: &[OsString]) -> Result<Command> {
        let arguments = &self.hook.arguments(self.runner, program, arguments);
        let Some(launcher) = &self.launcher else { return Ok(self.direct(program, arguments)) };
        let words = quote::for_launcher(&self.runner.path(program), arguments)?;
        Ok(self.direct(launcher, &[vec!["--".into()], words].concat()))
    }

    /// Like [`Self::command`], but without the launcher or the Python start script.
    pub fn direct(&self, program: &Path, arguments: &[OsString]) -> Command {
        let mut command = self.runner.command(program);
        command.args(arguments);
        process::set_variables(&mut command, self.env.iter().map(|(name, it)| (name, it.as_ref())));
        command
    }
}

pub fn warn_of(finding: &Finding) {
    ui::warn(format_args!("{}; {}", finding.message, finding.next));
}

/// Keeps the winners of `tune` from a check, which must not depend on who runs it.
pub(crate) const NO_WINNERS: (&str, &str) = (tuned::VARIABLE, "off");

/// Has `shim` choose its routes as it does for a user who has set and tuned nothing.
pub fn use_default_routes(command: &mut Command, shim: &Shim) {
    for name in ["ROUTE", "TUNING"].into_iter().filter_map(|suffix| shim.variable(suffix)) {
        command.env_remove(name);
    }
    command.env_remove(tuned::TRIALS).envs([NO_WINNERS]);
}

/// Has the shims time their routes, and write the outcomes under `folder`.
pub fn collect_trials(command: &mut Command, runner: &Runner, folder: &Path) {
    command.env(tuned::TRIALS, runner.path(folder));
}

/// The files of a stack that differ from its manifest, as a fault.
pub fn damage(stack: &Stack, manifest: &Manifest) -> Result<Option<Finding>> {
    let differences = manifest.check(&stack.root)?;
    let changed = differences.changed.iter().map(|path| format!("{path} has changed"));
    let lines: Vec<_> = changed
        .chain(differences.missing.iter().map(|path| format!("{path} is missing")))
        .collect();
    let next = match differences.missing.is_empty() {
        true => "move those files away and build the stack again, or unpack the release again",
        false => {
            "look in your antivirus's quarantine; or build the stack, or unpack the release, again"
        }
    };
    let message = format!("the stack in {} does not match its manifest", stack.root.display());
    Ok((!lines.is_empty())
        .then(|| Severity::Fault.finding("damaged-stack", message, next).with(lines)))
}

/// Refuses a stack that differs from its manifest.
pub fn verify(stack: &Stack, manifest: &Manifest) -> Result<()> {
    damage(stack, manifest)?.map_or(Ok(()), |fault| Err(fault.into_error()))
}

/// The program that a name on a command line stands for.
pub fn find_program(runner: &Runner, given: &Path) -> Result<PathBuf> {
    let missing =
        || failure(format!("cannot find the program {}", given.display()), "give its path");
    let bare = given.components().count() == 1;
    if runner.wine.is_none() {
        // cmd.exe looks in the current folder first, and people expect that on Windows.
        let here = (cfg!(windows) && bare).then(|| which::which(Path::new(".").join(given)).ok());
        let found = here.flatten().or_else(|| which::which(given).ok());
        let path = found.map_or_else(
            || shimforge_base::paths::from_user(given),
            shimforge_base::paths::from_user,
        )?;
        return Some(path).filter(|path| path.is_file()).ok_or_else(missing);
    }
    let named = shimforge_base::paths::from_user(runner.host_path(&given.to_string_lossy()))?;
    let system = bare.then(|| runner.host_path(r"C:\windows\system32").join(given));
    let candidates = [named].into_iter().chain(system);
    let mut candidates =
        candidates.flat_map(|path| [path.clone(), path.with_added_extension("exe")]);
    candidates.find(|path| path.is_file()).ok_or_else(missing)
}
