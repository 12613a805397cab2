//! Small clients in the shapes of the real ones. `wheels` checks the same things on those.

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::fixtures::{Tree, dll, real_exports, tree, under, with_code, write_tree};
use crate::support::stand_ins::{PROGRAM, as_nvidias, compile};
use crate::support::{Outcome, Sandbox};

pub(super) const PTX: &[u8] = b".version 8.0\n.target sm_86\n.visible .entry k() { ret; }\n\0";
pub(super) const MACHINE_CODE: &[u8] = b"\x7FELF\0.text.k\0";
pub(super) const PACKAGES: &str = "env/Lib/site-packages";

#[derive(Clone, Copy, Debug)]
pub(super) enum Packing {
    Plain,
    Lz4,
    Zstd,
}

/// One entry of a fat binary, for compute capability 8.6.
pub(super) fn entry(contents: &[u8], packing: Packing) -> Vec<u8> {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};
    let (flags, stored) = match packing {
        Packing::Plain => (0x41, contents.to_vec()),
        Packing::Lz4 => (0x2041, lz4_flex::block::compress(contents)),
        Packing::Zstd => (0x8041, compress_to_vec(contents, CompressionLevel::Fastest)),
    };
    let kind = if contents.starts_with(b"\x7FELF") { 2 } else { 1 };
    let (size, padded) = (stored.len() as u64, stored.len().next_multiple_of(8));
    let fields = [
        kind | 0x101 << 16 | 64 << 32,
        padded as u64,
        size,
        86 << 32,
        0,
        flags,
        0,
        contents.len() as u64,
    ];
    let mut entry = [fields.map(u64::to_le_bytes).concat(), stored].concat();
    entry.resize(64 + padded, 0);
    entry
}

pub(super) fn fat_binary(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    [&[0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0], &(entries.len() as u64).to_le_bytes(), &entries[..]]
        .concat()
}

/// Fat binaries, of which this many have PTX and this many have none.
pub(super) fn kernels(with_ptx: usize, without: usize) -> Vec<u8> {
    let machine_code = entry(MACHINE_CODE, Packing::Zstd);
    let both = fat_binary(&[machine_code.clone(), entry(PTX, Packing::Lz4)]);
    [both.repeat(with_ptx), fat_binary(&[machine_code]).repeat(without)].concat()
}

/// A DLL with these imports, these words among its strings, and these fat binaries.
pub(super) fn client(name: &str, imports: &[(&str, &str)], words: &str, kernels: &[u8]) -> Vec<u8> {
    let mut code = format!("const char words[] = \"\\0{}\";\n", words.replace(' ', "\\0\" \""));
    if !kernels.is_empty() {
        let bytes = Vec::from_iter(kernels.iter().map(u8::to_string)).join(",");
        code += &format!(
            "__attribute__((section(\".nv_fatb\"))) const unsigned char fat[] = {{{bytes}}};"
        );
    }
    with_code(name, &["f"], imports, &["/opt:noref"], &code)
}

/// The strings by which a runtime that is linked in shows: the driver, and most of its functions.
fn linked_runtime() -> String {
    (0..200).fold("nvcuda.dll cuMemAllocManaged".to_owned(), |text, n| format!("{text} cuCall{n}"))
}

/// CUDA's runtime, in how it finds the driver.
pub(super) static RUNTIME: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(include_str!("runtime.c"), &["-shared"]));

/// It has the runtime linked in, and loads cuBLAS by name.
pub(super) static CTRANSLATE2: LazyLock<Tree> = LazyLock::new(|| {
    let words = format!("{} cublas64_12.dll cublasCreate_v2 cublasGemmEx", linked_runtime());
    let library = client("ctranslate2.dll", &[], &words, &kernels(2, 0));
    under("ctranslate2", tree(&[("__init__.py", b""), ("ctranslate2.dll", &library)]))
});

/// It imports cuBLAS and the runtime, loads cuDNN by name, and has a provider for TensorRT.
pub(super) fn onnxruntime(with_ptx: usize, without: usize) -> Tree {
    let imports = [("cublas64_12.dll", "cublasSgemm_v2"), ("cudart64_12.dll", "cudaMalloc")];
    let name = "onnxruntime_providers_cuda.dll";
    let cuda = client(name, &imports, "cudnn64_9.dll cudnnCreate", &kernels(with_ptx, without));
    let tensorrt = dll("trt.dll", &["f"], &[("nvinfer_10.dll", "createInferRuntime_INTERNAL")]);
    under(
        "onnxruntime/capi",
        tree(&[(name, &cuda), ("onnxruntime_providers_tensorrt.dll", &tensorrt)]),
    )
}

pub(super) static ONNXRUNTIME: LazyLock<Tree> = LazyLock::new(|| onnxruntime(3, 0));

