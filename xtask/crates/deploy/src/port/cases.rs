//! The GEMM cases recorded from cuBLAS, through the overlay, on the reference device.

use anyhow::{Context, Result};
use shimforge_base::files;
use shimforge_build::kernels::Kernels;
use shimforge_model::layout::{CUBLAS_LIBRARIES, Stack};
use shimforge_model::settings::Settings;

use super::Check;
use crate::launch::{Runner, gpu};
use crate::probe;
use crate::probe::{Deadlines, Outcome};

const VERSION: u16 = 13;

pub fn check(
    settings: &Settings,
    stack: &Stack,
    kernels: &Kernels,
    deadlines: Deadlines,
) -> Result<Check> {
    let runner = Runner::new(settings, stack)?;
    files::create_dir(&stack.state())?;
    // Not the system's temporary folder, where programs often may not run.
    let scratch =
        tempfile::tempdir_in(stack.state()).context("cannot create a temporary folder")?;
    let bench = Stack { root: scratch.path().to_owned(), target: stack.target };
    assemble(stack, kernels, &bench)?;

    let runtime = bench.reference().join(bench.target.folder());
    let [cublas, lt] =
        CUBLAS_LIBRARIES.map(|name| bench.shipped().join(bench.target.cublas(name, VERSION)));
    let hip = runtime.join(bench.target.reference_runtime());
    let mut command = runner.command(&bench.probe());
    command.args(["replay", "--steps", "--only", "gemm/"]);
    for (flag, path) in [("--hip", hip), ("--cublas", cublas), ("--cublaslt", lt)] {
        command.arg(flag).arg(runner.path(&path));
    }
    for name in
        gpu::VISIBILITY.iter().chain(&["ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"])
    {
        command.env_remove(name);
    }
    command
        .envs([runner.library_path(&[bench.shipped(), runtime])])
        .env("HIP_PATH", runner.path(&bench.reference()))
        .env("SHIMFORGE_REFERENCE_GFX", kernels.gfx.name())
        .env("SHIMFORGE_BLAS_ROUTE", "own");

    let finished = probe::run(command, deadlines);
    let mut detail = finished.detail;
    if finished.outcome != Outcome::Pass {
        detail.extend(finished.printed.iter().map(|line| format!("\n  {line}")));
    }
    Ok(Check::new("Recorded cuBLAS cases", finished.outcome, detail))
}

/// Copies the overlay and the reference device, without the device's kernel folders. With those
/// gone, no other route can answer for a case that our kernels do not serve.
fn assemble(stack: &Stack, kernels: &Kernels, bench: &Stack) -> Result<()> {
    let folder = stack.target.folder();
    let overlay = CUBLAS_LIBRARIES.map(|name| stack.target.cublas(name, VERSION));
    for name in &overlay {
        files::copy(&stack.shipped().join(name), &bench.shipped().join(name))?;
    }
    files::copy(&stack.probe(), &bench.probe())?;
    for (name, path) in files::children(&stack.reference().join(folder)) {
        if path.is_file() {
            files::copy(&path, &bench.reference().join(folder).join(name))?;
        }
    }
    let items = kernels.items(stack.target);
    items.iter().try_for_each(|item| files::copy(&item.file.path, &bench.root.join(&item.path)))
}
