//! Compiles HIP for targets that the stacks lack.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Every RDNA target.
pub const RDNA: [&str; 21] = [
    "gfx1010", "gfx1011", "gfx1012", "gfx1013", "gfx1030", "gfx1031", "gfx1032", "gfx1033",
    "gfx1034", "gfx1035", "gfx1036", "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150",
    "gfx1151", "gfx1152", "gfx1153", "gfx1200", "gfx1201",
];

/// A program from the folder of the clang that a build would use.
pub fn program(name: &str) -> Command {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let on_path = ["clang-22", "clang"].into_iter().flat_map(|clang| {
        std::env::split_paths(&search).map(move |dir| dir.join(format!("{clang}{EXE_SUFFIX}")))
    });
    let mut candidates =
        std::env::var_os("SHIMFORGE_CLANG").map(PathBuf::from).into_iter().chain(on_path);
    let clang = candidates.find_map(|path| path.canonicalize().ok()).expect("clang is installed");
    Command::new(clang.with_file_name(format!("{name}{EXE_SUFFIX}")))
}

/// Its stdout and stderr. It must succeed.
pub fn output(command: &mut Command) -> [String; 2] {
    let output = command.output().expect("LLVM starts");
    let text = |bytes| String::from_utf8(bytes).expect("LLVM prints UTF-8");
    let texts = [output.stdout, output.stderr].map(text);
    assert!(output.status.success(), "{command:?}\n{}", texts[1]);
    texts
}

/// Writes a code object, and gives what clang printed.
pub fn compile(source: &Path, gfx: &str, flags: &[&str], object: &Path) -> String {
    let mut clang = program("clang");
    clang.args("-x hip --offload-device-only --no-gpu-bundle-output -nogpuinc".split(' '));
    clang.args("-nogpulib -O3 -std=c++17 -mcode-object-version=5".split(' '));
    clang.arg(format!("--offload-arch={gfx}")).args(flags);
    let [_, remarks] = output(clang.arg(source).arg("-o").arg(object));
    remarks
}
