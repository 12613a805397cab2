//! From `--sdk` to an SDK root on disk.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_archive::Unpacker;

use super::{Candidate, Sdk, debian, discover, installer};
use crate::config::{SdkKind, SdkPins};
use crate::digest::Sha256;
use crate::error::{Advise, failure, usage};
use crate::layout::Stack;
use crate::release::SDK_FOLDER;
use crate::settings::{SdkChoice, Settings};
use crate::{fetch, files, paths, ui};

/// Where `rocm-sdk init` would put the root that joins the wheels.
const WHEELS_ROOT: &str = "_rocm_sdk_devel";
const DEVEL_ARCHIVES: [&str; 2] = ["rocm_sdk_devel/_devel.tar", "rocm_sdk_devel/_devel.tar.xz"];

/// The SDK that the settings ask for, fetched and unpacked if need be. Prints why it was chosen.
pub fn resolve(settings: &Settings) -> Result<Option<Sdk>> {
    let sdk = match &settings.sdk {
        SdkChoice::None => return Ok(None),
        SdkChoice::Pinned(name) => pinned(settings, name, &settings.config.sdk[name])?,
        SdkChoice::Folder(folder) => match Candidate::at(folder, settings.sdk_reason) {
            Some(candidate) => open(settings, &candidate)?,
            None => {
                return Sdk::inspect(folder, "").require_recognised().bad_usage().map(|()| None);
            }
        },
        SdkChoice::Auto => first_found(settings)?.ok_or_else(|| {
            failure(
                "--sdk auto found no SDK on this machine",
                "use --sdk rocm-7.2 or --sdk hip-6.4 to fetch one",
            )
        })?,
    };
    ui::status(
        "Using",
        format_args!("{} in {}: {}", sdk.title(), paths::show(&sdk.root), sdk.reason),
    );
    Ok(Some(sdk))
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    schema_version: u32,
    root: Option<PathBuf>,
}

/// Notes which SDK a stack was built with. The manifest cannot, as it names no local path.
pub fn remember(stack: &Stack, sdk: Option<&Sdk>) -> Result<()> {
    let root = sdk.map(|sdk| sdk.root.clone()).filter(|root| root.to_str().is_some());
    let json = files::to_json(&Remembered { schema_version: 1, root })?;
    let path = stack.state().join("sdk.json");
    if std::fs::read_to_string(&path).is_ok_and(|old| old == json) {
        return Ok(());
    }
    files::write_atomic(&path, json)
}

/// The SDK to run a built stack with: `--sdk`, else the one it was built with, else the first
/// found on this machine. Without `--sdk`, nothing is downloaded.
pub fn for_stack(settings: &Settings, stack: &Stack) -> Result<Option<Sdk>> {
    if settings.flags.sdk.is_some() {
        return resolve(settings);
    }
    let remembered = files::read_versioned::<Remembered>(&stack.state().join("sdk.json"), 1).ok();
    let built_with = remembered.and_then(|remembered| remembered.root);
    let built_with = built_with.map(|root| Sdk::inspect(&root, "the stack was built with it"));
    let carried = || Sdk::inspect(&stack.root.join(SDK_FOLDER), "the release carries it");
    match built_with.filter(Sdk::is_recognised).unwrap_or_else(carried) {
        sdk if sdk.is_recognised() => Ok(Some(sdk)),
        _ => first_found(settings),
    }
}

/// The SDK to work against: as [`for_stack`], else the host's default.
pub fn optional(settings: &Settings) -> Result<Option<Sdk>> {
    let found = match for_stack(settings, &settings.stack())? {
        None if settings.flags.sdk.is_none() => resolve(settings)?,
        found => found,
    };
    found.iter().try_for_each(Sdk::require_recognised).map(|()| found)
}

/// The same, for a command that cannot work without one.
pub fn required(settings: &Settings, command: &str) -> Result<Sdk> {
    let advice = "add --sdk rocm-7.2, --sdk hip-6.4, or --sdk with an SDK's folder";
    optional(settings)?.ok_or_else(|| usage(format!("`{command}` needs an SDK"), advice))
}

fn first_found(settings: &Settings) -> Result<Option<Sdk>> {
    let Some(first) = discover().into_iter().next() else { return Ok(None) };
    let same = |other: &Candidate| {
        dunce::canonicalize(&other.folder).ok() == dunce::canonicalize(&first.folder).ok()
    };
    if let Some(other) = discover::on_path().into_iter().next().filter(|other| !same(other)) {
        ui::warn(format_args!(
            "PATH leads to another SDK, {}, than the one chosen because {}; remove it from PATH, or name it with --sdk",
            other.folder.display(),
            first.reason
        ));
    }
    open(settings, &first).map(Some)
}

