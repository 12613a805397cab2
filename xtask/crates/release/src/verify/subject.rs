//! A stack to check: a folder, or an archive of one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shimforge_archive::Unpacker;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::{files, text};
use shimforge_model::layout::{CHECKSUMS, MANIFEST, SIGNATURE};
use shimforge_model::manifest::Manifest;
use shimforge_model::settings::Settings;
use tempfile::TempDir;

use super::{Report, checksums};
use crate::release::PROVENANCE_EXTENSION;
use crate::signing::{PublicKey, dsse};

/// Limits on the manifest and the checksum list. They are read into memory before any signature is
/// checked, and a parsed JSON value takes far more space than its text. Both limits allow some
/// 30,000 files.
const MAX_LIST_BYTES: u64 = 16 << 20;
const MAX_LIST_VALUES: usize = 300_000;

pub struct Subject {
    /// The folder with the manifest.
    pub root: PathBuf,
    pub manifest: Manifest,
    /// The hash of the exact bytes that `manifest` was parsed from.
    manifest_sha256: Sha256,
    /// The archive, and the folder that it is unpacked in.
    pub archive: Option<(PathBuf, TempDir)>,
}

impl Subject {
    /// Opens a stack's folder, its `manifest.json` or its archive. Any other file gives None.
    pub fn open(settings: &Settings, path: &Path) -> Result<Option<Self>> {
        let (folder, archive) = if path.is_dir() {
            (path.to_owned(), None)
        } else if is_archive(path)? {
            let dir = tempfile::Builder::new().prefix("shimforge-").tempdir()?;
            let unpacker = Unpacker::new(dir.path(), settings.config.limits.unpacking());
            (unpacker.archive(path).and_then(|()| unpacker.finish())).hint(
                "if it is damaged, download it again; [limits] in a --config file sets the limits",
            )?;
            (dir.path().to_owned(), Some((path.to_owned(), dir)))
        } else if path.ends_with(MANIFEST) {
            (path.parent().unwrap_or(path).to_owned(), None)
        } else {
            return Ok(None);
        };
        // Unpacking often adds a folder around the files.
        let root = match &files::children(&folder)[..] {
            [(_, only)] if only.join(MANIFEST).is_file() => only.clone(),
            _ => folder,
        };
        if !root.join(MANIFEST).is_file() {
            return Err(failure(
                format!("{MANIFEST} is missing from {}", path.display()),
                "name a built stack, a release or a checksum file; if the manifest has vanished, \
                 look in your antivirus's quarantine",
            ));
        }
        for list in [MANIFEST, CHECKSUMS, SIGNATURE] {
            check_size(&root.join(list))
                .with_context(|| format!("cannot check {}", path.display()))?;
        }
        let bytes = files::read(&root.join(MANIFEST))?;
        let name = format!("{MANIFEST} in {}", path.display());
        let manifest = Manifest::parse(&text::decode(&bytes).context(name.clone())?, &name)?;
        Ok(Some(Self { root, manifest, manifest_sha256: Sha256::of(bytes), archive }))
    }

    /// Follows the chain from the key to `SHA256SUMS`, to the manifest, to each file.
    pub fn check(&self, key: Option<&PublicKey>) -> Result<Report> {
        let present = self.manifest.clone().with_fetched(&self.root);
        let omitted = present.omitted().iter().map(|omitted| omitted.file.path.clone()).collect();
        let whole = Manifest { files: present.listed().cloned().collect(), ..present };
        let mut report = Report {
            files: whole.files.len(),
            found: whole.check(&self.root)?,
            omitted,
            ..Report::default()
        };
        if self.archive.is_some() || whole.release.is_some() {
            report.found.extra = self.extra_files(&whole)?;
        }

        let sums_path = self.root.join(CHECKSUMS);
        let sums = sums_path.is_file().then(|| files::read(&sums_path)).transpose()?;
        match &sums {
            Some(sums) => report.found.changed.extend(self.disagreement(sums).map(str::to_owned)),
            None => report.found.missing.push(CHECKSUMS.to_owned()),
        }
        if let Some(key) = key {
            report.check_signature(&sums_path, sums.as_deref().unwrap_or_default(), key);
            self.check_beside_archive(key, &mut report)?;
        }
        Ok(report)
    }

