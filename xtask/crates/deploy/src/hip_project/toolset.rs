//! Which of Visual Studio's toolsets a HIP compile works with, and where its `rc.exe` is.
//!
//! A new toolset's `<cmath>` can clash with the HIP headers of an older clang. Which pairs clash
//! changes with each release of either, so each toolset is tried.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shimforge_base::error::{failure, usage};
use shimforge_base::step::{Key, Steps};
use shimforge_base::{files, text, ui};
use shimforge_build::preflight;
use shimforge_build::preflight::Msvc;
use shimforge_model::sdk::Sdk;

const PROBE: &str = "#include <cmath>\n#include <algorithm>\n\
    __attribute__((global)) void probe(float *x) { *x += 1; }\n";
const COMPILE: &str = "--target=x86_64-pc-windows-msvc -x hip -std=c++17 -fsyntax-only -nogpulib \
    --offload-arch=gfx1100 probe.hip";

/// The toolset whose version starts with `wanted`, without a trial compile.
pub fn named<'a>(toolsets: &'a [Msvc], wanted: &str) -> Result<&'a Msvc> {
    toolsets.iter().find(|msvc| msvc.version.starts_with(wanted)).ok_or_else(|| {
        let known: Vec<&str> = toolsets.iter().map(|msvc| &*msvc.version).collect();
        usage(format!("--msvc: there is no {wanted}"), format!("use {}", known.join(" or ")))
    })
}

/// The first toolset with which `clang` compiles HIP. The answer is cached.
pub fn working<'a>(
    toolsets: &'a [Msvc],
    clang: &Path,
    sdk: Option<&Sdk>,
    steps: &Steps,
) -> Result<&'a Msvc> {
    let folders: Vec<&Path> = toolsets.iter().map(|msvc| &*msvc.toolset).collect();
    let key = Key::new("the choice of MSVC toolset")
        .input("toolsets", format_args!("{folders:?}"))
        .input("clang", preflight::version(clang, "--version")?)
        .input("SDK", format_args!("{:?}", sdk.map(|sdk| (&sdk.root, sdk.version))))
        .input("probe", [PROBE, COMPILE].concat());
    let output = steps.run(&key, |dir| {
        files::write(&dir.join("probe.hip"), PROBE)?;
        let mut failures = String::new();
        for msvc in toolsets {
            let Some(error) = first_error(msvc, clang, sdk, dir)? else {
                return files::write(&dir.join("toolset.txt"), &msvc.version);
            };
            ui::status("Skipping", format_args!("MSVC {}: {error}", msvc.version));
            failures += &format!("\nMSVC {}: {error}", msvc.version);
        }
        Err(failure(
            format!("{} compiles HIP with no MSVC toolset here{failures}", clang.display()),
            "add the MSVC 14.44 build tools in the Visual Studio Installer; --msvc VERSION takes \
             a toolset without this check",
        ))
    })?;
    named(toolsets, &text::read(&output.file("toolset.txt")?.path)?)
}

fn first_error(msvc: &Msvc, clang: &Path, sdk: Option<&Sdk>, dir: &Path) -> Result<Option<String>> {
    let headers = match sdk.filter(|sdk| sdk.root.join("include/hip/hip_runtime.h").is_file()) {
        Some(sdk) => format!("--rocm-path={}", sdk.root.display()),
        None => "-nogpuinc".to_owned(),
    };
    let command = duct::cmd(clang, COMPILE.split_whitespace().chain([&*headers])).dir(dir);
    let command = msvc.prepare(command).stdin_null().stdout_null().stderr_capture().unchecked();
    let output = command.run().context("cannot start clang")?;
    let printed = String::from_utf8_lossy(&output.stderr);
    let error = printed.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    Ok((!output.status.success()).then(|| error.unwrap_or("clang failed").to_owned()))
}

/// The `rc.exe` of the Windows SDK whose headers this toolset uses.
pub fn resource_compiler(msvc: &Msvc) -> Option<PathBuf> {
    // `<kit>\Include\<version>\um` goes with `<kit>\bin\<version>\x64`.
    let beside = |headers: &str| {
        let version = Path::new(headers).parent()?;
        let kit = version.parent()?.parent()?;
        Some(kit.join("bin").join(version.file_name()?).join("x64").join("rc.exe"))
    };
    let include = msvc.variable("INCLUDE")?;
    include.to_str()?.split(';').filter_map(beside).find(|path| path.is_file())
}
