//! A release: a built stack with the tool, the licences and an SBOM, in one zip.
//!
//! The zip depends on the sources, the tools and the key alone. What is known about the machine
//! that made it goes into the provenance, which lies beside it.

mod archive;
mod closure;
mod inside_zluda;
mod leaks;
mod notices;
mod omit;
mod provenance;
mod publish;
mod sbom;
mod tool;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{failure, usage};
use shimforge_base::{files, parallel, ui};
use shimforge_binary::pe::Image;
use shimforge_build::pipeline::Built;
use shimforge_build::{crates, omitted};
use shimforge_model::layout::{CHECKSUMS, MANIFEST, Platform, SDK_FOLDER};
use shimforge_model::manifest::{Entry, Manifest, Omitted, Origin, Release};
use shimforge_model::sdk;
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

pub use self::archive::{write as write_zip, write_members};
pub use self::leaks::check_sources;
pub use self::publish::{Published, publish, refuse_to_unsign};
use crate::signing::authenticode::Signer;

pub const SBOM: &str = "sbom.cdx.json";
/// The extension of the provenance file, which is otherwise named like the zip.
pub(crate) const PROVENANCE_EXTENSION: &str = "intoto.jsonl";

/// Copied from the sources as they are. The tool's messages point to these pages.
const DOCUMENTS: [&str; 7] = [
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs/applications.md",
    "docs/porting.md",
    "docs/releases.md",
    "docs/running.md",
    "docs/troubleshooting.md",
];

/// The flags that include files which a release leaves out by default.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Extras {
    /// Include AMD's libraries and kernels; their licence must let you pass them on
    #[arg(long)]
    pub with_amd_files: bool,
    /// Include the DLL that ZLUDA has no source for
    #[arg(long)]
    pub with_sourceless: bool,
}

/// A folder that holds what the zip will, apart from the signature.
pub struct Assembled {
    pub dir: PathBuf,
    pub manifest: Manifest,
    /// The libraries that it imports from the driver or the SDK.
    pub needs: Vec<String>,
}

/// The two lists of a release's components: one for people, and one for programs.
pub struct Inventory {
    /// The licence notices.
    pub notices: String,
    /// The CycloneDX SBOM.
    pub bom: serde_json::Value,
}

/// Makes the licence notices and the SBOM. `left_out` are the stack's files that the release omits.
pub fn inventory(
    settings: &Settings,
    source: &Source,
    built: &Built,
    left_out: &[Omitted],
    extras: Extras,
) -> Result<Inventory> {
    let mut manifest = built.manifest.clone();
    manifest.files.retain(|entry| left_out.iter().all(|it| it.file != *entry));
    let shipped = crates::shipped(settings.catalogue);
    let crates = crates::list(&shipped, source, &built.toolchain)?;
    let inside = |zluda| inside_zluda::Contents::of(settings, built, zluda);
    let in_zluda = built.zluda.as_ref().map(inside).transpose()?;
    Ok(Inventory {
        notices: notices::third_party(&manifest, &crates, in_zluda.as_ref()),
        bom: sbom::describe(&manifest, left_out, &shipped, &crates, in_zluda.as_ref(), extras),
    })
}

/// Assembles a release's files in the empty folder `dir`.
pub fn assemble(
    settings: &Settings,
    source: &Source,
    built: &Built,
    extras: Extras,
    authenticode: Option<&Signer>,
    dir: &Path,
) -> Result<Assembled> {
    let mut manifest = built.manifest.clone();
    let left_out = omit::split(settings, built, extras, &mut manifest.files);
    parallel::try_map(&manifest.files, |entry| copy_checked(entry, &built.stack.root, dir))?;

    let sources = check_sources(source)?;
    let digest = Sha256::of_files(&sources)?;
    let program = tool::build(source, &built.toolchain, digest)?;
    let Inventory { notices, bom } = inventory(settings, source, built, &left_out, extras)?;
    let made = |name: &str, bytes: &[u8], step: &str| {
        files::write(&dir.join(name), bytes)?;
        describe(dir, name, Origin::built(step))
    };
    files::copy(&program.path, &dir.join(&program.name))?;
    let mut around = vec![
        describe(dir, &program.name, Origin::built("tool"))?,
        made("README.txt", notices::readme(&manifest).as_bytes(), "dist")?,
        made("NOTICES.txt", notices.as_bytes(), "dist")?,
    ];
    for (name, path) in sources.iter().filter(|(name, _)| DOCUMENTS.contains(&name.as_str())) {
        around.push(made(name, &files::read(path)?, "dist")?);
    }
    around.push(made(SBOM, files::to_json(&bom)?.as_bytes(), "dist")?);
    let needs = closure::check(settings.catalogue, dir, &manifest, &around[0], &left_out)?;
    if extras.with_amd_files {
        around.extend(copy_sdk(built.sdk.as_ref(), dir)?);
    }
    around.sort_by(|a, b| a.path.cmp(&b.path));

    let mut unsigned = BTreeMap::new();
    if let Some(signer) = authenticode {
        let ours = manifest.files.iter_mut().chain(&mut around).filter(|entry| {
            omitted::Kind::of(entry, &built.manifest).is_none()
                && Image::read(&dir.join(&entry.path)).is_ok_and(|image| !image.has_signature)
        });
        for entry in ours {
            ui::status("Signing", &entry.path);
            signer.sign(&settings.config, &dir.join(&entry.path))?;
            unsigned.insert(entry.path.clone(), entry.sha256);
            let Entry { size, sha256, .. } = describe(dir, &entry.path, entry.origin.clone())?;
            (entry.size, entry.sha256) = (size, sha256);
        }
    }
    manifest.release = Some(Release { source: digest, files: around, omitted: left_out, unsigned });
    let (json, sums) = manifest.render()?;
    files::write(&dir.join(MANIFEST), json)?;
    files::write(&dir.join(CHECKSUMS), sums)?;
    leaks::check_files(&files::list(dir)?)?;
    Ok(Assembled { dir: dir.to_owned(), manifest, needs })
}

