//! Compiles `shims/` for the target, and links the libraries.
//!
//! Cargo compiles each crate once, to a static library. Every DLL and shared object is then one
//! quick link with its own export list, so three major versions cost one compile.

pub mod forwarder;
pub mod libraries;
pub mod link;
pub mod reference;
pub mod start;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::step::{Key, Output, Steps};
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::Platform;
use shimforge_model::source::Source;

use crate::preflight::{Toolchain, cargo};

/// What the steps in this module share.
#[derive(Clone, Copy)]
pub struct BuildContext<'a> {
    pub source: &'a Source,
    pub toolchain: &'a Toolchain,
    pub steps: &'a Steps,
}

impl BuildContext<'_> {
    /// A key that already names the target and its tools.
    pub fn key(&self, name: &str) -> Key {
        let key = Key::new(format!("{name} for {}", self.toolchain.target));
        let key = key.input("shimforge", env!("CARGO_PKG_VERSION"));
        self.toolchain.versions().iter().fold(key, |key, (tool, version)| key.input(tool, version))
    }

    /// The file that cargo makes of a package: the probe's program, or else a static library.
    pub(crate) fn output_of(&self, package: &str) -> String {
        let (target, name) = (self.toolchain.target, package.replace('-', "_"));
        match target {
            _ if package == PROBE => target.program(package),
            Platform::Windows if cfg!(windows) => format!("{name}.lib"),
            _ => format!("lib{name}.a"),
        }
    }

    /// A step that compiles `packages` in one run of cargo.
    fn compile(&self, key: Key, profile: &str, packages: &[&str]) -> Result<Output> {
        self.steps.run(&key.input("profile", profile).input("flags", cargo::RECIPE), |dir| {
            let built = cargo::build(self.source, self.toolchain, profile, packages)?;
            let mut names = packages.iter().map(|package| self.output_of(package));
            names.try_for_each(|name| files::copy(&built.join(&name), &dir.join(&name)))
        })
    }
}

/// The package of the program that `smoke` runs.
pub const PROBE: &str = "shimforge-probe";

/// Compiles the shims, the probe and the start library. `digest` is [`Source::shim_digest`].
pub fn compile(
    context: BuildContext<'_>,
    catalogue: &Catalogue,
    digest: Sha256,
    profile: &str,
) -> Result<Output> {
    let mut packages = Vec::from_iter(catalogue.packages().into_iter().chain([PROBE]));
    packages.extend((context.toolchain.target == Platform::Windows).then_some(start::PACKAGE));
    let key = context.key("shims").input("source", digest);
    context.compile(key, profile, &packages)
}
