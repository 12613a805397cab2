//! SDKs whose DLLs record their calls, and real Windows programs that call them.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use shimforge_build::shims::forwarder::import_library;
use shimforge_build::shims::link::{Export, module_definition};
use shimforge_testkit::{windows_path, wine};

use crate::support::fixtures::{LLVM, dll, real_exports};
use crate::support::{Outcome, Sandbox, run_in};

pub(super) const MANGLED: &str = "?getAllAlgos@hipblaslt_ext@@YA?AW4hipblasStatus_t@@PEAX@Z";

fn compile(sandbox: &Sandbox, args: &[&str]) {
    let flags = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", "-c"];
    run_in(&sandbox.path(""), &LLVM.clang, &[&flags, args].concat());
}

fn link(sandbox: &Sandbox, flags: &str, imports: &[(&str, Vec<&str>)]) {
    let dir = sandbox.path("");
    let library = |(dll, symbols): &(&str, Vec<&str>)| {
        import_library(&LLVM, &dir, dll, symbols).unwrap().display().to_string()
    };
    let libraries: Vec<String> = imports.iter().map(library).collect();
    let args: Vec<&str> = flags.split(' ').chain(libraries.iter().map(String::as_str)).collect();
    run_in(&dir, &LLVM.lld_link, &args);
}

/// A DLL that exports `symbols`, each of which notes its name and arguments in the handle.
fn recorder(name: &str, symbols: &[String], runtime: &str) -> Vec<u8> {
    let sandbox = Sandbox::new();
    let (mut stubs, mut exports) = (String::new(), Vec::new());
    for (index, symbol) in symbols.iter().enumerate() {
        stubs += &format!(
            ".globl stub{index}\nstub{index}: leaq 1f(%rip), %rax\nmovq %rax, called(%rip)\n\
             jmp record\n1: .asciz \"{symbol}\"\n"
        );
        exports.push(Export { name: symbol.clone(), symbol: format!("stub{index}") });
    }
    sandbox.write("stubs.s", stubs);
    sandbox.write("recorder.c", include_str!("recorder.c"));
    sandbox.write("a.def", module_definition(name, &exports).unwrap());
    compile(&sandbox, &["stubs.s", "recorder.c"]);
    let flags = "/dll /noentry /Brepro /def:a.def /include:__imp_hipInit stubs.o recorder.o";
    link(&sandbox, &format!("{flags} /out:{name}"), &[(runtime, vec!["hipInit"])]);
    sandbox.read(name)
}

/// One of the three distributions, by its runtime and its names for hipBLAS and hipBLASLt.
#[derive(Clone, Copy)]
pub(super) struct Distribution(pub u32, pub &'static str, pub &'static str);

pub(super) const SDK_6_4: Distribution = Distribution(6, "hipblas.dll", "hipblaslt.dll");
pub(super) const SDK_7_1: Distribution = Distribution(7, "libhipblas.dll", "libhipblaslt.dll");
pub(super) const WHEELS_7_2: Distribution = Distribution(7, "hipblas.dll", "libhipblaslt.dll");

impl Distribution {
    /// A sandbox with this SDK in `sdk`.
    pub(super) fn sandbox(self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.write(&sandbox, "sdk");
        sandbox
    }

    pub(super) fn write(self, sandbox: &Sandbox, folder: &str) {
        static MADE: LazyLock<Mutex<BTreeMap<String, Vec<u8>>>> = LazyLock::new(Mutex::default);
        let Self(hip, hipblas, hipblaslt) = self;
        let runtime = format!("amdhip64_{hip}.dll");
        let list = if hip == 6 { "hipblas-2.4" } else { "hipblas-3.2" };
        let lt = ["hipblasLtMatmul", "hipblasLtMatmulDescSetAttribute", MANGLED];
        let make = |name: &str| match name {
            "rocblas.dll" => recorder(name, &["rocblas_set_workspace".to_owned()], &runtime),
            _ if name == hipblas => recorder(name, &real_exports(list), &runtime),
            _ if name == hipblaslt => recorder(name, &lt.map(String::from), &runtime),
            _ => dll(name, &["hipInit"], &[]),
        };
        for name in [&runtime, "rocblas.dll", hipblas, hipblaslt] {
            let mut made = MADE.lock().unwrap();
            let bytes = made.entry(format!("{hip} {name}")).or_insert_with(|| make(name));
            sandbox.write(&format!("{folder}/bin/{name}"), bytes);
        }
    }
}

