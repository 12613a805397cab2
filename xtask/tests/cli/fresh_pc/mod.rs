//! The tool's Windows build on a PC that has only Rust, under Wine.

mod pc;
mod programs;
mod visual_studio;

use std::process::Stdio;

use serde_json::Value;
use shimforge_base::files;

use self::pc::{Pc, RELAY};
use self::programs::PAST_PREFLIGHT;
use crate::support::fixtures::{self, HIP_6_4, ROCM_7_2, Tree, under, write_tree, zip};
use crate::support::stand_ins::PROGRAM;
use crate::support::{Outcome, Sandbox, program, upstream};

const BUILD_TOOLS: &str = "Microsoft.VisualStudio.2022.BuildTools";
const FOR_ZLUDA: [&str; 4] =
    ["Git.Git", "Kitware.CMake", "Ninja-build.Ninja", "Python.Python.3.12"];
const PINS: [&str; 6] = ["--config", "my.toml", "--mirror", "mirror", "--gfx", "gfx1201"];

fn llvm(folder: &str, version: &str) -> Tree {
    let names = ["clang", "clang-cl", "lld-link", "llvm-objdump"];
    let programs = names.map(|name| (format!("{name}.exe"), RELAY.clone()));
    under(folder, programs.into_iter().chain([("version".into(), version.into())]).collect())
}

/// A PC with this Rust, and a config that puts stand-ins in place of the pinned wheels and ZLUDA.
/// What the config says of that ZLUDA's Rust is the project's own.
fn fresh(rust: &str, zluda: &str) -> Pc {
    let pc = Pc::with_rust(rust);
    let mut core = ROCM_7_2.0.clone();
    core.retain(|(name, _)| !name.ends_with("clang.exe"));
    let wheel = zip(&under("_rocm_sdk_core", [core, llvm("lib/llvm/bin", "22.0.0")].concat()));
    pc.sandbox.write("mirror/rocm_sdk_core.whl", &wheel);
    let pin = fixtures::pin("https://example.invalid/rocm_sdk_core.whl", &wheel);
    let commit = upstream::create(&pc.sandbox, "1.96");
    let versions = ["v6-preview.69", "v7-preview.10"]
        .map(|name| format!("[zluda.versions.'{name}']\ncommit = '{commit}'\ndisk_bytes = 0\n"));
    let zluda = format!("[zluda]\nrepository = 'https://example.invalid/ZLUDA.git'\n{zluda}\n");
    pc.sandbox.write(
        "my.toml",
        format!("[sdk.'rocm-7.2']\nfiles = [{pin}]\n{zluda}{}", versions.concat()),
    );
    pc
}

