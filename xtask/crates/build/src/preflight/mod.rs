//! Finds every missing tool in one pass, and installs it with consent.

pub mod cargo;
mod install;
mod llvm;
mod rust;
mod search;
mod toolchain;
mod visual_studio;
mod windows_std;
mod winget;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result};
use serde::Serialize;
use shimforge_base::error::failure;
use shimforge_base::{error, parallel, process, ui};
use shimforge_model::config::Config;
use shimforge_model::layout::Platform;
use shimforge_model::request::ToolsRequest;
use shimforge_model::sdk::Sdk;

pub use self::llvm::Llvm;
pub use self::rust::{Rust, RustRange};
pub(crate) use self::search::path_with;
pub use self::search::program;
pub use self::toolchain::{Cross, Toolchain};
pub use self::visual_studio::Msvc;
pub(crate) use self::visual_studio::bundled_program;

/// Something that a command needs from the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Rust,
    /// A second toolchain, if the first is not in this range.
    RustForZluda(RustRange),
    Clang,
    Lld,
    /// `llvm-objdump` and its siblings.
    LlvmTools,
    Msvc,
    /// Rust's standard library for Windows, on another host.
    WindowsStd,
    /// A key of `[tools.programs]`.
    Program(&'static str),
}

impl Need {
    pub const LLVM: [Self; 3] = [Self::Clang, Self::Lld, Self::LlvmTools];
    pub const CMAKE: [Self; 2] = [Self::Program("cmake"), Self::Program("ninja")];

    /// The tools that are needed to compile the shims.
    pub fn to_build(target: Platform) -> Vec<Self> {
        let system: &[Self] = match target {
            Platform::Windows if cfg!(windows) => &[Self::Msvc],
            Platform::Windows => &[Self::Program("mingw"), Self::WindowsStd],
            Platform::Linux => &[],
        };
        [&[Self::Rust], &Self::LLVM[..], system].concat()
    }

    /// The tools that are needed to run the target's programs.
    pub fn to_run(target: Platform) -> Vec<Self> {
        let emulated = target == Platform::Windows && !cfg!(windows);
        emulated.then_some(Self::Program("wine")).into_iter().collect()
    }

    /// Its key in `[tools.programs]`.
    fn key(self) -> &'static str {
        match self {
            Self::Rust | Self::RustForZluda(_) => "rust",
            Self::Clang => "clang",
            Self::Lld => "lld",
            Self::LlvmTools => "llvm",
            Self::Msvc => "msvc",
            Self::WindowsStd => "windows-std",
            Self::Program(key) => key,
        }
    }

    fn title(self, config: &Config) -> String {
        if let Self::RustForZluda(range) = self {
            return format!("Rust {range}, for ZLUDA");
        }
        let llvm = config.tools.llvm;
        match self.key() {
            "rust" => format!("Rust {}", config.tools.rust),
            "clang" | "lld" => format!("{} {llvm}", self.key()),
            "llvm" => format!("LLVM {llvm} tools"),
            "msvc" => "Visual Studio's C++ build tools".to_owned(),
            "windows-std" => "Rust's Windows standard library".to_owned(),
            "mingw" => "MinGW".to_owned(),
            "cmake" => "CMake".to_owned(),
            "ninja" => "Ninja".to_owned(),
            "wine" => "Wine".to_owned(),
            "python" => "Python 3".to_owned(),
            other => other.to_owned(),
        }
    }

    fn find(self, config: &Config, sdk: Option<&Sdk>) -> Result<PathBuf> {
        let sibling =
            |name: &str| llvm::sibling(llvm::find_clang(config, sdk).ok().as_deref(), name, config);
        match self {
            Self::Rust => Ok(Rust::find(config)?.rustc),
            Self::RustForZluda(range) => Ok(Rust::within(range)?.rustc),
            Self::Clang => llvm::find_clang(config, sdk),
            Self::Lld => sibling("lld-link"),
            Self::LlvmTools => sibling("llvm-objdump"),
            Self::Msvc => Ok(Msvc::find()?.with_windows_sdk()?.toolset),
            Self::WindowsStd => windows_std::find(&Rust::locate()?),
            Self::Program(key) => program(config, key),
        }
    }
}

/// What was found for one need.
#[derive(Clone, Debug, Serialize)]
pub struct ToolStatus {
    #[serde(skip)]
    pub need: Need,
    pub tool: String,
    pub path: Option<PathBuf>,
    pub problem: Option<String>,
    /// The command that would install it.
    pub remedy: Option<String>,
}