fn open(settings: &Settings, candidate: &Candidate) -> Result<Sdk> {
    let expanded = candidate.folder.join(WHEELS_ROOT);
    let root = if !candidate.is_wheels() {
        candidate.folder.clone()
    } else if Sdk::inspect(&expanded, "").is_recognised() {
        expanded
    } else {
        from_environment(settings, &candidate.folder)?
    };
    Ok(Sdk::inspect(&root, &candidate.reason))
}

/// Joins the wheels of a Python environment in the cache, and leaves the environment as it is.
fn from_environment(settings: &Settings, packages: &Path) -> Result<PathBuf> {
    let wheels = wheel_folders(packages);
    let devel =
        DEVEL_ARCHIVES.map(|name| packages.join(name)).into_iter().find(|path| path.is_file());
    let mut identity = String::new();
    let listed =
        wheels.iter().map(|(_, folder)| files::list(folder)).collect::<Result<Vec<_>>>()?;
    for path in listed.iter().flatten().map(|(_, path)| path).chain(&devel) {
        let metadata = std::fs::metadata(path)?;
        identity +=
            &format!("{} {} {:?}\n", path.display(), metadata.len(), metadata.modified().ok());
    }
    let dir = fetch::unpacked(settings, "SDK", Sha256::of(identity), |unpacker| {
        ui::status("Joining", format_args!("the wheels in {}", paths::show(packages)));
        wheels.iter().try_for_each(|(name, folder)| unpacker.adopt(folder, name))?;
        devel.as_ref().map_or_else(|| join_wheels(unpacker), |archive| unpacker.archive(archive))
    })?;
    Ok(dir.join(WHEELS_ROOT))
}

fn wheel_folders(packages: &Path) -> Vec<(String, PathBuf)> {
    let is_wheel = |(name, path): &(String, PathBuf)| {
        name.starts_with("_rocm_sdk_") && name != WHEELS_ROOT && path.is_dir()
    };
    files::children(packages).into_iter().filter(is_wheel).collect()
}

/// What a pinned SDK's folder in the cache is named by.
pub fn cache_key(pins: &SdkPins) -> Sha256 {
    Sha256::of(pins.files.iter().map(|pin| format!("sdk {}\n", pin.sha256)).collect::<String>())
}

fn pinned(settings: &Settings, name: &str, pins: &SdkPins) -> Result<Sdk> {
    if pins.kind == SdkKind::Debian {
        let sdk = Sdk::inspect(&debian::provide(settings, name, pins)?, settings.sdk_reason);
        return Ok(Sdk { name: Some(name.to_owned()), ..sdk });
    }
    let key = cache_key(pins);
    let dir = fetch::unpacked(settings, &format!("SDK {name}"), key, |unpacker| {
        accept_licence(settings, name, pins)?;
        let archives = fetch::all(settings, &pins.files)?;
        ui::status("Unpacking", name);
        let _progress = ui::Progress::spinner(name);
        if pins.kind == SdkKind::Installer {
            return installer::unpack(archives[0].path(), unpacker, settings);
        }
        (archives.iter().try_for_each(|archive| unpacker.archive(archive.path())))
            .and_then(|()| join_wheels(unpacker))
            .hint(fetch::BAD_ARCHIVE)
    })?;
    let inside = files::children(&dir).into_iter().map(|(_, folder)| folder);
    let mut roots = [dir.join(WHEELS_ROOT), dir.clone()].into_iter().chain(inside);
    let root = roots.find(|root| {
        root.ends_with(WHEELS_ROOT) && root.is_dir() || Sdk::inspect(root, "").is_recognised()
    });
    let sdk = Sdk::inspect(&root.unwrap_or(dir), settings.sdk_reason);
    Ok(Sdk { name: Some(name.to_owned()), pins: pins.files.clone(), ..sdk })
}

/// Does what `rocm-sdk init` does. Without the devel wheel, it links the others into one root.
fn join_wheels(unpacker: &Unpacker) -> Result<()> {
    match DEVEL_ARCHIVES.into_iter().find(|name| unpacker.root().join(name).is_file()) {
        Some(devel) => unpacker.nested_archive(devel)?,
        None => wheel_folders(unpacker.root())
            .iter()
            .for_each(|(name, _)| unpacker.merge(name, WHEELS_ROOT)),
    }
    Ok(())
}

fn accept_licence(settings: &Settings, name: &str, pins: &SdkPins) -> Result<()> {
    let installer = (pins.kind == SdkKind::Installer).then_some("the installer's download page");
    let Some(licence) = pins.licence.as_deref().or(installer) else { return Ok(()) };
    // Whoever has the file in the cache has been through this, or through AMD's own page.
    let fetched = pins.files.iter().all(|pin| fetch::cached_path(&settings.cache, pin).is_file());
    let question =
        format!("{name} comes under AMD's licence, shown at {licence}\nDo you accept it?");
    if fetched || settings.flags.accept_licence || ui::confirm(&question) {
        return Ok(());
    }
    Err(usage(
        format!("{name} cannot be downloaded until its licence is accepted"),
        format_args!("read it at {licence}, then add --accept-licence"),
    ))
}
