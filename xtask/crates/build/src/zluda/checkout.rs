//! Checks out ZLUDA's source, and verifies that it is complete before the long compile starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::files::Lock;
use shimforge_base::{ascii, files, paths, redact, ui};
use shimforge_model::request::ZludaRequest;
use shimforge_model::source::Source;

use super::compile::folder_fault;
use super::git::{Git, Login};
use super::patches::Series;
use super::{is_local, unfinished};

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// Git LFS's own bound on a pointer's size.
const LFS_POINTER_BYTES: u64 = 1024;

pub(super) struct Checkout {
    pub dir: PathBuf,
    _lock: Option<Lock>,
}

/// Written once a checkout is complete, and removed before it is touched.
#[derive(Serialize, Deserialize)]
struct Marker {
    schema_version: u32,
    patches: Sha256,
    /// A digest of the tree's changes after patching, to tell anyone else's edits from the patches.
    changes: Option<Sha256>,
}

impl Checkout {
    /// The user's own checkout, which is never changed.
    pub(super) fn local(request: &ZludaRequest, dir: &Path) -> Result<Self> {
        verify(&Git::new(request)?, dir)?;
        Ok(Self { dir: dir.to_owned(), _lock: None })
    }

    /// git's file that names the commit, if this is a repository.
    pub(crate) fn head_file(&self, request: &ZludaRequest) -> Result<Option<PathBuf>> {
        let ask = || Git::new(request)?.read(&self.dir, &["rev-parse", "--git-path", "HEAD"]);
        let found = self.dir.join(".git").exists().then(ask).transpose()?;
        Ok(found.map(|path| self.dir.join(path.trim())))
    }

    /// A shallow checkout of `commit`, with its submodules, LFS files and patches.
    pub(super) fn pinned(request: &ZludaRequest, commit: &str, series: &Series) -> Result<Self> {
        let dir = folder(request, commit)?;
        let lock = Lock::acquire(&dir.with_extension("lock"), "the ZLUDA checkout")?;
        let (git, marker_path) = (Git::new(request)?, dir.join(".git").join("shimforge.json"));
        let marker = files::read_versioned::<Marker>(&marker_path, 1).ok();
        let started = dir.join(".git").join("shimforge-started");
        if !dir.join(".git").exists() && !files::children(&dir).is_empty() {
            return Err(failure(
                format!("{} is in the way: it has files, and is not a checkout", dir.display()),
                "move it away, or name another folder as `checkouts` under [zluda]",
            ));
        }
        let edited = || {
            failure(
                format!("{} has changes that the patch series did not make", dir.display()),
                format_args!(
                    "build them with --zluda {}, or save them as a patch and remove that folder",
                    paths::quoted(&dir)
                ),
            )
        };
        let head = git.head(&dir, ".git");
        if head.as_ref().is_some_and(|head| head != commit) {
            return Err(edited());
        }
        let is_unfinished = marker.is_none() && started.exists();
        if dir.join(".git").exists() && !is_unfinished {
            let found = changes(&git, &dir)?;
            if found.is_some() && found != marker.as_ref().and_then(|marker| marker.changes) {
                return Err(edited());
            }
            if head.is_some()
                && marker.is_some_and(|marker| {
                    (marker.patches, marker.changes) == (series.digest(), found)
                })
            {
                verify(&git, &dir)?;
                return Ok(Self { dir, _lock: Some(lock) });
            }
        }

        ui::status(
            "Checking out",
            format_args!("ZLUDA {} into {}", &commit[..7], paths::show(&dir)),
        );
        files::write(&started, "")?;
        files::remove(&marker_path)?;
        let origin = git.locate(&request.tools.config.zluda.repository);
        fetch(&git, &dir, &origin, commit)
            .and_then(|()| {
                if is_unfinished { unfinished::set_aside(&git, &dir, commit) } else { Ok(()) }
            })
            .and_then(|()| top_level(&git, &dir, commit))
            .and_then(|()| complete(request, &git, &dir))
            .with_context(|| {
                format!("cannot check out ZLUDA {commit} from {}", redact::url(&origin))
            })
            .hint(match request.tools.cache.offline {
                true => {
                    "--offline forbids the network; run `fetch` without it first, or name \
                    local copies with --mirror"
                }
                false => {
                    "name a mirror under [zluda.mirrors], or take the pinned release with \
                    --zluda release"
                }
            })?;
        verify(&git, &dir)?;
        let patched = series.patches.iter().try_for_each(|(patch, path)| {
            git.read(&dir, &["apply", "--whitespace=nowarn", &path.to_string_lossy()])
                .with_context(|| {
                    format!("the patch {} does not apply to ZLUDA {}", patch.name, &commit[..7])
                })
                .hint("rebase the patch, or remove it from `series`")
                .map(drop)
        });
        // The marker is written after a failed patch too, since the user may now rebase it in this
        // folder.
        let patches = if patched.is_ok() { series.digest() } else { Sha256::of("unfinished") };
        let marker = Marker { schema_version: 1, patches, changes: changes(&git, &dir)? };
        files::write_atomic(&marker_path, files::to_json(&marker)?)?;
        patched?;
        Ok(Self { dir, _lock: Some(lock) })
    }
}