/// Packs ZLUDA, and returns the record of its build.
#[track_caller]
fn packed(pc: &Pc, tool: &mut std::process::Command) -> (Outcome, Value) {
    files::remove(&pc.sandbox.path("z.zip")).unwrap();
    let outcome =
        Outcome::of(tool.args(PINS).args(["pack-zluda", "z.zip", "--install-tools"])).succeeds();
    let unpacked = Sandbox::new();
    shimforge_archive::unpack(&pc.sandbox.path("z.zip"), &unpacked.path("")).unwrap();
    let names = Vec::from_iter(files::children(&unpacked.path("zluda")).into_iter().map(|it| it.0));
    assert_eq!(names, ["nvcuda.dll", "nvml.dll", "zluda-build.json", "zluda.exe"]);
    (outcome, serde_json::from_slice(&unpacked.read("zluda/zluda-build.json")).unwrap())
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn the_first_command_installs_everything_and_passes_preflight_in_one_run() {
    let pc = fresh("1.95.0", "checkouts = 'co'");
    // winget knows of a Ninja whose link has gone.
    files::create_dir(&pc.c("Program Files/WinGet/Links")).unwrap();
    let listed = pc.run(&PINS).exits(1).says("Rust 1.96 to 1.98, for ZLUDA").says("found 1.95.0");
    listed.says("--source winget --id Kitware.CMake").says("Python 3").never_says("Unpacking");
    assert!(pc.installed().is_empty());

    let outcome = pc.run(&[&PINS[..], &["--install-tools"]].concat()).exits(1);
    outcome.says("Checking out ZLUDA").says("kernels for gfx1201").says(PAST_PREFLIGHT);
    assert_eq!(pc.installed(), [&[BUILD_TOOLS][..], &FOR_ZLUDA].concat());

    let (outcome, record) = packed(&pc, &mut pc.tool(&[]));
    outcome.says("with Rust 1.96.0").never_says("Installing").never_says("Skipping");
    assert_eq!(record["compiler"], "clang version 22.0.0 with MSVC 14.44.35207");
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn an_sdk_whose_clang_the_newest_msvc_refuses_gets_a_pair_that_works() {
    // This Rust is too new for the pin.
    let pc = fresh("1.100.0", "checkouts = 'co'");
    let mut sdk = HIP_6_4.clone();
    sdk.retain(|(name, _)| !name.ends_with("clang.exe"));
    write_tree(&pc.sandbox, "6.4", &[sdk, llvm("bin", "20.0.0")].concat());
    // The C++ tools are there without the Windows SDK.
    visual_studio::add_toolset(&pc, "14.52.37025", 22);
    let compiler = |cache| {
        let (outcome, record) = packed(&pc, &mut pc.tool(&["--sdk", "6.4", "--cache", cache]));
        let outcome = outcome.says("Skipping clang version 20.0.0 with MSVC 14.52").says("STL1000");
        (outcome.says("with Rust 1.96.0"), record["compiler"].as_str().unwrap().to_owned())
    };
    let (outcome, alone) = compiler("first");
    outcome.says("so MSVC does");
    assert_eq!(alone, "MSVC 14.52.37025");

    visual_studio::add_toolset(&pc, "14.44.35207", 19);
    visual_studio::add_toolset(&pc, "14.52.37025", 22);
    assert_eq!(compiler("second").1, "clang version 20.0.0 with MSVC 14.44.35207");
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn msvc_takes_over_where_clang_cl_fails_even_in_a_developer_prompt() {
    let pc = fresh("1.96.0", "checkouts = 'co'");
    let mut tool = pc.tool(&[]);
    tool.env("STAND_IN_CLANG_FAULT", "1");
    tool.env("VSINSTALLDIR", r"C:\Program Files\VS");
    let (outcome, record) = packed(&pc, &mut tool);
    outcome.says("only MSVC compiles this").says("clang-cl could not build ZLUDA");
    assert_eq!(record["compiler"], "MSVC 14.44.35207");
    assert_eq!(record["rustc"], "rustc 1.96.0 (stand-in)");
    // The next build of that checkout does not spend an hour on clang-cl first.
    let (outcome, _) = packed(&pc, &mut pc.tool(&["--cache", "other"]));
    outcome.says("so MSVC does").never_says("clang version");
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn the_tests_get_an_llvm_with_amdgpu_and_only_the_tools_that_they_use() {
    let pc = fresh("1.95.0", "");
    write_tree(&pc.sandbox, "wine/drive_c", &llvm("LLVM", "23.1.0 official"));
    pc.add_to_path(r"C:\LLVM");
    pc.run(&[&PINS[..], &["test"]].concat())
        .exits(1)
        .says("has no AMDGPU target")
        .never_says("git");
    let outcome = pc.run(&[&PINS[..], &["test", "--install-tools"]].concat()).exits(1);
    outcome.says("AMD's LLVM, from rocm_sdk_core.whl").says(PAST_PREFLIGHT);
    assert_eq!(pc.installed(), [&[BUILD_TOOLS][..], &FOR_ZLUDA[1..]].concat());
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn one_package_that_fails_does_not_stop_the_others() {
    let pc = fresh("1.96.0", "[tools.programs.cmake]\nwinget = 'No.Such'");
    let outcome = pc.run(&[&PINS[..], &["--install-tools"]].concat()).exits(1);
    outcome
        .says("could not install No.Such (status 0x8A150014)")
        .says("CMake")
        .never_says("Ninja ");
    assert_eq!(pc.installed().last().unwrap(), "Python.Python.3.12");
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn a_user_whose_name_is_not_ascii_gets_an_sdk_path_that_is() {
    let pc = Pc::with_rust("1.95.0");
    write_tree(&pc.sandbox, "wine/drive_c/田中/sdk", &HIP_6_4);
    let hip_path = || {
        let mut tool = pc.tool(&["env", "--sdk", r"C:\田中\sdk", "--json"]);
        let printed = Outcome::of(tool.env("SHIMFORGE_HOME", r"C:\田中\home")).succeeds();
        let text = printed.stdout.split('"').find(|it| it.starts_with("C:/")).unwrap().to_owned();
        assert!(
            printed.stdout.is_ascii() && text.starts_with("C:/ProgramData/shimforge-"),
            "{printed}"
        );
        pc.c(&text[3..])
    };
    let twin = hip_path();
    assert_eq!(hip_path(), twin);
    assert_eq!(files::children(&pc.c("ProgramData")).len(), 1);
    let kept =
        || files::list(&pc.c("ProgramData")).unwrap().iter().any(|it| it.0.ends_with(".dll"));
    assert!(kept());
    files::remove(&pc.c("田中/sdk")).unwrap();
    Outcome::of(pc.tool(&["clean"]).env("SHIMFORGE_HOME", r"C:\田中\home")).succeeds();
    assert!(!kept());
}

#[test]
#[ignore = "needs the tool's Windows build: cargo xtask test --wine"]
fn a_fresh_sdk_that_an_antivirus_holds_is_waited_for_and_never_unpacked_twice() {
    let sandbox = Sandbox::new();
    let wheel = zip(&under("_rocm_sdk_core", ROCM_7_2.0.clone()));
    sandbox.write("mirror/core.whl", &wheel);
    let pin = fixtures::pin("https://example.invalid/core.whl", &wheel);
    sandbox.write("my.toml", fixtures::sdk_config("wheels", &[pin]));
    let fetch = [&PINS[..], &["fetch", "--sdk", "test", "--zluda", "none", "--offline"]].concat();
    sandbox.run(&fetch).succeeds();
    // As a run leaves it that had unpacked everything, and could not rename it.
    let (_, done) = files::children(&sandbox.path("cache/unpacked")).remove(0);
    let partial = done.with_extension("partial");
    files::rename(&done, &partial).unwrap();
    files::rename(&done.with_extension("inventory"), &partial.with_added_extension("inventory"))
        .unwrap();

    let mut scanner = program(&sandbox.write("scanner.exe", &*PROGRAM));
    scanner.args(["scan", &shimforge_testkit::windows_path(&partial)]);
    let mut scanner = scanner.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(scanner.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let mut tool =
        sandbox.tool(&fetch).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(tool.stderr.take().unwrap()));
    assert!(lines.next().unwrap().unwrap().contains("such as an antivirus"));
    std::thread::sleep(std::time::Duration::from_secs(3));
    scanner.wait().unwrap();
    assert!(!lines.map_while(Result::ok).any(|line| line.contains("Unpacking")));
    assert!(tool.wait().unwrap().success() && done.is_dir());
}
