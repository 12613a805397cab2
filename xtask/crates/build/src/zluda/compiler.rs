//! Chooses the C and C++ compiler for ZLUDA, by a trial build that takes seconds.
//!
//! Each MSVC library refuses clang below some version (`yvals_core.h`: 14.52 wants 22, and HIP SDK
//! 6.4 has 20). Rather than keep a table, each pair is tried. MSVC itself, which upstream uses,
//! comes last.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::{Expression, cmd};
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::{error, files, process, ui};
use shimforge_model::config;
use shimforge_model::config::Config;

use crate::preflight;
use crate::preflight::{Msvc, Toolchain};

/// The trial project. It needs the same versions of CMake and Python as upstream's LLVM.
const PROJECT: &str = "\
cmake_minimum_required(VERSION 3.20)
project(trial C CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Python3 3.8 REQUIRED COMPONENTS Interpreter)
add_library(thrower STATIC thrower.cpp)
add_executable(trial main.c)
target_link_libraries(trial thrower)
";
/// Like the HiGHS solver that upstream builds, this uses exceptions without setting the flag for
/// them.
const THROWER: &str = "\
#include <stdexcept>
extern \"C\" int thrower(void) {
    try { throw std::runtime_error(\"trial\"); } catch (const std::exception &) { return 0; }
}
";
const MAIN: &str = "int thrower(void);\nint main(void) { return thrower(); }\n";

#[derive(Clone, Debug)]
pub(super) struct Compiler {
    /// As the manifest records it.
    pub title: String,
    /// The C and C++ compilers. `None` means MSVC, which the build finds by itself.
    clang: Option<(PathBuf, PathBuf)>,
    msvc: Option<Msvc>,
}

impl Compiler {
    /// Upstream's own choice on Windows.
    pub(super) fn msvc(msvc: &Msvc) -> Self {
        Self { title: format!("MSVC {}", msvc.version), clang: None, msvc: Some(msvc.clone()) }
    }

    pub(crate) fn is_clang_cl(&self) -> bool {
        self.clang.is_some() && self.msvc.is_some()
    }

    /// Cargo's folder inside the checkout. CMake cannot change compilers within one.
    pub(super) fn target_dir(&self, checkout: &Path) -> PathBuf {
        let target = checkout.join("target");
        match &self.msvc {
            Some(_) => target.join(&Sha256::of(&self.title).short()[..6]),
            None => target,
        }
    }

    /// Deletes this compiler's output, and marks the checkout as one that clang-cl cannot build.
    pub(crate) fn give_up(&self, checkout: &Path) -> Result<()> {
        files::write(&clang_cl_failed(checkout), &self.title)?;
        files::remove(&self.target_dir(checkout))
    }

    /// The user's flags for C++, and ours. The `cmake` crate passes these in place of CMake's
    /// defaults, and so loses `/EHsc`, without which clang-cl refuses HiGHS. LLVM turns it off
    /// again for itself.
    fn cxx_flags(&self) -> OsString {
        let mut flags = std::env::var_os("CXXFLAGS").unwrap_or_default();
        flags.push(if self.is_clang_cl() { " /EHsc" } else { "" });
        flags
    }

    /// A command that compiles with this compiler, and finds the programs that upstream runs.
    pub(super) fn apply(&self, config: &Config, command: Expression) -> Result<Expression> {
        let path = self.msvc.as_ref().and_then(|msvc| msvc.variable("PATH"));
        let path = path.or_else(|| std::env::var_os("PATH"));
        let mut command = command
            .env("PATH", preflight::path_with(config, path, &["cmake", "ninja", "python", "git"])?)
            .env("CMAKE", preflight::program(config, "cmake").context("CMake")?)
            .env("CXXFLAGS", self.cxx_flags())
            // With this, as in a developer prompt, LLVM builds its DIA support, which needs the
            // ATL that Visual Studio leaves out by default (llvm/cmake/modules/FindDIASDK.cmake).
            .env_remove("VSINSTALLDIR");
        command = match &self.clang {
            Some((c, cxx)) => command.env("CC", c).env("CXX", cxx),
            None => command.env_remove("CC").env_remove("CXX"),
        };
        Ok(self.msvc.iter().fold(command, |command, msvc| msvc.prepare(command)))
    }

    /// Builds a tiny project as upstream's build scripts build theirs.
    fn try_out(&self, config: &Config, checkout: &Path) -> Result<()> {
        let dir = checkout.join("target").join("trial");
        files::remove(&dir)?;
        for (name, text) in
            [("CMakeLists.txt", PROJECT), ("thrower.cpp", THROWER), ("main.c", MAIN)]
        {
            files::write(&dir.join(name), text)?;
        }
        let cmake = preflight::program(config, "cmake").context("CMake")?;
        let mut args: Vec<OsString> =
            ["-S.", "-Bbuild", "-GNinja", "-DCMAKE_BUILD_TYPE=Release"].map(Into::into).into();
        args.push("-DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded".into());
        args.push(OsString::from_iter(["-DCMAKE_CXX_FLAGS=".into(), self.cxx_flags()]));
        if self.clang.is_none() {
            // CMake would take any clang or gcc on PATH first.
            args.extend(["-DCMAKE_C_COMPILER=cl", "-DCMAKE_CXX_COMPILER=cl"].map(Into::into));
        }
        for command in [cmd(&cmake, args), cmd!(&cmake, "--build", "build")] {
            process::output("CMake", &self.apply(config, command.dir(&dir))?)?;
        }
        files::remove(&dir)
    }
}

fn clang_cl_failed(checkout: &Path) -> PathBuf {
    checkout.join("target").join("clang-cl-failed")
}

/// The compilers to try, in order of preference.
fn candidates(config: &Config, toolchain: &Toolchain) -> Result<Vec<Compiler>> {
    let Some(msvc) = &toolchain.msvc else {
        let clang = Some((toolchain.llvm.clang.clone(), toolchain.llvm.tool("clang++")?));
        return Ok(vec![Compiler {
            title: toolchain.llvm.clang_version.clone(),
            clang,
            msvc: None,
        }]);
    };
    let mut found = Vec::new();
    if config.zluda.compiler == config::Compiler::Clang {
        let toolsets = msvc.choices();
        for (clang_cl, version) in toolchain.llvm.clang_cl_choices() {
            found.extend(toolsets.iter().map(|msvc| Compiler {
                title: format!("{version} with MSVC {}", msvc.version),
                clang: Some((clang_cl.clone(), clang_cl.clone())),
                msvc: Some(msvc.clone()),
            }));
        }
    }
    found.push(Compiler::msvc(msvc));
    Ok(found)
}

/// The first compiler that passes the trial.
pub(super) fn choose(config: &Config, toolchain: &Toolchain, checkout: &Path) -> Result<Compiler> {
    let mut failures = String::new();
    let mut candidates = candidates(config, toolchain)?;
    candidates.retain(|it| !it.is_clang_cl() || !clang_cl_failed(checkout).exists());
    for compiler in candidates {
        let _progress = ui::Progress::spinner(&format!("trying {}", compiler.title));
        match compiler.try_out(config, checkout) {
            Ok(()) => {
                if compiler.clang.is_none() && config.zluda.compiler == config::Compiler::Clang {
                    ui::note("no clang-cl here can build ZLUDA, so MSVC does, as it does upstream");
                }
                return Ok(compiler);
            }
            Err(why) if error::is_disk_full(&why) => return Err(why),
            Err(why) => {
                let why = error::one_line(&why);
                let first = why.lines().nth(1).unwrap_or(&why).trim_start_matches(['|', ' ']);
                ui::status("Skipping", format_args!("{}: {first}", compiler.title));
                failures += &format!("\n{}: {why}", compiler.title);
            }
        }
    }
    let libraries = match cfg!(windows) {
        true => "repair the C++ build tools in the Visual Studio Installer",
        false => "install the C++ library's development files, such as g++",
    };
    Err(failure(
        format!(
            "ZLUDA needs C++ with exceptions, CMake 3.20, Ninja and Python, and a trial build \
             failed{failures}"
        ),
        format_args!(
            "mend the tool that the error names, or {libraries}; --zluda release needs none of them"
        ),
    ))
}
