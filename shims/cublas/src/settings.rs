//! The environment variables that steer routing, read once.

use std::path::PathBuf;
use std::sync::OnceLock;

use shimforge_common::environment::{parse, path_variable};
use shimforge_rocm::tuned;

use crate::status::Route;

const DEFAULT_WORKSPACE_MIB: usize = 32;

pub(crate) struct Settings {
    /// The route to try before the others.
    pub route: Option<Route>,
    pub workspace_bytes: usize,
    pub tuning_table: Option<PathBuf>,
    /// Where `shimforge tune` collects what is timed.
    pub trials: Option<PathBuf>,
    /// The folder of its winners. There is none while the routes are timed.
    pub winners: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn times_routes(&self) -> bool {
        self.tuning_table.is_some() || self.trials.is_some()
    }
}

pub(crate) fn get() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        let route = parse("SHIMFORGE_BLAS_ROUTE", "auto, hipblaslt, rocblas or own", |name| {
            name.eq_ignore_ascii_case("auto").then_some(None).or(Route::of_gemm(name).map(Some))
        });
        let mebibytes = parse("SHIMFORGE_BLAS_WORKSPACE_MB", "a number from 1 to 65536", |text| {
            text.parse().ok().filter(|size| (1..=65_536).contains(size))
        });
        let tuning_table = path_variable("SHIMFORGE_BLAS_TUNING");
        let trials = path_variable(tuned::TRIALS);
        Settings {
            route: route.flatten(),
            workspace_bytes: mebibytes.unwrap_or(DEFAULT_WORKSPACE_MIB) << 20,
            winners: tuned::folder().filter(|_| tuning_table.is_none() && trials.is_none()),
            tuning_table,
            trials,
        }
    })
}
