//! `[[smoke]]` and `[port]`: a row in the report of those commands.

use serde::Deserialize;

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
    /// The value for the shim's `ROUTE` variable.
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
    /// The probe's arguments that select its cases. `all` leaves out the sampling.
    pub fn selection(&self, all: bool) -> Vec<String> {
        let only = self.only.iter().map(|start| ["--only".to_owned(), start.clone()]);
        let skip = self.skip.iter().map(|start| ["--skip".to_owned(), start.clone()]);
        let sample = self.sample.filter(|_| !all).map(|it| ["--sample".to_owned(), it.to_string()]);
        only.chain(skip).chain(sample).flatten().collect()
    }
}
