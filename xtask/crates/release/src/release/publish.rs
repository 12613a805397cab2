//! Puts the zip, its signatures, its provenance and its SBOM in `<out>`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::owned::{Change, Content};
use shimforge_base::{files, ui};
use shimforge_build::stage::Stage;
use shimforge_model::layout::{CHECKSUMS, SIGNATURE};
use shimforge_model::manifest::Manifest;

use super::{Assembled, PROVENANCE_EXTENSION, SBOM, archive, provenance};
use crate::signing::{SecretKey, dsse};

#[derive(Serialize)]
pub struct Published {
    pub archive: PathBuf,
    pub sha256: Sha256,
    pub size: u64,
    pub sbom: PathBuf,
    /// A DSSE envelope if there is a key, else the bare statement.
    pub provenance: PathBuf,
    pub key_id: Option<String>,
    pub signatures: Vec<PathBuf>,
}

/// Whether the release of this name in `out` has a minisign signature, or Authenticode ones.
fn is_signed(out: &Path, name: &str) -> bool {
    let beside = |extension: &str| out.join(format!("{name}.{extension}"));
    let has_authenticode = || {
        let statement: Value =
            serde_json::from_slice(&fs_err::read(beside("intoto.json")).ok()?).ok()?;
        statement["predicate"]["buildDefinition"]["externalParameters"]["authenticode"].as_bool()
    };
    beside("zip.minisig").exists() || has_authenticode() == Some(true)
}

/// Fails if `out` has a signed release of this name, which an unsigned one must not replace.
pub fn refuse_to_unsign(out: &Path, name: &str) -> Result<()> {
    if !is_signed(out, name) {
        return Ok(());
    }
    Err(failure(
        format!(
            "{} is signed, and this release would not be",
            out.join(format!("{name}.zip")).display()
        ),
        format_args!("add --key FILE, choose another --out, or move the files {name}.* away"),
    ))
}

/// Writes the release into `<out>`. Everything is made in `scratch` first. Then the old zip's
/// signature, provenance and SBOM are removed, the zip is replaced, and the new ones are added. So
/// a zip is never beside another's signature.
pub fn publish(
    stage: &mut Stage,
    release: &Assembled,
    key: Option<&SecretKey>,
    scratch: &Path,
) -> Result<Published> {
    let (out, name) = (stage.stack.root.clone(), super::name(&release.manifest));
    if key.is_none() && release.manifest.release.as_ref().is_none_or(|it| it.unsigned.is_empty()) {
        refuse_to_unsign(&out, &name)?;
    }
    let [zip, zip_signature, sbom, envelope, bare] =
        ["zip", "zip.minisig", "cdx.json", PROVENANCE_EXTENSION, "intoto.json"]
            .map(|extension| format!("{name}.{extension}"));
    let sign = |key: &SecretKey, file: &Path, manifest: &Manifest| {
        let file_name = file.file_name().unwrap_or_default().display();
        let comment =
            format!("shimforge {} for {}, {file_name}", manifest.shimforge, manifest.target);
        files::write(&file.with_added_extension("minisig"), key.sign_file(file, &comment)?)
    };

    if let Some(key) = key {
        sign(key, &release.dir.join(CHECKSUMS), &release.manifest)?;
    }
    ui::status("Packing", &zip);
    archive::write(&release.dir, &scratch.join(&zip))?;
    let sha256 = Sha256::of_file(&scratch.join(&zip))?;
    files::copy(&release.dir.join(SBOM), &scratch.join(&sbom))?;
    let statement = provenance::statement(&release.manifest, &zip, sha256);
    let (provenance, signatures) = match key {
        Some(key) => {
            files::write(&scratch.join(&envelope), dsse::seal(&statement, key)?)?;
            sign(key, &scratch.join(&zip), &release.manifest)?;
            // Sign the checksums that the build wrote, even if the file in `<out>` has changed
            // since.
            let manifest = stage.manifest()?.context("the stack has lost its manifest")?;
            files::write(&scratch.join(CHECKSUMS), manifest.render()?.1)?;
            sign(key, &scratch.join(CHECKSUMS), &manifest)?;
            (&envelope, vec![zip_signature.as_str(), SIGNATURE])
        }
        None => {
            files::write(&scratch.join(&bare), files::to_json(&statement)?)?;
            (&bare, Vec::new())
        }
    };

    let mut new = vec![(zip.as_str(), Content::Scratch(scratch.join(&zip), sha256))];
    for &name in [sbom.as_str(), provenance].iter().chain(&signatures) {
        new.push((name, Content::Bytes(files::read(&scratch.join(name))?)));
    }
    // A signed release that is being replaced goes to the backups, with all its files.
    let keep_in = stage.found(&zip)?.filter(|&old| old != sha256 && is_signed(&out, &name));
    let old = [&zip_signature, &envelope, &bare, &sbom].map(String::as_str);
    replace(stage, &old, &new, keep_in.map(|old| old.short()))?;
    Ok(Published {
        size: fs_err::metadata(out.join(&zip))?.len(),
        archive: out.join(&zip),
        sha256,
        sbom: out.join(&sbom),
        provenance: out.join(provenance),
        key_id: key.map(|key| key.public().id()),
        signatures: signatures.iter().map(|name| out.join(name)).collect(),
    })
}

/// Takes the `old` files away, then places the `new` ones in order.
fn replace(
    stage: &mut Stage,
    old: &[&str],
    new: &[(&str, Content)],
    keep_in: Option<String>,
) -> Result<()> {
    let wanted = |name: &str| new.iter().find(|it| it.0 == name).map(|it| it.1.fingerprint());
    let claim = |name: &str, found: Option<Sha256>, content: Option<Content>| {
        // An existing signature, whoever made it, goes to the backups and does not stop the
        // command.
        let mut change = match found.filter(|_| name.ends_with(".minisig")) {
            Some(it) => Change { name: name.into(), found, keep_in: Some(it.short()), content },
            None => stage.claim(name, found, content)?,
        };
        if found.is_some() && name != SIGNATURE {
            change.keep_in = keep_in.clone().or(change.keep_in);
        }
        anyhow::Ok(change)
    };
    let (mut changes, mut known) = (Vec::new(), Vec::new());
    for name in old {
        let found = stage.found(name)?;
        if found.is_some() && found != wanted(name) {
            changes.push(claim(name, found, None)?);
        }
    }
    for (name, content) in new {
        match stage.found(name)? {
            found if found == Some(content.fingerprint()) => known.push((*name, found)),
            _ if old.contains(name) => changes.push(claim(name, None, Some(content.clone()))?),
            found => changes.push(claim(name, found, Some(content.clone()))?),
        }
    }
    stage.commit(&changes, &known)
}
