//! Stand-ins for AMD's and ZLUDA's files, in their real layouts.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use shimforge_base::digest::Sha256;
use shimforge_build::preflight::Llvm;
use shimforge_build::shims::forwarder::import_library;
use shimforge_build::shims::link::{Export, module_definition};
use zip::write::SimpleFileOptions;

use super::{Sandbox, config, run_in};

/// Files by their paths.
pub(crate) type Tree = Vec<(String, Vec<u8>)>;

pub(crate) static LLVM: LazyLock<Llvm> = LazyLock::new(|| Llvm::find(&config(), None).unwrap());

/// A pin, as an inline TOML table.
pub(crate) fn pin(url: &str, bytes: &[u8]) -> String {
    format!("{{ url = '{url}', sha256 = '{}', size = {} }}", Sha256::of(bytes), bytes.len())
}

pub(crate) fn tree(files: &[(&str, &[u8])]) -> Tree {
    files.iter().map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec())).collect()
}

pub(crate) fn under(folder: &str, files: Tree) -> Tree {
    files.into_iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes)).collect()
}

pub(crate) fn write_tree(sandbox: &Sandbox, folder: &str, files: &Tree) {
    for (name, bytes) in files {
        sandbox.write(&format!("{folder}/{name}"), bytes);
    }
}

