//! Pinned files, and the cache that keeps them by hash.
//!
//! ```text
//! downloads/<sha256>/<file name>    a file that matched its pin
//! downloads/<sha256>/partial        a download to resume
//! unpacked/<key>/                   archives, unpacked; `<key>.inventory` is written last
//! locks/<entry>                     taken to make an entry; `<entry>.used` is shared to use it
//! ```

pub mod download;
mod unpacked;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use reqwest::Url;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::files::Lock;
use shimforge_base::{files, parallel, redact, ui};
use shimforge_model::cache::{Cache, Mirror, lock_path};
use shimforge_model::config::Pin;

use self::download::Received;
pub use self::unpacked::unpacked;
pub(crate) use self::unpacked::{is_unpacked, was_unpacked};

pub(crate) const PARALLEL_DOWNLOADS: usize = 4;

/// What to do about an archive that matches its pin and still cannot be unpacked.
pub(crate) const BAD_ARCHIVE: &str = "the file matches its pin, so check that the pin names the \
    right archive; [limits] sets the limits";

/// A file that matches its pin. Only the hash check in [`one`] can construct it.
#[derive(Debug)]
pub struct Verified(PathBuf);

impl Verified {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// Where a pin's bytes come from.
enum Origin {
    Url(Url),
    File(PathBuf),
}

/// Fetches and verifies every pin, several at a time.
pub fn all(cache: &Cache, pins: &[Pin]) -> Result<Vec<Verified>> {
    parallel::try_map_on(PARALLEL_DOWNLOADS, pins, |pin| one(cache, pin))
}

/// The folder that a pinned archive is unpacked in.
pub fn archive(cache: &Cache, pin: &Pin) -> Result<PathBuf> {
    unpacked(cache, &pin.file_name(), pin.sha256, |unpacker| {
        let archive = one(cache, pin)?;
        ui::status("Unpacking", pin.file_name());
        unpacker.archive(archive.path()).hint(BAD_ARCHIVE)
    })
}

/// Where a pinned file is once it is fetched.
pub fn cached_path(cache: &Path, pin: &Pin) -> PathBuf {
    cache.join("downloads").join(pin.sha256.to_string()).join(pin.file_name())
}

/// The disk space for fetching and unpacking a pin, if it has a size.
pub(crate) fn space_for(cache: &Cache, pin: &Pin) -> u64 {
    /// A low estimate, since too high a one would refuse a disk that has room.
    const UNPACKED_RATIO: u64 = 2;
    let is_here =
        matches!(cache.mirror, Some(Mirror::Folder(_))) || cached_path(&cache.dir, pin).is_file();
    pin.size.unwrap_or(0).saturating_mul(UNPACKED_RATIO + u64::from(!is_here))
}

/// Fetches and verifies one pinned file. A file that is already on this machine is checked in
/// place, and not copied.
pub fn one(cache: &Cache, pin: &Pin) -> Result<Verified> {
    let (name, path) = (pin.file_name(), cached_path(&cache.dir, pin));
    let partial = path.with_file_name("partial");
    cache.hold(&cache.dir, &pin.sha256.to_string());
    let matches = |path: &Path| Sha256::of_file(path).is_ok_and(|found| found == pin.sha256);
    // The cache may have it under another name, or where the user put it by hand.
    let by_hand = [cache.dir.join("downloads").join(&name), cache.dir.join(&name)];
    let cached = files::children(path.parent().unwrap_or(&path)).into_iter().map(|(_, file)| file);
    if let Some(file) = cached.chain(by_hand.clone()).find(|file| *file != partial && matches(file))
    {
        return Ok(Verified(file));
    }
    let advice = format!(
        "try --mirror, or download it by hand to {}; a pin never changes by itself",
        by_hand[0].display()
    );
    let check = |received: Result<Received>, file: &Path, from: &str| {
        let context = || format!("cannot fetch {name} (sha256 {}) from {from}", pin.sha256);
        let received = received.with_context(context).hint(&advice)?;
        let is_right =
            received.sha256 == pin.sha256 && pin.size.is_none_or(|size| size == received.size);
        anyhow::Ok(if is_right {
            Ok(())
        } else {
            Err(mismatch(pin, &received, file, from, &advice))
        })
    };
    let url = match origin(cache, pin)? {
        Origin::Url(url) => url,
        Origin::File(file) => {
            ui::status("Checking", &name);
            check(Received::of_file(&file), &file, &file.display().to_string())??;
            return Ok(Verified(file));
        }
    };

    let _lock = Lock::acquire(&lock_path(&cache.dir, &pin.sha256.to_string()), &name)
        .hint("the cache must be writable to fetch into it; choose another with --cache")?;
    if path.exists() {
        if matches(&path) {
            return Ok(Verified(path));
        }
        ui::warn(format_args!("the cached {name} is damaged, so it is fetched again"));
        files::remove(&path)?;
    }
    files::create_parent(&partial)?;
    let wanted = download::Wanted { name: &name, size: pin.size, sha256: Some(pin.sha256) };
    let received = download::fetch(&url, &partial, &wanted, &cache.limits);
    // An interrupted download is kept, to be resumed. One with the wrong hash is deleted.
    check(received, &partial, &redact::url(url.as_str()))?
        .inspect_err(|_| drop(files::remove(&partial)))?;
    files::rename(&partial, &path)?;
    Ok(Verified(path))
}

fn origin(cache: &Cache, pin: &Pin) -> Result<Origin> {
    let (name, url) = (pin.file_name(), Url::parse(&pin.url)?);
    let origin = match &cache.mirror {
        Some(Mirror::Folder(folder)) => Origin::File(folder.join(&name)),
        Some(Mirror::Url(base)) => {
            let mut url = base.clone();
            url.path_segments_mut()
                .ok()
                .context("--mirror has no path")?
                .pop_if_empty()
                .push(&name);
            Origin::Url(url)
        }
        None if url.scheme() == "file" => Origin::File(
            url.to_file_path().ok().with_context(|| format!("{url} is not a local file"))?,
        ),
        None => Origin::Url(url),
    };
    if cache.offline && matches!(origin, Origin::Url(_)) {
        return Err(failure(
            format!("{name} is not in the cache, and --offline forbids fetching it"),
            format_args!(
                "leave out --offline, or download {} and name its folder with --mirror",
                pin.public().url
            ),
        ));
    }
    Ok(origin)
}

pub fn looks_like_html(file: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|file| file.take(512).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start).trim_start().to_lowercase();
    start.starts_with("<!doctype") || start.starts_with('<') && start.contains("<html")
}

fn mismatch(pin: &Pin, received: &Received, file: &Path, from: &str, advice: &str) -> Error {
    let (looks, cause) = match looks_like_html(file) {
        true => (
            ", looks like an HTML page",
            "a proxy or a licence page may be answering in its place; ",
        ),
        false => ("", ""),
    };
    let expected_size = pin.size.map(|size| format!(" ({size} bytes)")).unwrap_or_default();
    let more = if received.cut_off { " and more" } else { "" };
    failure(
        format!(
            "{} does not match its pin\nexpected sha256 {}{expected_size}\nreceived sha256 {} ({} \
             bytes{more}{looks})\nfrom {from}",
            pin.file_name(),
            pin.sha256,
            received.sha256,
            received.size,
        ),
        format_args!("{cause}{advice}"),
    )
}
