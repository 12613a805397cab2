//! ZLUDA, from its pinned release or built from source, without its own BLAS libraries.

mod checkout;
mod compile;
mod git;
mod outputs;
mod patches;
mod sccache;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::checkout::Checkout;
use self::patches::Series;
use crate::config::{Compiler, Pin, ZludaVersion, redact};
use crate::error::{failure, usage};
use crate::layout::Target;
use crate::manifest::{Origin, ZludaInput};
use crate::preflight::{Need, Toolchain};
use crate::sdk::Sdk;
use crate::settings::{Settings, ZludaChoice};
use crate::stage::Item;
use crate::step::{Artifact, Key, Steps};
use crate::{fetch, files, parallel, ui};

/// NVIDIA's DLL, which upstream keeps in its repository as a binary.
pub const SOURCELESS: &str = "nvcudart_hybrid64.dll";

pub struct Staged {
    pub items: Vec<Item>,
    pub input: ZludaInput,
}

/// Refuses a choice that cannot work on this host, before anything is fetched.
pub fn check_choice(settings: &Settings) -> Result<()> {
    let builds = matches!(settings.zluda, ZludaChoice::Source | ZludaChoice::Checkout(_));
    if builds && settings.target != Target::HOST {
        return Err(usage(
            format!(
                "upstream ZLUDA does not cross-build, so it cannot be built for {} on {}",
                settings.target,
                Target::HOST
            ),
            "take the pinned release with --zluda release, or build it on Windows",
        ));
    }
    if builds && settings.config.zluda.compiler == Compiler::Msvc && !cfg!(windows) {
        return Err(usage(
            "[zluda] asks for MSVC, which only Windows has",
            "set compiler = \"clang\"",
        ));
    }
    if settings.zluda == ZludaChoice::Release
        && settings.target == Target::Linux
        && settings.config.zluda.release.is_none()
    {
        return Err(usage(
            "the pinned ZLUDA releases are for Windows",
            "use --zluda source, or pin a Linux archive as `release` under [zluda]",
        ));
    }
    Ok(())
}

/// What building it takes, beyond the shims' own tools.
pub fn needs(settings: &Settings) -> Vec<Need> {
    let mut programs = match &settings.zluda {
        ZludaChoice::None | ZludaChoice::Release => return Vec::new(),
        ZludaChoice::Source => vec!["git", "git-lfs"],
        // The user fetched this one, and missing LFS files are found from the files.
        ZludaChoice::Checkout(_) => vec!["git"],
    };
    programs.extend(["cmake", "ninja", "python"]);
    programs.extend(settings.config.zluda.sccache.is_some().then_some("sccache"));
    programs.into_iter().map(Need::Program).collect()
}

/// Brings its release or its source to this machine, and returns the folder.
pub fn fetch(settings: &Settings, sdk: Option<&Sdk>) -> Result<Option<PathBuf>> {
    Ok(match &settings.zluda {
        ZludaChoice::None => None,
        ZludaChoice::Release => Some(release_folder(settings, &release_pin(settings, sdk)?)?),
        ZludaChoice::Checkout(dir) => Some(dir.clone()),
        ZludaChoice::Source => {
            Some(Checkout::pinned(settings, &commit(settings, sdk)?, &Series::read(settings)?)?.dir)
        }
    })
}

