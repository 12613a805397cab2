//! Compiles `shims/` for the target, and links the libraries.
//!
//! Cargo compiles each crate once, to a static library. Every DLL and shared object is then one
//! quick link with its own export list, so three cuBLAS versions cost one compile.

pub mod forwarder;
pub mod link;
pub mod overlay;
pub mod reference;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::step::{Artifact, Key, Steps};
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
}

/// What cargo makes of `shims/`.
pub struct Compiled {
    pub cublas: Artifact,
    pub cublas_lt: Artifact,
    pub reference: Artifact,
    pub probe: Artifact,
}

/// `digest` is [`Source::shim_digest`].
pub fn compile(context: BuildContext<'_>, digest: Sha256, profile: &str) -> Result<Compiled> {
    let BuildContext { source, toolchain, steps } = context;
    let archives =
        ["cublas_exports", "cublaslt_exports", "reference"].map(|name| match toolchain.target {
            Platform::Windows if cfg!(windows) => format!("shimforge_{name}.lib"),
            _ => format!("libshimforge_{name}.a"),
        });
    let probe = toolchain.target.program("shimforge-probe");
    let key = context
        .key("shims")
        .input("source", digest)
        .input("testbed", source.testbed_digest()?)
        .input("profile", profile);
    let key = key.input("flags", cargo::RECIPE);
    let output = steps.run(&key, |dir| {
        let packages = ["cublas-exports", "cublaslt-exports", "reference", "probe"]
            .map(|name| format!("shimforge-{name}"));
        let built =
            cargo::build(source, toolchain, profile, &packages.each_ref().map(String::as_str))?;
        let mut names = archives.iter().chain([&probe]);
        names.try_for_each(|name| files::copy(&built.join(name), &dir.join(name)))
    })?;
    let [cublas, cublas_lt, reference] = archives.map(|name| output.file(&name).cloned());
    Ok(Compiled {
        cublas: cublas?,
        cublas_lt: cublas_lt?,
        reference: reference?,
        probe: output.file(&probe)?.clone(),
    })
}
