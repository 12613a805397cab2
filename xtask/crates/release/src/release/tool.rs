//! Compiles the tool itself for the target, with its sources embedded.

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::step::{Artifact, Steps};
use shimforge_build::preflight::{Toolchain, cargo};
use shimforge_build::shims::BuildContext;
use shimforge_model::source::Source;

/// The released tool uses the dev profile, which optimises the inner loops. That is the build that
/// `cargo xtask` runs, and that the tests and benchmarks cover. The tests compile the same
/// dependencies, so only the tool's own crates are compiled again.
const PROFILE: &str = "dev";

/// Builds the tool. `digest` is the hash of [`Source::files`].
pub(super) fn build(source: &Source, toolchain: &Toolchain, digest: Sha256) -> Result<Artifact> {
    let steps = Steps::under(&source.work);
    let key = BuildContext { source, toolchain, steps: &steps }.key("the tool");
    let key = key.input("source", digest).input("flags", cargo::RECIPE);
    let name = toolchain.target.program("shimforge");
    let output = steps.run(&key, |dir| {
        let built = cargo::build(source, toolchain, PROFILE, &["shimforge"])?;
        files::copy(&built.join(&name), &dir.join(&name))
    })?;
    output.file(&name).cloned()
}
