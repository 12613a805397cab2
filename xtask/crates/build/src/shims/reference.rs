//! Builds the reference device, laid out as an SDK.
//!
//! Its four libraries share one state, so the runtime holds all of the code and the other three
//! forward to it. The runtime has their functions under other names, since AMD's real libraries run
//! on it too, and must not find ours in place of their own.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use duct::cmd;
use shimforge_base::digest::Sha256;
use shimforge_base::step::Artifact;
use shimforge_base::{files, process};
use shimforge_model::layout::{GLIBC_SWITCH, Platform};
use shimforge_rocm::kernel_folder::ROCBLAS_TARGETS;
use shimforge_rocm::kernel_name;

use super::BuildContext;
use super::forwarder::{self, Code, OWN_PREFIX};
use super::link::{self, Export, LinkPlan};

/// Each function of AMD's Linux runtime, with its symbol version. AMD's libraries ask for those.
const HIP_VERSIONS: &str = include_str!("../../../../../vendor/exports/amdhip64-7.2.txt");
const HIPBLASLT_HANDLES: &str = include_str!("../../../../../testbed/reference/c/hipblaslt.c");
const GLIBC: &str = include_str!("../../../../../testbed/reference/c/glibc.c");

const IMITATED: &str = "imitated_";

/// For each forwarding library: the prefix of its symbols, its DLL, and its shared object.
const FORWARDERS: [(&str, &str, &str); 3] = [
    ("rocblas_", "rocblas.dll", "librocblas.so.5"),
    ("rocsolver_", "rocsolver.dll", "librocsolver.so.0"),
    (HIPBLASLT, "libhipblaslt.dll", "libhipblaslt.so.1"),
];
const HIPBLASLT: &str = "hipblasLt";
/// The symbol that implements a C++ export of hipBLASLt, whose mangled name differs by system.
const KERNEL_NAME: &str = "hipblasLtKernelName";

const HIP_VERSION: &str =
    "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 2\n#define HIP_VERSION_PATCH 0\n";

/// Builds the reference device, and returns its files with names relative to its SDK root. It gets
/// a separate run of cargo, so that the features which it enables in a dependency cannot reach a
/// shipped library. `shims` is the digest of the shims' sources.
pub fn build(context: BuildContext<'_>, shims: Sha256, profile: &str) -> Result<Vec<Artifact>> {
    const PACKAGE: &str = "shimforge-reference";
    let key = context.key("reference device's code").input("shims", shims);
    let key = key.input("source", context.source.testbed_digest()?);
    let compiled = context.compile(key, profile, &[PACKAGE])?;
    link(context, compiled.file(&context.output_of(PACKAGE))?)
}

fn link(context: BuildContext<'_>, archive: &Artifact) -> Result<Vec<Artifact>> {
    let sources = Sha256::of([HIP_VERSIONS, HIPBLASLT_HANDLES, GLIBC].concat());
    let key = context.key("reference device").input("code", archive.sha256);
    let key = key.input("link flags", link::RECIPE).input("other sources", sources);
    let output = context.steps.run(&key, |root| {
        files::write(&root.join("include/hip/hip_version.h"), HIP_VERSION)?;
        let dir = root.join(context.toolchain.target.folder());
        kernel_folders(&dir).and_then(|()| libraries(context, &archive.path, &dir))
    })?;
    Ok(output.files)
}

/// Writes placeholder kernel files. The tool and the overlay tell from such files' names which GPUs
/// and types an SDK has kernels for. The names follow Debian's build, in which rocBLAS has only
/// fallback kernels for gfx12.
fn kernel_folders(dir: &Path) -> Result<()> {
    for gfx in ROCBLAS_TARGETS {
        let tuned: &[&str] = match &gfx[..5] {
            "gfx10" => &["SS", "HH_HPA", "I8I_HPA"],
            "gfx11" => &["SS", "HH_HPA", "I8I_HPA", "BB_HPA"],
            _ => &[],
        };
        let least =
            [format!("TensileLibrary_lazy_{gfx}.dat"), format!("Kernels.so-000-{gfx}.hsaco")];
        let tuned =
            tuned.iter().map(|types| format!("TensileLibrary_Type_{types}_Contraction_{gfx}.co"));
        let rocblas = least.iter().cloned().chain(tuned).map(|name| ("rocblas", name));
        let with_lt = least.iter().filter(|_| !gfx.starts_with("gfx10"));
        for (library, name) in rocblas.chain(with_lt.map(|name| ("hipblaslt", name.clone()))) {
            let file = dir.join(library).join("library").join(name);
            files::write(&file, "This test device computes without Tensile kernels.\n")?;
        }
    }
    Ok(())
}

