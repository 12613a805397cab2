//! What `port` found, for people and for programs.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use shimforge_base::digest::Sha256;
use shimforge_base::ui;
use shimforge_interpreter::{Profile, Program};
use shimforge_kernels::Kernel;
use shimforge_model::gfx::Gfx;
use shimforge_model::routes;
use shimforge_model::routes::Row;
use shimforge_model::sdk::Sdk;

use crate::probe::Outcome;

#[derive(Serialize)]
pub struct Report {
    pub gfx: Gfx,
    /// Whether no check failed. It is also true if nothing could be executed.
    pub passed: bool,
    pub executed: bool,
    /// The hash of the code object that the shims share.
    pub sha256: Sha256,
    /// Where that code object now is in the stack.
    pub staged: Option<String>,
    pub kernels: Vec<Figures>,
    pub shims: Vec<ShimKernels>,
    pub checks: Vec<Check>,
    pub sdk: Option<String>,
    pub routes: Row,
    /// The new `gfx` line, unless the target is listed already.
    pub toolchain_toml: Option<String>,
    /// The commands to run on the machine with the card.
    pub next: Vec<String>,
}

/// The code object of a shim that has one of its own.
#[derive(Serialize)]
pub struct ShimKernels {
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub sha256: Sha256,
    pub staged: Option<String>,
    pub kernels: Vec<Figures>,
}

#[derive(Serialize)]
pub struct Removed {
    pub gfx: Gfx,
    /// False if `port` had not added it.
    pub removed: bool,
    /// Whether the config's gfx list has it.
    pub listed: bool,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub outcome: Outcome,
    pub detail: String,
}

impl Check {
    pub fn new(name: &'static str, outcome: Outcome, detail: String) -> Self {
        Self { name, outcome, detail }
    }
}

#[derive(Serialize)]
pub struct Figures {
    name: String,
    vgprs: u32,
    sgprs: u32,
    lds_bytes: u32,
    spills: u32,
    scratch_bytes: u32,
    waves_per_simd: Option<u32>,
    /// `FMA`, `dot` or `WMMA`, and its share of the inner loop's instructions.
    inner_loop_unit: Option<String>,
    inner_loop_share: Option<f64>,
}

pub(crate) fn figures<'n>(
    program: &Program,
    kernels: impl Iterator<Item = &'n str>,
) -> Result<Vec<Figures>> {
    let of = |name| {
        let Profile { kernel, occupancy, inner_loop } = program.profile(name)?;
        Ok(Figures {
            name: kernel.name,
            vgprs: kernel.vgprs,
            sgprs: kernel.sgprs,
            lds_bytes: kernel.lds_bytes,
            spills: kernel.vgpr_spills + kernel.sgpr_spills,
            scratch_bytes: kernel.scratch_bytes,
            waves_per_simd: occupancy.map(|occupancy| occupancy.waves),
            inner_loop_unit: inner_loop.map(|found| found.math.to_string()),
            inner_loop_share: inner_loop.map(|found| found.share()),
        })
    };
    kernels.map(of).collect()
}

pub(crate) fn config_line(listed: &[Gfx], gfx: Gfx) -> Option<String> {
    let targets = Gfx::all().filter(|other| *other == gfx || listed.contains(other));
    let names: Vec<&str> = targets.map(Gfx::name).collect();
    (!listed.contains(&gfx)).then(|| format!("gfx = {names:?}"))
}

/// The table in docs/porting.md.
fn usual_sdk(gfx: Gfx) -> &'static str {
    match gfx.name() {
        "gfx1100" | "gfx1101" | "gfx1102" | "gfx1150" | "gfx1151" | "gfx1200" | "gfx1201" => {
            "rocm-7.2"
        }
        _ if gfx.is_rdna() => "rocm-10.0",
        _ => "hip-6.4",
    }
}

/// The commands to run on the machine with the card. `sdk` is the stack's SDK.
pub(crate) fn next_commands(gfx: Gfx, sdk: Option<&Sdk>) -> Vec<String> {
    let fitting = sdk.filter(|sdk| sdk.is_multi_arch() || sdk.rocblas_kernels.serves(gfx));
    let sdk = match fitting {
        Some(sdk) => sdk.name.clone().unwrap_or_else(|| shimforge_base::paths::quoted(&sdk.root)),
        None => usual_sdk(gfx).to_owned(),
    };
    let zluda = if gfx.is_rdna() { "" } else { " --zluda none" };
    vec![
        format!("cargo xtask build --sdk {sdk} --gfx {gfx}{zluda}"),
        format!("cargo xtask smoke --device gpu --gpu {gfx} --full"),
        format!("cargo xtask report --gpu {gfx}"),
    ]
}

