//! Debian's build of ROCm, unpacked into the cache. Nothing is installed.
//!
//! ```text
//! include/, lib/    as in any SDK, but without the HIP runtime
//! runtime/          AMD's HIP runtime, apart so that the reference device's can take its place
//! glibc/            the C library that the rest was built for
//! packages.json     what it was unpacked from
//! ```

mod apt;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shimforge_archive::Unpacker;

use self::apt::Apt;
use crate::config::{Pin, SdkPins};
use crate::digest::Sha256;
use crate::error::{Advise, failure, usage};
use crate::manifest::Package;
use crate::settings::Settings;
use crate::{fetch, files, parallel, ui};

pub const RUNTIME: &str = "runtime";
pub const GLIBC: &str = "glibc";
pub const GLIBC_PACKAGE: &str = "libc6";
const RECORD: &str = "packages.json";
const RECORD_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    schema_version: u32,
    packages: Vec<Package>,
}

fn to_record(packages: &[Package]) -> Result<String> {
    files::to_json(&Record { schema_version: RECORD_VERSION, packages: packages.to_vec() })
}

/// The packages that a folder records: an SDK root, or the apt state that last looked for them.
pub(super) fn packages_in(folder: &Path) -> Vec<Package> {
    let record = files::read_versioned::<Record>(&folder.join(RECORD), RECORD_VERSION);
    record.map(|record| record.packages).unwrap_or_default()
}

/// The private apt state for one entry of the config.
fn state(settings: &Settings, pins: &SdkPins) -> PathBuf {
    let SdkPins { packages, headers, suites, keyring, .. } = pins;
    let key = Sha256::of(format!("{packages:?} {headers:?} {suites:?} {keyring:?}"));
    settings.cache.join("debian").join(key.short())
}

fn unpacked_key(packages: &[Package]) -> Sha256 {
    Sha256::of(packages.iter().map(|it| format!("debian {}\n", it.sha256)).collect::<String>())
}

/// The hashes that name what the cache holds for this entry of the config.
pub fn cache_keys(settings: &Settings, pins: &SdkPins) -> Vec<Sha256> {
    let packages = packages_in(&state(settings, pins));
    packages.iter().map(|package| package.sha256).chain([unpacked_key(&packages)]).collect()
}

/// The packages that were fetched last, or else the newest, which are then downloaded.
pub fn obtain(settings: &Settings, pins: &SdkPins) -> Result<Vec<Package>> {
    let packages = packages_in(&state(settings, pins));
    let is_cached = |package: &Package| archive(settings, package).is_file();
    let is_unpacked = fetch::is_unpacked(settings, unpacked_key(&packages));
    if packages.is_empty() || !(is_unpacked || packages.iter().all(is_cached)) {
        return refresh(settings, pins);
    }
    Ok(packages)
}

/// The SDK root.
pub(super) fn provide(settings: &Settings, name: &str, pins: &SdkPins) -> Result<PathBuf> {
    let packages = obtain(settings, pins)?;
    fetch::unpacked(settings, &format!("SDK {name}"), unpacked_key(&packages), |unpacker| {
        // The largest first, so that the threads end together.
        let mut by_size = Vec::from_iter(&packages);
        by_size.sort_by_key(|package| std::cmp::Reverse(package.size));
        parallel::try_map(&by_size, |package| unpack(settings, package, unpacker))?;
        unpacker.write(RECORD, to_record(&packages)?.as_bytes())
    })
}

/// Looks for the newest packages, and downloads those that the cache lacks.
pub fn refresh(settings: &Settings, pins: &SdkPins) -> Result<Vec<Package>> {
    if cfg!(windows) {
        return Err(usage("Debian's build of ROCm is for Linux", "use it in WSL"));
    }
    if settings.flags.offline {
        return Err(failure(
            "Debian's packages are not in the cache, and --offline forbids fetching them",
            "run `fetch` with the same --sdk, without --offline",
        ));
    }
    let state = state(settings, pins);
    let apt = Apt::open(&state, pins)?;
    let packages = apt.newest(pins)?;
    let is_intact = |package: &Package| {
        Sha256::of_file(&archive(settings, package)).is_ok_and(|found| found == package.sha256)
    };
    let missing: Vec<&Package> = packages.iter().filter(|package| !is_intact(package)).collect();
    if !missing.is_empty() {
        let size = ui::size(missing.iter().map(|package| package.size).sum());
        ui::status("Fetching", format_args!("{} of Debian's packages, {size}", missing.len()));
    }
    parallel::try_map_on(fetch::PARALLEL_DOWNLOADS, &missing, |package| {
        let to = archive(settings, package);
        match &settings.mirror {
            Some(_) => from_mirror(settings, package, &to),
            None => apt.download(package, &to),
        }
    })?;
    files::write_atomic(&state.join(RECORD), to_record(&packages)?)?;
    Ok(packages)
}

/// As in Debian's pool, without the version's epoch.
fn file_name(Package { name, version, .. }: &Package) -> String {
    format!("{name}_{}_amd64.deb", version.split_once(':').map_or(&**version, |(_, rest)| rest))
}

fn pin(package: &Package) -> Pin {
    let url = format!("file:///{}", file_name(package));
    Pin { url, sha256: package.sha256, size: Some(package.size) }
}

fn archive(settings: &Settings, package: &Package) -> PathBuf {
    fetch::cached_path(&settings.cache, &pin(package))
}

fn from_mirror(settings: &Settings, package: &Package, to: &Path) -> Result<()> {
    let found = fetch::one(settings, &pin(package))?;
    if found.path() == to { Ok(()) } else { files::copy(found.path(), to) }
}

fn unpack(settings: &Settings, package: &Package, unpacker: &Unpacker) -> Result<()> {
    let file = archive(settings, package);
    if !Sha256::of_file(&file).is_ok_and(|found| found == package.sha256) {
        return Err(failure(
            format!("{} is missing or damaged", file.display()),
            "run `fetch` with the same --sdk",
        ));
    }
    if package.size > 20_000_000 {
        ui::status("Unpacking", format_args!("{} {}", package.name, package.version));
    }
    let _progress = ui::Progress::spinner(&package.name);
    let contents = duct::cmd!("dpkg-deb", "--fsys-tarfile", &file).reader();
    let mut contents = contents.context("cannot start dpkg-deb").hint(apt::NEEDS_APT)?;
    unpacker
        .tar(&mut contents, package.size, &|member| place(&package.name, member))
        // The program's status comes with the end of its output.
        .and_then(|()| Ok(std::io::copy(&mut contents, &mut std::io::sink()).map(drop)?))
        .with_context(|| format!("cannot unpack {}", file_name(package)))
}

/// Where a member of a package goes in the SDK, if it is needed.
fn place(package: &str, member: &str) -> Option<String> {
    let Some(file) = member.strip_prefix("usr/lib/x86_64-linux-gnu/") else {
        let file = member.strip_prefix("usr/")?;
        let is_licence = file.starts_with("share/doc/") && file.ends_with("/copyright");
        return (file.starts_with("include/") || is_licence).then(|| file.to_owned());
    };
    let is_library = file.contains(".so") && !file.contains('/');
    let folder = match package {
        _ if !is_library && !file.contains("/library/") => return None,
        _ if file.starts_with("libamdhip64") => RUNTIME,
        GLIBC_PACKAGE => GLIBC,
        _ => "lib",
    };
    Some(format!("{folder}/{file}"))
}
