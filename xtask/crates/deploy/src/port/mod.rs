//! Adding a GPU target: compile its kernels, run them without the GPU, and put them in the stack.

mod cases;
pub mod pack;
mod report;
pub mod shapes;

use anyhow::{Context, Result};
use shimforge_base::error::failure;
use shimforge_base::step::Steps;
use shimforge_base::{parallel, paths, text, ui};
use shimforge_build::kernels::Kernels;
use shimforge_build::omitted::complete_stack;
use shimforge_build::preflight::{Llvm, Need};
use shimforge_build::stage::Stage;
use shimforge_build::{kernels, pipeline, preflight, provision, stage};
use shimforge_interpreter::{CodeObject, FaultKind, Program};
use shimforge_kernels::Kernel;
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Stack;
use shimforge_model::manifest::Manifest;
use shimforge_model::request::{SdkChoice, ZludaChoice};
use shimforge_model::routes::Routes;
use shimforge_model::sdk;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

pub use self::report::{Check, Removed, Report, ShimKernels};
use crate::launch;
use crate::probe::{Deadlines, Outcome};

pub fn run(settings: &Settings, gfx: Gfx, deadlines: Deadlines) -> Result<Report> {
    let source = Source::locate()?;
    let (stack, manifest) = stack_for(settings, gfx)?;
    let sdk = provision::for_stack(settings.sdk_request(), &stack)?;
    preflight::ensure(settings.tools(), sdk.as_ref(), &Need::LLVM)?;
    let llvm = Llvm::find(&settings.config, sdk.as_ref())?;
    let steps = Steps::under(&source.work);
    let built = kernels::build(&source, settings.catalogue, &llvm, &steps, &[gfx])?;
    let programs = parallel::try_map(&built, load)?;
    let program = &programs[0];

    // The kernels and the shims must agree on the layout of arguments, so they must be built from
    // the same sources.
    let digest = source.shim_digest()?;
    let current = manifest.inputs.source == digest;
    let checks = match not_executable(program) {
        Some(reason) => vec![Check::new("GEMM", Outcome::NotRun, reason)],
        None => {
            // A release has no reference device.
            let with_device = match current && stack.reference().is_dir() {
                true => stack.clone(),
                false => fresh_stack(settings, &source, &stack, sdk.as_ref(), gfx)?,
            };
            ui::status("Running", format_args!("the kernels for {gfx} in the interpreter"));
            let (own, recorded) = parallel::join(
                || [decodes(&programs), shapes::check(program, gfx)],
                || cases::check(settings, &with_device, &built, deadlines),
            );
            own.into_iter().chain(recorded?).collect()
        }
    };

    let passed =
        checks.iter().all(|check| matches!(check.outcome, Outcome::Pass | Outcome::NotRun));
    let items = Vec::from_iter(built.iter().flat_map(|kernels| kernels.items(stack.target)));
    let is_staged = passed && Stage::open(&stack)?.add_target(gfx, digest, &items)?;
    if passed && !is_staged {
        let place = paths::show(&stack.root);
        ui::warn(format_args!(
            "the stack in {place} was built from other sources; `build` adds {gfx} to it"
        ));
    }
    if let Some(sdk) = &sdk {
        sdk::warnings(sdk, &[gfx]).iter().for_each(ui::warn);
    }
    gfx.beyond_zluda().iter().for_each(ui::warn);
    let mut routes = Routes::of(sdk.as_ref(), Some(&stack));
    routes.own.extend(passed.then_some(gfx));
    let staged = |kernels: &Kernels| {
        let [object, _] = kernels.items(stack.target);
        let path = object.path.split('/').fold(stack.root.clone(), |path, part| path.join(part));
        is_staged.then(|| path.to_string_lossy().into_owned())
    };
    let mut shims = Vec::new();
    for (kernels, program) in built.iter().zip(&programs) {
        let Some(shim) = kernels.shim else { continue };
        let names = program.object().kernels().iter().map(|kernel| kernel.name.as_str());
        shims.push(ShimKernels {
            name: &shim.name,
            title: &shim.title,
            sha256: kernels.object.sha256,
            staged: staged(kernels),
            kernels: report::figures(program, names)?,
        });
    }
    Ok(Report {
        gfx,
        passed,
        executed: checks.iter().any(|check| check.outcome != Outcome::NotRun),
        sha256: built[0].object.sha256,
        kernels: report::figures(program, Kernel::ALL.iter().map(|kernel| kernel.name()))?,
        shims,
        checks,
        sdk: sdk.as_ref().map(Sdk::title),
        routes: routes.row(gfx),
        toolchain_toml: report::config_line(&settings.config.gfx, gfx),
        next: if passed { report::next_commands(gfx, sdk.as_ref()) } else { Vec::new() },
        staged: staged(&built[0]),
    })
}

