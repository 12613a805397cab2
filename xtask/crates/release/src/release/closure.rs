//! Checks that a release loads on a machine that has only the system and AMD's driver.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::DT_NEEDED;
use object::read::elf::{Dyn, ElfFile64};
use shimforge_base::error::failure;
use shimforge_base::{files, ui};
use shimforge_binary::loader::{Cause, Loader, Search, When};
use shimforge_model::catalogue::Catalogue;
use shimforge_model::layout::Platform;
use shimforge_model::libraries;
use shimforge_model::manifest::{Entry, Manifest, Omitted, Origin};

const LINUX_SYSTEM: [&str; 8] =
    ["ld-linux-x86-64", "libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libstdc++"];

#[derive(Default)]
struct Findings {
    faults: BTreeSet<String>,
    needs: BTreeSet<String>,
}

/// Checks the imports of the manifest's files and of `tool`, which are in `dir`. Returns the AMD
/// libraries that they import.
pub(super) fn check(
    catalogue: &Catalogue,
    dir: &Path,
    manifest: &Manifest,
    tool: &Entry,
    omitted: &[Omitted],
) -> Result<Vec<String>> {
    let (mut findings, mut loader) = (Findings::default(), Loader::default());
    for entry in manifest.files.iter().chain([tool]) {
        match manifest.target {
            Platform::Windows => windows(&mut loader, dir, entry, omitted, &mut findings)?,
            Platform::Linux => linux(catalogue, dir, entry, &mut findings)?,
        }
    }
    if !findings.faults.is_empty() {
        return Err(failure(
            format!(
                "the release would not load on a machine with only the driver:\n{}",
                Vec::from_iter(findings.faults).join("\n")
            ),
            "link that library statically, delay-load it, or stage it beside its importer",
        ));
    }
    Ok(findings.needs.into_iter().collect())
}

fn windows(
    loader: &mut Loader,
    dir: &Path,
    entry: &Entry,
    omitted: &[Omitted],
    findings: &mut Findings,
) -> Result<()> {
    if ![".dll", ".exe"].iter().any(|extension| entry.path.to_lowercase().ends_with(extension)) {
        return Ok(());
    }
    let file = dir.join(&entry.path);
    let mut folders = vec![file.parent().unwrap_or(dir).to_owned()];
    // ZLUDA's tracing libraries lie one folder down, and are loaded along with the rest.
    folders.extend(entry.path.contains('/').then(|| dir.join(Platform::Windows.folder())));
    let closure = loader.walk(&file, &Search::only(&folders))?;
    // A bridge forwards to the SDK's hipBLAS, and a copy of an SDK's file depends on that SDK.
    let needs_sdk = entry.origin == Origin::built("abi")
        || matches!(&entry.origin, Origin::Prebuilt { sha256: None, .. });

    // Each file has its own walk, so only this one's imports are judged here.
    for problem in closure.problems().filter(|problem| problem.importer == 0) {
        let library = problem.library.to_lowercase();
        let is_missing = matches!(problem.cause, Cause::Missing);
        let is_fetched =
            omitted.iter().any(|it| it.file.path.to_lowercase().ends_with(&format!("/{library}")));
        let from_driver = library.starts_with("amdhip64");
        if is_missing && is_fetched {
            continue;
        } else if is_missing
            && libraries::is_amds(&library)
            && (from_driver || needs_sdk || problem.when == When::Call)
        {
            findings.needs.insert(library);
        } else if is_missing && problem.when == When::Call {
            ui::warn(format_args!("{}, once it is called", closure.describe(&problem)));
        } else {
            let folder = format!("{}{}", dir.display(), std::path::MAIN_SEPARATOR);
            findings.faults.insert(closure.describe(&problem).replace(&folder, ""));
        }
    }
    let image = &closure.modules[0].parsed.image;
    for library in closure.assumed().into_iter().filter(|library| image.imports_library(library)) {
        let message = format!("{} needs {library}, from the Visual C++ runtime", entry.path);
        match &entry.origin {
            // How ZLUDA links is upstream's choice.
            Origin::Built { step, .. } if step != "zluda" => drop(findings.faults.insert(message)),
            _ => ui::warn(message),
        }
    }
    Ok(())
}

/// On Linux, ZLUDA links AMD's libraries directly, and the system's loader finds them.
fn linux(catalogue: &Catalogue, dir: &Path, entry: &Entry, findings: &mut Findings) -> Result<()> {
    let bytes = files::read(&dir.join(&entry.path))?;
    if !bytes.starts_with(b"\x7FELF") || entry.path.ends_with(".hsaco") {
        return Ok(());
    }
    // A shim loads AMD's libraries at run time and must load without them, so it may not link to
    // one.
    let is_shim = catalogue.shims.iter().any(|it| entry.origin == Origin::built(it.component()));
    for library in needed(&bytes).with_context(|| format!("{} is damaged", entry.path))? {
        let is_system = library.split(".so").next().is_some_and(|it| LINUX_SYSTEM.contains(&it));
        if is_system || dir.join(Platform::Linux.folder()).join(&library).is_file() {
            continue;
        } else if libraries::is_amds(&library) && !is_shim {
            findings.needs.insert(library);
        } else {
            findings.faults.insert(format!("{library}, which {} needs, is missing", entry.path));
        }
    }
    Ok(())
}

fn needed(bytes: &[u8]) -> Result<Vec<String>> {
    let file: ElfFile64<'_> = ElfFile64::parse(bytes)?;
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let Some((entries, names)) = sections.dynamic(endian, bytes)? else { return Ok(Vec::new()) };
    let names = sections.strings(endian, bytes, names)?;
    let libraries = entries.iter().filter(|entry| entry.tag32(endian) == Some(DT_NEEDED));
    libraries
        .map(|entry| Ok(String::from_utf8_lossy(entry.string(endian, names)?).into()))
        .collect()
}
