//! Community rocBLAS packs: a `rocblas.dll` and its kernel folder, rebuilt for more targets.
//!
//! Their instructions say to overwrite the SDK. Here a pack goes into the stack instead, where
//! the overlay looks first, and the SDK is never written to.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::pack_fit;
use crate::digest::Sha256;
use crate::error::{Advise, failure, usage};
use crate::gfx::Gfx;
use crate::layout::{Stack, Target};
use crate::manifest::Origin;
use crate::release::omitted::complete_stack;
use crate::routes::{self, Routes, Row};
use crate::sdk::{self, KernelFolder, Sdk};
use crate::settings::Settings;
use crate::stage::{self, Item, Notes, Stage};
use crate::step::Artifact;
use crate::{files, parallel, pipeline, ui};

/// What the manifest records as having added the files.
pub const COMMAND: &str = "port --pack";
const LIBRARY: &str = "bin/rocblas/library";

/// The two parts of a pack, wherever its author put them.
pub struct Pack {
    pub dll: PathBuf,
    pub kernels: KernelFolder,
}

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
    if stack.target != Target::Windows {
        return Err(usage("a rocBLAS pack is for Windows", "give it a Windows stack with --out"));
    }
    let sdk = match existing {
        Some(_) => sdk::for_stack(settings, &stack)?,
        None => sdk::resolve(settings)?,
    };
    let sdk = sdk.filter(|sdk| sdk.target == Target::Windows).ok_or_else(|| {
        usage("a pack fits one SDK, and there is none to check it against", "name it with --sdk")
    })?;
    let built_with = existing.as_ref().and_then(|(_, manifest)| manifest.inputs.sdk.as_ref());
    if built_with.is_some_and(|input| input.version != sdk.as_input().version) {
        return Err(failure(
            format!("the stack in {} was not built with {}", stack.root.display(), sdk.title()),
            "build it again with that --sdk first, or leave --sdk out",
        ));
    }

    files::create_dir(&settings.cache)?;
    let scratch =
        tempfile::tempdir_in(&settings.cache).hint("choose another folder with --cache")?;
    let root = if archive.is_dir() { archive } else { scratch.path() };
    if !archive.is_dir() {
        shimforge_archive::unpack(archive, root)
            .with_context(|| format!("cannot unpack {name}"))
            .hint("download it again; or, for RAR, unpack it yourself and name the folder")?;
    }
    let pack = Pack::find(root, wanted).with_context(|| format!("cannot use {name}"))?;
    pack_fit::check(&pack, &sdk, wanted).with_context(|| format!("cannot use {name}"))?;
    let origin = Origin::Prebuilt { from: name.clone(), sha256: Some(sha256) };
    let items = pack.items(&origin)?;

    if existing.is_none() {
        crate::commands::build::summarise(&pipeline::build(settings, &[])?)?;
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
    stage.amend(COMMAND, &items)?;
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
    let stack = match stage::notes(&settings.stack())?.added_by(COMMAND).next() {
        // Its manifest may be gone, while the pack keeps the next build from making one.
        Some(_) => settings.stack(),
        None => settings.built_stack()?.0,
    };
    let paths = Stage::open(&stack)?.amend(COMMAND, &[])?;
    let (edited, removed): (Vec<_>, Vec<_>) =
        paths.iter().partition(|path| stack.root.join(path).exists());
    for path in edited {
        ui::warn(format_args!("{path} was edited, so it was left as it is, and may still load"));
    }
    Ok(Removed { removed: removed.len() })
}

