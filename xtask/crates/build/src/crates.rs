//! The crates that went into a release or into ZLUDA, with their licences.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{Metadata, Package};
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::step::{Key, Steps};
use shimforge_base::{files, process, text, ui};
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::Platform;
use shimforge_model::source::Source;

use crate::preflight::{Rust, Toolchain, cargo};
use crate::shims;

/// The packages whose code ships: the tool, the probe, the start library and the shims.
pub fn shipped(catalogue: &Catalogue) -> Vec<&str> {
    ["shimforge", shims::PROBE, shims::start::PACKAGE]
        .into_iter()
        .chain(catalogue.packages())
        .collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Crate {
    pub name: String,
    pub version: String,
    /// An SPDX expression.
    pub licence: Option<String>,
    /// The hash of its published archive. The workspace's own crates have none.
    pub checksum: Option<Sha256>,
    /// Each as its name and version.
    pub dependencies: BTreeSet<Id>,
    /// The texts of its licence and notice files.
    pub notices: Vec<String>,
}

type Id = (String, String);

#[derive(Deserialize)]
struct Lockfile {
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    checksum: Option<Sha256>,
}

/// A cargo workspace, with every crate that any of its members or features may use.
pub struct Workspace {
    packages: Vec<Package>,
    locked: Vec<Locked>,
}

impl Workspace {
    /// Runs `cargo metadata`, which downloads the crates for these targets.
    pub fn read(rust: &Rust, root: &Path, triples: &[&str]) -> Result<Self> {
        let lock_file = root.join("Cargo.lock");
        let mut args = vec!["metadata", "--format-version=1"];
        args.extend(lock_file.is_file().then_some("--locked"));
        args.extend(triples.iter().flat_map(|triple| ["--filter-platform", triple]));
        let _progress = ui::Progress::spinner("cargo metadata");
        let printed = process::output("cargo metadata", &rust.cargo(&args).dir(root));
        let printed = cargo::explain_offline(printed, rust, root, triples[0])?;
        let Metadata { packages, .. } = serde_json::from_slice(&printed)?;
        let Lockfile { package: locked } = toml::from_str(&text::read(&lock_file)?)?;
        Ok(Self { packages, locked })
    }

    /// The oldest Rust that can build the workspace: the highest `rust-version` of any crate.
    pub(crate) fn oldest_rust(&self) -> Option<String> {
        self.packages
            .iter()
            .filter_map(|it| it.rust_version.as_ref())
            .max()
            .map(ToString::to_string)
    }

    /// The folders of the crates that are part of the source.
    pub(crate) fn own_folders(&self) -> impl Iterator<Item = &Path> {
        let own = self.packages.iter().filter(|it| it.source.is_none());
        own.filter_map(|it| it.manifest_path.as_std_path().parent())
    }

    /// The crates that come from a registry or from git, sorted by name and version.
    pub fn published(&self) -> Result<Vec<Crate>> {
        let others = self.packages.iter().filter(|it| it.source.is_some());
        let ids =
            BTreeSet::from_iter(others.map(|it| (it.name.to_string(), it.version.to_string())));
        ids.into_iter().map(|id| self.describe(id, BTreeSet::new())).collect()
    }

    fn describe(&self, (name, version): Id, dependencies: BTreeSet<Id>) -> Result<Crate> {
        let package =
            self.packages.iter().find(|it| *it.name == name && it.version.to_string() == version);
        let package = package.with_context(|| format!("cargo knows no {name} {version}"))?;
        let locked = self.locked.iter().find(|it| it.name == name && it.version == version);
        Ok(Crate {
            // Older crates write `MIT/Apache-2.0`.
            licence: (package.license.as_ref())
                .map(|text| text.split('/').map(str::trim).collect::<Vec<_>>().join(" OR ")),
            checksum: locked.and_then(|locked| locked.checksum),
            notices: notices(
                package.manifest_path.as_std_path().parent().unwrap_or(Path::new("")),
            )?,
            name,
            version,
            dependencies,
        })
    }
}

/// The packages in `shipped` and all their dependencies, sorted by name and version.
pub fn list(shipped: &[&str], source: &Source, toolchain: &Toolchain) -> Result<Vec<Crate>> {
    let digest = Sha256::of_files(&source.files()?)?;
    const FILE: &str = "crates.json";
    let key = Key::new(format!("the list of crates for {}", toolchain.target));
    let key = key.input("source", digest).input("target", toolchain.target.triple());
    let output = Steps::under(&source.work).run(&key, |dir| {
        files::write(&dir.join(FILE), serde_json::to_vec(&ask_cargo(shipped, source, toolchain)?)?)
    })?;
    Ok(serde_json::from_slice(&files::read(&output.file(FILE)?.path)?)?)
}

/// `cargo metadata` has the details, but its graph has every feature of the whole workspace on.
/// `cargo tree` has the graph that is compiled.
fn ask_cargo(shipped: &[&str], source: &Source, toolchain: &Toolchain) -> Result<Vec<Crate>> {
    let triple = toolchain.target.triple();
    let mut tree = vec![
        "tree",
        "--locked",
        "--target",
        triple,
        "--edges=no-dev",
        "--prefix=depth",
        "--color=never",
    ];
    tree.extend(shipped.iter().flat_map(|package| ["--package", package]));
    let printed = process::output("cargo tree", &toolchain.rust.cargo(&tree).dir(&source.root));
    let graph = parse_tree(&String::from_utf8_lossy(&cargo::explain_offline(
        printed,
        &toolchain.rust,
        &source.root,
        triple,
    )?));
    // Build scripts and macros run on the host, so its crates count too.
    let workspace =
        Workspace::read(&toolchain.rust, &source.root, &[triple, Platform::HOST.triple()])?;
    graph.into_iter().map(|(id, dependencies)| workspace.describe(id, dependencies)).collect()
}

/// Reads lines such as `1anyhow v1.0.105`, whose first digits are the depth.
fn parse_tree(text: &str) -> BTreeMap<Id, BTreeSet<Id>> {
    let mut graph: BTreeMap<Id, BTreeSet<Id>> = BTreeMap::new();
    let mut above: Vec<Id> = Vec::new();
    for line in text.lines() {
        let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let (Ok(depth), Some((name, rest))) =
            (line[..line.len() - rest.len()].parse(), rest.split_once(" v"))
        else {
            continue;
        };
        let id = (name.to_owned(), rest.split(' ').next().unwrap_or_default().to_owned());
        above.truncate(depth);
        if let Some(parent) = above.last() {
            graph.entry(parent.clone()).or_default().insert(id.clone());
        }
        graph.entry(id.clone()).or_default();
        above.push(id);
    }
    graph
}

/// The texts of the licence and notice files in a folder.
pub fn notices(folder: &Path) -> Result<Vec<String>> {
    let is_notice = |name: &str| {
        let starts = ["licen", "unlicen", "copying", "copyright", "notice"];
        starts.iter().any(|start| name.to_lowercase().starts_with(start))
    };
    let found = files::children(folder).into_iter();
    let read = |(_, path): (String, PathBuf)| {
        Ok(String::from_utf8_lossy(&files::read(&path)?).replace('\r', "").trim().to_owned())
    };
    found.filter(|(name, path)| is_notice(name) && path.is_file()).map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_crate_gets_its_own_dependencies() {
        let graph =
            parse_tree("0a v1.0.0 (/x y)\n1b v2.0.0\n2c v3.0.0\n1c v3.0.0 (*)\n\n0d v4.0.0");
        let names = |ids: &BTreeSet<Id>| ids.iter().map(|(name, _)| &**name).collect::<String>();
        let rows: Vec<_> =
            graph.iter().map(|((name, at), ids)| format!("{name} {at}:{}", names(ids))).collect();
        assert_eq!(rows, ["a 1.0.0:bc", "b 2.0.0:c", "c 3.0.0:", "d 4.0.0:"]);
    }
}