/// Where a commit is checked out: in `vendor/`, unless upstream cannot be built there.
pub(super) fn folder(request: &ZludaRequest, commit: &str) -> Result<PathBuf> {
    let name = format!("zluda-{}", &commit[..7]);
    if let Some(folder) = &request.tools.config.zluda.checkouts {
        return Ok(folder.join(name));
    }
    buildable(&Source::locate()?.root.join("vendor"), &name)
}

fn buildable(parent: &Path, name: &str) -> Result<PathBuf> {
    let usual = parent.join(name);
    Ok(if folder_fault(&usual).is_none() { usual } else { ascii::home()?.join(name) })
}

/// Makes `dir` a repository that has `commit`, and changes no file outside `.git`.
pub(super) fn fetch(git: &Git<'_>, dir: &Path, origin: &str, commit: &str) -> Result<()> {
    // A killed git leaves its lock files behind. We hold the checkout's lock, so none of them is
    // live.
    files::create_dir(&dir.join(".git"))?;
    for (name, path) in files::list_except(&dir.join(".git"), |name| name == "objects")? {
        if name.ends_with(".lock") {
            files::remove(&path)?;
        }
    }
    git.read(dir, &["init", "--quiet"])?;
    git.read(dir, &["config", "remote.origin.url", &fetchable(origin)?])?;
    if !git.has_commit(dir, commit) {
        // Fall back to a full fetch: some servers refuse a bare commit hash, and some a shallow
        // fetch.
        git.transfer(dir, &["fetch", "--depth=1", "--no-tags", "origin", commit]).or_else(
            |error| {
                git.transfer(dir, &["fetch", "origin", "+refs/*:refs/upstream/*"])
                    .map_err(|_| error)
            },
        )?;
    }
    Ok(())
}

/// Puts a commit's own files in `dir`, without its submodules and LFS files.
pub(super) fn top_level(git: &Git<'_>, dir: &Path, commit: &str) -> Result<()> {
    git.transfer(dir, &["checkout", "--force", "--detach", commit])
}

/// Brings in a repository's LFS files and submodules, and theirs.
fn complete(request: &ZludaRequest, git: &Git<'_>, dir: &Path) -> Result<()> {
    git.read(dir, &["clean", "--force", "-d", "--exclude=/target"])?;
    if !git.read(dir, &["ls-files", ":(attr:filter=lfs)"])?.is_empty() {
        git.read(dir, &["lfs", "install", "--local", "--skip-repo"])?;
        let origin = git.read(dir, &["config", "remote.origin.url"])?;
        let reachable = !request.tools.cache.offline || is_local(origin.trim());
        git.transfer(dir, &["lfs", if reachable { "pull" } else { "checkout" }])?;
    }
    for submodule in git.submodules(dir)? {
        unfinished::drop_half_clone(git, dir, &submodule)?;
        // git resolves a relative URL against the parent's, which is already the mirror's.
        if !submodule.url.starts_with('.') {
            let url = fetchable(&git.locate(&submodule.url))?;
            git.read(dir, &["config", &format!("submodule.{}.url", submodule.name), &url])?;
        }
        let update = |depth: &[&str]| {
            git.transfer(
                dir,
                &[&["submodule", "update", "--init", "--force"], depth, &["--", &submodule.path]]
                    .concat(),
            )
        };
        update(&["--depth=1"]).or_else(|error| update(&[]).map_err(|_| error))?;
        if dir.join(&submodule.path).join(".git").exists() {
            complete(request, git, &dir.join(&submodule.path))?;
        }
    }
    Ok(())
}

