//! The GEMM routes that `shimforge tune` found to beat the default on one card and SDK.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use shimforge_common::gpu::Gpu;
use shimforge_common::report;
use shimforge_rocm::kernel_name::is_large;
use shimforge_rocm::tuned::{self, Entry};

use crate::settings;
use crate::status::Route;

/// How many of hipBLASLt's algorithms are timed.
pub(crate) const RANKS: usize = 8;

/// A route, and a rank among hipBLASLt's algorithms.
pub(crate) type Candidate = (Route, usize);

#[derive(Default)]
pub(crate) struct Winners {
    by_problem: HashMap<String, Candidate>,
    /// Whether one is for a GEMM that could go straight to rocBLAS, and so must now be looked up.
    pub has_small: bool,
}

fn card_folder(folder: &Path, gpu: &Gpu) -> PathBuf {
    folder.join("cublas").join(tuned::card(&gpu.name, &gpu.gfx, gpu.compute_units))
}

/// The file of this card and SDK under `folder`.
pub(crate) fn file(folder: &Path, gpu: &Gpu, sdk: u64) -> PathBuf {
    card_folder(folder, gpu).join(format!("{sdk:016x}.{}", tuned::EXTENSION))
}

impl Winners {
    /// The SDK's fingerprint takes a listing of its kernels, so only a tuned card asks for it.
    pub(crate) fn read(gpu: &Gpu, sdk: impl FnOnce() -> u64) -> Self {
        let folder = settings::get().winners.as_deref();
        let Some(folder) = folder.filter(|folder| card_folder(folder, gpu).is_dir()) else {
            return Self::default();
        };
        let path = file(folder, gpu, sdk());
        let entries = tuned::read(&path).unwrap_or_else(|reason| {
            let next = "`shimforge tune` replaces it";
            report::warn(&format!("{} {reason}, and is ignored; {next}", path.display()));
            Default::default()
        });
        let candidate = |Entry { problem, route, rank, .. }| {
            Some((problem, (Route::of_gemm(&route)?, Some(rank).filter(|&it| it < RANKS)?)))
        };
        let by_problem: HashMap<_, _> = entries.into_values().filter_map(candidate).collect();
        let (ordinal, count) = (gpu.ordinal, by_problem.len());
        report::note(&format!("device {ordinal}: {count} winners in {}", path.display()));
        let is_small = |problem: &String| sizes(problem).is_some_and(|sizes| !is_large(sizes));
        Self { has_small: by_problem.keys().any(is_small), by_problem }
    }

    /// `problem` is called only if there are winners.
    pub(crate) fn get(&self, problem: impl FnOnce() -> String) -> Option<Candidate> {
        if self.by_problem.is_empty() { None } else { self.by_problem.get(&problem()).copied() }
    }
}

/// A problem's name starts with m, n, k and the batch's size.
fn sizes(problem: &str) -> Option<[i64; 4]> {
    let numbers = problem.split(' ').next()?.split('x');
    let numbers = numbers.map(|number| number.parse::<u32>().ok().map(i64::from));
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}
