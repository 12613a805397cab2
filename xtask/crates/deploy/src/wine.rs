//! A private Wine prefix, in which Windows programs run on other hosts.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use duct::cmd;
use shimforge_base::error::Advise;
use shimforge_base::files::Lock;
use shimforge_base::{files, paths, process, ui};
use shimforge_build::preflight;
use shimforge_build::preflight::Llvm;
use shimforge_build::shims::forwarder;
use shimforge_model::config::Config;

/// Rust's standard library imports this function, and Wine 8 has no DLL for it.
const PROCESS_PRNG: &str = "\
__declspec(dllimport) unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long count) {
    return SystemFunction036(bytes, (unsigned long)count);
}
";

#[derive(Clone, Debug)]
pub struct Wine {
    pub program: PathBuf,
    pub prefix: PathBuf,
}

impl Wine {
    /// Creates the prefix if need be, and starts its server.
    pub fn prepare(config: &Config) -> Result<Self> {
        let program = preflight::program(config, "wine")
            .context("Wine")
            .hint("add --install-tools, or install Wine")?;
        let home = paths::home()?;
        let wine = Self { program, prefix: home.join("wine") };
        let _lock = Lock::acquire(&home.join("wine.lock"), "the Wine prefix")?;
        let ready = wine.prefix.join("shimforge-ready");
        if ready.exists() {
            wine.start()?;
        } else {
            wine.create(config)?;
            files::write_atomic(&ready, "")?;
        }
        Ok(wine)
    }

    /// The variables that select the prefix, and keep Wine silent and free of dialogs.
    pub fn env(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("WINEPREFIX", self.prefix.clone().into()),
            ("WINEDEBUG", std::env::var_os("WINEDEBUG").unwrap_or("-all".into())),
            ("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=".into()),
            ("DISPLAY", "".into()),
            ("WAYLAND_DISPLAY", "".into()),
            // Wine takes the encoding of file names from the locale.
            ("LC_ALL", "C.UTF-8".into()),
            ("GLIBC_TUNABLES", without_brk_heap()),
        ]
    }

    /// A command that runs a Windows program.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(program).envs(self.env());
        command
    }

    /// An absolute path of this host, as Windows programs name it.
    pub fn path(host: &Path) -> String {
        format!("Z:{}", host.display()).replace('/', "\\")
    }

    /// The reverse of [`Self::path`], for a program in this prefix.
    pub(crate) fn host_path(prefix: &Path, theirs: &str) -> PathBuf {
        let path = theirs.trim_start_matches(r"\\?\").replace('\\', "/");
        match path.split_at_checked(2) {
            Some(("Z:" | "z:", rest)) => rest.into(),
            Some((drive, rest)) if drive.ends_with(':') => {
                let root = prefix.join("dosdevices").join(drive.to_lowercase());
                root.join(rest.trim_start_matches('/'))
            }
            _ => path.into(),
        }
    }

    /// Starts Wine's server and services. The services inherit the output of the first program, and
    /// would hold a caller's pipe open, so a program with no output goes first. The server then
    /// stays up, which also makes each run 30 times as quick.
    fn start(&self) -> Result<()> {
        if let Ok(server) = which::which("wineserver") {
            // This fails if a server is already running, which is fine.
            let _ = silent(Command::new(server).arg("-p60").envs(self.env()));
        }
        self.run(&["cmd", "/c", "exit"])
    }

    fn run(&self, line: &[&str]) -> Result<()> {
        let status = silent(self.command(line[0]).args(&line[1..])).context("cannot start Wine")?;
        let check = || {
            ensure!(status.success(), "`wine {}` failed ({status})", line.join(" "));
            Ok(())
        };
        check().hint(format_args!("remove {} and try again", self.prefix.display()))
    }

    fn create(&self, config: &Config) -> Result<()> {
        ui::status("Creating", "a Wine prefix");
        files::remove(&self.prefix)?;
        files::create_dir(&self.prefix)?;
        self.start()?;
        self.run(&["winecfg", "-v", "win10"])?;
        let library = self.prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            let (llvm, scratch) = (Llvm::find(config, None)?, tempfile::tempdir()?);
            let dir = scratch.path();
            files::write(&dir.join("prng.c"), PROCESS_PRNG)?;
            let compile = cmd!(
                &llvm.clang,
                "--target=x86_64-pc-windows-msvc",
                "-O2",
                "-c",
                "prng.c",
                "-o",
                "prng.obj"
            );
            process::output("clang", &compile.dir(dir))?;
            let imports =
                forwarder::import_library(&llvm, dir, "advapi32.dll", &["SystemFunction036"])?;
            let link =
                cmd!(&llvm.lld_link, "/dll", "/noentry", "/out:prng.dll", "prng.obj", imports);
            process::output("lld-link", &link.dir(dir))?;
            files::copy(&dir.join("prng.dll"), &library)?;
        }
        Ok(())
    }
}

/// A `GLIBC_TUNABLES` value that keeps malloc off the `brk` heap. Debian's Wine has no preloader to
/// reserve the fixed address of Windows' shared page. About once in 7,000 starts the kernel puts
/// the `brk` heap there, and Wine exits with 1 and no message. A malloc that is asked for huge
/// pages uses only `mmap`, whether or not it gets them. Turning off address randomisation would do
/// too, but containers forbid that.
fn without_brk_heap() -> OsString {
    let mut tunables = std::env::var_os("GLIBC_TUNABLES").unwrap_or_default();
    tunables.push(if tunables.is_empty() { "" } else { ":" });
    tunables.push("glibc.malloc.hugetlb=2");
    tunables
}

fn silent(command: &mut Command) -> std::io::Result<std::process::ExitStatus> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
}