/// The URL to store in a repository's config. git makes a shallow copy of a local folder only when
/// it is given as a URL.
fn fetchable(origin: &str) -> Result<String> {
    if let Some(login) = Login::of(origin) {
        return Ok(login.anonymous());
    }
    let folder = Path::new(origin).exists().then(|| paths::from_user(origin)).transpose()?;
    let url = folder.and_then(|folder| reqwest::Url::from_file_path(folder).ok());
    Ok(url.map_or(origin.to_owned(), String::from))
}

/// Fails if a submodule is empty, or a file is still a Git LFS pointer. Upstream's build would run
/// for an hour with either fault, and LFS pointers fail only when a program runs.
fn verify(git: &Git<'_>, dir: &Path) -> Result<()> {
    let mut faults = Vec::new();
    let mut advice = Vec::new();
    let mut folders = vec![dir.to_owned()];
    while let Some(folder) = folders.pop() {
        for submodule in git.submodules(&folder)? {
            let inside = folder.join(&submodule.path);
            if files::children(&inside).iter().all(|(name, _)| name == ".git") {
                faults.push(format!(
                    "the submodule {} is empty",
                    paths::portable(inside.strip_prefix(dir)?)
                ));
                advice = vec!["git submodule update --init --recursive"];
            } else if paths::is_confined(&submodule.path) {
                folders.push(inside);
            }
        }
    }
    let is_pointer = |path: &Path| {
        path.metadata().is_ok_and(|metadata| metadata.len() < LFS_POINTER_BYTES)
            && std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(LFS_POINTER))
    };
    let pointers: Vec<_> = sources(dir)?.into_iter().filter(|(_, path)| is_pointer(path)).collect();
    faults.extend(
        pointers
            .iter()
            .take(20)
            .map(|(name, _)| format!("{name} is a Git LFS pointer, not the file")),
    );
    advice.extend((!pointers.is_empty()).then_some("git lfs pull"));
    if faults.is_empty() {
        return Ok(());
    }
    Err(failure(
        format!("the ZLUDA checkout in {} is incomplete\n{}", dir.display(), faults.join("\n")),
        format_args!("in that folder, run `{}`", advice.join("` and `")),
    ))
}

fn sources(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    files::list_except(dir, |name| name == ".git" || name == "target")
}

/// A local checkout's commit, and a digest of what differs from it.
pub(super) fn identify(request: &ZludaRequest, dir: &Path) -> Result<(String, Option<Sha256>)> {
    if !dir.join("Cargo.toml").is_file() {
        return Err(usage(
            format!("{} is not a ZLUDA checkout: it has no Cargo.toml", dir.display()),
            "name the top folder of a checkout; an archive of binaries is pinned as `release` \
             under [zluda]",
        ));
    }
    if !dir.join(".git").exists() {
        return Ok(("unknown".to_owned(), Some(Sha256::of_files(&sources(dir)?)?)));
    }
    let git = Git::new(request)?;
    Ok((git.read(dir, &["rev-parse", "HEAD"])?.trim().to_owned(), changes(&git, dir)?))
}

fn changes(git: &Git<'_>, dir: &Path) -> Result<Option<Sha256>> {
    let status = git.read(
        dir,
        &[
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
        ],
    )?;
    let mut described = String::new();
    for (state, name) in status.split('\0').filter_map(|entry| entry.split_at_checked(3)) {
        let by_build = name.split('/').any(|part| part == "target") || name.ends_with("Cargo.lock");
        if state == "?? " && by_build {
            continue;
        }
        let path = dir.join(name);
        let content = if path.join(".git").exists() {
            format!("{} {:?}", git.read(&path, &["rev-parse", "HEAD"])?, changes(git, &path)?)
        } else {
            format!("{:?}", Sha256::of_file(&path).ok())
        };
        described += &format!("{name} {content}\n");
    }
    Ok((!described.is_empty()).then(|| Sha256::of(described)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checkout_moves_only_from_a_folder_that_upstream_cannot_be_built_in() {
        let place = |parent: &str| buildable(parent.as_ref(), "zluda-1234567").unwrap();
        assert_eq!(place("/src/vendor"), Path::new("/src/vendor/zluda-1234567"));
        for parent in ["/Users/Ann Lee/vendor", "/Users/José/vendor"] {
            assert!(ascii::is_plain(&place(parent)) && place(parent).ends_with("zluda-1234567"));
        }
    }
}
