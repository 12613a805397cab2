//! Installs missing tools with the system's package manager.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::error::{Advise, failure};
use shimforge_base::files::Lock;
use shimforge_base::{files, paths, process, ui};
use shimforge_model::config::{Config, Program};
use shimforge_model::request::ToolsRequest;

use super::{Need, Rust, ToolStatus, llvm, rust, windows_std, winget};

/// The command that a user would run to install a missing tool.
pub(super) fn remedy(need: Need, config: &Config) -> Option<String> {
    match need {
        Need::Rust if cfg!(windows) => {
            Some("rustup default stable-msvc, then rustup update".into())
        }
        Need::Rust => Some("rustup update stable".to_owned()),
        Need::RustForZluda(range) => Some(format!("rustup {}", range.rustup_arguments(config))),
        _ if cfg!(windows) && Need::LLVM.contains(&need) => {
            Some(format!("--install-tools takes it from {}", config.tools.llvm_sdk))
        }
        Need::WindowsStd => Some(format!(
            "rustup target add {}, or --install-tools with micromamba",
            windows_std::TRIPLE
        )),
        _ => {
            let entry = config.tools.programs.get(need.key())?;
            if cfg!(windows) {
                return Some(winget::command_line(entry.winget.as_ref()?));
            }
            let apt =
                (!entry.apt.is_empty()).then(|| format!("apt-get install {}", entry.apt.join(" ")));
            apt.or_else(|| Some(format!("cargo install {}", entry.cargo.as_ref()?)))
        }
    }
}

/// Installs every missing tool. One failure does not stop the others, and the first error is
/// returned.
pub(super) fn all(missing: &[ToolStatus], tools: ToolsRequest) -> Result<()> {
    let config = tools.config;
    let _lock = Lock::acquire(&paths::home()?.join("install.lock"), "installing tools")?;
    let mut results = Vec::from_iter((!cfg!(windows)).then(|| on_linux(missing, config)));
    for &ToolStatus { need, .. } in missing {
        // Visual Studio may have brought CMake and Ninja meanwhile, and Git its LFS.
        if need.find(config, None).is_ok() {
            continue;
        }
        let package = config.tools.programs.get(need.key()).and_then(|it| it.winget.as_ref());
        match (need, package) {
            (Need::RustForZluda(range), _) => results.push(rust::install(range, config)),
            _ if cfg!(windows) && Need::LLVM.contains(&need) => results.push(llvm::install(tools)),
            (_, Some(package)) if cfg!(windows) => results.push(winget::install(package)),
            _ => {}
        }
    }
    results.into_iter().collect()
}

fn on_linux(missing: &[ToolStatus], config: &Config) -> Result<()> {
    let entries = missing.iter().filter_map(|status| config.tools.programs.get(status.need.key()));
    let std = || match missing.iter().any(|status| status.need == Need::WindowsStd) {
        true => windows_std::install(&Rust::find(config).context("Rust")?, config),
        false => Ok(()),
    };
    let system = || apt(&entries.flat_map(|entry| entry.apt.clone()).collect::<Vec<_>>());
    let lacks_llvm = missing.iter().any(|status| Need::LLVM.contains(&status.need));
    if lacks_llvm && which::which("micromamba").is_ok() {
        // Compiling the standard library takes LLVM's dlltool.
        system().and_then(|()| std())?;
    } else {
        // These two run in parallel: apt mostly waits for the network while the library compiles.
        let (std, system) = shimforge_base::parallel::join(std, system);
        system.and(std)?;
    }
    let elsewhere =
        missing.iter().filter_map(|status| config.tools.programs.get_key_value(status.need.key()));
    let mut elsewhere = elsewhere.filter(|(_, entry)| entry.apt.is_empty());
    elsewhere.try_for_each(|(key, entry)| for_this_user(key, entry, config))
}

/// Where a program goes that the system's package manager lacks.
pub(super) fn own_prefix(key: &str) -> Result<PathBuf> {
    Ok(paths::home()?.join("tools").join(key))
}

fn for_this_user(key: &str, entry: &Program, config: &Config) -> Result<()> {
    let (prefix, log) = (own_prefix(key)?, paths::home()?.join("logs").join(format!("{key}.log")));
    ui::status("Installing", key);
    files::remove(&prefix)?;
    match (which::which("micromamba"), &entry.conda, &entry.cargo) {
        (Ok(micromamba), Some(package), _) => conda(&micromamba, &prefix, &[package], &log),
        (_, _, Some(arguments)) => {
            let line = ["install", "--locked"].into_iter().chain(arguments.split(' '));
            let install =
                duct::cmd(Rust::find(config)?.cargo, line).env("CARGO_INSTALL_ROOT", &prefix);
            process::logged("cargo install", &install, &log)
        }
        _ => Ok(()),
    }
}

/// Creates an environment from conda-forge.
pub(super) fn conda(micromamba: &Path, prefix: &Path, args: &[&str], log: &Path) -> Result<()> {
    let options = ["create", "--yes", "--override-channels", "--channel", "conda-forge"];
    let line = options.iter().chain(args).map(Path::new).chain([Path::new("--prefix"), prefix]);
    process::logged("micromamba", &duct::cmd(micromamba, line), log)
}

fn apt(packages: &[String]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    let Ok(apt_get) = which::which("apt-get") else {
        return Err(failure(
            format!("cannot install {list}: this system has no apt-get"),
            "install their equivalents with your package manager, then run the command again",
        ));
    };
    ui::status("Installing", &list);
    let is_root = process::ask("id".as_ref(), &["-u"]).is_ok_and(|user| user == "0");
    let log = paths::home()?.join("logs").join("apt.log");
    let run = |what: &str, args: &[&str]| {
        let mut line: Vec<OsString> = if is_root { Vec::new() } else { vec!["sudo".into()] };
        line.extend([
            "env".into(),
            "DEBIAN_FRONTEND=noninteractive".into(),
            apt_get.clone().into(),
        ]);
        let options = ["-y", "-o", "DPkg::Lock::Timeout=300", "-o", "Acquire::Retries=3"];
        line.extend(options.iter().chain(args).map(OsString::from));
        process::logged(what, &duct::cmd(&line[0], &line[1..]), &log)
    };
    // One unreachable third-party source fails the update, and need not stop the install.
    if let Err(error) = run("apt-get update", &["update"]) {
        ui::warn(shimforge_base::error::one_line(&error));
    }
    let packages = packages.iter().map(String::as_str);
    let args: Vec<&str> =
        ["install", "--no-install-recommends"].into_iter().chain(packages).collect();
    run("apt-get install", &args).hint(format_args!(
        "as root, run: apt-get install {list} (on Ubuntu, LLVM's packages come from apt.llvm.org)"
    ))
}
