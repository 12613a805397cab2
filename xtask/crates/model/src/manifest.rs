//! `manifest.json` and `SHA256SUMS`: what a stack holds, and where each byte came from.
//!
//! Nothing here names the build host, so the same inputs give the same manifest anywhere.
//! `manifests/manifest.schema.json` is the format's schema.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::{files, parallel, paths, text};

use crate::catalogue::Shim;
use crate::config::Pin;
use crate::gfx::Gfx;
use crate::layout::{MANIFEST, Platform};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub schema_version: u32,
    /// The version of shimforge that wrote it.
    pub shimforge: String,
    pub target: Platform,
    pub gfx: Vec<Gfx>,
    pub inputs: Inputs,
    pub tools: BTreeMap<String, String>,
    /// Sorted by path.
    pub files: Vec<Entry>,
    /// Only in the manifest that `dist` puts in a zip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

/// How a release differs from the stack that it was made of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// One digest for all the sources, the tool's own included.
    pub source: Sha256,
    /// The files that a release adds to the stack: the tool, the licences and the SBOM. Sorted by
    /// path.
    pub files: Vec<Entry>,
    /// Files of the stack that the zip leaves out. They are checked once they have been fetched.
    pub omitted: Vec<Omitted>,
    /// The hash that each file had before its Authenticode signature.
    pub unsigned: BTreeMap<String, Sha256>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Omitted {
    pub file: Entry,
    /// The archive that has it. Without one, it is looked for in the SDK.
    pub pin: Option<Pin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// One digest for the sources under `shims/` and what they are compiled with.
    pub source: Sha256,
    pub rust_target: String,
    /// `shim`, or `shim-debug` for `--debug`.
    pub profile: String,
    pub sdk: Option<SdkInput>,
    pub zluda: Option<ZludaInput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SdkInput {
    /// Its name in the config. An SDK that was given as a folder has none.
    pub name: Option<String>,
    pub version: Option<String>,
    /// The file name of its HIP runtime.
    pub runtime: Option<String>,
    pub pins: Vec<Pin>,
    /// For Debian's build. Sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
}

/// One of Debian's packages. Every mirror has the same bytes, so none is named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub sha256: Sha256,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ZludaInput {
    Release {
        pin: Pin,
        /// The patches that it was built with, if `pack-zluda` made it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        patches: Vec<Patch>,
    },
    Source {
        /// Absent for a local checkout.
        repository: Option<String>,
        commit: String,
        /// One digest for the uncommitted changes in a local checkout, if it has any.
        changes: Option<Sha256>,
        /// In the order of application.
        patches: Vec<Patch>,
        compiler: String,
        /// The version of rustc that compiled ZLUDA, which may differ from the one for the shims.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rustc: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub name: String,
    pub sha256: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// From the stack's root, with `/`.
    pub path: String,
    pub size: u64,
    pub sha256: Sha256,
    pub origin: Origin,
    /// If it is a symbolic link, its target. The size and the hash are then the target's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// The command that added it to a built stack. It stays until the user removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Origin {
    /// Compiled from source by this step.
    Built {
        step: String,
        /// The prebuilt files that are embedded in it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        embeds: Vec<Embedded>,
    },
    /// Taken as it is from an archive with this hash, or from a git commit.
    Prebuilt {
        from: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sha256: Option<Sha256>,
    },
}

/// A prebuilt file from a source tree, which a build copies into what it compiles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embedded {
    /// Its path in that tree.
    pub prebuilt: String,
    pub sha256: Sha256,
}

impl Entry {
    /// For an entry that is a link, whether it and its target are still the same file. A copy will
    /// not do, because Linux loads a copy of a library as a second library.
    fn is_linked(&self, root: &Path) -> bool {
        let path = root.join(&self.path);
        let is_same = |target| same_file::is_same_file(&path, path.with_file_name(target));
        self.link.as_ref().is_none_or(|target| is_same(target).unwrap_or(false))
    }
}

impl Origin {
    pub fn built(step: &str) -> Self {
        Self::Built { step: step.to_owned(), embeds: Vec::new() }
    }

