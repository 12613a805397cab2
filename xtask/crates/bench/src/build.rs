//! Measures the build's own overhead, once everything is compiled.

use std::process::Command;

use anyhow::Result;
use shimforge_base::files;
use shimforge_build::pipeline;
use shimforge_build::preflight::Rust;
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::request::{SdkChoice, ZludaChoice};
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

use super::{Bench, timing};

const NO_OP_LIMIT_SECONDS: f64 = 0.5;

/// Builds `stack` in the scratch folder.
pub(super) fn stack(bench: &Bench<'_>) -> Result<Stack> {
    stack_for(bench, bench.settings.target)
}

pub(super) fn stack_for(bench: &Bench<'_>, target: Platform) -> Result<Stack> {
    let out = bench.scratch.join("stack");
    let settings = Settings {
        out,
        target,
        sdk: SdkChoice::None,
        zluda: ZludaChoice::None,
        ..bench.settings.clone()
    };
    Ok(pipeline::build(&settings, &[])?.stack)
}

/// Times a build with nothing to do. In a checkout, the time includes cargo's own, as it does for a
/// user.
pub(super) fn no_op(bench: &mut Bench<'_>) -> Result<()> {
    let mut build = match Source::checkout() {
        Some(checkout) => {
            let mut cargo = Command::new(Rust::find(&bench.settings.config)?.cargo);
            cargo.arg("xtask").current_dir(checkout);
            // Remove the variables that `cargo run` gave us, as a shell has none. Build scripts
            // watch them, so cargo would otherwise rebuild.
            let names = std::env::vars_os().map(|(name, _)| name);
            for name in names.filter(|name| {
                shimforge_build::preflight::cargo::is_from_cargo_run(&name.to_string_lossy())
            }) {
                cargo.env_remove(name);
            }
            cargo
        }
        None => bench.tool(&[])?,
    };
    build.args(arguments(bench, &bench.settings.gfx)).arg("--out").arg(stack(bench)?.root);
    let samples = timing::alternate(&mut [build], bench.runs, || Ok(()))?;
    bench.row("no-op-build", (samples[0].seconds, NO_OP_LIMIT_SECONDS), "s", 1.0);
    Ok(())
}

/// Times the staging of one gfx target and of ten, into an empty folder. Compiling is left out,
/// since it is one clang run for each target.
pub(super) fn scale(bench: &mut Bench<'_>) -> Result<()> {
    let Some(ten) = bench.settings.gfx.get(..10) else {
        bench.leave_out("scale-targets", "the gfx list has fewer than ten targets");
        return Ok(());
    };
    let command = |targets: &[Gfx]| {
        let mut build = bench.tool(&["--out", "into"])?;
        build.args(arguments(bench, targets));
        anyhow::Ok(build)
    };
    let mut commands = [command(&ten[..1])?, command(ten)?];
    let samples = timing::alternate(&mut commands, bench.runs, || {
        files::remove(&bench.scratch.join("into"))
    })?;
    bench.scaling("targets", samples[0], samples[1]);
    Ok(())
}

fn arguments(bench: &Bench<'_>, targets: &[Gfx]) -> Vec<String> {
    let (target, gfx) = (bench.settings.target.to_string(), Gfx::join(targets));
    let line = ["build", "--sdk", "none", "--zluda", "none", "--target", &target, "--gfx", &gfx];
    line.into_iter()
        .chain(bench.settings.flags.debug.then_some("--debug"))
        .map(String::from)
        .collect()
}
