//! Finds programs on this machine.
//!
//! A Windows installer adds its folder to the PATH in the registry, which only terminals that are
//! opened later see. So that PATH is searched too, and passed on to whatever needs the programs.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use shimforge_base::paths;
use shimforge_model::config::Config;

use super::{bundled_program, install, version};

/// Every program of this name on PATH, in order.
pub(super) fn all(name: &str) -> Vec<PathBuf> {
    let path = std::env::join_paths(folders(std::env::var_os("PATH"))).unwrap_or_default();
    which::which_in_global(name, Some(path)).into_iter().flatten().collect()
}

pub(super) fn first(name: &str) -> Option<PathBuf> {
    all(name).into_iter().next()
}

/// A program of `[tools.programs]`: one that we installed, then PATH, its installer's usual folder,
/// and Visual Studio.
pub fn program(config: &Config, key: &str) -> Result<PathBuf> {
    let entry = config.tools.programs.get(key);
    let names = || entry.into_iter().flat_map(|entry| &entry.names);
    let inside = |folder: Option<PathBuf>| {
        names().filter_map(move |name| which::which(folder.as_ref()?.join(name)).ok())
    };
    let own = install::own_prefix(key).ok().map(|prefix| prefix.join("bin"));
    let usual = entry.filter(|_| cfg!(windows)).and_then(|entry| {
        let (variable, rest) = entry.windows_folder.as_ref()?.split_once('/')?;
        Some(paths::from_env(variable)?.join(rest).components().collect())
    });
    // Windows puts a `python.exe` on PATH that only opens the Store.
    let works = |path: &PathBuf| key != "python" || version(path, "--version").is_ok();
    (inside(own).chain(names().flat_map(|name| all(name))).chain(inside(usual)))
        .chain(names().filter_map(|name| bundled_program(name)))
        .find(works)
        .context("not found")
}

/// `path`, extended so that a child process finds these programs of `[tools.programs]` too.
pub(crate) fn path_with(
    config: &Config,
    path: Option<OsString>,
    keys: &[&str],
) -> Result<OsString> {
    let mut folders = folders(path);
    for program in keys.iter().filter_map(|key| program(config, key).ok()) {
        folders.extend(program.parent().filter(|it| !folders.contains(&it.into())).map(Into::into));
    }
    std::env::join_paths(folders).context("PATH cannot be extended")
}

fn folders(path: Option<OsString>) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = path.iter().flat_map(std::env::split_paths).collect();
    for folder in registered().iter().flat_map(std::env::split_paths) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.retain(|folder| !folder.as_os_str().is_empty());
    folders
}

#[cfg(not(windows))]
fn registered() -> Vec<OsString> {
    Vec::new()
}

/// The machine's PATH and the user's, as a new terminal would get them.
#[cfg(windows)]
fn registered() -> Vec<OsString> {
    use std::os::windows::ffi::OsStringExt;

    use windows_registry::{CURRENT_USER, LOCAL_MACHINE};
    use windows_sys::Win32::System::Environment::ExpandEnvironmentStringsW;

    /// The maximum length of an environment variable.
    const CAPACITY: u32 = 32_768;
    let keys = [
        LOCAL_MACHINE.open(r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"),
        CURRENT_USER.open("Environment"),
    ];
    let expand = |value: String| {
        let value = Vec::from_iter(value.encode_utf16().chain([0]));
        let mut expanded = vec![0; CAPACITY as usize];
        // SAFETY: `value` ends in a zero, and the capacity is that of `expanded`.
        let length =
            unsafe { ExpandEnvironmentStringsW(value.as_ptr(), expanded.as_mut_ptr(), CAPACITY) };
        Some(OsString::from_wide(expanded.get(..length.checked_sub(1)? as usize)?))
    };
    keys.into_iter().filter_map(|key| expand(key.ok()?.get_string("Path").ok()?)).collect()
}
