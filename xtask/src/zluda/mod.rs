//! ZLUDA, from its pinned release or built from source, without its own BLAS libraries.

mod checkout;
mod compile;
mod compiler;
mod git;
mod outputs;
mod patches;
mod record;
mod rocm_links;
mod sccache;
mod source;
mod unfinished;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::checkout::Checkout;
pub use self::outputs::unversioned_blas;
use self::patches::Series;
pub use self::record::Record;
pub use self::source::first_space;
use crate::config::{Commit, Compiler, Pin, SdkKind, ZludaVersion};
use crate::crates::{Crate, Workspace};
use crate::error::{failure, usage};
use crate::layout::Target;
use crate::manifest::{Origin, Patch, ZludaInput};
use crate::preflight::{self, Need, Rust, Toolchain};
use crate::sdk::Sdk;
use crate::settings::{SdkChoice, Settings, ZludaChoice};
use crate::stage::Item;
use crate::step::{Artifact, Key, Steps};
use crate::{fetch, files, parallel};

/// NVIDIA's DLL, which upstream keeps in its repository as a binary.
pub const SOURCELESS: &str = "nvcudart_hybrid64.dll";

pub struct Staged {
    pub items: Vec<Item>,
    pub input: ZludaInput,
    /// Where its files came from.
    pub folder: PathBuf,
    pub record: Option<Record>,
}

/// ZLUDA, once all that can fail quickly has been tried.
pub enum Prepared {
    Release(Box<Staged>),
    Source(Box<source::Build>),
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
    if settings.zluda == ZludaChoice::Release && settings.config.zluda.release.is_none() {
        require_patches(settings, "upstream's release", &[])?;
    }
    Ok(())
}

/// A release must have been built with the patch series, or the stack would silently lack it.
fn require_patches(settings: &Settings, release: &str, applied: &[Patch]) -> Result<()> {
    let wanted = Series::read(settings)?.recorded();
    let hashes = |patches: &[Patch]| Vec::from_iter(patches.iter().map(|patch| patch.sha256));
    if wanted.is_empty() || hashes(&wanted) == hashes(applied) {
        return Ok(());
    }
    let names = Vec::from_iter(wanted.iter().map(|patch| patch.name.as_str())).join(", ");
    Err(usage(
        format!("{release} was not built with the ZLUDA patch series ({names})"),
        "use --zluda source; or make an archive that has the patches with `pack-zluda FILE`, and \
         pin it with `pin URL --to zluda`",
    ))
}

/// What building it takes, beyond the shims' own tools. `sdk` may be yet to come.
pub fn needs(settings: &Settings, sdk: Option<&Sdk>) -> Vec<Need> {
    let mut programs = match &settings.zluda {
        ZludaChoice::None | ZludaChoice::Release => return Vec::new(),
        ZludaChoice::Source => vec!["git", "git-lfs"],
        // The user fetched this one, and missing LFS files are found from the files.
        ZludaChoice::Checkout(_) => vec!["git"],
    };
    programs.extend(["cmake", "ninja", "python"]);
    programs.extend(settings.config.zluda.sccache.is_some().then_some("sccache"));
    let commit = pinned(settings, sdk).and_then(|version| version.commit.as_ref());
    let rust = commit.and_then(|it| compile::rust_range(settings, &it.0)).map(Need::RustForZluda);
    programs.into_iter().map(Need::Program).chain(rust).collect()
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
pub fn prepare(
    settings: &Settings,
    sdk: Option<&Sdk>,
    toolchain: &Toolchain,
    steps: &Steps,
) -> Result<Option<Prepared>> {
    Ok(match &settings.zluda {
        ZludaChoice::None => None,
        ZludaChoice::Release => Some(Prepared::Release(release(settings, sdk)?.into())),
        _ => {
            Some(Prepared::Source(source::Build::prepare(settings, sdk, toolchain, steps)?.into()))
        }
    })
}

impl Prepared {
    /// Compiles it, if need be.
    pub fn finish(
        self,
        settings: &Settings,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Staged> {
        match self {
            Self::Release(staged) => Ok(*staged),
            Self::Source(build) => build.finish(settings, sdk, toolchain, steps),
        }
    }
}

fn release(settings: &Settings, sdk: Option<&Sdk>) -> Result<Staged> {
    let pin = release_pin(settings, sdk)?;
    let folder = release_folder(settings, &pin)?;
    let record = Record::read(&folder)?;
    let patches = record.as_ref().map(|record| record.patches.clone()).unwrap_or_default();
    require_patches(settings, &pin.file_name(), &patches)?;
    let found =
        parallel::try_map(&files::list(&folder)?, |(name, path)| Artifact::of_file(name, path))?;
    let items = outputs::items(settings.target, found, |_| Origin::pinned(&pin));
    Ok(Staged { items, input: ZludaInput::Release { pin: pin.public(), patches }, folder, record })
}

/// The commit that the chosen release was built from, if the config gives it.
fn release_commit<'a>(settings: &'a Settings, sdk: Option<&Sdk>) -> Option<&'a Commit> {
    let pin = release_pin(settings, sdk).ok().filter(|_| settings.zluda == ZludaChoice::Release)?;
    let mut versions = settings.config.zluda.versions.values();
    versions
        .find(|it| it.release.as_ref().is_some_and(|it| it.sha256 == pin.sha256))?
        .commit
        .as_ref()
}

