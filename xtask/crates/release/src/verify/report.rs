//! What `verify` found, for people and for programs.

use std::path::Path;

use anyhow::{Error, Result};
use serde::Serialize;
use shimforge_base::error::failure;
use shimforge_base::{error, files, text, ui};
use shimforge_model::manifest::Differences;

use super::Difference;
use crate::signing::PublicKey;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many files are listed.
    pub files: usize,
    #[serde(flatten)]
    pub found: Differences,
    /// What a release leaves out, and has not fetched yet. That is no fault.
    pub omitted: Vec<String>,
    pub signatures: Vec<Signature>,
    /// The differences from the manifest of `--against`.
    pub differences: Vec<Difference>,
    /// The differences from the result of `--rebuild`.
    pub not_reproduced: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Signature {
    pub file: String,
    pub good: bool,
    /// What was signed, or what is wrong.
    pub detail: String,
}

impl Report {
    /// Checks the `.minisig` beside `file`, which holds `bytes`.
    pub fn check_signature(&mut self, file: &Path, bytes: &[u8], key: &PublicKey) {
        let path = file.with_added_extension("minisig");
        let checked = || {
            anyhow::ensure!(path.is_file(), "it is missing, so nothing here is signed");
            let comment = key.verify(bytes, &text::decode(&files::read(&path)?)?)?;
            Ok(format!("key {}, {comment}", key.id()))
        };
        self.add_signature(&path, checked());
    }

    pub(crate) fn add_signature(&mut self, path: &Path, checked: Result<String>) {
        self.signatures.push(Signature {
            file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            good: checked.is_ok(),
            detail: checked.unwrap_or_else(|why| error::one_line(&why)),
        });
    }

    /// A row for each signature and each fault.
    pub fn table(&self) -> String {
        let Differences { changed, missing, extra } = &self.found;
        let mut rows = Vec::new();
        for signature in &self.signatures {
            let verdict = if signature.good { "good signature" } else { "bad signature" };
            rows.push(vec![
                verdict.to_owned(),
                format!("{}: {}", signature.file, signature.detail),
            ]);
        }
        for (verdict, paths) in [("changed", changed), ("missing", missing), ("extra", extra)] {
            rows.extend(paths.iter().map(|path| vec![verdict.to_owned(), printable(path)]));
        }
        let others = [(&self.differences, "there"), (&self.not_reproduced, "rebuilt")];
        for (differences, other) in others {
            rows.extend(differences.iter().map(|Difference { kind, name, here, there }| {
                let [here, there] = [here, there].map(|it| it.as_deref().unwrap_or("absent"));
                let sides = format!("{name}: {here} here, {there} {other}");
                vec![format!("{kind} differs"), printable(&sides)]
            }));
        }
        ui::table(&rows)
    }

    /// The faults in a sentence, with the next step for each kind. None if all is well.
    pub fn failure(&self, subject: &str) -> Option<Error> {
        const AFRESH: &str = "download or build it again";
        let bad_signatures = self.signatures.iter().filter(|signature| !signature.good).count();
        let kinds = [
            (
                bad_signatures,
                "bad signatures",
                "check that the key is the publisher's; if it is, do not use these files",
            ),
            (self.found.changed.len(), "changed", AFRESH),
            (
                self.found.missing.len(),
                "missing",
                "when a file vanishes, look in your antivirus's quarantine, and restore it from \
                 there",
            ),
            (
                self.found.extra.len(),
                "extra",
                "remove the extra files, since a program could load them",
            ),
            (
                self.differences.len(),
                "different from the other manifest",
                "equal files need the same sources, settings and tools",
            ),
            (
                self.not_reproduced.len(),
                "different in the rebuild",
                "a differing input explains differing files; with equal inputs, the files are not \
                 what these sources build",
            ),
        ];
        let (counts, hints): (Vec<_>, Vec<_>) =
            (kinds.into_iter().filter(|(count, ..)| *count > 0))
                .map(|(count, what, hint)| (format!("{what}: {count}"), hint))
                .unzip();
        let message = format!("{subject} failed the check ({})", counts.join("; "));
        (!counts.is_empty()).then(|| failure(message, hints.join("\nhint: ")))
    }
}

/// Replaces control characters. Names come from untrusted files, and could hold terminal escapes.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}
