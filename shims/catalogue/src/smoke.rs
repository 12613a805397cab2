//! `[[smoke]]`: one row of a shim's layer in `smoke`.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::Shim;

/// A replay of some of the shim's recorded cases.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    /// The newest, if absent.
    pub version: Option<u16>,
    /// Starts of the ids of the cases to take, or to leave out.
    #[serde(default)]
    pub only: Vec<String>,
    #[serde(default)]
    pub skip: Vec<String>,
    /// How many cases of each family to take without `--full`. All, if absent.
    pub sample: Option<usize>,
    /// The smoke test fails unless some of these cases pass, even when there is no device.
    #[serde(default)]
    pub essential: bool,
    #[serde(default)]
    pub memory: Memory,
    /// The value for the shim's `route_variable`.
    pub prefer: Option<String>,
    /// The check counts only if the statistics show calls on this route.
    pub route: Option<String>,
}

/// The runtime that allocates the cases' device memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    #[default]
    Hip,
    Zluda,
}

impl Check {
    pub(crate) fn validate(&self, shim: &Shim) -> Result<()> {
        let name = &self.name;
        ensure!(shim.cases.is_some(), "the check `{name}` replays cases, so `cases` must be set");
        ensure!(
            self.version.is_none_or(|version| shim.versions.contains(&version)),
            "the check `{name}` has a `version` that is not in `versions`"
        );
        ensure!(
            self.prefer.is_none() || shim.route_variable.is_some(),
            "the check `{name}` has `prefer`, so `route_variable` must be set"
        );
        Ok(())
    }
}
