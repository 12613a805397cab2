//! The HIP SDK's installer, unpacked without running it.
//!
//! It is a program with a 7z stream inside, which holds Windows Installer packages.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use shimforge_archive::Unpacker;
use shimforge_base::error::Advise;
use shimforge_base::{error, files, paths, ui};
use shimforge_model::config::Limits;

const PACKAGES: &str = "packages/apps/rocmsdkpackages/";
/// The folders of the packages that make up the SDK. The RTC runtime has comgr, without which HIP
/// finds no GPU. The rest of the installer is the driver, ray tracing and a Visual Studio plug-in.
const WANTED: [&str; 5] =
    ["sdkcore", "librariesruntime", "librariesdevelopment", "rtcruntime", "rtcdevelopment"];

pub(super) fn unpack(installer: &Path, into: &Unpacker, limits: &Limits) -> Result<()> {
    let name = installer.file_name().unwrap_or_default().to_string_lossy();
    let scratch = into.root().join(".packages");
    let unpack = || {
        let packages = Unpacker::new(&scratch, limits.unpacking());
        packages.installer(installer, &|member| package_of(member).is_some())?;
        let found = if scratch.is_dir() { files::list(&scratch)? } else { Vec::new() };
        let found: Vec<_> =
            found.iter().filter(|(name, _)| name.to_lowercase().ends_with(".msi")).collect();
        for needed in &WANTED[..2] {
            let present = found.iter().any(|(member, _)| package_of(member) == Some(needed));
            ensure!(present, "it has no package under {PACKAGES}{needed}");
        }
        for (member, path) in found {
            into.msi(path, &inside_sdk).with_context(|| format!("cannot read {member}"))?;
        }
        // An antivirus may still be reading them, which is no reason to lose the SDK.
        files::remove(&scratch).unwrap_or_else(|why| ui::warn(error::one_line(&why)));
        ensure!(
            into.root().join("bin").is_dir(),
            "its packages put nothing in AMD/ROCm/<version>/bin"
        );
        Ok(())
    };
    unpack().with_context(|| format!("cannot unpack {name}")).hint(format_args!(
        "this installer differs from what shimforge knows. As administrator, run {} with -install, \
         then pass its folder, as in --sdk \"C:\\Program Files\\AMD\\ROCm\\6.4\"",
        paths::quoted(installer)
    ))
}

fn package_of(member: &str) -> Option<&'static str> {
    let member = member.to_lowercase();
    let folder = member.split_once(PACKAGES)?.1.split('/').next()?;
    WANTED.into_iter().find(|wanted| *wanted == folder)
}

/// What follows `AMD/ROCm/<version>/`. The folder above has a different name in each release.
fn inside_sdk(installed: &str) -> Option<String> {
    let parts: Vec<&str> = installed.split('/').collect();
    let rocm = parts.iter().position(|part| part.eq_ignore_ascii_case("ROCm"))?;
    Some(parts.get(rocm + 2..)?.join("/")).filter(|rest| !rest.is_empty())
}
