//! What each program of the stand-in PC does. The compilers, CMake, Ninja and git are this host's
//! real ones. winget and rustup behave as their own sources and manifests say.

use std::path::Path;
use std::process::Command;

use shimforge_base::files;

use super::pc::{Call, Machine};
use super::visual_studio;
use crate::preflight::script;
use crate::support::fixtures::{LLVM, TRIVIAL_KERNEL};

/// An exit status, and what was printed.
type Reply = (u32, Vec<u8>);

/// What the stand-in cargo says in place of compiling the shims, which needs Microsoft's library.
pub(super) const PAST_PREFLIGHT: &str = "error: the stand-in cargo compiles no shims";

const NO_NEWER_VERSION: u32 = 0x8A15_002B;
const STORE_UNREACHABLE: u32 = 0x8A15_005E;
const NO_PACKAGE: u32 = 0x8A15_0014;

fn says(text: impl Into<String>) -> Reply {
    (0, text.into().into())
}

fn version_beside(program: &Path) -> String {
    std::fs::read_to_string(program.with_file_name("version")).unwrap()
}

pub(super) fn run(machine: &Machine, call: &Call) -> Reply {
    let version = version_beside(&call.program);
    match call.name() {
        "winget" => winget(machine, call),
        "rustup" => rustup(machine, call),
        "rustc" if call.has("--print=sysroot") => says(r"C:\rustup\stable"),
        "rustc" if call.has("-vV") => says("host: x86_64-pc-windows-msvc"),
        "rustc" => says(format!("rustc {version} (stand-in)")),
        "cargo" if call.has("xtask") => zluda_build(machine, call),
        "cargo" if call.has("metadata") => on_host(call, env!("CARGO"), &call.args),
        "cargo" => (101, PAST_PREFLIGHT.into()),
        "python" | "python3" if version == "store" => (9009, b"Python was not found".into()),
        "python" => says("Python 3.12.10"),
        "vswhere" => says(format!(
            "installationName: VS\ninstallationPath: C:\\{}\ninstallationVersion: 18.0\n",
            visual_studio::ROOT.replace('/', "\\")
        )),
        "cmake" => cmake(machine, call, &call.args),
        "git" if call.has("lfs") && !call.finds("git-lfs") => {
            (1, b"'lfs' is not a git command".into())
        }
        "git" => on_host(call, "git", &call.args),
        // LLVM's own installer leaves out AMDGPU.
        "clang" if call.has("--print-targets") && version.contains("official") => says("x86-64"),
        "clang" | "clang-cl" if call.has("--version") => says(format!("clang version {version}")),
        // Each build here stops at cargo, so nothing would read our kernels.
        "clang" if call.args.iter().any(|arg| is_our_kernels(arg)) => {
            let trivial = machine.sandbox.write("trivial.hip", TRIVIAL_KERNEL);
            let swap = |arg: &String| match is_our_kernels(arg) {
                true => trivial.display().to_string(),
                false => arg.clone(),
            };
            on_host(call, &LLVM.clang, &Vec::from_iter(call.args.iter().map(swap)))
        }
        name => on_host(call, LLVM.tool(name).unwrap(), &call.args),
    }
}

fn is_our_kernels(argument: &str) -> bool {
    argument.starts_with("shims/") && argument.ends_with(".hip")
}

fn on_host(call: &Call, program: impl AsRef<std::ffi::OsStr>, args: &[String]) -> Reply {
    reply(host_command(call, program).args(args))
}

fn host_command(call: &Call, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let is_passed = |name: &str| ["INCLUDE", "LIB"].contains(&name) || name.starts_with("GIT_");
    command.current_dir(&call.dir).envs(call.env.iter().filter(|(name, _)| is_passed(name)));
    command.env("CARGO_NET_OFFLINE", "true");
    command
}

fn reply(command: &mut Command) -> Reply {
    let output = command.output().unwrap();
    match output.status.success() {
        true => (0, output.stdout),
        false => (1, [output.stdout, output.stderr].concat()),
    }
}

