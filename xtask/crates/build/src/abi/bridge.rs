//! Builds bridges: DLLs that expose one of the SDK's libraries under another name or ABI, or both.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use duct::cmd;
use serde::Serialize;
use shimforge_base::digest::Sha256;
use shimforge_base::step::{Artifact, Key, Steps};
use shimforge_base::{files, parallel, process};
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Origin;

use super::{Abi, CHANGED, CHANGED_TABLE, Dll, SET_WORKSPACE, without_v2};
use crate::preflight::Llvm;
use crate::shims::forwarder::Code;
use crate::shims::link::{Export, LinkPlan};
use crate::shims::{forwarder, link};
use crate::stage::Item;

const TRANSLATE: &str = include_str!("../../../../../shims/hipblas/translate.c");
const WORKSPACE: &str = include_str!("../../../../../shims/hipblas/workspace.c");
const COMPILE: &str = "--target=x86_64-pc-windows-msvc -std=c11 -O2 -ffreestanding \
    -ffunction-sections -mno-incremental-linker-compatible -c bridge.c -o bridge.obj";

/// A process can load only one DLL of each name. So when a bridge takes the name of the SDK's
/// hipBLAS, the bridges forward to a copy of that DLL, which has this name.
pub(crate) const PRIVATE_COPY: &str = "hipblas_sdk.dll";

/// The export list of hipBLAS 2. Its `_v2` names cannot be derived from hipBLAS 3's exports.
const HIPBLAS_2_EXPORTS: &str = include_str!("../../../../../vendor/exports/hipblas-2.4.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Kind {
    #[serde(rename = "forward")]
    Forward,
    /// For a hipBLAS 3 client of hipBLAS 2.
    #[serde(rename = "3-to-2")]
    ThreeToTwo,
    /// For a hipBLAS 2 client of hipBLAS 3, whether built with `HIPBLAS_V2` or without.
    #[serde(rename = "2-to-3")]
    TwoToThree,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Forward => "forwarder",
            Self::ThreeToTwo => "hipBLAS 3 to 2 bridge",
            Self::TwoToThree => "hipBLAS 2 to 3 bridge",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bridge<'a> {
    /// The file name that clients import.
    pub name: &'static str,
    /// The ABI that its clients expect, if that is known and matters.
    pub asked: Option<Abi>,
    pub kind: Kind,
    pub target: &'a Dll,
}

impl<'a> Bridge<'a> {
    pub fn new(name: &'static str, asked: Option<Abi>, target: &'a Dll) -> Self {
        let kind = match (asked, target.abi) {
            (Some(Abi::Three), Some(Abi::Two)) => Kind::ThreeToTwo,
            (Some(Abi::Two), Some(Abi::Three)) => Kind::TwoToThree,
            _ => Kind::Forward,
        };
        Self { name, asked, kind, target }
    }

    /// Whether the SDK's DLL cannot serve the clients as it is.
    pub fn is_needed(&self) -> bool {
        self.kind != Kind::Forward || self.name != self.target.name
    }

    pub(crate) fn hides_its_target(&self) -> bool {
        self.is_needed() && self.name == self.target.name
    }

    /// Each name that it exports, with the target's symbol or our own function that serves it.
    pub fn exports(&self) -> BTreeMap<String, String> {
        let ours = |name: &str| (name.to_owned(), format!("{}{name}", forwarder::OWN_PREFIX));
        let same = |name: &String| (name.clone(), name.clone());
        let has = &self.target.exports;
        match self.kind {
            Kind::Forward => has.iter().map(same).collect(),
            Kind::ThreeToTwo => {
                let keeps =
                    |name: &&String| without_v2(name).is_none() && !CHANGED.contains(&***name);
                // The other `_v2` functions are binary compatible with their plain versions, so
                // either will do. The plain one comes later in the chain, and so wins.
                let twins = has.iter().filter_map(|name| Some((without_v2(name)?, name.clone())));
                let plain = has.iter().filter(keeps).map(same);
                [ours(SET_WORKSPACE)].into_iter().chain(twins).chain(plain).collect()
            }
            Kind::TwoToThree => {
                let serve = |name: &str| {
                    let modern = without_v2(name).unwrap_or_else(|| name.to_owned());
                    has.contains(&modern).then(|| match CHANGED.contains(name) {
                        true => ours(name),
                        false => (name.to_owned(), modern),
                    })
                };
                HIPBLAS_2_EXPORTS.split_whitespace().filter_map(serve).collect()
            }
        }
    }