fn table<'f>(kernels: impl Iterator<Item = &'f Figures>) -> String {
    let header =
        ["Kernel", "VGPRs", "SGPRs", "LDS", "Spills", "Scratch", "Waves/SIMD", "Inner loop"];
    let rows = [header.map(String::from).into()].into_iter().chain(kernels.map(Figures::row));
    ui::table(&rows.collect::<Vec<_>>())
}

impl Figures {
    /// Whether it spills, or is a tiled product: one that multiplies what it keeps in LDS.
    fn is_notable(&self) -> bool {
        let multiplies = self.inner_loop_unit.as_deref().is_some_and(|unit| unit != "FMA")
            || self.inner_loop_share.is_some_and(|share| share >= 0.5);
        self.spills > 0 || self.lds_bytes > 0 && multiplies
    }

    fn row(&self) -> Vec<String> {
        let inner_loop = self.inner_loop_unit.as_ref().zip(self.inner_loop_share);
        let numbers = [self.vgprs, self.sgprs, self.lds_bytes, self.spills, self.scratch_bytes];
        let mut row = vec![self.name.clone()];
        row.extend(numbers.map(|number| number.to_string()));
        row.push(self.waves_per_simd.map_or("-".into(), |waves| waves.to_string()));
        row.push(
            inner_loop.map_or("-".into(), |(unit, share)| format!("{:.0}% {unit}", 100.0 * share)),
        );
        row
    }
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.removed {
            true => write!(f, "{} is no longer a ported target of this stack.", self.gfx)?,
            false => write!(f, "`port` has not added {} to this stack.", self.gfx)?,
        }
        if self.listed {
            write!(f, " The config lists it, so builds have it unless --gfx leaves it out.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gfx, .. } = self;
        writeln!(f, "The code object is for {gfx} and has {} kernels.\n", self.kernels.len())?;
        let tuned =
            self.kernels.iter().filter(|k| Kernel::TILED.iter().any(|t| t.name() == k.name));
        writeln!(f, "{}\n", table(tuned))?;
        for ShimKernels { title, kernels, .. } in &self.shims {
            let (count, spilling) = (kernels.len(), kernels.iter().filter(|it| it.spills > 0));
            let spilling = spilling.count();
            writeln!(f, "{title}'s code object has {count} kernels, and {spilling} spill.\n")?;
            if kernels.iter().any(Figures::is_notable) {
                writeln!(f, "{}\n", table(kernels.iter().filter(|it| it.is_notable())))?;
            }
        }

        let line = |check: &Check| {
            vec![check.name.into(), check.outcome.to_string(), check.detail.clone()]
        };
        writeln!(f, "{}\n", ui::table(&self.checks.iter().map(line).collect::<Vec<_>>()))?;
        if !self.passed {
            return write!(f, "{gfx} failed; docs/porting.md says what each failure means.");
        }
        match self.executed {
            true => {
                writeln!(f, "{gfx} is correct on the reference device. No GPU has run it here.")?
            }
            false => writeln!(f, "{gfx} compiles. Only a run on the card can check its numbers.")?,
        }
        if let Some(path) = &self.staged {
            writeln!(f, "Its kernels are in {path}.")?;
        }
        for ShimKernels { title, staged, .. } in &self.shims {
            staged.iter().try_for_each(|path| writeln!(f, "{title}'s are in {path}."))?;
        }

        writeln!(f, "\nRoutes with {}:", self.sdk.as_deref().unwrap_or("no SDK"))?;
        writeln!(f, "{}\n", routes::table(&[self.routes]))?;
        match &self.toolchain_toml {
            Some(line) => {
                writeln!(f, "This stack keeps it until `port {gfx} --remove`.")?;
                writeln!(f, "To build it into every stack, set in toolchain.toml:\n  {line}")?
            }
            None => writeln!(f, "toolchain.toml lists it already.")?,
        }
        write!(f, "On the machine with the card, run:\n  {}", self.next.join("\n  "))
    }
}

#[cfg(test)]
#[test]
fn the_advice_names_an_sdk_that_serves_the_card() {
    let advised = [("1034", "rocm-10.0"), ("1103", "rocm-10.0"), ("1201", "rocm-7.2")];
    for (gfx, sdk) in advised {
        assert!(next_commands(gfx.parse().unwrap(), None)[0].contains(sdk), "gfx{gfx}");
    }
}
