//! Which headers are read, and what is taken from each.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::model::{self, Definition, Item, Type};

pub struct Library {
    /// The output's name under `vendor/bindings`.
    pub name: &'static str,
    pub header: &'static str,
    /// C++ that follows the header.
    then: &'static str,
    /// Regular expressions for the names to take. Types that they mention come along.
    take: &'static [&'static str],
    /// Bit fields and C++ classes, each taken as an integer of its size.
    opaque: &'static [(&'static str, &'static str)],
    clang: &'static [&'static str],
}

const AMD: &[&str] = &["-D__HIP_PLATFORM_AMD__"];

/// In order of dependence: a type is written once, in the first library that mentions it.
pub const ROCM: [Library; 4] = [
    Library {
        name: "hip",
        header: "hip/hip_runtime_api.h",
        then: "",
        take: &[
            "hip(Init|DriverGetVersion|RuntimeGetVersion|GetLastError|PeekAtLastError)",
            "hipGet(ErrorName|ErrorString|Device|DeviceCount|DevicePropertiesR0600)",
            "hip(SetDevice|Device(Synchronize|Reset|Get|GetName|GetAttribute|TotalMem))",
            "hip(Malloc|MallocAsync|Free|FreeAsync|HostMalloc|HostFree|MemGetInfo)",
            "hipMemcpy(|2D|HtoD|DtoH|DtoD)(|Async)",
            "hipMemset(|2D|D8|D32)(|Async)",
            "hipStream(Create|CreateWithFlags|Destroy|Synchronize|Query|WaitEvent)",
            "hipStream(BeginCapture|EndCapture|IsCapturing|GetCaptureInfo|GetCaptureInfo_v2)",
            "hipThreadExchangeStreamCaptureMode",
            "hipGraph(Instantiate|InstantiateWithFlags|Launch|Destroy|ExecDestroy|ExecUpdate)",
            "hip(UserObject(Create|Release|Flags|RetainFlags)|GraphRetainUserObject)",
            "hipEvent(Create|CreateWithFlags|Destroy|Record|Synchronize|Query|ElapsedTime)",
            "hipModule(Load|LoadData|Unload|GetFunction|LaunchKernel)",
            "hipPointerGetAttributes?",
            "hip(LaunchHostFunc|HostRegister|HostUnregister|MallocManaged|GraphGetNodes)",
            "hip(LaunchKernel|ExtGetLastError|FuncSetAttribute|GetStreamDeviceId)",
            "hip(MemcpyWithStream|MemcpyPeerAsync|MemcpyFromSymbol|MemPtrGetInfo|StreamGetFlags)",
            "hip(DeviceGetDefaultMemPool|MemPoolTrimTo)",
            "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
            "__hip(Push|Pop)CallConfiguration",
            "hip(StreamDefault|StreamNonBlocking|EventDisableTiming)",
        ],
        opaque: &[("hipDeviceArch_t", "u32")],
        clang: AMD,
    },
    Library {
        name: "rocblas",
        header: "rocblas/rocblas.h",
        then: "",
        take: &["rocblas_.*"],
        opaque: &[],
        clang: AMD,
    },
    Library {
        name: "rocsolver",
        header: "rocsolver/rocsolver.h",
        then: "",
        take: &[
            "rocsolver_get_version_string(|_size)",
            "rocsolver_[sdcz](getrf|getri|getri_outofplace|getrs|geqrf|gels)(|_batched|_strided_batched)",
            "rocsolver_[sdcz](getrf_npvt|getri_npvt|getri_npvt_outofplace)(|_batched|_strided_batched)",
        ],
        opaque: &[],
        clang: AMD,
    },
    Library {
        name: "hipblaslt",
        header: "hipblaslt/hipblaslt.h",
        then: "",
        take: &["hipblasLt.*", "hipblasOperation_t"],
        opaque: &[],
        clang: AMD,
    },
];

/// NVIDIA's headers declare some functions only for C++, and `cublas.h` (the legacy API) refuses
/// to share a file with `cublas_v2.h`, whose only additions are macros.
pub const CUDA: Library = Library {
    name: "cublas",
    header: "cublas.h",
    then: "#define CUBLAS_V2_H_\n#include <cublasXt.h>\n#include <cublasLt.h>\n",
    take: &["cublas.*", "CUBLAS_VER_.*"],
    opaque: &[("__half", "u16")],
    clang: &["--target=x86_64-w64-mingw32"],
};

impl Library {
    pub fn read(&self, includes: &[PathBuf]) -> Result<Vec<Item>> {
        let source = format!("#include <{}>\n{}", self.header, self.then);
        let mut builder = bindgen::builder()
            .header_contents("bindings.hpp", &source)
            .clang_args(["-x", "c++", "-std=c++17", "-w"])
            .clang_args(self.clang)
            .clang_args(includes.iter().map(|folder| format!("-I{}", folder.display())))
            .default_enum_style(bindgen::EnumVariation::NewType {
                is_bitfield: false,
                is_global: true,
            })
            .prepend_enum_name(false)
            .generate_comments(false)
            .with_codegen_config(
                bindgen::CodegenConfig::FUNCTIONS
                    | bindgen::CodegenConfig::TYPES
                    | bindgen::CodegenConfig::VARS,
            )
            .blocklist_item("rocblas_(union_.*|internal_.*)")
            .formatter(bindgen::Formatter::None);
        for pattern in self.take {
            builder = builder.allowlist_item(pattern);
        }
        let mut items = Vec::new();
        for &(name, integer) in self.opaque {
            builder = builder.opaque_type(name).blocklist_type(name);
            let definition = Definition::Alias(Type::Named(integer.into()));
            items.push(Item { name: name.into(), definition });
        }
        let bindings = builder.generate().with_context(|| {
            format!("cannot read {} under {includes:?}; is that an include folder?", self.header)
        })?;
        items.extend(model::parse(&bindings.to_string()).context(self.header)?);
        Ok(items)
    }
}