pub(crate) fn zip(files: &Tree) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A tar of files, and of symbolic links given as name and target.
pub(crate) fn tar(files: &Tree, links: &[(String, String)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    for (name, target) in links {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        archive.append_link(&mut header, name, target).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Bytes that do not compress, the same for each seed.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let blocks = (0..length.div_ceil(32)).map(|block| Sha256::of(format!("{seed} {block}")).0);
    blocks.flatten().take(length).collect()
}

/// The names in one of the real libraries' export lists, such as `hipblas-3.2`.
pub(crate) fn real_exports(list: &str) -> Vec<String> {
    let path = shimforge_testkit::checkout().join(format!("vendor/exports/{list}.txt"));
    std::fs::read_to_string(path).unwrap().split_whitespace().map(str::to_owned).collect()
}

/// A DLL whose exports all return 0, and which has each `(DLL, "symbol symbol")` as imports.
pub(crate) fn dll(name: &str, exports: &[impl AsRef<str>], imports: &[(&str, &str)]) -> Vec<u8> {
    linked(name, exports, imports, &[])
}

/// The same, with more arguments for `lld-link`.
pub(crate) fn linked(
    name: &str,
    exports: &[impl AsRef<str>],
    imports: &[(&str, &str)],
    more: &[&str],
) -> Vec<u8> {
    with_code(name, exports, imports, more, "")
}

/// The same, with more C in it.
pub(crate) fn with_code(
    name: &str,
    exports: &[impl AsRef<str>],
    imports: &[(&str, &str)],
    more: &[&str],
    code: &str,
) -> Vec<u8> {
    let sandbox = Sandbox::new();
    let dir = sandbox.path("");
    let export = |name: &str| Export { name: name.to_owned(), symbol: "zero".to_owned() };
    let exports: Vec<Export> = exports.iter().map(|name| export(name.as_ref())).collect();
    sandbox.write("a.def", module_definition(name, &exports).unwrap());
    sandbox.write("a.c", format!("int zero(void) {{ return 0; }}\n{code}"));
    run_in(&dir, &LLVM.clang, &["--target=x86_64-pc-windows-msvc", "-c", "a.c", "-o", "a.obj"]);
    let mut args = Vec::from(
        ["/dll", "/noentry", "/nodefaultlib", "/Brepro", "/def:a.def", "a.obj"].map(String::from),
    );
    args.push(format!("/out:{name}"));
    args.extend(more.iter().map(|&arg| arg.to_owned()));
    for (library, symbols) in imports {
        let symbols = Vec::from_iter(symbols.split(' '));
        args.push(import_library(&LLVM, &dir, library, &symbols).unwrap().display().to_string());
        args.extend(symbols.iter().map(|symbol| format!("/include:__imp_{symbol}")));
    }
    run_in(&dir, &LLVM.lld_link, &args.iter().map(String::as_str).collect::<Vec<_>>());
    sandbox.read(name)
}

fn version_header(major: u32, minor: u32, patch: u32) -> Vec<u8> {
    let define = |(part, number)| format!("#define HIP_VERSION_{part} {number}\r\n");
    [("MAJOR", major), ("MINOR", minor), ("PATCH", patch)].map(define).concat().into_bytes()
}

fn indexes(library: &str, targets: &[u32]) -> Tree {
    let files = |gfx| {
        [format!("TensileLibrary_lazy_gfx{gfx}.dat"), format!("Kernels.so-000-gfx{gfx}.hsaco")]
    };
    let place = |name| (format!("bin/{library}/library/{name}"), b"kernels".to_vec());
    targets.iter().flat_map(files).map(place).collect()
}

/// The files of the core wheel and of the libraries wheel, each from the SDK root.
pub(crate) static ROCM_7_2: LazyLock<(Tree, Tree)> = LazyLock::new(|| {
    let runtime = [("amdhip64_7.dll", "hipInit")];
    let core = tree(&[
        ("bin/amdhip64_7.dll", &dll("amdhip64_7.dll", &["hipInit"], &[])),
        ("include/hip/hip_version.h", &version_header(7, 2, 53211)),
        ("lib/llvm/bin/clang.exe", b"clang"),
        ("lib/llvm/amdgcn/bitcode/ocml.bc", b"BC"),
    ]);
    let mut libraries = tree(&[
        ("bin/rocblas.dll", &dll("rocblas.dll", &real_exports("rocblas-5.2"), &runtime)),
        ("bin/hipblas.dll", &dll("hipblas.dll", &real_exports("hipblas-3.2"), &runtime)),
        (
            "bin/libhipblaslt.dll",
            &dll("libhipblaslt.dll", &["hipblasLtCreate", "hipblasLtMatmul"], &runtime),
        ),
    ]);
    let targets = [1100, 1101, 1102, 1150, 1151, 1200, 1201];
    libraries.extend([indexes("rocblas", &targets), indexes("hipblaslt", &targets)].concat());
    (core, libraries)
});

/// The files of an installed HIP SDK 6.4.
pub(crate) static HIP_6_4: LazyLock<Tree> = LazyLock::new(|| {
    let runtime = [("amdhip64_6.dll", "hipInit")];
    let files = tree(&[
        ("bin/amdhip64_6.dll", &dll("amdhip64_6.dll", &["hipInit"], &[])),
        ("bin/rocblas.dll", &dll("rocblas.dll", &real_exports("rocblas-4.4"), &runtime)),
        ("bin/hipblas.dll", &dll("hipblas.dll", &real_exports("hipblas-2.4"), &runtime)),
        (
            "bin/hipblaslt.dll",
            &dll("hipblaslt.dll", &["hipblasLtCreate", "hipblasLtMatmul"], &runtime),
        ),
        ("bin/clang.exe", b"clang"),
        ("amdgcn/bitcode/ocml.bc", b"BC"),
        ("include/hip/hip_version.h", &version_header(6, 4, 50101)),
    ]);
    let rocblas = indexes("rocblas", &[906, 1030, 1100, 1101, 1102, 1150, 1151, 1200, 1201]);
    [files, rocblas, indexes("hipblaslt", &[1100, 1200, 1201])].concat()
});

/// The devel wheel's tar: a header of its own, and a link to each file of the other two wheels.
pub(crate) fn devel_tar() -> Vec<u8> {
    let (core, libraries) = &*ROCM_7_2;
    let links = |wheel: &str, files: &Tree| -> Vec<(String, String)> {
        let link = |(name, _): &(String, Vec<u8>)| {
            let up = "../".repeat(name.matches('/').count() + 1);
            (format!("_rocm_sdk_devel/{name}"), format!("{up}{wheel}/{name}"))
        };
        files.iter().map(link).collect()
    };
    let mut all =
        [links("_rocm_sdk_core", core), links("_rocm_sdk_libraries_custom", libraries)].concat();
    all[0].1 = all[0].1.replace('/', "\\");
    tar(&tree(&[("_rocm_sdk_devel/lib/cmake/hip/hip-config.cmake", b"# hip\n")]), &all)
}

/// A wheel of these files, with the `.dist-info` folder that every wheel has.
pub(crate) fn wheel(release: &str, files: Tree) -> Vec<u8> {
    let metadata = tree(&[("WHEEL", b"Wheel-Version: 1.0\n")]);
    zip(&[files, under(&format!("{release}.dist-info"), metadata)].concat())
}

/// The three ROCm 7.2 wheels, by file name.
pub(crate) fn wheels() -> Tree {
    let (core, libraries) = ROCM_7_2.clone();
    let wheel = |name: &str, files: Tree| {
        let release = format!("rocm_sdk_{name}-7.2.1");
        (format!("{release}-py3-none-win_amd64.whl"), wheel(&release, files))
    };
    vec![
        wheel("core", under("_rocm_sdk_core", core)),
        wheel("devel", tree(&[("rocm_sdk_devel/_devel.tar", &devel_tar())])),
        wheel("libraries_custom", under("_rocm_sdk_libraries_custom", libraries)),
    ]
}

/// A config that names these pins as the SDK `test`.
pub(crate) fn sdk_config(kind: &str, pins: &[String]) -> String {
    format!("[sdk.test]\nkind = '{kind}'\nfiles = [{}]\n", pins.join(", "))
}

/// A kernel that compiles at once, for a test that is not about ours, which take half a minute.
pub(crate) const TRIVIAL_KERNEL: &str =
    "extern \"C\" __attribute__((global)) void trivial(float *x) { *x += 1; }\n";
