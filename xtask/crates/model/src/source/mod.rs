//! The project's own sources, and the folder where they are compiled.

mod bundle;
mod listing;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, usage};
use shimforge_base::{files, paths, text};

pub use self::listing::LIST;
use self::listing::Listing;

const CHECKOUT: &str = "SHIMFORGE_CHECKOUT";

/// What the shims are compiled from, relative to the root.
const SHIM_INPUTS: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    "shims",
    "vendor/bindings",
    "vendor/conformance",
    "vendor/exports",
];

/// Files and folders within [`SHIM_INPUTS`] that do not affect the compiled output.
const NOT_COMPILED: [&str; 6] = ["tests", "bench", "benches", "target", "__pycache__", "README.md"];

#[derive(Clone, Debug)]
pub struct Source {
    /// The folder with the workspace's `Cargo.toml`.
    pub root: PathBuf,
    /// Where cargo's output and finished steps are kept.
    pub work: PathBuf,
}

impl Source {
    /// The checkout that `SHIMFORGE_CHECKOUT` names, else the one that the tool was compiled in, if
    /// that is still there. A tool with embedded sources does not contain that path.
    pub fn checkout() -> Option<PathBuf> {
        #[cfg(not(feature = "bundle"))]
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).map(Path::to_owned);
        #[cfg(feature = "bundle")]
        let own: Option<PathBuf> = None;
        // Cargo resolves links in its current folder, and `--remap-path-prefix` must match that
        // path.
        let root = paths::from_env(CHECKOUT).map_or(own, |named| dunce::canonicalize(named).ok());
        root.filter(|root| root.join("shims").is_dir())
    }

    /// The source files embedded in the tool. Empty if it works from a checkout.
    pub(crate) fn carried() -> &'static bundle::Bundle {
        if paths::from_env(CHECKOUT).is_some() { &[] } else { bundle::CARRIED }
    }

    /// The checkout, or else the sources that the tool carries, unpacked.
    pub fn locate() -> Result<Self> {
        match Self::carried() {
            [] => Self::in_checkout(),
            carried => Ok(Self::at(bundle::unpack(carried, &paths::home()?)?)),
        }
    }

    /// The checkout, or an error without one. It is for the commands that work on the project
    /// itself.
    pub fn in_checkout() -> Result<Self> {
        let root = Self::checkout().ok_or_else(|| match paths::from_env(CHECKOUT) {
            Some(named) => usage(
                format!(
                    "{CHECKOUT} names {}, which is not a checkout of shimforge",
                    named.display()
                ),
                "name the folder that has shims and toolchain.toml in it, or unset the variable",
            ),
            None => {
                usage("this needs a checkout of shimforge's repository", "run `cargo xtask` in one")
            }
        })?;
        Ok(Self::at(root))
    }

    fn at(root: PathBuf) -> Self {
        let work = paths::from_env("SHIMFORGE_WORK");
        Self { work: work.unwrap_or_else(|| root.join("target").join("shimforge")), root }
    }

    /// The text of the project's own config.
    pub fn toolchain_toml() -> Result<String> {
        Self::read("toolchain.toml").bad_usage()
    }

    /// The text of one source file, by its path from the root. Reading it unpacks nothing.
    pub fn read(path: &str) -> Result<String> {
        match Self::carried().iter().find(|(name, _)| *name == path) {
            Some((_, bytes)) => text::decode(bytes),
            None => text::read(&Self::in_checkout()?.root.join(path)),
        }
    }

    /// Every file that a release is made from, as [`files::list`] gives them.
    pub fn files(&self) -> Result<Vec<(String, PathBuf)>> {
        Listing::of(&self.root).and_then(Listing::bundled).with_context(|| self.unlisted())
    }

    fn unlisted(&self) -> String {
        format!("cannot list the sources in {}", self.root.display())
    }

    /// A copy of the sources in `dir`, with nothing compiled yet.
    pub fn copy_to(&self, dir: &Path) -> Result<Self> {
        let sources = self.files()?;
        sources.iter().try_for_each(|(name, path)| files::copy(path, &dir.join(name)))?;
        files::write(&dir.join(LIST), list_of(sources.iter().map(|(name, _)| name.as_str())))?;
        let root = dunce::canonicalize(dir)?;
        Ok(Self { work: root.join("work"), root })
    }

    /// One digest for everything that the shims are compiled from.
    pub fn shim_digest(&self) -> Result<Sha256> {
        self.digest(&SHIM_INPUTS)
    }

    /// One digest for the reference device's own sources, which a manifest does not record.
    pub fn testbed_digest(&self) -> Result<Sha256> {
        self.digest(&["testbed/interpreter", "testbed/reference"])
    }

    fn digest(&self, names: &[&str]) -> Result<Sha256> {
        let listing = Listing::of(&self.root).with_context(|| self.unlisted())?;
        // Untracked files count only if the build reads one of them. Editing a new file must cause
        // a rebuild even before `git add`, but a stray file must not give a manifest that nobody
        // else can reproduce.
        let has_new_code = listing.needed_but_untracked()?.is_some();
        let mut inputs = Vec::new();
        for &input in names {
            let path = self.root.join(input);
            if path.is_dir() {
                let skip = |name: &str| NOT_COMPILED.contains(&name) || name.starts_with('.');
                let found = files::list_except(&path, skip)?.into_iter();
                inputs.extend(found.map(|(name, path)| (format!("{input}/{name}"), path)));
            } else {
                inputs.push((input.to_owned(), path));
            }
        }
        if !has_new_code {
            inputs.retain(|(name, _)| listing.untracked.iter().all(|(stray, _)| stray != name));
        }
        Sha256::of_files(&inputs)
    }
}

/// The text of [`LIST`].
fn list_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("{name}\n")).collect()
}