fn cmake(machine: &Machine, call: &Call, args: &[String]) -> Reply {
    if !call.finds("ninja") {
        return (1, b"CMake Error: CMake was unable to find a build program".into());
    }
    let llvm = dunce::canonicalize(&LLVM.clang).unwrap();
    let path = format!("{}:{}", llvm.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = host_command(call, "cmake");
    command.env("PATH", path).args(args.iter().filter(|arg| !arg.ends_with("_COMPILER=cl")));
    if args[0] != "--build" {
        // MSVC only warns of exceptions that are not turned on, and its library accepts it.
        let flags = match call.env.get("CXX").map(|it| version_beside(it.as_ref())) {
            Some(version) => format!("-w -U__clang_major__ -D__clang_major__={}", &version[..2]),
            None => "/EHsc -D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH".to_owned(),
        };
        let body = format!("exec {:?} {flags} \"$@\"", LLVM.tool("clang-cl").unwrap());
        let name = format!("host/{}/clang-cl", machine.calls.lock().unwrap().len());
        let compiler = script(&machine.sandbox, &name, &body);
        command.env("CC", &compiler).env("CXX", &compiler).arg("-DCMAKE_SYSTEM_NAME=Windows");
        // CMake takes this from the Windows SDK, if that is on PATH.
        command.args(
            call.finds("mt")
                .then(|| format!("-DCMAKE_MT={}", LLVM.tool("llvm-mt").unwrap().display())),
        );
    }
    reply(&mut command)
}

/// Upstream's `cargo xtask --release`, as far as its C++ goes.
fn zluda_build(machine: &Machine, call: &Call) -> Reply {
    let minor: u32 =
        version_beside(call.env["RUSTC"].as_ref()).split('.').nth(1).unwrap().parse().unwrap();
    let target = Path::new(&call.env["CARGO_TARGET_DIR"]);
    let refusal = match minor {
        ..96 => "error: rustc is not supported by the following packages",
        99.. => "thread 'main' panicked at llvm_zluda/build.rs: Unknown build profile: build",
        _ if call.dir.to_str().unwrap().contains(' ') => {
            "fatal error: 'llvm/IR/Module.h' file not found"
        }
        _ if call.env.contains_key("VSINSTALLDIR") => "fatal error: 'atlbase.h' file not found",
        _ if call.env.contains_key("STAND_IN_CLANG_FAULT") && call.env.contains_key("CXX") => {
            "lib.cpp:1:1: error: only MSVC compiles this"
        }
        _ => "",
    };
    if !refusal.is_empty() {
        return (101, refusal.into());
    }
    // The `cmake` crate passes the flags itself, which replaces CMake's defaults.
    let (out, flags) = (target.join("highs").display().to_string(), &call.env["CXXFLAGS"]);
    let configure = ["-Sext/HiGHS", "-B", &out, "-GNinja", &format!("-DCMAKE_CXX_FLAGS={flags}")];
    let configure = [&configure[..], &["-DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded"]].concat();
    for args in [&configure[..], &["--build", &out]] {
        let (status, output) =
            cmake(machine, call, &Vec::from_iter(args.iter().map(|&it| it.into())));
        if status != 0 {
            return (status, output);
        }
    }
    for name in [
        "nvcuda.dll",
        "nvml.dll",
        "zluda.exe",
        "cudnn.dll",
        "cudnn64_9.dll",
        "cublas64_12.dll",
        "xtask.exe",
    ] {
        files::write(&target.join("release").join(name), name).unwrap();
    }
    says("Finished")
}

fn rustup(machine: &Machine, call: &Call) -> Reply {
    match &Vec::from_iter(call.args.iter().map(String::as_str))[..] {
        ["toolchain", "install", name, ..] => {
            let release = format!("{}.0", name.split('-').next().unwrap());
            machine.put(&machine.c("rustup").join(name), "cargo rustc", &release);
            says("installed")
        }
        ["toolchain", "list"] => {
            let names = files::children(&machine.c("rustup")).into_iter();
            says(names.map(|(name, _)| name + "\n").collect::<String>())
        }
        ["which", "--toolchain", name, "cargo"] => says(format!(r"C:\rustup\{name}\cargo.exe")),
        _ => (1, b"error: unexpected arguments".into()),
    }
}

fn winget(machine: &Machine, call: &Call) -> Reply {
    let after = |flag| call.args.iter().skip_while(|arg| *arg != flag).nth(1).map(String::as_str);
    if after("--source") != Some("winget") {
        return (STORE_UNREACHABLE, b"Failed when searching source: msstore".into());
    }
    let (folder, names) = match after("--id").unwrap() {
        "Microsoft.VisualStudio.2022.BuildTools" => {
            let is_there = machine.c(visual_studio::ROOT).exists();
            if is_there && !call.has("--force") {
                return (NO_NEWER_VERSION, Vec::new());
            } else if !is_there {
                visual_studio::add_toolset(machine, "14.44.35207", 19);
            }
            visual_studio::add_windows_sdk(machine);
            return says("Successfully installed");
        }
        "Kitware.CMake" => (r"%ProgramFiles%\CMake\bin", "cmake"),
        "Git.Git" => (r"%ProgramFiles%\Git\cmd", "git git-lfs"),
        "Ninja-build.Ninja" => (r"%ProgramFiles%\WinGet\Links", "ninja"),
        "Python.Python.3.12" => (r"%ProgramFiles%\Python312", "python"),
        _ => return (NO_PACKAGE, b"No package found".into()),
    };
    let place = machine.c(&folder.replace("%ProgramFiles%", "Program Files").replace('\\', "/"));
    let was_there = place.exists();
    machine.put(&place, names, "");
    machine.add_to_path(folder);
    (if was_there { NO_NEWER_VERSION } else { 0 }, Vec::new())
}