/// The crates of one of upstream's releases, whose archives do not name them. They are read from its
/// commit, if that is known.
pub fn crates_of_release(
    settings: &Settings,
    sdk: Option<&Sdk>,
    rust: &Rust,
) -> Result<Option<Vec<Crate>>> {
    const FILE: &str = "crates.json";
    let Some(commit) = release_commit(settings, sdk) else { return Ok(None) };
    let key = Key::new("the list of ZLUDA's crates")
        .input("commit", &commit.0)
        .input("target", settings.target);
    let output = Steps::under(&settings.cache).run(&key, |dir| {
        preflight::ensure(settings, None, &[Need::Program("git")])?;
        let (git, source) = (git::Git::new(settings)?, dir.join("source"));
        checkout::fetch(&git, &source, &git.locate(&settings.config.zluda.repository), &commit.0)?;
        checkout::top_level(&git, &source, &commit.0)?;
        // Upstream's Windows releases are built with MSVC, whatever this host is.
        let triple = settings.target.triple().replace("windows-gnu", "windows-msvc");
        let crates = Workspace::read(rust, &source, &[&triple])?.published()?;
        files::remove(&source)?;
        files::write(&dir.join(FILE), serde_json::to_vec(&crates)?)
    })?;
    Ok(Some(serde_json::from_slice(&files::read(&output.file(FILE)?.path)?)?))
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

/// The version that a source build takes, if it is one of the config's and already known.
fn pinned<'a>(settings: &'a Settings, sdk: Option<&Sdk>) -> Option<&'a ZludaVersion> {
    let is_known = match &settings.sdk {
        _ if sdk.is_some() => true,
        SdkChoice::None => true,
        // AMD publishes wheels only of HIP 7, which takes the newest.
        SdkChoice::Pinned(name) => {
            let pins = &settings.config.sdk[name];
            pins.zluda.is_some() || pins.kind == SdkKind::Wheels
        }
        SdkChoice::Auto | SdkChoice::Folder(_) => false,
    };
    let is_pinned = settings.zluda == ZludaChoice::Source && settings.config.zluda.commit.is_none();
    version(settings, sdk).filter(|_| is_known && is_pinned)
}

/// The version that the SDK's entry names; else the one for its HIP; with no SDK, the newest.
fn version<'a>(settings: &'a Settings, sdk: Option<&Sdk>) -> Option<&'a ZludaVersion> {
    let (config, hip) = (&settings.config, sdk.and_then(Sdk::hip_major));
    let name = match (sdk, &settings.sdk) {
        (Some(sdk), _) => sdk.name.as_ref(),
        (None, SdkChoice::Pinned(name)) => Some(name),
        (None, _) => None,
    };
    let named = name.and_then(|name| config.sdk.get(name)?.zluda.as_ref());
    let fitting =
        config.zluda.versions.values().filter(|version| hip.is_none_or(|hip| hip == version.hip));
    named.map(|name| &config.zluda.versions[name]).or(fitting.max_by_key(|version| version.hip))
}

fn is_local(repository: &str) -> bool {
    repository.starts_with("file:") || Path::new(repository).exists()
}