/// `steps` lie in the cache, since compiling LLVM takes far longer than any download.
pub fn stage(
    settings: &Settings,
    sdk: Option<&Sdk>,
    toolchain: &Toolchain,
    steps: &Steps,
) -> Result<Option<Staged>> {
    let folder = settings.target.folder();
    let local = match &settings.zluda {
        ZludaChoice::None => return Ok(None),
        ZludaChoice::Release => return release(settings, sdk).map(Some),
        ZludaChoice::Source => None,
        ZludaChoice::Checkout(dir) => Some(dir),
    };
    let mut series = Series::read(settings)?;
    let (commit, changes) = match local {
        Some(dir) => {
            if !std::mem::take(&mut series).patches.is_empty() {
                ui::note("a local ZLUDA checkout is built as it stands, without the patch series");
            }
            checkout::identify(settings, dir)?
        }
        None => (commit(settings, sdk)?, None),
    };
    let compiler = compile::compiler_version(settings, toolchain);
    let key = Key::new(format!("ZLUDA for {}", settings.target))
        .input("commit", &commit)
        .input("local source", format_args!("{changes:?}"))
        .input("patches", series.digest())
        .input("compiler", &compiler)
        .input("rustc", &toolchain.rust.version);
    let output = steps.run(&key, |into| {
        let checkout = match local {
            Some(dir) => Checkout::local(settings, dir)?,
            None => Checkout::pinned(settings, &commit, &series)?,
        };
        let built = compile::run(settings, toolchain, &checkout.dir)?;
        outputs::collect(settings.target, &checkout.dir, &built, into)
    })?;

    let repository = local.is_none().then(|| public_repository(settings)).flatten();
    let item = |file: Artifact| {
        let origin = match file.name.eq_ignore_ascii_case(SOURCELESS) {
            true => Origin::Prebuilt {
                from: format!("{}@{commit}", repository.as_deref().unwrap_or("ZLUDA")),
                sha256: None,
            },
            false => Origin::built("zluda"),
        };
        Item::shipped(folder, file, origin)
    };
    let items = output.files.into_iter().map(item).collect();
    let input =
        ZludaInput::Source { repository, commit, changes, patches: series.recorded(), compiler };
    Ok(Some(Staged { items, input }))
}

fn release(settings: &Settings, sdk: Option<&Sdk>) -> Result<Staged> {
    let pin = release_pin(settings, sdk)?;
    let mut found = files::list(&release_folder(settings, &pin)?)?;
    found.retain(|(name, _)| !outputs::is_blas(name));
    let items = parallel::try_map(&found, |(name, path)| {
        Ok(Item::shipped(
            settings.target.folder(),
            Artifact::of_file(name, path)?,
            Origin::pinned(&pin),
        ))
    })?;
    Ok(Staged { items, input: ZludaInput::Release { pin: pin.public() } })
}

/// The folder inside a release that has ZLUDA's files.
pub fn release_folder(settings: &Settings, pin: &Pin) -> Result<PathBuf> {
    let unpacked = fetch::archive(settings, pin)?;
    let inside = files::children(&unpacked).into_iter().map(|(_, path)| path);
    let has_driver = |dir: &PathBuf| outputs::has_driver(settings.target, dir);
    [unpacked.clone()].into_iter().chain(inside).find(has_driver).ok_or_else(|| {
        failure(
            format!(
                "{} is not a ZLUDA release for {}: it has no CUDA driver library",
                pin.file_name(),
                settings.target
            ),
            "check `release` under [zluda], and --target",
        )
    })
}

/// The release that is pinned for this SDK.
pub fn release_pin(settings: &Settings, sdk: Option<&Sdk>) -> Result<Pin> {
    let pin =
        settings.config.zluda.release.clone().or_else(|| version(settings, sdk)?.release.clone());
    pin.ok_or_else(|| {
        usage("no ZLUDA release is pinned for this SDK", "set `release` under [zluda]")
    })
}

fn commit(settings: &Settings, sdk: Option<&Sdk>) -> Result<String> {
    let commit =
        settings.config.zluda.commit.clone().or_else(|| version(settings, sdk)?.commit.clone());
    let commit = commit.ok_or_else(|| {
        usage("no ZLUDA commit is pinned for this SDK", "set `commit` under [zluda]")
    });
    Ok(commit?.0)
}

/// The version that the SDK's entry names; else the one for its HIP; with no SDK, the newest.
fn version<'a>(settings: &'a Settings, sdk: Option<&Sdk>) -> Option<&'a ZludaVersion> {
    let (config, hip) = (&settings.config, sdk.and_then(Sdk::hip_major));
    let named = sdk.and_then(|sdk| config.sdk.get(sdk.name.as_ref()?)?.zluda.as_ref());
    let fitting =
        config.zluda.versions.values().filter(|version| hip.is_none_or(|hip| hip == version.hip));
    named.map(|name| &config.zluda.versions[name]).or(fitting.max_by_key(|version| version.hip))
}

/// The repository as the manifest may name it. A local path is the build host's own business.
fn public_repository(settings: &Settings) -> Option<String> {
    let repository = &settings.config.zluda.repository;
    (!is_local(repository)).then(|| redact(repository))
}

fn is_local(repository: &str) -> bool {
    repository.starts_with("file:") || Path::new(repository).exists()
}