/// Takes a target that [`run`] added out of the stack, and out of later builds.
pub fn remove(settings: &Settings, gfx: Gfx) -> Result<Removed> {
    let (stack, _) = stage::built(&settings.stack())?;
    let removed = Stage::open(&stack)?.remove_target(gfx)?;
    Ok(Removed { gfx, removed, listed: settings.config.gfx.contains(&gfx) })
}

/// The stack in `--out`, which is built first if there is none.
fn stack_for(settings: &Settings, gfx: Gfx) -> Result<(Stack, Manifest)> {
    stage::recover(&settings.stack())?;
    if settings.stack().manifest().exists() {
        let (stack, manifest) = complete_stack(settings)?;
        if let Some(asked) = settings.flags.target.filter(|&asked| asked != stack.target) {
            return Err(failure(
                format!("the stack in {} is for {}", stack.root.display(), stack.target),
                format!("leave out --target {asked}, or choose another --out"),
            ));
        }
        launch::verify(&stack, &manifest)?;
        return Ok((stack, manifest));
    }
    // Build only what the checks need, unless the flags ask for more: ZLUDA takes long to compile.
    let mut least = settings.clone();
    least.gfx.retain(|&other| settings.flags.gfx.is_some() && other != gfx);
    least.gfx.push(gfx);
    least.gfx.sort();
    if settings.flags.zluda.is_none() {
        least.zluda = ZludaChoice::None;
    }
    let built = pipeline::build(&least, &Need::to_run(settings.target))?;
    shimforge_build::summary::print(&built)?;
    Ok((built.stack, built.manifest))
}

/// Builds a stack from the current sources in the work folder, and leaves `stack` unchanged.
fn fresh_stack(
    settings: &Settings,
    source: &Source,
    stack: &Stack,
    sdk: Option<&Sdk>,
    gfx: Gfx,
) -> Result<Stack> {
    // On Windows, clang comes with the SDK.
    let for_clang = sdk.filter(|_| cfg!(windows)).map(|sdk| SdkChoice::Folder(sdk.root.clone()));
    let aside = Settings {
        out: source.work.join(format!("port-{}", stack.target)),
        target: stack.target,
        sdk: for_clang.unwrap_or(SdkChoice::None),
        sdk_reason: "it has the compiler",
        zluda: ZludaChoice::None,
        gfx: vec![gfx],
        ..settings.clone()
    };
    Ok(pipeline::build(&aside, &[])?.stack)
}

/// Reads the code object back, and checks that it is what was asked for.
fn load(built: &Kernels) -> Result<Program> {
    let Kernels { gfx, shim, object, listing } = built;
    let parsed = CodeObject::parse(&shimforge_base::files::read(&object.path)?)
        .with_context(|| format!("cannot read {}", object.path.display()))?;
    if parsed.target().name() != gfx.name() {
        return Err(failure(
            format!("clang was asked for {gfx}, but its code object is for {}", parsed.target()),
            "name another clang in SHIMFORGE_CLANG, or unset CCC_OVERRIDE_OPTIONS",
        ));
    }
    let is_missing = |kernel: &&Kernel| shim.is_none() && parsed.kernel(kernel.name()).is_none();
    if let Some(missing) = Kernel::ALL.iter().find(is_missing) {
        return Err(failure(
            format!("the code object for {gfx} lacks the kernel {}", missing.name()),
            "shims/kernels/hip/kernels.hip must define every kernel for every target",
        ));
    }
    Ok(Program::new(parsed, text::read(&listing.path)?))
}

fn not_executable(program: &Program) -> Option<String> {
    let (target, kernels) = (program.object().target(), program.object().kernels());
    let limit = match kernels.iter().any(|kernel| kernel.wave_size == 64) {
        true => "is a wave64 target, and the interpreter runs only wave32 code",
        false => "is not RDNA1 to RDNA4, and the interpreter runs only those",
    };
    let reason = format!("compiled but not executed: {target} {limit}");
    target.generation().is_none().then_some(reason)
}

/// Checks that the interpreter knows every instruction in the kernels, including those that no case
/// reaches.
fn decodes(programs: &[Program]) -> Check {
    let name = "Instructions";
    let kernels = Vec::from_iter(programs.iter().flat_map(|program| {
        program.object().kernels().iter().map(move |kernel| (program, &kernel.name))
    }));
    let counts = kernels.iter().map(|(program, kernel)| program.check(kernel));
    match counts.sum::<Result<usize, _>>() {
        Ok(count) => Check::new(
            name,
            Outcome::Pass,
            format!("{count} in {} kernels, all known", kernels.len()),
        ),
        Err(fault) if fault.kind() == FaultKind::UnknownInstruction => {
            Check::new(name, Outcome::Unsupported, format!("{fault}\n  see docs/interpreter.md"))
        }
        Err(fault) => Check::new(name, Outcome::Crashed, fault.to_string()),
    }
}