    pub fn pinned(pin: &Pin) -> Self {
        Self::Prebuilt { from: pin.public().url, sha256: Some(pin.sha256) }
    }
}

/// How a folder differs from its manifest, by path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Differences {
    pub changed: Vec<String>,
    pub missing: Vec<String>,
    pub extra: Vec<String>,
}

impl Differences {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?, &path.display().to_string())
    }

    /// Whether the stack has files of this shim. One from an earlier release may not.
    pub fn has_shim(&self, shim: &Shim) -> bool {
        self.files.iter().any(|entry| entry.origin == Origin::built(shim.component()))
    }

    /// Parses and validates a manifest. `name` identifies the text's source in errors.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let manifest: Self = files::parse_versioned(text, name, SCHEMA_VERSION)?;
        let omitted = manifest.omitted().iter().map(|omitted| &omitted.file);
        let outside =
            manifest.listed().chain(omitted).find(|entry| !paths::is_confined(&entry.path));
        match outside {
            Some(entry) => Err(failure(
                format!("{name} lists {:?}, which is outside its folder", entry.path),
                "do not trust this stack; build or download it again",
            )),
            None => Ok(manifest),
        }
    }

    pub fn file(&self, path: &str) -> Option<&Entry> {
        self.files.iter().find(|entry| entry.path == path)
    }

    /// The stack's files, and those that a release adds around them.
    pub fn listed(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().chain(self.release.iter().flat_map(|release| &release.files))
    }

    pub fn omitted(&self) -> &[Omitted] {
        self.release.as_ref().map_or(&[], |release| &release.omitted)
    }

    /// This manifest, with the omitted files that are now in the stack at `root` among its files.
    #[must_use]
    pub fn with_fetched(mut self, root: &Path) -> Self {
        if let Some(release) = &mut self.release {
            let fetched =
                release.omitted.extract_if(.., |omitted| root.join(&omitted.file.path).exists());
            self.files.extend(fetched.map(|omitted| omitted.file));
            self.files.sort_by(|a, b| a.path.cmp(&b.path));
        }
        self
    }

    /// The texts of `manifest.json`, and of `SHA256SUMS`, which lists it too.
    pub fn render(&self) -> Result<(String, String)> {
        let json = files::to_json(self)?;
        let files = self.listed().map(|entry| (entry.sha256, entry.path.as_str()));
        let lines = files.chain([(Sha256::of(&json), MANIFEST)]);
        let sums = lines.map(|(sha256, path)| format!("{sha256}  {path}\n")).collect();
        Ok((json, sums))
    }

    /// Hashes the stack at `root`, in parallel, and compares it with this manifest.
    pub fn check(&self, root: &Path) -> Result<Differences> {
        let mut entries: Vec<&Entry> = self.files.iter().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.size));
        let hashes = parallel::try_map(&entries, |entry| {
            let path = root.join(&entry.path);
            path.is_file().then(|| Sha256::of_file(&path)).transpose()
        })?;
        let mut differences = Differences::default();
        for (entry, hash) in entries.into_iter().zip(hashes) {
            match hash {
                None => differences.missing.push(entry.path.clone()),
                Some(hash) if hash != entry.sha256 || !entry.is_linked(root) => {
                    differences.changed.push(entry.path.clone())
                }
                Some(_) => {}
            }
        }
        differences.missing.sort();
        differences.changed.sort();
        differences.extra = self.extra_files(root)?;
        Ok(differences)
    }

    /// The files in the shipped folder that this manifest does not list.
    pub fn extra_files(&self, root: &Path) -> Result<Vec<String>> {
        let folder = self.target.folder();
        if !root.join(folder).is_dir() {
            return Ok(Vec::new());
        }
        let listed: std::collections::HashSet<&str> =
            self.files.iter().map(|entry| &*entry.path).collect();
        let found = files::list(&root.join(folder))?
            .into_iter()
            .map(|(name, _)| format!("{folder}/{name}"));
        Ok(found.filter(|path| !listed.contains(path.as_str())).collect())
    }
}
