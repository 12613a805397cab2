//! Adds a community rocBLAS pack to a stack, or takes it out.
//!
//! A pack's instructions say to overwrite the SDK. Here a pack goes into the stack instead, where
//! the shims look first, and the SDK is never written to.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::{files, ui};
use shimforge_build::omitted::complete_stack;
use shimforge_build::pack::{self, LIBRARY, Pack};
use shimforge_build::stage::{PACK_COMMAND, Stage};
use shimforge_build::{pipeline, provision, stage};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Origin;
use shimforge_model::routes;
use shimforge_model::routes::{Routes, Row};
use shimforge_model::sdk::{KernelFolder, Sdk};
use shimforge_model::settings::Settings;

#[derive(Serialize)]
pub struct Added {
    pack: String,
    /// Of the archive; for a folder, of its files' names and contents.
    sha256: Sha256,
    sdk: String,
    files: usize,
    out: String,
    routes: Vec<Row>,
}

#[derive(Serialize)]
pub struct Removed {
    removed: usize,
}

pub fn add(
    settings: &Settings,
    archive: &Path,
    expected: Option<Sha256>,
    wanted: Option<Gfx>,
) -> Result<Added> {
    let name = archive.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let sha256 = identify(archive, &name, expected)?;
    stage::recover(&settings.stack())?;
    let existing =
        settings.stack().manifest().exists().then(|| complete_stack(settings)).transpose()?;
    let stack = existing.as_ref().map_or_else(|| settings.stack(), |(stack, _)| stack.clone());
    if stack.target != Platform::Windows {
        return Err(usage("a rocBLAS pack is for Windows", "give it a Windows stack with --out"));
    }
    let sdk = match existing {
        Some(_) => provision::for_stack(settings.sdk_request(), &stack)?,
        None => provision::resolve(settings.sdk_request())?,
    };
    let sdk = sdk.filter(|sdk| sdk.target == Platform::Windows).ok_or_else(|| {
        usage("a pack fits one SDK, and there is none to check it against", "name it with --sdk")
    })?;
    let built_with = existing.as_ref().and_then(|(_, manifest)| manifest.inputs.sdk.as_ref());
    if built_with.is_some_and(|input| input.version != sdk.as_input().version) {
        return Err(failure(
            format!("the stack in {} was not built with {}", stack.root.display(), sdk.title()),
            "build it again with that --sdk first, or leave --sdk out",
        ));
    }

    files::create_dir(&settings.cache.dir)?;
    let scratch =
        tempfile::tempdir_in(&settings.cache.dir).hint("choose another folder with --cache")?;
    let root = if archive.is_dir() { archive } else { scratch.path() };
    if !archive.is_dir() {
        shimforge_archive::unpack(archive, root)
            .with_context(|| format!("cannot unpack {name}"))
            .hint("download it again; or, for RAR, unpack it yourself and name the folder")?;
    }
    let pack = Pack::find(root, wanted).with_context(|| format!("cannot use {name}"))?;
    pack::check(&pack, &sdk, wanted).with_context(|| format!("cannot use {name}"))?;
    let origin = Origin::Prebuilt { from: name.clone(), sha256: Some(sha256) };
    let items = pack.items(&origin)?;

    if existing.is_none() {
        shimforge_build::summary::print(&pipeline::build(settings, &[])?)?;
    }
    let staged = KernelFolder { path: stack.root.join(LIBRARY), ..pack.kernels.clone() };
    if let Some(warning) = staged.too_long("the pack", "--out") {
        ui::warn(warning);
    }
    let mut stage = Stage::open(&stack)?;
    let now = stage.manifest()?.map(|manifest| (manifest.target, manifest.inputs.sdk));
    if existing.is_some_and(|(_, manifest)| now != Some((manifest.target, manifest.inputs.sdk))) {
        let changed = format!("{} was rebuilt while the pack was checked", stack.root.display());
        return Err(failure(changed, "run the command again"));
    }
    stage.amend(PACK_COMMAND, &items)?;
    let routes = Routes::of(Some(&sdk), Some(&stack));
    warn_of_losses(&sdk, &routes);
    Ok(Added {
        pack: name,
        sha256,
        sdk: sdk.title(),
        files: items.len(),
        out: stack.root.to_string_lossy().into_owned(),
        routes: pack.kernels.targets.iter().map(|&gfx| routes.row(gfx)).collect(),
    })
}

pub fn remove(settings: &Settings) -> Result<Removed> {
    let stack = match stage::notes(&settings.stack())?.added_by(PACK_COMMAND).next() {
        // The manifest is not required here: it may be gone, and the pack may be what stops a new
        // build.
        Some(_) => settings.stack(),
        None => stage::built(&settings.stack())?.0,
    };
    let paths = Stage::open(&stack)?.amend(PACK_COMMAND, &[])?;
    let (edited, removed): (Vec<_>, Vec<_>) =
        paths.iter().partition(|path| stack.root.join(path).exists());
    for path in edited {
        ui::warn(format_args!("{path} was edited, so it was left as it is, and may still load"));
    }
    Ok(Removed { removed: removed.len() })
}

fn identify(archive: &Path, name: &str, expected: Option<Sha256>) -> Result<Sha256> {
    if !archive.exists() {
        return Err(usage(
            format!("there is no {}", archive.display()),
            "check the path after --pack",
        ));
    }
    let found = match archive.is_dir() {
        true => Sha256::of_files(&files::list(archive)?)?,
        false => Sha256::of_file(archive)?,
    };
    match expected.filter(|&expected| expected != found) {
        Some(expected) => Err(failure(
            format!("{name} does not match --sha256\nexpected {expected}, found {found}"),
            "download it again from where the hash came",
        )),
        None => Ok(found),
    }
}

/// Names the GPUs that lose rocBLAS. The pack's DLL replaces the SDK's for every GPU, not only for
/// those that the pack has kernels for.
fn warn_of_losses(sdk: &Sdk, routes: &Routes) {
    let lost: Vec<Gfx> =
        sdk.rocblas_kernels.targets.difference(&routes.rocblas.targets).copied().collect();
    if !lost.is_empty() {
        let lost = Gfx::join(&lost);
        ui::note(format_args!("with the pack, this stack no longer uses rocBLAS on {lost}"));
    }
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pack, sha256, sdk, files, out, routes } = self;
        writeln!(f, "{pack} fits {sdk}. Its sha256 is {sha256}.")?;
        writeln!(f, "{files} files were copied into {out}; the SDK is unchanged.\n")?;
        writeln!(f, "{}\n", routes::table(routes))?;
        writeln!(
            f,
            "The pack's code has not been run. On the machine with the card, check it with:"
        )?;
        writeln!(f, "  cargo xtask smoke --device gpu --full")?;
        write!(f, "To undo this:\n  cargo xtask port --remove-pack")
    }
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.removed {
            0 => write!(f, "The stack has no pack."),
            count => {
                write!(f, "Removed the pack's {count} files. The SDK's rocBLAS is in use again.")
            }
        }
    }
}
