//! Replays recorded cases against the libraries of one shim.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use shimforge_probe::device::Device;
use shimforge_probe::protocol;
use shimforge_probe::replay::{self, LibrariesUnderTest, Selection, Summary};
use shimforge_probe::shims::Shim;

use super::Probe;
use crate::options::Options;

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let (shim, paths) = libraries(options)?;
    let (open, runtime): (fn(&Path) -> Result<Device>, _) =
        match (options.optional_path("--hip")?, options.optional_path("--cuda")?) {
            (Some(hip), None) => (Device::hip, hip),
            (None, Some(cuda)) => (Device::cuda, cuda),
            _ => bail!("give one of --hip and --cuda"),
        };
    let selection = Selection {
        only: options.texts("--only")?,
        skip: options.texts("--skip")?,
        sample: options.number("--sample")?,
    };
    let show = options.number("--show")?.unwrap_or(20).min(u16::MAX.into());
    let steps = options.flag("--steps");
    let files = options.operands()?;
    let mut cases = Vec::new();
    for file in &files {
        cases.extend(selection.read(file)?);
    }
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        let device = open(&runtime)?;
        let libraries = LibrariesUnderTest::open(shim, &paths)?;
        if files.is_empty() {
            let built_in = selection.parse(libraries.built_in_cases()?);
            cases = built_in.context("cannot read the built-in cases")?;
        }
        let mut summary = Summary::default();
        for case in &cases {
            if steps {
                protocol::step(&case.id);
            }
            summary.record(case, replay::run(case, &libraries, &device));
        }
        println!("{summary:.show$}");
        Ok(summary.report())
    }))
}

/// For each shim, the options that choose it.
pub(crate) fn choices() -> Vec<String> {
    let flags = |shim: &Shim| {
        let flags: Vec<_> = shim.libraries.iter().map(|it| format!("{} LIB", it.flag)).collect();
        flags.join(" ")
    };
    Shim::all().iter().map(flags).collect()
}

/// The shim whose options were given, and the path of each of its libraries.
fn libraries(options: &mut Options) -> Result<(&'static Shim, Vec<PathBuf>)> {
    let mut chosen: Option<(&Shim, _)> = None;
    for shim in Shim::all() {
        let given = shim.libraries.iter().map(|library| options.optional_path(library.flag));
        let given = given.collect::<Result<Vec<_>>>()?;
        if given.iter().any(Option::is_some)
            && let Some((first, _)) = chosen.replace((shim, given))
        {
            bail!("both {} and {} are given; replay one at a time", first.title, shim.title);
        }
    }
    let (shim, given) = chosen.with_context(|| {
        format!("name the libraries to test, with `{}`", choices().join("` or `"))
    })?;
    let paths = shim.libraries.iter().zip(given);
    let paths = paths.map(|(it, path)| path.with_context(|| format!("{} is missing", it.flag)));
    Ok((shim, paths.collect::<Result<_>>()?))
}
