//! Measures the overhead of a GEMM call in the overlay and in AMD's hipBLAS, both over a stub
//! rocBLAS.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use shimforge_base::process;
use shimforge_build::preflight::Llvm;
use shimforge_model::layout::Platform;
use shimforge_model::sdk;
use shimforge_model::source::Source;

use super::{Bench, build, timing};

const GOAL: f64 = 2.0;

/// One line of the harness's output.
#[derive(Deserialize)]
struct Timed {
    name: String,
    gpus: u32,
    route: String,
    direct_ns: f64,
    overlay_ns: f64,
    hipblas_ns: f64,
}

pub(super) fn beside_hipblas(bench: &mut Bench<'_>) -> Result<()> {
    let in_sdk = || {
        sdk::discover().into_iter().find_map(|found| sdk::Sdk::inspect(&found.folder, "").hipblas)
    };
    let hipblas = bench.hipblas.clone().or_else(|| Some(in_sdk()?.path));
    let is_shared_object = |path: &std::path::PathBuf| path.to_string_lossy().contains(".so");
    let Some(hipblas) = hipblas.filter(|path| !cfg!(windows) && is_shared_object(path)) else {
        bench.leave_out(
            "call-overhead",
            "it needs Linux and AMD's libhipblas.so.3; name that with --hipblas",
        );
        return Ok(());
    };
    let (shim, script) = (bench.settings.catalogue.shims.iter())
        .find_map(|shim| Some((shim, shim.overhead_bench.as_ref()?)))
        .context("no shim.toml has an `overhead_bench`")?;
    let (_, overlay) =
        build::stack_for(bench, Platform::Linux)?.libraries(shim, shim.newest()).remove(0);
    let script = Source::locate()?.root.join(shim.path(script, shim.newest()));
    let harness = duct::cmd!("bash", script, overlay, hipblas)
        .env("CC", Llvm::find(&bench.settings.config, None)?.clang);
    let mut added: BTreeMap<String, (Vec<f64>, Vec<f64>)> = BTreeMap::new();
    for _ in 0..bench.runs {
        let printed = process::output("the call overhead harness", &harness)?;
        for timed in serde_json::Deserializer::from_slice(&printed).into_iter::<Timed>() {
            let timed = timed.context("the call overhead harness printed something else")?;
            // hipBLAS calls rocBLAS, so only the overlay's rocBLAS route is comparable.
            if timed.route != "rocblas" {
                continue;
            }
            let name = match timed.gpus {
                1 => timed.name,
                gpus => format!("{}-{gpus}-gpus", timed.name),
            };
            let (ours, peer) = added.entry(name).or_default();
            ours.push(timed.overlay_ns - timed.direct_ns);
            peer.push(timed.hipblas_ns - timed.direct_ns);
        }
    }
    for (function, (ours, peer)) in added {
        bench.row(
            &format!("call-overhead-{function}"),
            (timing::median(ours), timing::median(peer)),
            "ns",
            GOAL,
        );
    }
    Ok(())
}
