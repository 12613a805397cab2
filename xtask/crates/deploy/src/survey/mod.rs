//! Finds which kernel each route launches for a GEMM, by running AMD's libraries on the reference
//! device with launches logged and not executed.

mod kernel;

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shimforge_base::error::failure;
use shimforge_base::{parallel, ui};
use shimforge_model::catalogue;
use shimforge_model::gfx::Gfx;
use shimforge_rocm::kernel_name::is_large;

pub use self::kernel::{Flaw, Kernel};
use crate::launch::{self, Session};
use crate::probe;
use crate::probe::{Deadlines, Outcome};

pub const ROUTES: [&str; 3] = ["hipblaslt", "rocblas", "own"];

#[derive(Debug, Serialize)]
pub struct Gemm {
    pub gfx: Gfx,
    /// Such as `f16 NT 4096x4096x4096`.
    pub name: String,
    pub types: String,
    /// Whether it is large enough that the kernel's tile size decides its speed.
    pub large: bool,
    /// The route that the overlay takes by default, if any serves it.
    pub default: Option<String>,
    /// The kernel of each route that serves it.
    pub kernels: BTreeMap<String, Kernel>,
}

impl Gemm {
    /// What is wrong with a large GEMM's default kernel.
    fn flaw(&self) -> Option<Flaw> {
        self.kernels.get(self.default.as_ref()?)?.flaw.filter(|_| self.large)
    }

    pub fn verdict(&self) -> Verdict {
        let has_better = self.kernels.values().any(|kernel| kernel.flaw.is_none());
        match self.flaw() {
            None => Verdict::Good,
            Some(_) if !has_better => Verdict::NoGoodKernel,
            Some(Flaw::TinyTile) if self.default.as_deref() == Some("rocblas") => {
                Verdict::TunedSmall
            }
            Some(_) => Verdict::Misrouted,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Good,
    NoGoodKernel,
    /// rocBLAS's own tuning took a tiny tile, which the overlay has no way to see.
    TunedSmall,
    /// The default route's kernel has a flaw, and another route has a kernel without one.
    Misrouted,
}

/// What the probe says of a GEMM.
#[derive(Deserialize)]
struct Described {
    name: String,
    types: String,
    sizes: [i64; 4],
}

/// A GEMM, and the route and the kernel that it took.
type Seen = (Described, Option<(String, String)>);

/// Surveys the GPU that `session` emulated. If `types` is empty, all types are surveyed.
pub fn run(
    session: &Session,
    gfx: Gfx,
    types: &[String],
    deadlines: Deadlines,
) -> Result<Vec<Gemm>> {
    let _progress = ui::Progress::spinner(gfx.name());
    let firsts: Vec<_> = ["auto"].into_iter().chain(ROUTES).collect();
    let runs = parallel::try_map(&firsts, |first| {
        launches(session, first, types, deadlines).with_context(|| format!("{gfx}, route {first}"))
    })?;
    let gemm = |(index, (described, default)): (usize, &Seen)| {
        let Described { name, types, sizes } = described;
        let taken = runs.iter().rev().filter_map(|run| run.get(index)?.1.as_ref());
        let kernels = taken.map(|(route, kernel)| (route.clone(), Kernel::new(kernel, types, gfx)));
        Gemm {
            gfx,
            name: name.clone(),
            types: types.clone(),
            large: is_large(*sizes),
            default: default.as_ref().map(|(route, _)| route.clone()),
            kernels: kernels.collect(),
        }
    };
    Ok(runs[0].iter().enumerate().map(gemm).collect())
}

fn launches(
    session: &Session,
    first: &str,
    types: &[String],
    deadlines: Deadlines,
) -> Result<Vec<Seen>> {
    let stack = session.stack;
    let mut surveyed = catalogue::load()?.shims.iter();
    let (shim, probe) = surveyed
        .find_map(|shim| Some((shim, shim.survey_probe.as_ref()?)))
        .context("no shim.toml has a `survey_probe`")?;
    let files = stack.libraries(shim, shim.newest()).into_iter();
    let mut arguments: Vec<OsString> =
        vec![probe.into(), "--hip".into(), (&session.runtime.path).into()];
    arguments.extend(files.flat_map(|(flag, file)| [flag.into(), file.into()]));
    arguments.extend(types.iter().flat_map(|name| ["--only".into(), name.into()]));
    let mut command = session.direct(&stack.probe(), &arguments);
    command.env("SHIMFORGE_REFERENCE_DRY", "1").env("SHIMFORGE_LOG", "1");
    launch::use_default_routes(&mut command, shim);
    command.envs(shim.variable("ROUTE").map(|variable| (variable, first)));
    let watched = probe::watch(command, deadlines)?;
    let mut taken = routes_and_kernels(&watched.stderr);
    let finished = watched.judge();
    if finished.outcome != Outcome::Pass {
        let message = format!("the probe {}: {}", finished.outcome, finished.detail);
        return Err(failure(message, "`shimforge smoke` checks the stack layer by layer"));
    }
    let gemms: Vec<Described> = serde_json::from_value(finished.data)?;
    let with_route = |gemm: Described| {
        let route = taken.remove(&gemm.name);
        (gemm, route)
    };
    Ok(gemms.into_iter().map(with_route).collect())
}

/// Reads each GEMM's route and kernel from the log. For each one, the log has its name from the
/// probe, its launches from the reference device, and its route from the overlay.
fn routes_and_kernels(log: &str) -> BTreeMap<String, (String, String)> {
    let read = |section: &str| {
        let (name, rest) = section.split_once('\n')?;
        let launched =
            rest.lines().filter_map(|line| line.strip_prefix("reference device: launch "));
        let kernel = launched
            .filter_map(|line| line.split(' ').next())
            .find(|name| kernel::multiplies(name))?;
        // `rocblas+own` is rocBLAS with our epilogue.
        let route = rest.rsplit_once(") route=")?.1.split(['+', '\n']).next()?;
        Some((name.to_owned(), (route.to_owned(), kernel.to_owned())))
    };
    log.split("product: ").skip(1).filter_map(read).collect()
}

#[cfg(test)]
#[test]
fn a_flawed_default_is_misrouted_only_if_a_better_kernel_could_be_known() {
    let gfx = "gfx1100".parse().unwrap();
    let verdict = |large, default: &str, kernels: [&str; 3]| {
        let kernels = ROUTES
            .into_iter()
            .zip(kernels)
            .map(|(route, name)| (route.into(), Kernel::new(name, "f32", gfx)));
        let (name, types, default) = (String::new(), "f32".into(), Some(default.into()));
        Gemm { gfx, name, types, large, default, kernels: kernels.collect() }.verdict()
    };
    let [tiny, fallback, tuned] = ["Cijk_MT8x8x8", "Cijk_MT128x64x8_ISA000_", "Cijk_MT128x128x8"];
    assert_eq!(verdict(true, "hipblaslt", [tiny, tuned, "gemm_tiled_f32"]), Verdict::Misrouted);
    assert_eq!(verdict(false, "hipblaslt", [tiny, tuned, "gemm_tiled_f32"]), Verdict::Good);
    assert_eq!(verdict(true, "rocblas", [tiny, fallback, "gemm_tiled_f32"]), Verdict::Misrouted);
    assert_eq!(
        verdict(true, "rocblas", [tiny, fallback, "gemm_general_f32"]),
        Verdict::NoGoodKernel
    );
    assert_eq!(verdict(true, "rocblas", [tiny, tiny, "gemm_tiled_f32"]), Verdict::TunedSmall);
}
