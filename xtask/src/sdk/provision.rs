//! From `--sdk` to an SDK root on disk.

use anyhow::Result;

use super::{Candidate, Sdk, debian, discover, installer, used, wheels};
use crate::config::{Pin, SdkKind, SdkPins};
use crate::digest::Sha256;
use crate::disk::{self, Space};
use crate::error::{Advise, failure, usage};
use crate::layout::Stack;
use crate::release::SDK_FOLDER;
use crate::settings::{SdkChoice, Settings};
use crate::{fetch, files, paths, ui};

/// The SDK that the settings ask for, fetched and unpacked if need be. Prints why it was chosen.
pub fn resolve(settings: &Settings) -> Result<Option<Sdk>> {
    let sdk = match &settings.sdk {
        SdkChoice::None => return Ok(None),
        SdkChoice::Pinned(name) => pinned(settings, name, &settings.config.sdk[name])?,
        SdkChoice::Folder(folder) => match Candidate::at(folder, settings.sdk_reason) {
            Some(candidate) => open(settings, &candidate)?,
            None => {
                return Sdk::inspect(folder, "").require_usable().bad_usage().map(|()| None);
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

/// The SDK to run a built stack with: `--sdk`, else the one it was built with, else the first
/// found on this machine. Without `--sdk`, nothing is downloaded.
pub fn for_stack(settings: &Settings, stack: &Stack) -> Result<Option<Sdk>> {
    if settings.flags.sdk.is_some() {
        return resolve(settings);
    }
    let carried = || Sdk::inspect(&stack.root.join(SDK_FOLDER), "the release carries it");
    match used::of_stack(settings, stack).unwrap_or_else(carried) {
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
    found.iter().try_for_each(Sdk::require_usable).map(|()| found)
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
    used::hold(settings, &candidate.folder);
    let root = match candidate.is_wheels() {
        true => wheels::root_of(settings, &candidate.folder)?,
        false => candidate.folder.clone(),
    };
    Ok(Sdk { folder: Some(candidate.folder.clone()), ..Sdk::inspect(&root, &candidate.reason) })
}

/// What the folder in the cache is named by, for an SDK that is made of these files.
pub fn cache_key(files: &[Pin]) -> Sha256 {
    let line = |pin: &Pin| {
        // Device wheels that were unpacked without being linked must not pass for this folder.
        let kind = if pin.file_name().starts_with("rocm_sdk_device_") { "device" } else { "sdk" };
        format!("{kind} {}\n", pin.sha256)
    };
    Sha256::of(files.iter().map(line).collect::<String>())
}

/// The disk space that getting the chosen SDK still takes, as far as its pins give sizes.
pub fn space(settings: &Settings) -> Option<Space> {
    let SdkChoice::Pinned(name) = &settings.sdk else { return None };
    let files = settings.config.sdk[name].files_for(&settings.gfx);
    if fetch::was_unpacked(settings, cache_key(&files)) {
        return None;
    }
    Some(Space {
        what: format!("the SDK {name}"),
        folder: settings.cache.clone(),
        bytes: files.iter().map(|pin| fetch::space_for(settings, pin)).fold(0, u64::saturating_add),
        setting: "--cache",
    })
}

fn pinned(settings: &Settings, name: &str, pins: &SdkPins) -> Result<Sdk> {
    if pins.kind == SdkKind::Debian {
        let sdk = Sdk::inspect(&debian::provide(settings, name, pins)?, settings.sdk_reason);
        return Ok(Sdk { name: Some(name.to_owned()), ..sdk });
    }
    let chosen = pins.files_for(&settings.gfx);
    let dir = fetch::unpacked(settings, &format!("SDK {name}"), cache_key(&chosen), |unpacker| {
        disk::require(space(settings))?;
        accept_licence(settings, name, pins, &chosen)?;
        let archives = fetch::all(settings, &chosen)?;
        ui::status("Unpacking", name);
        let _progress = ui::Progress::spinner(name);
        if pins.kind == SdkKind::Installer {
            return installer::unpack(archives[0].path(), unpacker, settings);
        }
        (archives.iter().try_for_each(|archive| unpacker.archive(archive.path())))
            .and_then(|()| wheels::join(unpacker))
            .hint(fetch::BAD_ARCHIVE)
    })?;
    let inside = files::children(&dir).into_iter().map(|(_, folder)| folder);
    let mut roots = [dir.join(wheels::ROOT), dir.clone()].into_iter().chain(inside);
    let root = roots.find(|root| {
        root.ends_with(wheels::ROOT) && root.is_dir() || Sdk::inspect(root, "").is_recognised()
    });
    let sdk = Sdk::inspect(&root.unwrap_or(dir), settings.sdk_reason);
    Ok(Sdk { name: Some(name.to_owned()), pins: chosen, ..sdk })
}

fn accept_licence(settings: &Settings, name: &str, pins: &SdkPins, files: &[Pin]) -> Result<()> {
    let installer = (pins.kind == SdkKind::Installer).then_some("the installer's download page");
    let Some(licence) = pins.licence.as_deref().or(installer) else { return Ok(()) };
    // Whoever has the file in the cache has been through this, or through AMD's own page.
    let fetched = files.iter().all(|pin| fetch::cached_path(&settings.cache, pin).is_file());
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