/// Its only import shows its version of CUDA. It puts the other libraries' names together.
pub(super) static CUPY: LazyLock<Tree> = LazyLock::new(|| {
    let fft = client("cufft.pyd", &[("cufft64_11.dll", "cufftCreate")], "", &[]);
    let cub = client("cub.pyd", &[], &linked_runtime(), &kernels(1, 0));
    let bindings = client("cublas.pyd", &[], "cublas64_12.dll cublasXtSgemm", &[]);
    tree(&[
        ("cupy/__init__.py", b""),
        ("cupy/cuda/cufft.pyd", &fft),
        ("cupy/cuda/cub.pyd", &cub),
        ("nvmath/cublas.pyd", &bindings),
    ])
});

/// A CUDA build, with NVIDIA's libraries beside its own.
pub(super) fn torch(sandbox: &Sandbox) -> Tree {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let imports = [("cublas64_12.dll", "cublasSgemm_v2"), ("cudart64_12.dll", "cudaMalloc")];
        client("torch_cuda.dll", &imports, "", &kernels(2, 0))
    });
    let own = tree(&[("torch_cuda.dll", &LIBRARY), ("cudart64_12.dll", &RUNTIME)]);
    let version = tree(&[
        (
            "torch/version.py",
            b"__version__ = '2.7.1+cu126'\ncuda: Optional[str] = '12.6'\nhip = None\n",
        ),
        ("torch/__init__.py", b""),
    ]);
    [under("torch/lib", [own, cublas(sandbox)].concat()), version].concat()
}

/// NVIDIA's cuBLAS, made from the stack's in `out`.
pub(super) fn cublas(sandbox: &Sandbox) -> Tree {
    let theirs =
        |name: &str| (name.to_owned(), as_nvidias(sandbox.read(&format!("out/bin/{name}"))));
    vec![theirs("cublas64_12.dll"), theirs("cublasLt64_12.dll")]
}

/// NVIDIA's wheels of cuBLAS, with the `nvblas` that nothing loads, and of the runtime.
pub(super) fn wheels(sandbox: &Sandbox) -> Tree {
    static NVBLAS: LazyLock<Vec<u8>> =
        LazyLock::new(|| dll("nvblas64_12.dll", &["f"], &[("cublas64_12.dll", "cublasXtSgemm")]));
    let blas = [cublas(sandbox), tree(&[("nvblas64_12.dll", &NVBLAS)])].concat();
    [under("nvidia/cublas/bin", blas), runtime_wheel()].concat()
}

pub(super) fn runtime_wheel() -> Tree {
    tree(&[("nvidia/cuda_runtime/bin/cudart64_12.dll", &RUNTIME)])
}

pub(super) static NVRTC: LazyLock<Vec<u8>> =
    LazyLock::new(|| dll("nvrtc64_120_0.dll", &["nvrtcVersion"], &[]));

/// llama.cpp's release: programs, and a plug-in that one of them loads by name.
pub(super) static LLAMA: LazyLock<Tree> = LazyLock::new(|| {
    let imports = [
        ("cublas64_12.dll", "cublasGemmEx"),
        ("cudart64_12.dll", "cudaMalloc"),
        ("nvcuda.dll", "cuInit"),
    ];
    let cuda = client("ggml-cuda.dll", &imports, "", &kernels(2, 0));
    let vulkan = dll("ggml-vulkan.dll", &["f"], &[("vulkan-1.dll", "vkCreateInstance")]);
    tree(&[
        ("llama-cli.exe", &PROGRAM),
        ("ggml-cuda.dll", &cuda),
        ("ggml-vulkan.dll", &vulkan),
        ("cudart64_12.dll", &RUNTIME),
    ])
});

/// An SDK with rocBLAS and rocSOLVER for gfx1100, and for no RDNA2 card.
pub(super) fn write_sdk(sandbox: &Sandbox, folder: &str) {
    let (core, libraries) = crate::support::fixtures::ROCM_7_2.clone();
    let solver = dll("rocsolver.dll", &real_exports("rocblas-5.2")[..1], &[]);
    write_tree(
        sandbox,
        folder,
        &[core, libraries, tree(&[("bin/rocsolver.dll", &solver)])].concat(),
    );
}

/// `doctor --json`, whose exit status must follow its verdict.
#[track_caller]
pub(super) fn doctor(sandbox: &Sandbox, args: &[&str]) -> Value {
    checked(sandbox.run(&[&["doctor", "--json"], args].concat()))
}

#[track_caller]
pub(super) fn checked(outcome: Outcome) -> Value {
    let report = outcome.json();
    outcome.exits((report["verdict"]["outcome"] == "cannot-run").into());
    report
}

#[track_caller]
pub(super) fn expect_verdict(report: &Value, outcome: &str) {
    assert_eq!(report["verdict"]["outcome"], outcome, "{:#}", report["findings"]);
}

/// The kinds of the faults and warnings, sorted.
pub(super) fn problems(report: &Value) -> Vec<&str> {
    let findings =
        report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note");
    let mut kinds = Vec::from_iter(findings.map(|it| it["kind"].as_str().unwrap()));
    kinds.sort_unstable();
    kinds
}
