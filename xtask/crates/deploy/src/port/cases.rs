//! Replays each shim's recorded cases through our own kernels, on the reference device.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shimforge_base::files;
use shimforge_build::kernels::Kernels;
use shimforge_model::catalogue::{self, Shim};
use shimforge_model::layout::Stack;
use shimforge_model::settings::Settings;

use super::Check;
use crate::launch::gpu;
use crate::probe;
use crate::probe::{Deadlines, Outcome};
use crate::runner::Runner;

/// `kernels` are all the code objects of one target.
pub(super) fn check(
    settings: &Settings,
    stack: &Stack,
    kernels: &[Kernels],
    deadlines: Deadlines,
) -> Result<Vec<Check>> {
    let runner = Runner::new(settings, stack)?;
    let declared =
        settings.catalogue.shims.iter().filter_map(|shim| Some((shim, shim.port.as_ref()?)));
    declared.map(|declared| replay(&runner, stack, declared, kernels, deadlines)).collect()
}

fn replay(
    runner: &Runner,
    stack: &Stack,
    (shim, declared): (&Shim, &'static catalogue::Check),
    kernels: &[Kernels],
    deadlines: Deadlines,
) -> Result<Check> {
    let version = declared.version.unwrap_or(shim.newest());
    files::create_dir(&stack.state())?;
    // Not the system's temporary folder, where programs often may not run.
    let scratch =
        tempfile::tempdir_in(stack.state()).context("cannot create a temporary folder")?;
    let bench = Stack { root: scratch.path().to_owned(), target: stack.target };
    assemble(stack, &stack.libraries(shim, version), kernels, &bench)?;

    let runtime = bench.reference().join(bench.target.folder());
    let hip = runtime.join(bench.target.reference_runtime());
    let mut command = runner.command(&bench.probe());
    command.args(["replay", "--steps"]).args(declared.selection(false));
    for (flag, path) in
        [("--hip".to_owned(), hip)].into_iter().chain(bench.libraries(shim, version))
    {
        command.arg(flag).arg(runner.path(&path));
    }
    for name in
        gpu::VISIBILITY.iter().chain(&["ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"])
    {
        command.env_remove(name);
    }
    crate::launch::use_default_routes(&mut command, shim);
    command
        .envs([runner.library_path(&[bench.shipped(), runtime])])
        .env("HIP_PATH", runner.path(&bench.reference()))
        .env("SHIMFORGE_REFERENCE_GFX", kernels[0].gfx.name())
        .envs(shim.variable("ROUTE").zip(declared.prefer.as_ref()));

    let finished = probe::run(command, deadlines);
    let mut detail = finished.detail;
    if finished.outcome != Outcome::Pass {
        detail.extend(finished.printed.iter().map(|line| format!("\n  {line}")));
    }
    Ok(Check::new(&declared.name, finished.outcome, detail))
}

/// Copies a shim's libraries and the reference device, without the device's kernel folders. Without
/// those, a case that our kernels do not serve cannot fall back to another route.
fn assemble(
    stack: &Stack,
    libraries: &[(String, PathBuf)],
    kernels: &[Kernels],
    bench: &Stack,
) -> Result<()> {
    let folder = stack.target.folder();
    for (_, path) in libraries {
        files::copy(path, &bench.root.join(path.strip_prefix(&stack.root)?))?;
    }
    files::copy(&stack.probe(), &bench.probe())?;
    for (name, path) in files::children(&stack.reference().join(folder)) {
        if path.is_file() {
            files::copy(&path, &bench.reference().join(folder).join(name))?;
        }
    }
    let mut items = kernels.iter().flat_map(|kernels| kernels.items(stack.target));
    items.try_for_each(|item| files::copy(&item.file.path, &bench.root.join(&item.path)))
}
