//! The end of a build, which changes `<out>`, with short texts in place of what it compiles.

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use shimforge::cli::Cli;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_base::step::{Artifact, Steps};
use shimforge_build::additions::Rebuild;
use shimforge_build::preflight::Llvm;
use shimforge_build::stage::Item;
use shimforge_model::gfx::Gfx;
use shimforge_model::manifest::{Inputs, Manifest, Origin, SCHEMA_VERSION};
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

/// The settings for `out` and `cache` in a folder, with no SDK unless the flags name one.
pub(crate) fn settings(folder: &Path, flags: &[&str]) -> Result<Settings> {
    let mut parsed = Cli::parse_from([&["shimforge"], flags].concat()).flags;
    let sdk = parsed.sdk.replace(parsed.sdk.clone().unwrap_or("none".into()));
    (parsed.out, parsed.cache) =
        (Some(folder.join("out").into()), Some(folder.join("cache").into()));
    let mut settings = Settings::resolve(parsed)?;
    settings.flags.sdk = sdk;
    Ok(settings)
}

/// A file that `sources` compile to.
pub(crate) fn compiled(settings: &Settings, name: &str, sources: &str) -> Result<Artifact> {
    let text = format!("{name} from sources {sources}");
    let path = settings.out.with_file_name("compiled").join(Sha256::of(&text).short());
    if !path.exists() {
        files::write_atomic(&path, text)?;
    }
    Artifact::of_file(name, &path)
}

pub(crate) fn kernels(settings: &Settings, gfx: Gfx, sources: &str) -> Result<Item> {
    let object = compiled(settings, &format!("{gfx}.hsaco"), sources)?;
    Ok(Item::shipped("bin/kernels", object, Origin::built("kernels")))
}

/// Stages `items` as a build of `sources` does. Only a build with `--gfx` has kernels.
pub(crate) fn stage(
    settings: &Settings,
    sdk: Option<&Sdk>,
    steps: &Steps,
    llvm: &Llvm,
    sources: &str,
    items: Vec<Item>,
) -> Result<Manifest> {
    let mut manifest = Manifest {
        schema_version: SCHEMA_VERSION,
        shimforge: "0".into(),
        target: settings.target,
        gfx: Vec::new(),
        inputs: Inputs {
            source: Sha256::of(sources),
            rust_target: String::new(),
            profile: String::new(),
            sdk: sdk.map(Sdk::as_input),
            zluda: None,
        },
        tools: Default::default(),
        files: Vec::new(),
        release: None,
    };
    let rebuild = Rebuild { settings, sdk, steps, llvm: &|| Ok(llvm.clone()) };
    rebuild.stage(&mut manifest, items, |targets| {
        let wanted = targets.iter().filter(|_| settings.flags.gfx.is_some());
        wanted.map(|&gfx| kernels(settings, gfx, sources)).collect()
    })?;
    Ok(manifest)
}