    /// Which of the two lists has changed, if they disagree.
    fn disagreement(&self, sums: &[u8]) -> Option<&'static str> {
        let Ok(lines) = text::decode(sums).and_then(|text| checksums::parse(&text)) else {
            return Some(CHECKSUMS);
        };
        let listed: BTreeSet<(&str, Sha256)> =
            lines.iter().map(|line| (line.name.trim(), line.sha256)).collect();
        let expected = self.manifest.listed().map(|entry| (entry.path.as_str(), entry.sha256));
        let expected: BTreeSet<_> = expected.chain([(MANIFEST, self.manifest_sha256)]).collect();
        match BTreeMap::from_iter(listed.clone()).get(MANIFEST) {
            Some(&sha256) if sha256 != self.manifest_sha256 => Some(MANIFEST),
            _ => (listed != expected).then_some(CHECKSUMS),
        }
    }

    /// The files that the manifest does not list. A release's archive may have none. An unpacked
    /// release may share its top folder with logs and downloads, but not with code that the tool
    /// there could load.
    fn extra_files(&self, whole: &Manifest) -> Result<Vec<String>> {
        let mut listed: BTreeSet<&str> = whole.files.iter().map(|it| it.path.as_str()).collect();
        listed.extend([MANIFEST, CHECKSUMS, SIGNATURE]);
        let is_ours = |folder: &str| listed.iter().any(|it| it.starts_with(&format!("{folder}/")));
        let is_code = |name: &str| {
            let name = name.to_lowercase();
            [".dll", ".exe", ".so"].iter().any(|end| name.ends_with(end)) || name.contains(".so.")
        };
        // An archive of a whole `<out>` has the reference device too.
        let is_strict = self.archive.is_some() && whole.release.is_some();
        let mut found = Vec::new();
        for (name, path) in files::children(&self.root) {
            if !path.is_dir() {
                found.extend((is_strict || is_code(&name)).then_some(name));
            } else if is_strict || is_ours(&name) || name == shimforge_model::layout::SDK_FOLDER {
                found.extend(files::list(&path)?.iter().map(|(rest, _)| format!("{name}/{rest}")));
            }
        }
        found.retain(|name| !listed.contains(name.as_str()));
        Ok(found)
    }

    /// The archive's own signature and its provenance, where they were downloaded with it.
    fn check_beside_archive(&self, key: &PublicKey, report: &mut Report) -> Result<()> {
        let Some((archive, _)) = &self.archive else { return Ok(()) };
        if archive.with_added_extension("minisig").exists() {
            report.check_signature(archive, &files::read(archive)?, key);
        }
        let envelope = archive.with_extension(PROVENANCE_EXTENSION);
        let checked = || {
            let statement = dsse::open(&text::read(&envelope)?, key)?;
            let sha256 = Sha256::of_file(archive)?.to_string();
            let mut subjects = statement["subject"].as_array().into_iter().flatten();
            ensure!(
                subjects.any(|subject| subject["digest"]["sha256"] == sha256),
                "it is the provenance of another archive"
            );
            let builder = statement["predicate"]["runDetails"]["builder"]["id"].as_str();
            Ok(format!("key {}, built by {}", key.id(), builder.unwrap_or("an unnamed builder")))
        };
        if envelope.exists() {
            report.add_signature(&envelope, checked());
        }
        Ok(())
    }
}

fn check_size(list: &Path) -> Result<()> {
    let Ok(metadata) = list.metadata() else { return Ok(()) };
    let values = || anyhow::Ok(memchr::memchr3_iter(b'{', b'[', b',', &files::read(list)?).count());
    if metadata.len() <= MAX_LIST_BYTES && values()? <= MAX_LIST_VALUES {
        return Ok(());
    }
    let name = list.file_name().unwrap_or_default().display();
    Err(failure(
        format!("{name} is over the limit of {MAX_LIST_BYTES} bytes or {MAX_LIST_VALUES} values"),
        "no stack has so many files; download it again",
    ))
}

/// Whether a file is an archive, by its first bytes or its extension. The extension counts so that
/// a damaged archive is reported as one.
fn is_archive(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    (File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)))
        .with_context(|| format!("cannot read {}", path.display()))
        .hint("name a built stack, a release or a checksum file")?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let extensions = ["zip", "7z", "tar", "gz", "tgz", "xz"];
    Ok(start == b"PK\x03\x04" || extensions.iter().any(|known| extension == *known))
}