    fn source(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Forward => None,
            Kind::ThreeToTwo => Some(WORKSPACE),
            Kind::TwoToThree => Some(TRANSLATE),
        }
    }

    /// Links the bridge. `target` is the file name that it forwards to: the SDK's DLL, or its copy.
    fn link(&self, target: &str, llvm: &Llvm, steps: &Steps) -> Result<Artifact> {
        let exports = self.exports().into_iter().map(|(name, symbol)| Export { name, symbol });
        let exports: Vec<Export> = exports.collect();
        let source = self.source().map(|source| [source, CHANGED_TABLE, COMPILE].concat());
        let key = Key::new(format!("{} as a {}", self.name, self.kind))
            .input("the SDK's exports", Sha256::of(link::module_definition(self.name, &exports)?))
            .input("the SDK's file name", target)
            .input("source", Sha256::of(source.unwrap_or_default()))
            .input("link flags", link::RECIPE)
            .input("shimforge", env!("CARGO_PKG_VERSION"))
            .input("clang", &llvm.clang_version)
            .input("lld", &llvm.lld_version);
        let output = steps.run(&key, |dir| {
            let library = LinkPlan {
                versions: &[],
                file_name: self.name,
                description: &format!("{} for {target}", self.kind),
                interface: self.asked.or(self.target.abi).map_or(0, |abi| abi as u16),
                exports: &exports,
            };
            let Some(source) = self.source() else {
                return forwarder::dll(llvm, &library, target, dir);
            };
            let scratch = tempfile::tempdir_in(dir)?;
            compile(source, llvm, scratch.path())?;
            let changed: Vec<&str> = CHANGED.iter().copied().collect();
            let code = Code {
                object: &scratch.path().join("bridge.obj"),
                imports: match self.kind {
                    Kind::TwoToThree => &changed,
                    _ => &[],
                },
                system_imports: &["GetProcAddress", "LoadLibraryA"],
            };
            forwarder::dll_with(llvm, &library, target, Some(&code), dir)
        })?;
        output.file(self.name).cloned()
    }
}

fn compile(source: &str, llvm: &Llvm, dir: &Path) -> Result<()> {
    files::write(&dir.join("bridge.c"), source)?;
    files::write(&dir.join("changed.inc"), CHANGED_TABLE)?;
    let clang = cmd(&llvm.clang, COMPILE.split_whitespace()).dir(dir);
    process::output("compiling the hipBLAS bridge", &clang).map(drop)
}

/// The files that a stack needs for these bridges.
pub(crate) fn link_all(bridges: &[Bridge<'_>], llvm: &Llvm, steps: &Steps) -> Result<Vec<Item>> {
    let folder = Platform::Windows.folder();
    let hidden = bridges.iter().find(|bridge| bridge.hides_its_target()).map(|it| it.target);
    let mut items = parallel::try_map(bridges, |bridge| {
        let is_hidden = hidden.is_some_and(|dll| dll.name == bridge.target.name);
        let target = if is_hidden { PRIVATE_COPY } else { bridge.target.name };
        Ok(Item::shipped(folder, bridge.link(target, llvm, steps)?, Origin::built("abi")))
    })?;
    if let Some(dll) = hidden {
        let copy = Artifact::of_file(PRIVATE_COPY, &dll.path)?;
        let origin = Origin::Prebuilt { from: format!("the SDK's {}", dll.name), sha256: None };
        items.push(Item::shipped(folder, copy, origin));
    }
    Ok(items)
}
