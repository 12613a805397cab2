//! Checks that a rocBLAS pack was built for this SDK, and for the GPUs that it names. The evidence
//! is in its files: an archive's name proves nothing.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure};
use shimforge_base::{files, parallel, ui};
use shimforge_binary::loader::{Loader, Search, When};
use shimforge_binary::pe::{Image, Symbol};
use shimforge_interpreter::CodeObject;
use shimforge_model::gfx::Gfx;
use shimforge_model::sdk::Sdk;

use super::Pack;
use crate::abi::runtime_major;

const OTHER_PACK: &str = "get the pack that was built for this SDK, or choose its SDK with --sdk";

pub fn check(pack: &Pack, sdk: &Sdk, wanted: Option<Gfx>) -> Result<()> {
    let image = Image::parse(&files::read(&pack.dll)?)
        .context("its rocblas.dll is not a DLL")
        .hint("download the pack again")?;
    if !image.is_x64() || !image.export_names().any(|name| name.starts_with("rocblas_")) {
        return Err(failure("its rocblas.dll is not a 64-bit rocBLAS", "download the pack again"));
    }
    runtime(&image, sdk)?;
    imports(pack, sdk)?;
    exports(&image, sdk)?;
    code_objects(pack)?;
    embedded_targets(pack, wanted)
}

fn runtime(image: &Image, sdk: &Sdk) -> Result<()> {
    let found = image
        .imports
        .iter()
        .find_map(|import| Some((runtime_major(&import.library)?, &import.library)));
    let Some((theirs, library)) = found else {
        return Err(failure("its rocblas.dll imports no HIP runtime", "download the pack again"));
    };
    if sdk.hip_major().is_some_and(|ours| ours != theirs) {
        let title = sdk.title();
        return Err(failure(
            format!(
                "it was built for HIP {theirs}: its rocblas.dll imports {library}, but the SDK is \
                 {title}"
            ),
            OTHER_PACK,
        ));
    }
    Ok(())
}

/// Checks that the SDK provides everything that the pack's DLL imports.
fn imports(pack: &Pack, sdk: &Sdk) -> Result<()> {
    let closure = Loader::default().walk(&pack.dll, &Search::only(&[sdk.libraries()]))?;
    // An SDK with no runtime of its own uses the driver's.
    let from_driver =
        |library: &str| sdk.runtime.is_none() && library.to_lowercase().starts_with("amdhip64");
    let mut problems = closure.problems();
    match problems.find(|p| p.importer == 0 && p.when == When::Load && !from_driver(p.library)) {
        Some(problem) => Err(failure(
            format!("it would not load with {}: {}", sdk.title(), closure.describe(&problem)),
            OTHER_PACK,
        )),
        None => Ok(()),
    }
}

/// Checks that the pack's DLL exports everything that the SDK's libraries import from rocBLAS. SDKs
/// 6.2 and 6.4 share the name of their runtime, so only this tells their packs apart.
fn exports(image: &Image, sdk: &Sdk) -> Result<()> {
    let provided: BTreeSet<&str> = image.export_names().collect();
    for library in [&sdk.hipblas, &sdk.rocsolver].into_iter().flatten() {
        let client = Image::read(&library.path)?;
        let imports =
            client.imports.iter().filter(|i| i.library.eq_ignore_ascii_case("rocblas.dll"));
        let missing: Vec<&Symbol> = (imports.flat_map(|import| &import.symbols))
            .filter(
                |symbol| matches!(symbol, Symbol::Name(name) if !provided.contains(name.as_str())),
            )
            .collect();
        if let Some(first) = missing.first() {
            let (count, name, title) = (missing.len(), &library.name, sdk.title());
            return Err(failure(
                format!(
                    "it was built for another SDK than {title}: {name} needs {count} functions \
                     that the pack's rocblas.dll lacks, such as {first}"
                ),
                OTHER_PACK,
            ));
        }
    }
    let original = sdk.rocblas.as_ref().map(|library| Image::read(&library.path)).transpose()?;
    let names = original.iter().flat_map(Image::export_names);
    let absent: Vec<&str> =
        names.filter(|name| name.starts_with("rocblas_") && !provided.contains(name)).collect();
    if let Some(first) = absent.first() {
        ui::warn(format_args!(
            "the pack's rocblas.dll lacks {} functions of the SDK's, such as {first}; \
             it may be of an older rocBLAS",
            absent.len()
        ));
    }
    Ok(())
}

/// Checks that each code object is for the target in its name. Some packs are another GPU's files,
/// renamed, which the runtime refuses at the first GEMM.
fn code_objects(pack: &Pack) -> Result<()> {
    let mut listed = files::list(&pack.kernels.path)?;
    listed.retain(|(name, _)| name.ends_with(".co") || name.ends_with(".hsaco"));
    let check = |(name, path): &(String, std::path::PathBuf)| {
        let mut words = name.rsplit(['/', '_', '-', '.']).filter(|word| word.starts_with("gfx"));
        let Some(named) = words.find_map(|word| word.parse::<Gfx>().ok()) else { return Ok(()) };
        // A compressed bundle does not show its target.
        match CodeObject::target_of(&files::read(path)?) {
            Ok(target) if target.name() != named.name() && !target.name().ends_with("generic") => {
                Err(failure(
                    format!("{name} is named for {named}, but its code is for {target}"),
                    format!("`cargo xtask port {named}` needs no pack"),
                ))
            }
            _ => Ok(()),
        }
    };
    parallel::try_map(&listed, check).map(drop)
}

/// Checks that the DLL has code for the wanted targets. The BLAS level 1 and 2 kernels are inside
/// it, in offload bundles that name their targets unless they are compressed.
fn embedded_targets(pack: &Pack, wanted: Option<Gfx>) -> Result<()> {
    const TRIPLE: &[u8] = b"amdgcn-amd-amdhsa--";
    let bytes = files::read(&pack.dll)?;
    let mut embedded = BTreeSet::new();
    for at in memchr::memmem::find_iter(&bytes, TRIPLE) {
        let name =
            bytes[at + TRIPLE.len()..].iter().take(7).take_while(|b| b.is_ascii_alphanumeric());
        match name.map(|&byte| char::from(byte)).collect::<String>().parse::<Gfx>() {
            Ok(gfx) => drop(embedded.insert(gfx)),
            // A generic target, which may well cover the card.
            Err(_) => return Ok(()),
        }
    }
    let needed = wanted.map_or_else(|| pack.kernels.targets.clone(), |gfx| [gfx].into());
    match needed.difference(&embedded).next().filter(|_| !embedded.is_empty()) {
        Some(gfx) => Err(failure(
            format!("its rocblas.dll has code for {}, and none for {gfx}", Gfx::join(&embedded)),
            format!("`cargo xtask port {gfx}` needs no pack"),
        )),
        None => Ok(()),
    }
}
