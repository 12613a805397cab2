//! Which files make up the sources. `build.rs` compiles this file too, so it uses only `std`.
//!
//! A release embeds its sources, so only files that git tracks count as sources. Anything else in
//! the tree may be a key or a private note.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// All that `dist` reads, relative to the root.
pub(crate) const BUNDLED: [&str; 19] = [
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs/applications.md",
    "docs/porting.md",
    "docs/releases.md",
    "docs/running.md",
    "docs/troubleshooting.md",
    "shims",
    "testbed",
    "toolchain.toml",
    "vendor/bindings",
    "vendor/clients.toml",
    "vendor/conformance",
    "vendor/exports",
    "vendor/libraries.toml",
    "vendor/zluda-patches",
    "xtask",
];

/// A file that lists the tracked files, for a tree without git. It is not a source file itself.
pub const LIST: &str = "xtask/sources.txt";

/// Files by their portable relative paths and their full paths, sorted.
pub(crate) type Files = Vec<(String, PathBuf)>;

/// What lies under [`BUNDLED`], apart from tests. Links to folders are not entered.
pub(crate) struct Listing {
    pub tracked: Files,
    pub untracked: Files,
}

impl Listing {
    pub(crate) fn of(root: &Path) -> io::Result<Self> {
        let names = tracked_names(root)?;
        let (tracked, untracked) = present(root)?.into_iter().partition(|(name, path)| {
            // If a folder was replaced by a link, the link counts as tracked, so that it is
            // reported.
            let holds = |it: &String| it.strip_prefix(name).is_some_and(|it| it.starts_with('/'));
            names.contains(name) || path.is_symlink() && names.iter().any(holds)
        });
        Ok(Self { tracked, untracked })
    }

    /// The files to bundle. Fails unless they are all that a build needs, and are really here.
    pub(crate) fn bundled(self) -> io::Result<Files> {
        if let Some((name, _)) = self.tracked.iter().find(|(_, path)| path.is_symlink()) {
            return Err(io::Error::other(format!(
                "{name} is a link, and what it leads to is not tracked; put the files in its place"
            )));
        }
        if let Some(name) = self.needed_but_untracked()? {
            return Err(io::Error::other(format!(
                "the build reads {name}, which is not tracked; `git add` it, or without git, add \
                 its name to {LIST}"
            )));
        }
        Ok(self.tracked)
    }

    /// An untracked file that cargo finds by itself, or that a tracked one names as a module, an
    /// include or a patch.
    pub(crate) fn needed_but_untracked(&self) -> io::Result<Option<&str>> {
        if self.untracked.is_empty() {
            return Ok(None);
        }
        let mut words = BTreeSet::from(["Cargo.toml", "build.rs", "lib.rs"].map(String::from));
        for (name, path) in &self.tracked {
            let text = String::from_utf8(fs::read(path)?).unwrap_or_default();
            for line in text.lines().map(str::trim) {
                let module = line.strip_suffix(';').and_then(|it| it.rsplit_once("mod "));
                if let Some((_, module)) = module {
                    words.extend([format!("{module}.rs"), format!("{module}/mod.rs")]);
                } else if ["#include", "include!", "include_"].iter().any(|it| line.contains(it)) {
                    let quoted = line.split('"').skip(1).step_by(2);
                    words.extend(quoted.filter_map(|it| it.rsplit('/').next()).map(String::from));
                } else if name.ends_with("/series") {
                    words.extend(line.split('#').next().map(|it| it.trim().to_owned()));
                }
            }
        }
        let is_named = |name: &&str| {
            let ends = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
            ends.chain([*name]).any(|end| words.contains(end))
        };
        Ok(self.untracked.iter().map(|(name, _)| name.as_str()).find(is_named))
    }
}

/// Every file that could be a source, tracked or not.
pub(crate) fn present(root: &Path) -> io::Result<Files> {
    let mut pending: Vec<String> = BUNDLED.map(String::from).into();
    let mut found = Vec::new();
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if metadata.is_dir() {
            for entry in fs::read_dir(&path)? {
                let child = entry?.file_name().to_string_lossy().into_owned();
                if !child.starts_with('.') && !matches!(&*child, "target" | "tests" | "__pycache__")
                {
                    pending.push(format!("{name}/{child}"));
                }
            }
        } else if name != LIST {
            found.push((name, path));
        }
    }
    found.sort();
    Ok(found)
}

fn tracked_names(root: &Path) -> io::Result<BTreeSet<String>> {
    let indexed = git(root, &["ls-files", "-z"]).unwrap_or_default();
    let names: BTreeSet<_> = indexed.split('\0').map(String::from).collect();
    if names.contains("Cargo.toml") {
        return Ok(names);
    }
    let list = fs::read_to_string(root.join(LIST)).map_err(|error| {
        io::Error::other(format!(
            "git cannot say which files are tracked, and {LIST} cannot be read ({error}); \
             download the sources again"
        ))
    })?;
    Ok(list.lines().map(String::from).collect())
}

/// Runs git on the repository at `root` itself, never on one that encloses it, and returns its
/// output.
pub(crate) fn git(root: &Path, args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.arg("--git-dir=.git").args(args).current_dir(root);
    // A git hook sets these variables, which would point git at the hook's own repository.
    let output = git.env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
