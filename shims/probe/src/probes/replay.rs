//! Recorded cuBLAS and cuBLASLt cases.

use std::path::Path;

use anyhow::{Result, bail};
use shimforge_probe::device::Device;
use shimforge_probe::protocol;
use shimforge_probe::replay::{Selection, Summary, Target};

use super::Probe;
use crate::options::Options;

/// Carried inside the program, so that a release can be checked without a checkout.
static CASES: &[u8] = include_bytes!("../../../../vendor/conformance/cases.jsonl.gz");

pub(crate) fn parse(options: &mut Options) -> Result<Probe> {
    let (cublas, cublaslt) = (options.path("--cublas")?, options.path("--cublaslt")?);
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
    let mut cases = if files.is_empty() { selection.parse(CASES)? } else { Vec::new() };
    for file in &files {
        cases.extend(selection.read(file)?);
    }
    Ok(Box::new(move || {
        protocol::step("loading the libraries");
        let target = Target::open(open(&runtime)?, &cublas, &cublaslt)?;
        let mut summary = Summary::default();
        for case in &cases {
            if steps {
                protocol::step(&case.id);
            }
            summary.record(case, target.run(case));
        }
        println!("{summary:.show$}");
        Ok(summary.report())
    }))
}
