//! The command line. Each probe takes the options that it knows.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pico_args::Arguments;

pub(crate) struct Options(Arguments);

impl Options {
    pub(crate) fn from_env() -> Self {
        Self(Arguments::from_env())
    }

    pub(crate) fn probe(&mut self) -> Result<Option<String>> {
        Ok(self.0.subcommand()?)
    }

    pub(crate) fn flag(&mut self, name: &'static str) -> bool {
        self.0.contains(name)
    }

    pub(crate) fn texts(&mut self, name: &'static str) -> Result<Vec<String>> {
        Ok(self.0.values_from_str(name)?)
    }

    pub(crate) fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        Ok(self.0.opt_value_from_str(name)?)
    }

    pub(crate) fn number(&mut self, name: &'static str) -> Result<Option<usize>> {
        Ok(self.0.opt_value_from_str(name)?)
    }

    pub(crate) fn optional_path(&mut self, name: &'static str) -> Result<Option<PathBuf>> {
        Ok(self.0.opt_value_from_os_str(name, |value| Ok::<_, Infallible>(value.into()))?)
    }

    pub(crate) fn path(&mut self, name: &'static str) -> Result<PathBuf> {
        self.optional_path(name)?.with_context(|| format!("{name} is missing"))
    }

    /// Takes everything that is left, so it comes last.
    pub(crate) fn operands(&mut self) -> Result<Vec<PathBuf>> {
        let rest = std::mem::replace(&mut self.0, Arguments::from_vec(Vec::new())).finish();
        if let Some(flag) = rest.iter().find(|word| word.as_encoded_bytes().starts_with(b"--")) {
            bail!("unknown option {}", flag.display());
        }
        Ok(rest.into_iter().map(PathBuf::from).collect())
    }
}
