//! Times `doctor APP` against its limit, and against one pass of `sha256sum` over the application's
//! large files.

use std::process::Command;

use anyhow::Result;
use shimforge_base::files;

use super::{Bench, timing};

const LIMIT_SECONDS: f64 = 10.0;
const LARGE_BYTES: u64 = 1 << 20;

pub(super) fn beside_sha256sum(bench: &mut Bench<'_>) -> Result<()> {
    const ROW: &str = "doctor-vs-sha256sum";
    let Some(application) = bench.application.clone() else {
        bench.leave_out(ROW, "--app names no application");
        return Ok(());
    };
    let Some(sha256sum) = bench.peer(ROW, "sha256sum") else { return Ok(()) };
    let paths = files::list(&application)?.into_iter().map(|(_, path)| path);
    let mut peer = Command::new(sha256sum);
    peer.args(paths.filter(|path| path.metadata().is_ok_and(|it| it.len() >= LARGE_BYTES)));
    let mut doctor = bench.tool(&["doctor", "--out"])?;
    doctor.arg(&bench.settings.out).arg(&application);
    // It exits with 1 if the application cannot run.
    let samples = timing::alternate_up_to(1, &mut [doctor, peer], bench.runs, || Ok(()))?;
    bench.row(ROW, (samples[0].seconds, samples[1].seconds), "s", 1.0);
    bench.row("doctor-time", (samples[0].seconds, LIMIT_SECONDS), "s", 1.0);
    Ok(())
}