fn libraries(context: BuildContext<'_>, archive: &Path, dir: &Path) -> Result<()> {
    let (toolchain, target) = (context.toolchain, context.toolchain.target);
    let defined = link::defined_symbols(archive)?;
    let starting = |start: &'static str| defined.iter().filter(move |name| name.starts_with(start));
    let hidden = |name: &String| Export { name: format!("{IMITATED}{name}"), symbol: name.clone() };
    let own = ["hip", "__hip", "shimforge_reference_"].into_iter().flat_map(starting);
    let own = own.filter(|name| !name.starts_with(HIPBLASLT)).map(|name| Export::plain(name));
    let imitated = FORWARDERS.into_iter().flat_map(|(start, ..)| starting(start).map(hidden));
    let versions: Vec<_> = HIP_VERSIONS.lines().filter_map(|line| line.split_once(' ')).collect();
    let library = |file_name, exports| LinkPlan {
        file_name,
        description: "test device",
        interface: 7,
        exports,
        versions: &versions,
    };
    let (runtime, all) = (target.reference_runtime(), own.chain(imitated).collect::<Vec<_>>());
    link::library(toolchain, &library(runtime, &all), archive, dir)?;

    let scratch = tempfile::tempdir_in(dir)?;
    let compile = |source: &str, flags: &[&str], output: &Path| {
        files::write(&scratch.path().join("source.c"), source)?;
        let plain = "-O2 -ffreestanding -fno-stack-protector source.c -o".split(' ');
        let mut args: Vec<OsString> = flags.iter().copied().chain(plain).map(Into::into).collect();
        args.push(output.into());
        let clang = cmd(&toolchain.llvm.clang, args).dir(scratch.path());
        process::output(&format!("compiling {}", output.display()), &clang).map(drop)
    };
    let object = scratch.path().join("handles.o");
    let (flags, mangled) = match target {
        Platform::Windows => ("--target=x86_64-pc-windows-msvc", kernel_name::WINDOWS_SYMBOL),
        Platform::Linux => ("-fPIC", kernel_name::LINUX_SYMBOL),
    };
    compile(HIPBLASLT_HANDLES, &["-c", flags], &object)?;
    let imports = ["hipMalloc", "hipMemset", "hipFree"];
    let handles = ["shimforge_reference_hipblaslt_create", "shimforge_reference_hipblaslt_destroy"];
    let code =
        Code { object: &object, imports: &[&imports[..], &handles].concat(), system_imports: &[] };

    let parts = FORWARDERS.map(|(start, ..)| {
        let forward = |name: &String| Export { name: name.clone(), symbol: hidden(name).name };
        let mut exports: Vec<Export> =
            starting(start).filter(|name| *name != KERNEL_NAME).map(forward).collect();
        if start == HIPBLASLT {
            let in_c =
                |name: &str| Export { name: name.into(), symbol: format!("{OWN_PREFIX}{name}") };
            exports.extend(["hipblasLtCreate", "hipblasLtDestroy"].map(in_c));
            exports.push(Export {
                name: mangled.to_string_lossy().into(),
                symbol: format!("{IMITATED}{KERNEL_NAME}"),
            });
        }
        exports
    });
    for ((start, dll, shared_object), exports) in FORWARDERS.into_iter().zip(&parts) {
        let code = (start == HIPBLASLT).then_some(&code);
        match target {
            Platform::Windows => {
                forwarder::dll_with(&toolchain.llvm, &library(dll, exports), runtime, code, dir)?;
            }
            Platform::Linux => {
                forwarder::shared_object(
                    toolchain,
                    &library(shared_object, exports),
                    runtime,
                    code,
                    dir,
                )?;
            }
        }
    }
    if target == Platform::Linux {
        // ZLUDA and hiprtc ask for the runtime by this name.
        forwarder::shared_object(toolchain, &library("libamdhip64.so", &[]), runtime, None, dir)?;
        let link = toolchain.clang_link_args();
        let flags = link.iter().map(String::as_str).chain([
            "-shared",
            "-nostdlib",
            "-fPIC",
            "-Wl,--no-undefined",
        ]);
        compile(GLIBC, &Vec::from_iter(flags), &dir.join(GLIBC_SWITCH))?;
    }
    Ok(())
}
