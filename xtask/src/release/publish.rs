//! Puts the zip, its signatures, its provenance and its SBOM in `<out>`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{Assembled, PROVENANCE_EXTENSION, SBOM, archive, provenance};
use crate::digest::Sha256;
use crate::layout::{CHECKSUMS, SIGNATURE};
use crate::manifest::Manifest;
use crate::pipeline::Built;
use crate::signing::{SecretKey, dsse};
use crate::{files, ui};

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

/// Everything is written in `scratch` first. Then what describes the old zip is removed, the new
/// zip takes its place, and what describes that follows. So no moment shows a wrong signature.
pub fn publish(
    built: &Built,
    release: &Assembled,
    key: Option<&SecretKey>,
    scratch: &Path,
) -> Result<Published> {
    let (out, name) = (&built.stack.root, super::name(&release.manifest));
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
            // The text that this build wrote, whatever the file in `<out>` holds by now.
            files::write(&scratch.join(CHECKSUMS), built.manifest.render()?.1)?;
            sign(key, &scratch.join(CHECKSUMS), &built.manifest)?;
            (&envelope, vec![zip_signature.as_str(), SIGNATURE])
        }
        None => {
            files::write(&scratch.join(&bare), files::to_json(&statement)?)?;
            (&bare, Vec::new())
        }
    };

    for old in [&zip_signature, &envelope, &bare, &sbom] {
        files::remove(&out.join(old))?;
    }
    for new in [zip.as_str(), &sbom, provenance].iter().chain(&signatures) {
        files::rename(&scratch.join(new), &out.join(new))?;
    }
    Ok(Published {
        size: std::fs::metadata(out.join(&zip))?.len(),
        archive: out.join(&zip),
        sha256,
        sbom: out.join(&sbom),
        provenance: out.join(provenance),
        key_id: key.map(|key| key.public().id()),
        signatures: signatures.iter().map(|name| out.join(name)).collect(),
    })
}
