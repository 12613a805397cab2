//! Stacks to run things on, with stand-ins for ZLUDA that behave as its source says. Real ZLUDA
//! needs a Radeon.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use shimforge_base::digest::Sha256;
use shimforge_base::{files, process};
use shimforge_build::preflight::Toolchain;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::{Entry, Manifest, Origin};

use super::fixtures::{LLVM, Tree};
use super::{Outcome, Sandbox, config, program, run_in};

pub(crate) static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    compile(include_str!("programs.c"), &[if cfg!(windows) { "-w" } else { "-municode" }])
});
pub(crate) static LIBRARY: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(include_str!("libraries.c"), &["-shared"]));

pub(crate) fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let (sandbox, toolchain) =
        (Sandbox::new(), Toolchain::find(&config(), Platform::Windows, None).unwrap());
    sandbox.write("a.c", source);
    let mut args = toolchain.clang_link_args();
    args.extend(["a.c", "-o", "a.exe"].iter().chain(flags).map(|&arg| arg.to_owned()));
    let clang = duct::cmd(&toolchain.llvm.clang, args).dir(sandbox.path(""));
    process::output("clang", &toolchain.prepare(clang)).unwrap();
    sandbox.read("a.exe")
}

/// A sandbox whose `out` is the Windows stack. Its files are hard links: use [`replace`].
pub(crate) fn with_stack() -> Sandbox {
    let sandbox = Sandbox::new();
    link_tree(shimforge_testkit::windows_stack(), &sandbox.path("out"));
    sandbox
}

/// What a stack takes from the `zluda` folder of upstream's release for ROCm 7.
pub(crate) fn zluda_files() -> Tree {
    let programs = "zluda.exe cuda_check.exe zluda_precompile.exe".split(' ');
    let libraries = "nvcuda nvapi64 nvml cusparse64_10";
    let libraries = libraries.split(' ').map(|stem| (format!("{stem}.dll"), LIBRARY.clone()));
    let programs = programs.map(|name| (name.to_owned(), PROGRAM.clone()));
    programs.chain(libraries).chain(FOR_32_BITS.clone()).collect()
}

/// A 32-bit driver, and a launcher that imports it and the system.
static FOR_32_BITS: LazyLock<Tree> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let run =
        |tool: &Path, line: &str| run_in(&sandbox.path(""), tool, &Vec::from_iter(line.split(' ')));
    sandbox.write("a.c", "int start(void) { return 0; }");
    sandbox.write("k.def", "LIBRARY kernel32.dll\nEXPORTS\nSleep\n");
    run(&LLVM.clang, "--target=i686-pc-windows-msvc -c a.c -o a.obj");
    run(&LLVM.lld_link, "/lib /machine:x86 /def:k.def /out:k.lib");
    run(&LLVM.lld_link, "/dll /noentry /export:cuInit=start /out:nvcuda.dll a.obj");
    let imports = "nvcuda.lib k.lib /include:__imp__cuInit /include:__imp__Sleep";
    run(&LLVM.lld_link, &format!("/entry:start /subsystem:console /out:zluda.exe a.obj {imports}"));
    ["zluda.exe", "nvcuda.dll"].map(|name| (format!("32/{name}"), sandbox.read(name))).into()
});

/// The same with ZLUDA, and an application at `my app/app.exe`.
pub(crate) fn with_zluda() -> Sandbox {
    let sandbox = with_stack();
    let mut manifest = Manifest::read(&sandbox.path("out/manifest.json")).unwrap();
    for (name, bytes) in &zluda_files() {
        sandbox.write(&format!("out/bin/{name}"), bytes);
        manifest.files.push(entry(name, bytes));
    }
    replace(&sandbox, "out/manifest.json", manifest.render().unwrap().0);
    sandbox.write("out/reference/bin/rocsparse.dll", &*LIBRARY);
    sandbox.write("my app/app.exe", &*PROGRAM);
    sandbox
}

/// A manifest's entry for a file in `bin`.
pub(crate) fn entry(name: &str, bytes: &[u8]) -> Entry {
    let (size, sha256, origin) = (bytes.len() as u64, Sha256::of(bytes), Origin::built("test"));
    Entry { path: format!("bin/{name}"), size, sha256, origin, link: None, added_by: None }
}

pub(crate) fn link_tree(from: &Path, to: &Path) {
    for (name, path) in
        files::list_except(from, |name| name == "logs" || name == ".shimforge").unwrap()
    {
        let twin = to.join(name);
        files::create_parent(&twin).unwrap();
        if std::fs::hard_link(&path, &twin).is_err() {
            files::copy(&path, &twin).unwrap();
        }
    }
}

/// Writes a file without touching its hard links.
pub(crate) fn replace(sandbox: &Sandbox, relative: &str, bytes: impl AsRef<[u8]>) {
    files::write_atomic(&sandbox.path(relative), bytes).unwrap();
}

/// One of the overlay's DLLs, with NVIDIA's name in its version resource in place of ours.
pub(crate) fn as_nvidias(mut dll: Vec<u8>) -> Vec<u8> {
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (ours, theirs) = (wide("shimforge"), wide("NVIDIA Co"));
    for at in Vec::from_iter(memchr::memmem::find_iter(&dll, &ours)) {
        dll[at..at + ours.len()].copy_from_slice(&theirs);
    }
    dll
}

/// Starts `app`, a copy of [`PROGRAM`], which keeps `dll` loaded until it is waited for.
pub(crate) fn hold(app: &Path, dll: &Path) -> Child {
    let mut holder = program(app);
    holder.args(["hold", &shimforge_testkit::windows_path(dll)]);
    let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut error = [0];
    holder.stdout.as_mut().unwrap().read_exact(&mut error).unwrap();
    assert_eq!(&error, b"0", "{} did not load", dll.display());
    holder
}

/// Puts a folder first on PATH, for a program of either system.
pub(crate) fn on_path<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let inherited = std::env::var_os("PATH").unwrap();
    let path = [folder.to_owned()].into_iter().chain(std::env::split_paths(&inherited));
    command.env("PATH", std::env::join_paths(path).unwrap());
    command.env("WINEPATH", shimforge_testkit::windows_path(folder))
}

impl Sandbox {
    pub(crate) fn run_with(&self, env: &[(&str, &str)], args: &[&str]) -> Outcome {
        Outcome::of(self.tool(args).envs(env.iter().copied()))
    }
}

/// The one finding of this kind in `doctor`'s JSON, as its severity and all its text, with `/`
/// in paths.
#[track_caller]
fn finding(report: &Value, kind: &str) -> (String, String) {
    let all = report["findings"].as_array().unwrap().iter();
    let found: Vec<_> = all.filter(|finding| finding["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "expected one {kind} in {report:#}");
    assert_ne!(found[0]["next"], "", "{kind} has no next step");
    (found[0]["severity"].as_str().unwrap().to_owned(), found[0].to_string().replace(r"\\", "/"))
}

#[track_caller]
pub(crate) fn expect_finding(report: &Value, kind: &str, severity: &str, texts: &[&str]) {
    let (found, text) = finding(report, kind);
    assert_eq!(found, severity, "{text}");
    for expected in texts {
        assert!(text.contains(expected), "expected {expected:?} in {text}");
    }
}
