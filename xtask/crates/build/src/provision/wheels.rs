//! AMD's wheels, joined into one SDK root as `rocm-sdk init` joins them.
//!
//! The layout and the steps are those of `rocm_sdk/_devel.py` and `py_packaging.py` in AMD's
//! TheRock. Since ROCm 7.13 the wheels are "multi-arch": each GPU's kernels come in a device wheel,
//! and the DLLs read their own kernels from `.kpack/`, beside `bin/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use shimforge_archive::Unpacker;
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::{files, paths, text, ui};
use shimforge_model::cache::Cache;
use shimforge_model::sdk::KERNEL_PACKS;

use super::used;
use crate::fetch;

/// The root that joins the wheels.
pub(super) const ROOT: &str = "_rocm_sdk_devel";
const DEVEL_ARCHIVES: [&str; 2] = ["rocm_sdk_devel/_devel.tar", "rocm_sdk_devel/_devel.tar.xz"];

/// `.devel_links/<gfx>.json`: the links that the root needs to one device wheel's files.
#[derive(Deserialize)]
struct DeviceLinks {
    links: Vec<Link>,
}

#[derive(Deserialize)]
struct Link {
    /// The link's path, relative to the root.
    relpath: String,
    /// Its target, relative to the link's folder.
    target: String,
}

/// Makes the root from the wheels that `unpacker` holds.
pub(super) fn join(unpacker: &Unpacker) -> Result<()> {
    let devel = DEVEL_ARCHIVES.into_iter().find(|name| unpacker.root().join(name).is_file());
    devel.iter().try_for_each(|archive| unpacker.nested_archive(archive))?;
    link(unpacker, devel.is_some())
}

/// Links the wheels' files into the root, where the devel archive has not already done so.
fn link(unpacker: &Unpacker, had_archive: bool) -> Result<()> {
    for (name, folder) in folders(unpacker.root()) {
        for Link { relpath, target } in device_links(&folder)? {
            unpacker.symbolic_link(&format!("{ROOT}/{relpath}"), &target)?;
        }
        // The first multi-arch wheels have no list of links.
        if !had_archive || folder.join(KERNEL_PACKS).is_dir() {
            unpacker.merge(&name, ROOT);
        }
    }
    Ok(())
}

/// The root for the wheels in a Python's `site-packages`: its own if that is whole, else one that
/// is joined in the cache. The environment is left as it is.
pub(super) fn root_of(cache: &Cache, packages: &Path) -> Result<PathBuf> {
    let Some(Unjoined { wheels, devel, key }) = Unjoined::find(packages)? else {
        return Ok(packages.join(ROOT));
    };
    let dir = fetch::unpacked(cache, "SDK", key, |unpacker| {
        ui::status("Joining", format_args!("the wheels in {}", paths::show(packages)));
        wheels.iter().try_for_each(|(name, folder)| unpacker.adopt(folder, name))?;
        devel.iter().try_for_each(|archive| unpacker.archive(archive))?;
        link(unpacker, devel.is_some())
    })?;
    used::point(&dir.with_extension(used::JOINED), packages);
    Ok(dir.join(ROOT))
}

/// The hash that names the cache's entry for the wheels in `packages`, if they need one.
pub(super) fn key_of(packages: &Path) -> Result<Option<Sha256>> {
    Ok(Unjoined::find(packages)?.map(|unjoined| unjoined.key))
}

/// Whether a cache entry was joined from an environment. One that was unpacked from pinned wheels
/// also has their metadata.
pub(super) fn is_joined(entry: &Path) -> bool {
    let is_wheel = |(name, _): &(String, PathBuf)| name.starts_with("_rocm_sdk_");
    entry.join(ROOT).is_dir() && files::children(entry).iter().all(is_wheel)
}

/// The wheels of a Python environment that has no whole root of its own.
struct Unjoined {
    wheels: Vec<(String, PathBuf)>,
    devel: Option<PathBuf>,
    key: Sha256,
}

impl Unjoined {
    fn find(packages: &Path) -> Result<Option<Self>> {
        let (own, mut wheels) = (packages.join(ROOT), folders(packages));
        // `rocm-sdk init` deletes the archive last, so while it exists the root is incomplete.
        let devel =
            DEVEL_ARCHIVES.map(|name| packages.join(name)).into_iter().find(|path| path.is_file());
        if devel.is_none() && own.is_dir() {
            // A device wheel that was installed later is not linked until `init` runs again.
            if wheels
                .iter()
                .try_fold(true, |all, (_, it)| anyhow::Ok(all && is_linked(it, &own)?))?
            {
                return Ok(None);
            }
            wheels.push((ROOT.to_owned(), own));
        }
        let mut identity = "joined\n".to_owned();
        let listed =
            wheels.iter().map(|(_, folder)| files::list(folder)).collect::<Result<Vec<_>>>()?;
        for path in listed.iter().flatten().map(|(_, path)| path).chain(&devel) {
            let metadata = fs_err::metadata(path)?;
            identity +=
                &format!("{} {} {:?}\n", path.display(), metadata.len(), metadata.modified().ok());
        }
        Ok(Some(Self { wheels, devel, key: Sha256::of(identity) }))
    }
}

/// Whether `root` has every library and kernel of this wheel.
fn is_linked(wheel: &Path, root: &Path) -> Result<bool> {
    let mut names = Vec::from_iter(device_links(wheel)?.into_iter().map(|link| link.relpath));
    for part in ["bin", KERNEL_PACKS].into_iter().filter(|part| wheel.join(part).is_dir()) {
        names.extend(files::list(&wheel.join(part))?.iter().map(|it| format!("{part}/{}", it.0)));
    }
    Ok(names.iter().all(|name| root.join(name).exists()))
}

fn device_links(wheel: &Path) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for (name, path) in files::children(&wheel.join(".devel_links")) {
        if name.ends_with(".json") {
            let list: DeviceLinks = serde_json::from_str(&text::read(&path)?)
                .with_context(|| format!("{} is damaged", path.display()))
                .hint("install or pin that GPU's device wheel again")?;
            links.extend(list.links);
        }
    }
    Ok(links)
}

fn folders(packages: &Path) -> Vec<(String, PathBuf)> {
    let is_wheel = |(name, path): &(String, PathBuf)| {
        name.starts_with("_rocm_sdk_") && name != ROOT && path.is_dir()
    };
    files::children(packages).into_iter().filter(is_wheel).collect()
}