/// A call, as made or as recorded. Argument 0 is the handle, and is left as 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub name: String,
    pub arguments: [u64; 24],
}

impl Call {
    /// Every argument is different, and uses all 64 bits.
    pub(super) fn new(name: &str) -> Self {
        let arguments = std::array::from_fn(|at| at as u64 * 0x0901_0101_0101_0101);
        Self { name: name.to_owned(), arguments }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loading {
    Imported,
    Delayed,
    /// By the full path in `BY_PATH`.
    ByPath,
}

/// Writes `app/client.exe`, which makes these calls into `library`.
pub(super) fn client(sandbox: &Sandbox, library: &str, loading: Loading, calls: &[Call]) {
    let work = Sandbox::new();
    let line = |Call { name, arguments }: &Call| {
        let arguments: Vec<String> = arguments[1..].iter().map(|it| format!("{it}u")).collect();
        format!("CALL({name}, {})\n", arguments.join(", "))
    };
    work.write("calls.inc", calls.iter().map(line).collect::<String>());
    work.write("client.c", include_str!("client.c"));
    compile(
        &work,
        &["client.c", if loading == Loading::ByPath { "-DBY_PATH" } else { "-UBY_PATH" }],
    );
    let mut symbols: Vec<&str> = calls.iter().map(|call| call.name.as_str()).collect();
    symbols.sort_unstable();
    symbols.dedup();
    let mut flags = "/entry:start /subsystem:console /out:client.exe client.o".to_owned();
    if loading == Loading::Delayed {
        flags += &format!(" /delayload:{library}");
    }
    let system = ("kernel32.dll", vec!["LoadLibraryExA", "GetProcAddress"]);
    let c_library = ("msvcrt.dll", vec!["printf", "exit", "getenv"]);
    link(&work, &flags, &[system, c_library, (library, symbols)]);
    sandbox.write("app/client.exe", work.read("client.exe"));
}

/// Runs `app/client.exe` with these folders on PATH. Returns each status, with what arrived.
pub(super) fn run(sandbox: &Sandbox, folders: &[&str], by_path: &str) -> Vec<(i32, Call)> {
    let folders: Vec<String> = folders.iter().map(|it| windows_path(&sandbox.path(it))).collect();
    let mut command = wine();
    command.arg(sandbox.path("app/client.exe")).current_dir(sandbox.path(""));
    command.env(if cfg!(windows) { "PATH" } else { "WINEPATH" }, folders.join(";"));
    command.env("BY_PATH", windows_path(&sandbox.path(by_path)));
    let parse = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let argument = |at: usize| if at == 0 { 0 } else { words[at + 1].parse().unwrap() };
        let call = Call { name: words[0].to_owned(), arguments: std::array::from_fn(argument) };
        (words[1].parse().unwrap(), call)
    };
    Outcome::of(&mut command).succeeds().stdout.lines().map(parse).collect()
}

pub(super) fn copy_folder(sandbox: &Sandbox, from: &str, to: &str) {
    for (name, path) in shimforge_base::files::list(&sandbox.path(from)).unwrap() {
        shimforge_base::files::copy(&path, &sandbox.path(to).join(name)).unwrap();
    }
}

/// The names in `out/bin`.
pub(super) fn written(sandbox: &Sandbox) -> Vec<String> {
    let files = shimforge_base::files::children(&sandbox.path("out/bin"));
    files.into_iter().map(|(name, _)| name).collect()
}
