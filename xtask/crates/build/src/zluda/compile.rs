//! Runs upstream ZLUDA's documented build, `cargo xtask --release`, after checking its
//! prerequisites.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use fs_err::File;
use shimforge_base::error::failure;
use shimforge_base::owned::seal;
use shimforge_base::{error, paths, process, ui};
use shimforge_model::layout::Platform;
use shimforge_model::request::ZludaRequest;
use shimforge_model::sdk::Sdk;

use super::checkout::Checkout;
use super::compiler::{self, Compiler};
use super::rocm_links;
use super::sccache::Server;
use crate::crates::Workspace;
use crate::preflight;
use crate::preflight::{Need, Rust, RustRange, Toolchain, cargo};

/// A checkout that has passed every check before the build.
pub(super) struct Ready {
    pub checkout: Checkout,
    pub workspace: Workspace,
    pub rust: Rust,
    compiler: Compiler,
    library_path: Option<OsString>,
}

/// The output of a build.
pub(super) struct Compiled {
    pub dir: PathBuf,
    pub compiler: String,
}

/// The Rust that a commit needs, if it is one of the config's.
pub(super) fn rust_range(request: &ZludaRequest, commit: &str) -> Option<RustRange> {
    let mut versions = request.tools.config.zluda.versions.values();
    let version = versions.rfind(|it| it.commit.as_ref().is_some_and(|it| it.0 == commit))?;
    Some(RustRange::new(version.rust.as_ref()?, version.rust_newest.as_deref()))
}

impl Ready {
    pub(super) fn check(
        request: &ZludaRequest,
        sdk: Option<&Sdk>,
        toolchain: &Toolchain,
        checkout: Checkout,
        commit: &str,
    ) -> Result<Self> {
        let within = |range| {
            preflight::ensure(request.tools, None, &[Need::RustForZluda(range)])?;
            Rust::within(range)
        };
        let known = rust_range(request, commit);
        let mut rust = known.map_or(Ok(toolchain.rust.clone()), within)?;
        let workspace = Workspace::read(&rust, &checkout.dir, &[Platform::HOST.triple()])?;
        // A patch, or another commit, may bring a crate that needs a newer Rust.
        if let Some(oldest) = workspace.oldest_rust().as_deref() {
            let range = known.map_or(RustRange::new(oldest, None), |known| known.at_least(oldest));
            if !range.holds(rust.release()) {
                rust = within(range)?;
            }
        }
        let libraries = rocm_links::needed(&workspace, known.is_some());
        let links = checkout.dir.join("target").join("rocm");
        let library_path = (request.target == Platform::Linux)
            .then(|| rocm_links::provide(&libraries, sdk, &toolchain.llvm, &links))
            .transpose()?;
        let compiler = compiler::choose(request.tools.config, toolchain, &checkout.dir)?;
        Ok(Self { checkout, workspace, rust, compiler, library_path })
    }

    /// Compiles ZLUDA, and retries with MSVC if clang-cl fails. If the source differs from its
    /// commit, `identity` replaces the commit hash as the key of ZLUDA's kernel cache.
    pub(super) fn compile(
        &self,
        request: &ZludaRequest,
        toolchain: &Toolchain,
        identity: Option<&str>,
    ) -> Result<Compiled> {
        let compiled = self.compile_with(request, &self.compiler, identity, "zluda.log");
        match (compiled, &toolchain.msvc) {
            (Err(why), Some(msvc)) if self.compiler.is_clang_cl() && may_be_the_compilers(&why) => {
                let (causes, hints) = error::describe(&why);
                ui::warn(format_args!("{}\n{}", causes.join(": "), hints.join("; ")));
                ui::note("clang-cl could not build ZLUDA, so MSVC does, as it does upstream");
                let compiled =
                    self.compile_with(request, &Compiler::msvc(msvc), identity, "zluda-msvc.log")?;
                // MSVC succeeded, so the fault was clang-cl's and not the source's.
                self.compiler.give_up(&self.checkout.dir).map(|()| compiled)
            }
            (compiled, _) => compiled,
        }
    }