/// Looks for each need, and changes nothing.
pub fn survey(config: &Config, sdk: Option<&Sdk>, needs: &[Need]) -> Vec<ToolStatus> {
    let mut unique: Vec<Need> = Vec::new();
    needs.iter().for_each(|need| unique.extend((!unique.contains(need)).then_some(need)));
    let look = |&need: &Need| {
        let found = need.find(config, sdk);
        Ok(ToolStatus {
            need,
            tool: need.title(config),
            remedy: found.is_err().then(|| install::remedy(need, config)).flatten(),
            problem: found.as_ref().err().map(error::one_line),
            path: found.ok(),
        })
    };
    parallel::try_map(&unique, look).expect("looking has no errors")
}

/// Checks that every needed tool is there, and installs the missing ones if the user agrees.
/// Otherwise it fails with the whole list.
pub fn ensure(tools: ToolsRequest, sdk: Option<&Sdk>, needs: &[Need]) -> Result<()> {
    let missing = |needs: &[Need]| -> Vec<ToolStatus> {
        let statuses = survey(tools.config, sdk, needs).into_iter();
        statuses.filter(|status| status.path.is_none()).collect()
    };
    let mut lacking = missing(needs);
    if lacking.is_empty() {
        return Ok(());
    }
    // If something must be installed anyway, also list the tools that other commands need, so that
    // a newcomer installs only once. On Windows each tool has its own installer, so the list stays
    // at what this command uses.
    if needs.contains(&Need::Clang) && !cfg!(windows) {
        lacking = missing(
            &[needs, &["cmake", "ninja", "git", "git-lfs", "python"].map(Need::Program)].concat(),
        );
    }
    let report = report(&lacking, needs);
    let consent = tools.may_install
        || !tools.cache.offline && ui::confirm(&format!("{report}\nInstall them now?"));
    if !consent {
        let advice = "add --install-tools to the same command, or install them as shown";
        return Err(failure(report, advice));
    }
    if tools.cache.offline {
        return Err(failure(report, "installing them needs the network, so leave out --offline"));
    }
    let installed = install::all(&lacking, tools);
    match (&missing(needs)[..], installed) {
        ([], Ok(())) => Ok(()),
        ([], Err(why)) => {
            ui::warn(error::one_line(&why));
            Ok(())
        }
        (left, Ok(())) => Err(failure(self::report(left, needs), "install them as shown")),
        (left, Err(why)) => Err(why.context(self::report(left, needs))),
    }
}

fn report(lacking: &[ToolStatus], needs: &[Need]) -> String {
    let row = |status: &ToolStatus| {
        let later =
            if needs.contains(&status.need) { "" } else { " (for ZLUDA, `cmake` and `test`)" };
        let problem = format!("{}{later}", status.problem.as_deref().unwrap_or_default());
        vec![status.tool.clone(), problem, status.remedy.clone().unwrap_or_default()]
    };
    format!("these tools are missing:\n{}", ui::table(&lacking.iter().map(row).collect::<Vec<_>>()))
}

/// The `llvm-objdump` that a build would use.
pub fn objdump(config: &Config, sdk: Option<&Sdk>) -> Result<PathBuf> {
    Need::LlvmTools.find(config, sdk)
}

/// What a program prints for a version flag. The answer is cached.
pub fn version(program: &Path, flag: &str) -> Result<String> {
    static ANSWERS: LazyLock<Mutex<HashMap<(PathBuf, String), String>>> =
        LazyLock::new(Mutex::default);
    let answers = || ANSWERS.lock().expect("nothing panics with this lock");
    let question = (program.to_owned(), flag.to_owned());
    if let Some(answer) = answers().get(&question) {
        return Ok(answer.clone());
    }
    let answer = process::ask(program, &[flag])
        .with_context(|| format!("{} does not run", program.display()))?;
    answers().insert(question, answer.clone());
    Ok(answer)
}

/// The numbers of the first dotted version in a text: `[22, 1, 0]` from `clang version 22.1.0git`.
pub fn version_numbers(text: &str) -> Vec<u32> {
    let dotted = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .find(|word| word.trim_matches('.').contains('.'));
    dotted.unwrap_or_default().split('.').map_while(|number| number.parse().ok()).collect()
}
