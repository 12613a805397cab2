//! The overlay's six libraries.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use shimforge_base::digest::Sha256;
use shimforge_base::step::Artifact;
use shimforge_base::{parallel, text};
use shimforge_model::layout::{CUBLAS_LIBRARIES, CUBLAS_VERSIONS};

use super::link::{self, Export, Library};
use super::{BuildContext, Compiled};

pub fn link(context: BuildContext<'_>, compiled: &Compiled) -> Result<Vec<Artifact>> {
    let BuildContext { source, toolchain, steps } = context;
    let mut plans = Vec::new();
    for (library, archive) in
        CUBLAS_LIBRARIES.into_iter().zip([&compiled.cublas, &compiled.cublas_lt])
    {
        for version in CUBLAS_VERSIONS {
            let list = source.root.join(format!("vendor/exports/{library}64_{version}.txt"));
            plans.push((library, version, archive, text::read(&list)?));
        }
    }
    let lists: String = plans.iter().map(|(.., names)| names.as_str()).collect();
    let key = (context.key("overlay"))
        .input("cuBLAS code", compiled.cublas.sha256)
        .input("cuBLASLt code", compiled.cublas_lt.sha256)
        .input("export lists", Sha256::of(lists))
        .input("link flags", link::RECIPE);
    let output = steps.run(&key, |dir| {
        parallel::try_map(&plans, |(library, version, archive, names)| {
            let library = Library {
                file_name: &toolchain.target.cublas(library, *version),
                description: &format!("{library} {version} on ROCm"),
                interface: *version,
                versions: &[],
                exports: &exports(names, *version, &link::defined_symbols(&archive.path)?)?,
            };
            link::library(toolchain, &library, &archive.path, dir)
        })
        .map(drop)
    })?;
    Ok(output.files)
}

/// A function that differs by version is defined as `name__v11`, `name__v12` or `name__v13`.
fn exports(names: &str, version: u16, defined: &BTreeSet<String>) -> Result<Vec<Export>> {
    let export = |name: &str| {
        let own = Some(format!("{name}__v{version}")).filter(|symbol| defined.contains(symbol));
        let symbol = own.unwrap_or_else(|| name.to_owned());
        ensure!(
            defined.contains(&symbol),
            "the overlay does not define {name} for version {version}"
        );
        Ok(Export { name: name.to_owned(), symbol })
    };
    names.split_whitespace().map(export).collect()
}