impl Extras {
    /// The choices that a release was made with.
    pub fn of(manifest: &Manifest) -> Self {
        let has = |kind| manifest.listed().any(|entry| omitted::Kind::of(entry, manifest) == kind);
        Self {
            with_amd_files: has(Some(omitted::Kind::Amd)),
            with_sourceless: has(Some(omitted::Kind::Sourceless)),
        }
    }
}

/// The zip's name without its extension, as in `shimforge-0.1.0-windows-rocm-7.2`.
pub fn name(manifest: &Manifest) -> String {
    let sdk = manifest.inputs.sdk.as_ref().and_then(|sdk| sdk.name.as_deref());
    name_of(&manifest.shimforge, manifest.target, sdk)
}

/// Like [`name`], but without a manifest.
pub fn name_of(version: &str, target: Platform, sdk: Option<&str>) -> String {
    let unsafe_in_name = |c: char| !c.is_ascii_alphanumeric() && c != '.';
    let sdk = sdk.map(|name| format!("-{}", name.replace(unsafe_in_name, "-"))).unwrap_or_default();
    format!("shimforge-{version}-{target}{sdk}")
}

fn describe(dir: &Path, name: &str, origin: Origin) -> Result<Entry> {
    let file = shimforge_base::step::Artifact::of_file(name, &dir.join(name))?;
    Ok(Entry {
        path: file.name,
        size: file.size,
        sha256: file.sha256,
        origin,
        link: None,
        added_by: None,
    })
}

fn copy_checked(entry: &Entry, from: &Path, to: &Path) -> Result<()> {
    if let Some(target) = &entry.link {
        return files::link(target.as_ref(), &to.join(&entry.path));
    }
    files::copy(&from.join(&entry.path), &to.join(&entry.path))?;
    if Sha256::of_file(&to.join(&entry.path))? != entry.sha256 {
        return Err(failure(
            format!("{} changed after the build", from.join(&entry.path).display()),
            "run the command again",
        ));
    }
    Ok(())
}

/// The SDK's libraries, kernels, version header and licences, without its compilers.
fn copy_sdk(sdk: Option<&Sdk>, dir: &Path) -> Result<Vec<Entry>> {
    let sdk = sdk.ok_or_else(|| usage("--with-amd-files needs an SDK", "name one with --sdk"))?;
    let libraries = format!("{}/", sdk.target.folder());
    let wanted = |name: &str| {
        let name = name.to_lowercase();
        let is_licence = name.starts_with("share/doc/") && name.contains("licen");
        let runs = name.strip_prefix(&libraries).is_some_and(|rest| match rest.split_once('/') {
            Some((folder, _)) => matches!(folder, "rocblas" | "hipblaslt"),
            None => rest.ends_with(".dll") || rest.contains(".so"),
        });
        let is_pack = name.split('/').next() == Some(sdk::KERNEL_PACKS);
        runs || is_pack || is_licence || name == "include/hip/hip_version.h"
    };
    let mut found = files::list(&sdk.root)?;
    found.retain(|(name, _)| wanted(name));
    parallel::try_map(&found, |(name, path)| {
        let place = format!("{SDK_FOLDER}/{name}");
        files::copy(path, &dir.join(&place))?;
        describe(dir, &place, Origin::Prebuilt { from: format!("the SDK's {name}"), sha256: None })
    })
}

/// Says which files a release leaves out, and the flag that keeps each.
pub fn describe_omitted(manifest: &Manifest) -> Vec<String> {
    let line = |kind: omitted::Kind| {
        let is_kind = |omitted: &&Omitted| omitted::Kind::of(&omitted.file, manifest) == Some(kind);
        let mut found = manifest.omitted().iter().filter(is_kind);
        let first = &found.next()?.file.path;
        Some(match found.count() {
            0 => format!("{first}; add {}", kind.flag()),
            more => format!("{first} and {more} more; add {}", kind.flag()),
        })
    };
    [omitted::Kind::Sourceless, omitted::Kind::Amd].into_iter().filter_map(line).collect()
}