/// Checks the pack that is in a stack against another SDK.
pub fn check_staged(stack: &Stack, notes: &Notes, sdk: &Sdk) -> Result<()> {
    let dll = stack.shipped().join("rocblas.dll");
    let found = Sha256::of_file(&dll).ok();
    if !notes.added_by(COMMAND).any(|entry| Some(entry.sha256) == found) {
        return Ok(());
    }
    pack_fit::check(
        &Pack { dll, kernels: KernelFolder::read(&stack.root.join(LIBRARY)) },
        sdk,
        None,
    )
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

/// The pack's DLL hides the SDK's for every GPU, not only for its own.
fn warn_of_losses(sdk: &Sdk, routes: &Routes) {
    let lost: Vec<Gfx> =
        sdk.rocblas_kernels.targets.difference(&routes.rocblas.targets).copied().collect();
    if !lost.is_empty() {
        let lost = Gfx::join(&lost);
        ui::note(format_args!("with the pack, this stack no longer uses rocBLAS on {lost}"));
    }
}

impl Pack {
    fn find(root: &Path, wanted: Option<Gfx>) -> Result<Self> {
        let listed = files::list_except(root, |name| name == "__MACOSX")?;
        let base = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let dlls: Vec<&PathBuf> = listed
            .iter()
            .filter(|(name, _)| base(name) == "rocblas.dll")
            .map(|(_, path)| path)
            .collect();
        let indexes = listed.iter().filter(|(name, _)| {
            base(name).starts_with("tensilelibrary") && !name.to_lowercase().contains("hipblaslt/")
        });
        let homes: BTreeSet<&Path> =
            indexes.filter_map(|(_, path)| library_of(path, root)).collect();
        let mut folders: Vec<KernelFolder> = homes.into_iter().map(KernelFolder::read).collect();
        folders.retain(|folder| !folder.targets.is_empty());

        let contents = || {
            let names: Vec<&str> = listed.iter().take(5).map(|(name, _)| name.as_str()).collect();
            format!("it holds {} files: {}", listed.len(), names.join(", "))
        };
        if folders.is_empty() {
            return Err(failure(
                format!(
                    "it has no kernel index, such as TensileLibrary_lazy_gfx1031.dat; {}",
                    contents()
                ),
                "if the pack holds further archives, unpack them all and name the folder",
            ));
        }
        let served: BTreeSet<Gfx> =
            folders.iter().flat_map(|folder| folder.targets.clone()).collect();
        folders.retain(|folder| wanted.is_none_or(|gfx| folder.serves(gfx)));
        let kernels = match (&folders[..], wanted) {
            ([only], _) => only.clone(),
            ([], Some(gfx)) => {
                return Err(failure(
                    format!("it has kernels for {}, and none for {gfx}", Gfx::join(&served)),
                    format!("`cargo xtask port {gfx}` needs no pack"),
                ));
            }
            _ => return Err(ambiguous("kernel folders", folders.iter().map(|f| &f.path), root)),
        };
        // In a bundle of packs, a folder's DLL is the one nearest to it.
        let shared = |dll: &Path| dll.iter().zip(&kernels.path).take_while(|(a, b)| a == b).count();
        let nearest = dlls.iter().map(|dll| shared(dll)).max();
        let dlls: Vec<&PathBuf> =
            dlls.into_iter().filter(|dll| Some(shared(dll)) == nearest).collect();
        match dlls[..] {
            [dll] => Ok(Self { dll: dll.clone(), kernels }),
            [] => Err(failure(
                "it has kernels but no rocblas.dll, which holds the level 1 and 2 kernels of a target",
                "put the rocblas.dll that was built with them in one folder with them, and name that",
            )),
            _ => Err(ambiguous("copies of rocblas.dll", dlls.into_iter(), root)),
        }
    }

    /// The DLL and the kernels. Installers, scripts and other DLLs stay behind.
    fn items(&self, origin: &Origin) -> Result<Vec<Item>> {
        let is_data = |name: &str| {
            let name = name.to_lowercase();
            let kinds = [".dat", ".co", ".hsaco", ".yaml", ".zlib", ".txt"];
            kinds.iter().any(|kind| name.ends_with(kind))
        };
        let mut kernels = files::list(&self.kernels.path)?;
        kernels.retain(|(name, _)| is_data(name));
        let mut items = parallel::try_map(&kernels, |(name, path)| {
            Ok(Item::shipped(LIBRARY, Artifact::of_file(name, path)?, origin.clone()))
        })?;
        items.push(Item::shipped(
            "bin",
            Artifact::of_file("rocblas.dll", &self.dll)?,
            origin.clone(),
        ));
        Ok(items)
    }
}

/// The folder that rocBLAS would be pointed at: an index's own, or the one above `gfxNNNN/`.
fn library_of<'a>(index: &'a Path, root: &Path) -> Option<&'a Path> {
    let folder = index.parent()?;
    let name = folder.file_name()?.to_string_lossy();
    let per_target = name.parse::<Gfx>().is_ok_and(|gfx| gfx.name() == name);
    if per_target && folder != root { folder.parent() } else { Some(folder) }
}

fn ambiguous<'a>(
    what: &str,
    paths: impl Iterator<Item = &'a PathBuf>,
    root: &Path,
) -> anyhow::Error {
    let relative = |path: &PathBuf| crate::paths::portable(path.strip_prefix(root).unwrap_or(path));
    failure(
        format!("it has several {what}: {}", paths.map(relative).collect::<Vec<_>>().join(", ")),
        "name the target, as in `port gfx1031 --pack FILE`; or unpack it and name one folder",
    )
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