    fn compile_with(
        &self,
        request: &ZludaRequest,
        compiler: &Compiler,
        identity: Option<&str>,
        log: &str,
    ) -> Result<Compiled> {
        let (checkout, target_dir) = (&self.checkout.dir, compiler.target_dir(&self.checkout.dir));
        let mut build = self.rust.cargo(&["xtask", "--release"]).dir(checkout);
        build = build.env("CARGO_TARGET_DIR", &target_dir).env_remove("CARGO_BUILD_TARGET");
        // Either would replace the flags in upstream's `.cargo/config.toml`.
        build = build.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        if let Some(path) = &self.library_path {
            build = build.env("LIBRARY_PATH", path);
        }
        // ZLUDA caches kernels under the commit that the vergen crate gives it. vergen takes this
        // variable in the commit's place, but looks again only when git's HEAD has been touched.
        build = match identity {
            Some(identity) => build.env("VERGEN_GIT_SHA", identity),
            None => build.env_remove("VERGEN_GIT_SHA"),
        };
        if let Some(head) = self.checkout.head_file(request)? {
            File::options().write(true).open(head)?.file().set_modified(SystemTime::now())?;
        }
        let sccache = Server::start(request, checkout)?;
        if let Some(server) = &sccache {
            build = server.wrap(build);
        }

        let log = request.logs.join(log);
        let _sealed = seal::Log::start(&log)?;
        ui::status(
            "Compiling",
            format_args!(
                "ZLUDA and its LLVM with Rust {} and {}, which can take an hour or more; the log \
                 is {}",
                self.rust.release(),
                compiler.title,
                paths::show(&log)
            ),
        );
        let build = compiler.apply(request.tools.config, build)?;
        let built = process::logged("ZLUDA's build", &build, &log);
        cargo::explain_offline(built, &self.rust, checkout, Platform::HOST.triple())?;
        if let Some(summary) = sccache.and_then(|server| server.summary()) {
            ui::status("sccache", summary);
        }
        Ok(Compiled { dir: target_dir.join("release"), compiler: compiler.title.clone() })
    }
}

/// Whether a C or C++ compile, or a link, is what failed.
fn may_be_the_compilers(why: &anyhow::Error) -> bool {
    let marks = [
        ": error:",
        "fatal error",
        "error LNK",
        "linking with",
        "FAILED: ",
        "CMake Error",
        "cc-rs",
    ];
    let text = error::one_line(why);
    !error::is_disk_full(why) && marks.iter().any(|mark| text.contains(mark))
}

/// Why upstream cannot be built in this folder, if it cannot.
pub(super) fn folder_fault(dir: &Path) -> Option<String> {
    /// LLVM's object files lie up to 185 characters further down, and MSVC stops at 260.
    const LONGEST: usize = 75;
    if !shimforge_base::ascii::is_plain(dir) {
        // `llvm_zluda/build.rs` splits the paths that llvm-config prints at each space.
        return Some("its path has a space, or a character outside ASCII".to_owned());
    }
    (cfg!(windows) && dir.as_os_str().len() > LONGEST)
        .then(|| format!("its path is longer than {LONGEST} characters"))
}

/// Checks that upstream can be built in `dir`. For sources other than the pinned ones this is only
/// a warning, since they may have fixed the problem.
pub(super) fn check_folder(dir: &Path, is_pinned: bool) -> Result<()> {
    let Some(fault) = folder_fault(dir) else { return Ok(()) };
    let message =
        format!("upstream's build fails, after compiling LLVM, in {}: {fault}", dir.display());
    if is_pinned {
        return Err(failure(message, "remove `checkouts` under [zluda], or name a plainer folder"));
    }
    ui::warn(message);
    Ok(())
}
