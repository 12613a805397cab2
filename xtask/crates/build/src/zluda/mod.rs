//! ZLUDA, from its pinned release or built from source, without the libraries that ours replace.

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
use shimforge_base::error::{failure, usage};
use shimforge_base::step::{Artifact, Key, Steps};
use shimforge_base::{files, parallel};
use shimforge_model::config::{Commit, Compiler, Pin, SdkKind, ZludaVersion};
use shimforge_model::layout::Platform;
use shimforge_model::manifest::{Origin, Patch, ZludaInput};
use shimforge_model::request::{SdkChoice, ZludaChoice, ZludaRequest};
use shimforge_model::sdk::Sdk;

use self::checkout::Checkout;
pub(crate) use self::outputs::unversioned_links;
use self::patches::Series;
pub use self::record::Record;
pub(crate) use self::source::first_space;
use crate::crates::{Crate, Workspace};
use crate::preflight::{Need, Rust, Toolchain};
use crate::stage::Item;
use crate::{fetch, preflight};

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
pub(crate) fn check_choice(request: &ZludaRequest) -> Result<()> {
    let builds = matches!(*request.choice, ZludaChoice::Source | ZludaChoice::Checkout(_));
    if builds && request.target != Platform::HOST {
        return Err(usage(
            format!(
                "upstream ZLUDA does not cross-build, so it cannot be built for {} on {}",
                request.target,
                Platform::HOST
            ),
            "take the pinned release with --zluda release, or build it on Windows",
        ));
    }
    if builds && request.tools.config.zluda.compiler == Compiler::Msvc && !cfg!(windows) {
        return Err(usage(
            "[zluda] asks for MSVC, which only Windows has",
            "set compiler = \"clang\"",
        ));
    }
    if *request.choice == ZludaChoice::Release
        && request.target == Platform::Linux
        && request.tools.config.zluda.release.is_none()
    {
        return Err(usage(
            "the pinned ZLUDA releases are for Windows",
            "use --zluda source, or pin a Linux archive as `release` under [zluda]",
        ));
    }
    if *request.choice == ZludaChoice::Release && request.tools.config.zluda.release.is_none() {
        require_patches(request, "upstream's release", &[])?;
    }
    Ok(())
}

