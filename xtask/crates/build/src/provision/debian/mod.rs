//! Debian's build of ROCm, unpacked into the cache. Nothing is installed.

mod apt;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_archive::Unpacker;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure, usage};
use shimforge_base::{files, parallel, ui};
use shimforge_model::cache::Cache;
use shimforge_model::config::{Pin, SdkPins};
use shimforge_model::manifest::Package;
use shimforge_model::sdk::debian::{GLIBC, GLIBC_PACKAGE, RECORD, RUNTIME, packages_in, to_record};

use self::apt::Apt;
use crate::fetch;

/// The private apt state for one entry of the config.
fn state(cache: &Cache, pins: &SdkPins) -> PathBuf {
    let SdkPins { packages, headers, suites, keyring, .. } = pins;
    let key = Sha256::of(format!("{packages:?} {headers:?} {suites:?} {keyring:?}"));
    cache.dir.join("debian").join(key.short())
}

fn unpacked_key(packages: &[Package]) -> Sha256 {
    Sha256::of(packages.iter().map(|it| format!("debian {}\n", it.sha256)).collect::<String>())
}

/// The hashes that name what the cache holds for this entry of the config.
pub(crate) fn cache_keys(cache: &Cache, pins: &SdkPins) -> Vec<Sha256> {
    let packages = packages_in(&state(cache, pins));
    packages.iter().map(|package| package.sha256).chain([unpacked_key(&packages)]).collect()
}

/// The packages that were fetched last, or else the newest, which are then downloaded.
pub fn obtain(cache: &Cache, pins: &SdkPins) -> Result<Vec<Package>> {
    let packages = packages_in(&state(cache, pins));
    let is_cached = |package: &Package| archive(cache, package).is_file();
    let is_unpacked = fetch::is_unpacked(cache, unpacked_key(&packages));
    if packages.is_empty() || !(is_unpacked || packages.iter().all(is_cached)) {
        return refresh(cache, pins);
    }
    Ok(packages)
}

/// Unpacks the packages if need be, and returns the SDK root.
pub(super) fn provide(cache: &Cache, name: &str, pins: &SdkPins) -> Result<PathBuf> {
    let packages = obtain(cache, pins)?;
    fetch::unpacked(cache, &format!("SDK {name}"), unpacked_key(&packages), |unpacker| {
        // The largest first, so that the threads end together.
        let mut by_size = Vec::from_iter(&packages);
        by_size.sort_by_key(|package| std::cmp::Reverse(package.size));
        parallel::try_map(&by_size, |package| unpack(cache, package, unpacker))?;
        unpacker.write(RECORD, to_record(&packages)?.as_bytes())
    })
}

/// Looks for the newest packages, and downloads those that the cache lacks.
pub fn refresh(cache: &Cache, pins: &SdkPins) -> Result<Vec<Package>> {
    if cfg!(windows) {
        return Err(usage("Debian's build of ROCm is for Linux", "use it in WSL"));
    }
    if cache.offline {
        return Err(failure(
            "Debian's packages are not in the cache, and --offline forbids fetching them",
            "run `fetch` with the same --sdk, without --offline",
        ));
    }
    let state = state(cache, pins);
    let apt = Apt::open(&state, pins)?;
    let packages = apt.newest(pins)?;
    let is_intact = |package: &Package| {
        Sha256::of_file(&archive(cache, package)).is_ok_and(|found| found == package.sha256)
    };
    let missing: Vec<&Package> = packages.iter().filter(|package| !is_intact(package)).collect();
    if !missing.is_empty() {
        let size = ui::size(missing.iter().map(|package| package.size).sum());
        ui::status("Fetching", format_args!("{} of Debian's packages, {size}", missing.len()));
    }
    parallel::try_map_on(fetch::PARALLEL_DOWNLOADS, &missing, |package| {
        let to = archive(cache, package);
        match &cache.mirror {
            Some(_) => from_mirror(cache, package, &to),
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

fn archive(cache: &Cache, package: &Package) -> PathBuf {
    fetch::cached_path(&cache.dir, &pin(package))
}

fn from_mirror(cache: &Cache, package: &Package, to: &Path) -> Result<()> {
    let found = fetch::one(cache, &pin(package))?;
    if found.path() == to { Ok(()) } else { files::copy(found.path(), to) }
}

fn unpack(cache: &Cache, package: &Package, unpacker: &Unpacker) -> Result<()> {
    let file = archive(cache, package);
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
        // Read to the end of the output, since only then is a failure of dpkg-deb reported.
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
