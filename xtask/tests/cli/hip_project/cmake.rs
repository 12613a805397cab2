//! Real CMake, Ninja and clang.

use std::path::{Path, PathBuf};

use shimforge_interpreter::{Buffers, CodeObject, Launch, Program};

use crate::support::fixtures::LLVM;
use crate::support::{Outcome, Sandbox, run_in};

/// Needs no compiler, and writes down what it was given.
const REPORTER: &str = r#"cmake_minimum_required(VERSION 3.21)
project(reporter LANGUAGES NONE)
get_cmake_property(names CACHE_VARIABLES)
foreach(name IN LISTS names)
  string(APPEND seen "${name}=${${name}}\n")
endforeach()
foreach(name ROCM_PATH HIP_PATH HIP_PLATFORM HIP_DEVICE_LIB_PATH HIP_CLANG_ROOT CMAKE_PREFIX_PATH)
  string(APPEND seen "env ${name}=$ENV{${name}}\n")
endforeach()
file(WRITE "${CMAKE_BINARY_DIR}/seen.txt" "\n${seen}")
"#;

fn build_dir(outcome: &Outcome) -> PathBuf {
    outcome.json()["build_dir"].as_str().unwrap().into()
}

fn seen(outcome: &Outcome, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(build_dir(outcome).join("seen.txt")).unwrap();
    Some(text.split_once(&format!("\n{name}="))?.1.lines().next()?.to_owned())
}

fn reporter() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("project/CMakeLists.txt", REPORTER);
    sandbox
}

fn slashed(path: &Path) -> Option<String> {
    Some(path.display().to_string().replace('\\', "/"))
}

#[test]
fn the_example_compiles_a_saxpy_that_is_correct_on_each_gpu() {
    let (sandbox, example) =
        (Sandbox::new(), shimforge_testkit::checkout().join("docs/examples/saxpy"));
    let flags = ["--sdk", "none", "--gfx", "1030,1201", "--out", "my out", "--install", "--json"];
    let args = [&["cmake", example.to_str().unwrap()], &flags[..]].concat();
    let report = sandbox.run(&args).succeeds().json();
    let installed = Path::new(report["install_dir"].as_str().unwrap()).join("share");
    assert_eq!(shimforge_base::files::children(&installed).len(), 2);
    for gfx in ["gfx1030", "gfx1201"] {
        let file = format!("saxpy-{gfx}.hsaco");
        let object = CodeObject::parse(&std::fs::read(installed.join(&file)).unwrap()).unwrap();
        assert_eq!(object.target().name(), gfx);
        let listing = run_in(&installed, &LLVM.objdump, &["-d", &file]).stdout;
        let floats = |scale: f32| (0..100).flat_map(|i| (scale * i as f32).to_le_bytes()).collect();
        let (x, y, expected): (Vec<u8>, Vec<u8>, Vec<u8>) = (floats(1.0), floats(5.0), floats(7.0));
        let mut memory = Buffers::default();
        let (x, y) = (memory.add(x), memory.add(y));
        let scalars = [100_u32.to_le_bytes(), 2_f32.to_le_bytes()].concat();
        let arguments = [&scalars[..], &x.to_le_bytes(), &y.to_le_bytes()].concat();
        let launch = Launch::new([2, 1, 1], [64, 1, 1], &arguments);
        Program::new(object, listing).launch("saxpy", &launch, &mut memory).unwrap();
        assert_eq!(memory.get(y), expected, "{gfx}");
    }
}

#[test]
fn arguments_reach_cmake_mended_and_do_not_linger() {
    let sandbox = reporter();
    let run = |args: &[&str]| {
        sandbox.run(&[&["cmake", "project", "--sdk", "none", "--json", "--"], args].concat())
    };
    let first = run(&[
        "-GNinja",
        r"-DDEPENDENCIES=C:\Program Files (x86)\oneDNN;D:\mkl",
        "-D",
        r"PATTERN:STRING=a\.b c",
        "-DCMAKE_INSTALL_PREFIX=dist",
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DGPU_TARGETS=gfx1100,gfx1151",
    ])
    .succeeds();
    assert_eq!(seen(&first, "DEPENDENCIES").unwrap(), "C:/Program Files (x86)/oneDNN;D:/mkl");
    assert_eq!(seen(&first, "PATTERN").unwrap(), r"a\.b c");
    assert_eq!(seen(&first, "CMAKE_INSTALL_PREFIX"), slashed(&sandbox.path("dist")));
    assert_eq!(seen(&first, "CMAKE_BUILD_TYPE").unwrap(), "Debug");
    assert_eq!(seen(&first, "CMAKE_HIP_ARCHITECTURES").unwrap(), "gfx1100;gfx1151");

    let second = run(&[]).succeeds();
    assert_eq!(build_dir(&second), build_dir(&first));
    assert_eq!(seen(&second, "PATTERN"), None);
    assert_eq!(seen(&second, "CMAKE_BUILD_TYPE").unwrap(), "Release");
    assert_ne!(build_dir(&run(&["-DCMAKE_CXX_COMPILER=c++"]).succeeds()), build_dir(&first));

    run(&["-G", "Visual Studio 17 2022"]).exits(2).says("Ninja");
    run(&["-B", "elsewhere"]).exits(2).says("--out");
    run(&["-DWITH_HIP"]).exits(2).says("has no value");
}

