//! Provides the SDK that `--sdk` asks for: finds it on this machine, or fetches and unpacks it.

pub mod debian;
mod installer;
mod used;
mod wheels;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::disk::Space;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::{disk, files, paths, ui};
use shimforge_model::config::{Config, Pin, SdkKind, SdkPins};
use shimforge_model::layout::{SDK_FOLDER, Stack};
use shimforge_model::manifest::SdkInput;
use shimforge_model::request::{SdkChoice, SdkRequest};
use shimforge_model::sdk::{Candidate, Sdk, discover, on_path};

pub(crate) use self::used::{JOINED, in_use, kept_folder, note_use, refuse_if_overtaken};
pub use self::used::{refuse_if_lost, remember};
use crate::fetch;

/// The SDK that is asked for, fetched and unpacked if need be. Prints why it was chosen.
pub fn resolve(request: SdkRequest) -> Result<Option<Sdk>> {
    let sdk = match request.choice {
        SdkChoice::None => return Ok(None),
        SdkChoice::Pinned { name, pins } => pinned(request, name, pins)?,
        SdkChoice::Folder(folder) => match Candidate::at(folder, request.reason) {
            Some(candidate) => open(request, &candidate)?,
            None => {
                return Sdk::inspect(folder, "").require_usable().bad_usage().map(|()| None);
            }
        },
        SdkChoice::Auto => first_found(request)?.ok_or_else(|| {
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
pub fn for_stack(request: SdkRequest, stack: &Stack) -> Result<Option<Sdk>> {
    if request.is_named {
        return resolve(request);
    }
    let carried = || Sdk::inspect(&stack.root.join(SDK_FOLDER), "the release carries it");
    match used::of_stack(request, stack).unwrap_or_else(carried) {
        sdk if sdk.is_recognised() => Ok(Some(sdk)),
        _ => first_found(request),
    }
}

/// The SDK to work against: as [`for_stack`], else the host's default.
pub fn optional(request: SdkRequest, stack: &Stack) -> Result<Option<Sdk>> {
    let found = match for_stack(request, stack)? {
        None if !request.is_named => resolve(request)?,
        found => found,
    };
    found.iter().try_for_each(Sdk::require_usable).map(|()| found)
}

/// Like [`optional`], but fails without an SDK. `command` is named in the error.
pub fn required(request: SdkRequest, stack: &Stack, command: &str) -> Result<Sdk> {
    let advice = "add --sdk rocm-7.2, --sdk hip-6.4, or --sdk with an SDK's folder";
    optional(request, stack)?.ok_or_else(|| usage(format!("`{command}` needs an SDK"), advice))
}

fn first_found(request: SdkRequest) -> Result<Option<Sdk>> {
    let Some(first) = discover().into_iter().next() else { return Ok(None) };
    let same = |other: &Candidate| {
        dunce::canonicalize(&other.folder).ok() == dunce::canonicalize(&first.folder).ok()
    };
    if let Some(other) = on_path().into_iter().next().filter(|other| !same(other)) {
        ui::warn(format_args!(
            "PATH leads to another SDK, {}, than the one chosen because {}; remove it from PATH, \
             or name it with --sdk",
            other.folder.display(),
            first.reason
        ));
    }
    open(request, &first).map(Some)
}

fn open(request: SdkRequest, candidate: &Candidate) -> Result<Sdk> {
    used::hold(request.cache, &candidate.folder);
    let root = match candidate.is_wheels() {
        true => wheels::root_of(request.cache, &candidate.folder)?,
        false => candidate.folder.clone(),
    };
    Ok(Sdk { folder: Some(candidate.folder.clone()), ..Sdk::inspect(&root, &candidate.reason) })
}

/// The hash that names the cache's folder for an SDK made of these files.
pub fn cache_key(files: &[Pin]) -> Sha256 {
    let line = |pin: &Pin| {
        // Device wheels count under their own label, so that a folder in which they were unpacked
        // without their links is not reused.
        let kind = if pin.file_name().starts_with("rocm_sdk_device_") { "device" } else { "sdk" };
        format!("{kind} {}\n", pin.sha256)
    };
    Sha256::of(files.iter().map(line).collect::<String>())
}

/// The disk space that getting the chosen SDK still takes, as far as its pins give sizes.
pub fn space(request: SdkRequest) -> Option<Space> {
    let SdkChoice::Pinned { name, pins } = request.choice else { return None };
    let files = pins.files_for(request.gfx);
    if fetch::was_unpacked(request.cache, cache_key(&files)) {
        return None;
    }
    Some(Space {
        what: format!("the SDK {name}"),
        folder: request.cache.dir.clone(),
        bytes: files
            .iter()
            .map(|pin| fetch::space_for(request.cache, pin))
            .fold(0, u64::saturating_add),
        setting: "--cache",
    })
}

fn pinned(request: SdkRequest, name: &str, pins: &SdkPins) -> Result<Sdk> {
    if pins.kind == SdkKind::Debian {
        let sdk = Sdk::inspect(&debian::provide(request.cache, name, pins)?, request.reason);
        return Ok(Sdk { name: Some(name.to_owned()), ..sdk });
    }
    let chosen = pins.files_for(request.gfx);
    let dir =
        fetch::unpacked(request.cache, &format!("SDK {name}"), cache_key(&chosen), |unpacker| {
            disk::require(space(request))?;
            accept_licence(request, name, pins, &chosen)?;
            let archives = fetch::all(request.cache, &chosen)?;
            ui::status("Unpacking", name);
            let _progress = ui::Progress::spinner(name);
            if pins.kind == SdkKind::Installer {
                return installer::unpack(archives[0].path(), unpacker, &request.cache.limits);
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
    let sdk = Sdk::inspect(&root.unwrap_or(dir), request.reason);
    Ok(Sdk { name: Some(name.to_owned()), pins: chosen, ..sdk })
}

fn accept_licence(request: SdkRequest, name: &str, pins: &SdkPins, files: &[Pin]) -> Result<()> {
    let installer = (pins.kind == SdkKind::Installer).then_some("the installer's download page");
    let Some(licence) = pins.licence.as_deref().or(installer) else { return Ok(()) };
    // If the file is in the cache, the user has already accepted, here or on AMD's own page.
    let fetched = files.iter().all(|pin| fetch::cached_path(&request.cache.dir, pin).is_file());
    let question =
        format!("{name} comes under AMD's licence, shown at {licence}\nDo you accept it?");
    if fetched || request.accepts_licence || ui::confirm(&question) {
        return Ok(());
    }
    Err(usage(
        format!("{name} cannot be downloaded until its licence is accepted"),
        format_args!("read it at {licence}, then add --accept-licence"),
    ))
}

/// The SDK that a manifest pins, whatever the config calls it.
pub(crate) fn choice_of(input: &SdkInput, config: &Config) -> Option<SdkChoice> {
    let (name, first) = (input.name.clone()?, input.pins.first()?);
    // The config's own entry comes first, since it may have credentials and a licence.
    let configured = config.sdk.get(&name).and_then(|configured| {
        let same = |pin: &Pin| configured.files.iter().find(|it| it.sha256 == pin.sha256).cloned();
        Some(SdkPins {
            files: input.pins.iter().map(same).collect::<Option<_>>()?,
            ..configured.clone()
        })
    });
    let pins = configured.unwrap_or_else(|| {
        let kind = match first.file_name().to_lowercase().rsplit('.').next() {
            Some("whl") => SdkKind::Wheels,
            Some("exe" | "msi") => SdkKind::Installer,
            _ => SdkKind::Archive,
        };
        SdkPins { kind, files: input.pins.clone(), ..SdkPins::default() }
    });
    Some(SdkChoice::Pinned { name, pins: SdkPins { is_chosen: true, ..pins }.into() })
}
