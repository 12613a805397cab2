//! Wall time and peak memory of whole commands.

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub(crate) const NO_MEMORY: &str = "peak memory is measured on Linux only";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub seconds: f64,
    pub megabytes: Option<f64>,
}

/// Runs the commands in turn, `runs` times after one round of warm-up, so that a change in the
/// machine's load falls on all alike. `reset` runs, untimed, before each. Returns each command's
/// median time and greatest memory.
pub(crate) fn alternate(
    commands: &mut [Command],
    runs: usize,
    reset: impl Fn() -> Result<()>,
) -> Result<Vec<Sample>> {
    alternate_up_to(0, commands, runs, reset)
}

/// Like [`alternate`], for commands that may exit with a status up to `worst`.
pub(crate) fn alternate_up_to(
    worst: i32,
    commands: &mut [Command],
    runs: usize,
    reset: impl Fn() -> Result<()>,
) -> Result<Vec<Sample>> {
    let mut samples = vec![Vec::new(); commands.len()];
    for round in 0..=runs {
        // The previous command affects how much memory is free, so every other round runs
        // backwards.
        let mut turns: Vec<_> = commands.iter_mut().zip(&mut samples).collect();
        if round % 2 == 1 {
            turns.reverse();
        }
        for (command, samples) in turns {
            reset()?;
            samples.push(once(command, worst)?);
        }
    }
    let summary = |samples: Vec<Sample>| Sample {
        seconds: median(samples[1..].iter().map(|sample| sample.seconds).collect()),
        megabytes: samples.iter().filter_map(|sample| sample.megabytes).reduce(f64::max),
    };
    Ok(samples.into_iter().map(summary).collect())
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn once(command: &mut Command, worst: i32) -> Result<Sample> {
    let name = command.get_program().display().to_string();
    let log = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen()?);
    let start = Instant::now();
    let (status, megabytes) =
        wait(command.spawn().with_context(|| format!("cannot start {name}"))?)?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(
        status.code().is_some_and(|code| (0..=worst).contains(&code)),
        "{name} failed\n{}",
        String::from_utf8_lossy(&fs_err::read(log.path())?).trim()
    );
    Ok(Sample { seconds, megabytes })
}

#[cfg(target_os = "linux")]
fn wait(child: Child) -> Result<(ExitStatus, Option<f64>)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, so zeros are a value. Both pointers are to locals, and
    // the process is our child, which nothing else waits for.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage), usage)
    };
    ensure!(waited > 0, std::io::Error::last_os_error());
    let status = std::os::unix::process::ExitStatusExt::from_raw(status);
    Ok((status, Some(usage.ru_maxrss as f64 * 1024.0 / 1e6)))
}

#[cfg(not(target_os = "linux"))]
fn wait(mut child: Child) -> Result<(ExitStatus, Option<f64>)> {
    Ok((child.wait()?, None))
}