#[test]
fn a_failure_quotes_the_first_error_and_names_the_log() {
    let sandbox = Sandbox::new();
    let run = || sandbox.run(&["cmake", "project", "--sdk", "none"]).never_says("panicked");
    run().exits(2).says("no CMakeLists.txt");
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\n";
    sandbox.write("project/CMakeLists.txt", format!("{project}find_package(Absent REQUIRED)"));
    run().exits(1).says("CMake Error").says("Absent").says("build.log");
    sandbox.write("project/CMakeLists.txt", format!("{project}add_library(a a.c)"));
    sandbox.write("project/a.c", "frob x;");
    run().exits(1).says("unknown type name 'frob'");
    sandbox.write("project/a.c", "int x;");
    assert_eq!(run().succeeds().never_says("kept").stdout, "");

    // Other arguments clear CMake's cache, which the user may have edited.
    let named = |name: &str| {
        let found = shimforge_base::files::list(&sandbox.path("out")).unwrap().into_iter();
        found.map(|(_, path)| path).find(|path| path.ends_with(name)).unwrap()
    };
    let edited = std::fs::read_to_string(named("CMakeCache.txt")).unwrap() + "MINE:STRING=1\n";
    std::fs::write(named("CMakeCache.txt"), &edited).unwrap();
    sandbox.run(&["cmake", "project", "--sdk", "none", "--", "-DOTHER=1"]).succeeds();
    assert_eq!(std::fs::read_to_string(named("CMakeCache.kept-1.txt")).unwrap(), edited);
}

#[cfg(unix)]
mod with_stand_ins {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::support::fixtures::{HIP_6_4, write_tree};

    /// An SDK in the wheels' layout, whose clang is ours under another version.
    fn write_sdk(sandbox: &Sandbox, version: u32) {
        sandbox.write("my sdk/bin/amdhip64_7.dll", "");
        sandbox.write("my sdk/lib/llvm/amdgcn/bitcode/ocml.bc", "");
        for name in ["clang", "clang++", "llvm-rc"] {
            let real = LLVM.tool(name).unwrap();
            let answer = format!("[ \"$1\" = --version ] && echo clang {version}.0 && exit");
            let script = format!("#!/bin/sh\n{answer}\nexec '{}' \"$@\"\n", real.display());
            let path = sandbox.write(&format!("my sdk/lib/llvm/bin/{name}"), script);
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    #[test]
    fn the_sdk_is_named_in_full_and_a_new_compiler_gets_a_new_folder() {
        let sandbox = reporter();
        let args = ["cmake", "project", "--sdk", "my sdk", "--gfx", "1100 1200", "--json"];
        let run = || {
            let mut tool = sandbox.tool(&args);
            Outcome::of(tool.args(["--", "-DCMAKE_PREFIX_PATH=/x"]).env_remove("CMAKE_PREFIX_PATH"))
        };
        write_sdk(&sandbox, 22);
        let first = run().succeeds();
        for (name, inside) in [
            ("CMAKE_C_COMPILER", "lib/llvm/bin/clang"),
            ("CMAKE_CXX_COMPILER", "lib/llvm/bin/clang++"),
            ("CMAKE_HIP_COMPILER", "lib/llvm/bin/clang++"),
            ("CMAKE_RC_COMPILER", "lib/llvm/bin/llvm-rc"),
            ("env HIP_DEVICE_LIB_PATH", "lib/llvm/amdgcn/bitcode"),
            ("env HIP_CLANG_ROOT", "lib/llvm"),
            ("env ROCM_PATH", ""),
            ("env HIP_PATH", ""),
            ("env CMAKE_PREFIX_PATH", ""),
        ] {
            assert_eq!(seen(&first, name), slashed(&sandbox.path(format!("my sdk/{inside}"))));
        }
        assert_eq!(seen(&first, "env HIP_PLATFORM").unwrap(), "amd");
        assert_eq!(seen(&first, "CMAKE_HIP_ARCHITECTURES").unwrap(), "gfx1100;gfx1200");
        assert_eq!(build_dir(&run().succeeds().never_says("new build folder")), build_dir(&first));
        write_sdk(&sandbox, 23);
        assert_ne!(build_dir(&run().succeeds().says("new build folder")), build_dir(&first));
    }

    #[test]
    fn a_windows_sdk_lends_its_files_to_this_hosts_clang() {
        let sandbox = reporter();
        write_tree(&sandbox, "sdk", &HIP_6_4);
        let outcome = sandbox.run(&["cmake", "project", "--sdk", "sdk", "--json"]).succeeds();
        let bitcode = seen(&outcome, "env HIP_DEVICE_LIB_PATH");
        assert_eq!(bitcode, slashed(&sandbox.path("sdk/amdgcn/bitcode")));
        outcome.says("no clang that runs here");
    }

    #[test]
    fn cmake_and_ninja_are_found_inside_visual_studio() {
        let sandbox = reporter();
        write_sdk(&sandbox, 22);
        let run = || {
            let mut tool = sandbox.tool(&["cmake", "project", "--sdk", "my sdk", "--json"]);
            Outcome::of(
                tool.env("PATH", sandbox.path("none")).env("VSINSTALLDIR", sandbox.path("vs")),
            )
        };
        run().exits(1).says("CMake").says("Ninja").says("--install-tools");
        let bundled = sandbox.path("vs/Common7/IDE/CommonExtensions/Microsoft/CMake");
        for (name, folder) in [("ninja", "Ninja"), ("cmake", "CMake/bin")] {
            std::fs::create_dir_all(bundled.join(folder)).unwrap();
            symlink(which::which(name).unwrap(), bundled.join(folder).join(name)).unwrap();
        }
        let ninja = seen(&run().succeeds(), "CMAKE_MAKE_PROGRAM");
        assert_eq!(ninja, slashed(&bundled.join("Ninja/ninja")));
    }
}
