//! What the export tables and the lists under `vendor` say.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use shimforge_testkit::checkout;

pub const VERSIONS: [u32; 3] = [11, 12, 13];

pub fn read(path: &str) -> String {
    fs::read_to_string(checkout().join(path)).unwrap()
}

/// The exports of `cublas` or `cublasLt`.
pub fn exports_of(library: &str, version: u32) -> BTreeSet<String> {
    read(&format!("vendor/exports/{library}64_{version}.txt")).lines().map(Into::into).collect()
}

pub fn exports(version: u32) -> BTreeSet<String> {
    &exports_of("cublas", version) | &exports_of("cublasLt", version)
}

/// The Rust files under a folder, without their comments.
pub fn sources(folder: &Path) -> Vec<String> {
    let mut texts = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            texts.extend(sources(&path));
        } else {
            let text = fs::read_to_string(path).unwrap();
            let code: Vec<_> = text.lines().filter_map(|line| line.split("//").next()).collect();
            texts.push(code.join("\n"));
        }
    }
    texts
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Each working export, with the routes of the `via` that it stands under.
pub fn routes() -> &'static BTreeMap<String, Vec<String>> {
    static ROUTES: OnceLock<BTreeMap<String, Vec<String>>> = OnceLock::new();
    ROUTES.get_or_init(|| {
        let (exports, mut routes) = (exports(13), BTreeMap::new());
        let folders = ["shims/cublas/exports/blas/src", "shims/cublas/exports/lt/src"];
        for source in folders.into_iter().flat_map(|folder| sources(&checkout().join(folder))) {
            for group in source.split("via \"").skip(1) {
                let (names, rest) = group.split_once('"').unwrap();
                let rows = rest.split("unsupported!").next().unwrap();
                for name in words(rows).filter(|&word| exports.contains(word)) {
                    routes.insert(name.to_owned(), words(names).map(Into::into).collect());
                }
            }
        }
        routes
    })
}

/// The functions that one version of NVIDIA's headers declares, with their parameters' types.
pub fn declared(version: u32) -> BTreeMap<String, Vec<String>> {
    let declaration = |line: &str| {
        let (name, rest) =
            line.strip_prefix("pub type ")?.split_once(" = unsafe extern \"C\" fn(")?;
        let ty = |parameter: &str| parameter.rsplit(": ").next().unwrap().to_owned();
        Some((name.to_owned(), rest.split(", ").map(ty).collect()))
    };
    read(&format!("vendor/bindings/cublas{version}.rs")).lines().filter_map(declaration).collect()
}
