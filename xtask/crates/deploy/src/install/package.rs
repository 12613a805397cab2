//! Identifies the application in a folder, and its version: from pip's `RECORD` files, or else from
//! its programs and DLLs.

use std::collections::BTreeSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use shimforge_base::digest::Sha256;
use shimforge_base::{files, paths};

use super::Site;

/// The files in a site that installed Python packages list, by lower-case name and hash. pip, uv
/// and Poetry all keep this list, in `*.dist-info/RECORD`.
#[derive(Default)]
pub(super) struct Listed {
    files: BTreeSet<(String, Option<Sha256>)>,
    /// The `.dist-info` folders of those lists. Their names include the packages' versions.
    owners: Vec<String>,
}

impl Listed {
    pub(super) fn read(site: &Site) -> Self {
        let Some(packages) = site.packages() else { return Self::default() };
        let inside = paths::portable(site.root.strip_prefix(packages).unwrap_or(Path::new("")));
        let prefix = format!("{inside}/").trim_start_matches('/').to_lowercase();
        let mut listed = Self::default();
        for (owner, folder) in
            files::children(packages).into_iter().filter(|it| is_installed(&it.0))
        {
            let record = std::fs::read(folder.join("RECORD")).unwrap_or_default();
            let earlier = listed.files.len();
            listed.files.extend(String::from_utf8_lossy(&record).lines().filter_map(|line| {
                let (path, sha256) = parse(line)?;
                Some((path.strip_prefix(&prefix)?.to_owned(), sha256))
            }));
            listed.owners.extend((listed.files.len() > earlier).then_some(owner));
        }
        listed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether an installed package has these very bytes under this name.
    pub(super) fn has(&self, name: &str, contents: Sha256) -> bool {
        self.files.contains(&(name.to_lowercase(), Some(contents)))
    }

    /// The name, size and time of each program and library in a folder that no package lists, apart
    /// from those that `is_ours` accepts.
    pub(super) fn programs(&self, site: &Site, is_ours: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let line = |(name, path): (String, std::path::PathBuf)| {
            let lower = name.to_lowercase();
            let unversioned = lower.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            let is_code =
                [".exe", ".dll", ".pyd", ".so"].iter().any(|end| unversioned.ends_with(end));
            let metadata = path.metadata().ok().filter(|_| is_code && !is_ours(&name))?;
            Some(format!("{name} {} {:?}", metadata.len(), metadata.modified().ok()))
        };
        let unlisted = files::children(&site.root).into_iter().filter(|_| self.is_empty());
        unlisted.filter_map(line).collect()
    }

    /// A digest that changes when the application is updated or removed.
    pub(super) fn version(&self, programs: &BTreeSet<String>) -> Sha256 {
        let line = |(name, sha256): &(String, Option<Sha256>)| {
            format!("{name} {}", sha256.map(String::from).unwrap_or_default())
        };
        let others = self.owners.iter().chain(programs).cloned();
        Sha256::of(Vec::from_iter(self.files.iter().map(line).chain(others)).join("\n"))
    }
}

/// Whether a folder is an installed package's `.dist-info`. pip renames what it is about to remove,
/// to a name that starts with `~`.
fn is_installed(folder: &str) -> bool {
    folder.ends_with(".dist-info") && !folder.starts_with('~')
}

/// `PATH,sha256=BASE64,SIZE`, where the last two may be empty and the path may be quoted.
fn parse(line: &str) -> Option<(String, Option<Sha256>)> {
    let mut fields = line.rsplitn(3, ',').skip(1);
    let (hash, path) = (fields.next()?, fields.next()?);
    let decode = |text: &str| match URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')) {
        Ok(bytes) if bytes.len() == 32 => bytes.try_into().ok().map(Sha256),
        // Some wheels have it in hexadecimal.
        _ => text.parse().ok(),
    };
    let path = path.trim_matches('"').replace('\\', "/").to_lowercase();
    Some((path, hash.strip_prefix("sha256=").and_then(decode)))
}