/// A release must have been built with the patch series, or the stack would silently lack it.
fn require_patches(request: &ZludaRequest, release: &str, applied: &[Patch]) -> Result<()> {
    let wanted = Series::read(request)?.recorded();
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

/// The tools that building ZLUDA needs, beyond the shims' own. `sdk` is `None` until it is
/// unpacked.
pub fn needs(request: &ZludaRequest, sdk: Option<&Sdk>) -> Vec<Need> {
    let mut programs = match request.choice {
        ZludaChoice::None | ZludaChoice::Release => return Vec::new(),
        ZludaChoice::Source => vec!["git", "git-lfs"],
        // The user made this checkout, and missing LFS files are detected without git-lfs.
        ZludaChoice::Checkout(_) => vec!["git"],
    };
    programs.extend(["cmake", "ninja", "python"]);
    programs.extend(request.tools.config.zluda.sccache.is_some().then_some("sccache"));
    let commit = pinned(request, sdk).and_then(|version| version.commit.as_ref());
    let rust = commit.and_then(|it| compile::rust_range(request, &it.0)).map(Need::RustForZluda);
    programs.into_iter().map(Need::Program).chain(rust).collect()
}

/// Brings its release or its source to this machine, and returns the folder.
pub fn fetch(request: &ZludaRequest, sdk: Option<&Sdk>) -> Result<Option<PathBuf>> {
    Ok(match request.choice {
        ZludaChoice::None => None,
        ZludaChoice::Release => Some(release_folder(request, &release_pin(request, sdk)?)?),
        ZludaChoice::Checkout(dir) => Some(dir.clone()),
        ZludaChoice::Source => {
            Some(Checkout::pinned(request, &commit(request, sdk)?, &Series::read(request)?)?.dir)
        }
    })
}

/// Does everything short of compiling ZLUDA. `steps` are kept in the cache, since compiling LLVM
/// takes far longer than any download.
pub fn prepare(
    request: &ZludaRequest,
    sdk: Option<&Sdk>,
    toolchain: &Toolchain,
    steps: &Steps,
) -> Result<Option<Prepared>> {
    Ok(match request.choice {
        ZludaChoice::None => None,
        ZludaChoice::Release => Some(Prepared::Release(release(request, sdk)?.into())),
        _ => Some(Prepared::Source(source::Build::prepare(request, sdk, toolchain, steps)?.into())),
    })
}

impl Prepared {
    /// Compiles it, if need be.
    pub fn finish(
        self,
        request: &ZludaRequest,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        steps: &Steps,
    ) -> Result<Staged> {
        match self {
            Self::Release(staged) => Ok(*staged),
            Self::Source(build) => build.finish(request, sdk, toolchain, steps),
        }
    }
}

fn release(request: &ZludaRequest, sdk: Option<&Sdk>) -> Result<Staged> {
    let pin = release_pin(request, sdk)?;
    let folder = release_folder(request, &pin)?;
    let record = Record::read(&folder)?;
    let patches = record.as_ref().map(|record| record.patches.clone()).unwrap_or_default();
    require_patches(request, &pin.file_name(), &patches)?;
    let found =
        parallel::try_map(&files::list(&folder)?, |(name, path)| Artifact::of_file(name, path))?;
    let items = outputs::items(request, found, |_| Origin::pinned(&pin));
    Ok(Staged { items, input: ZludaInput::Release { pin: pin.public(), patches }, folder, record })
}

/// The commit that the chosen release was built from, if the config gives it.
fn release_commit<'a>(request: &'a ZludaRequest<'a>, sdk: Option<&Sdk>) -> Option<&'a Commit> {
    let pin = release_pin(request, sdk).ok().filter(|_| *request.choice == ZludaChoice::Release)?;
    let mut versions = request.tools.config.zluda.versions.values();
    versions
        .find(|it| it.release.as_ref().is_some_and(|it| it.sha256 == pin.sha256))?
        .commit
        .as_ref()
}

/// The crates of one of upstream's releases, whose archives do not list them. They are read from
/// its commit, if that is known.
pub fn crates_of_release(
    request: &ZludaRequest,
    sdk: Option<&Sdk>,
    rust: &Rust,
) -> Result<Option<Vec<Crate>>> {
    const FILE: &str = "crates.json";
    let Some(commit) = release_commit(request, sdk) else { return Ok(None) };
    let key = Key::new("the list of ZLUDA's crates")
        .input("commit", &commit.0)
        .input("target", request.target);
    let output = Steps::under(&request.tools.cache.dir).run(&key, |dir| {
        preflight::ensure(request.tools, None, &[Need::Program("git")])?;
        let (git, source) = (git::Git::new(request)?, dir.join("source"));
        checkout::fetch(
            &git,
            &source,
            &git.locate(&request.tools.config.zluda.repository),
            &commit.0,
        )?;
        checkout::top_level(&git, &source, &commit.0)?;
        // Upstream's Windows releases are built with MSVC, whatever this host is.
        let triple = request.target.triple().replace("windows-gnu", "windows-msvc");
        let crates = Workspace::read(rust, &source, &[&triple])?.published()?;
        files::remove(&source)?;
        files::write(&dir.join(FILE), serde_json::to_vec(&crates)?)
    })?;
    Ok(Some(serde_json::from_slice(&files::read(&output.file(FILE)?.path)?)?))
}

/// The folder inside a release that has ZLUDA's files.
pub(crate) fn release_folder(request: &ZludaRequest, pin: &Pin) -> Result<PathBuf> {
    let unpacked = fetch::archive(request.tools.cache, pin)?;
    let inside = files::children(&unpacked).into_iter().map(|(_, path)| path);
    let has_driver = |dir: &PathBuf| outputs::has_driver(request.target, dir);
    [unpacked.clone()].into_iter().chain(inside).find(has_driver).ok_or_else(|| {
        failure(
            format!(
                "{} is not a ZLUDA release for {}: it has no CUDA driver library",
                pin.file_name(),
                request.target
            ),
            "check `release` under [zluda], and --target",
        )
    })
}

/// The release that is pinned for this SDK.
pub fn release_pin(request: &ZludaRequest, sdk: Option<&Sdk>) -> Result<Pin> {
    let pin = request
        .tools
        .config
        .zluda
        .release
        .clone()
        .or_else(|| version(request, sdk)?.release.clone());
    pin.ok_or_else(|| {
        usage("no ZLUDA release is pinned for this SDK", "set `release` under [zluda]")
    })
}

fn commit(request: &ZludaRequest, sdk: Option<&Sdk>) -> Result<String> {
    let commit =
        request.tools.config.zluda.commit.clone().or_else(|| version(request, sdk)?.commit.clone());
    let commit = commit.ok_or_else(|| {
        usage("no ZLUDA commit is pinned for this SDK", "set `commit` under [zluda]")
    });
    Ok(commit?.0)
}

/// The version that a source build takes, if it is one of the config's and already known.
fn pinned<'a>(request: &'a ZludaRequest<'a>, sdk: Option<&Sdk>) -> Option<&'a ZludaVersion> {
    let is_known = match request.sdk {
        _ if sdk.is_some() => true,
        SdkChoice::None => true,
        // AMD publishes wheels only for HIP 7, which goes with the newest ZLUDA.
        SdkChoice::Pinned { pins, .. } => pins.zluda.is_some() || pins.kind == SdkKind::Wheels,
        SdkChoice::Auto | SdkChoice::Folder(_) => false,
    };
    let is_pinned =
        *request.choice == ZludaChoice::Source && request.tools.config.zluda.commit.is_none();
    version(request, sdk).filter(|_| is_known && is_pinned)
}

/// The version that the SDK's entry names; else the one for its HIP; with no SDK, the newest.
fn version<'a>(request: &'a ZludaRequest<'a>, sdk: Option<&Sdk>) -> Option<&'a ZludaVersion> {
    let (config, hip) = (request.tools.config, sdk.and_then(Sdk::hip_major));
    let name = match (sdk, request.sdk) {
        (Some(sdk), _) => sdk.name.as_ref(),
        (None, SdkChoice::Pinned { name, .. }) => Some(name),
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
