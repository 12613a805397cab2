//! The reference device, laid out as an SDK.
//!
//! Its four libraries share one state, so the runtime holds all of the code and the other three
//! forward to it.

use std::path::Path;

use anyhow::Result;

use super::link::{self, Export, Library};
use super::{Workshop, forwarder};
use crate::files;
use crate::layout::Target;
use crate::step::Artifact;

/// The targets that AMD ships rocBLAS kernels for. hipBLASLt has those from gfx11 on.
const ROCBLAS_TARGETS: [&str; 8] =
    ["gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "gfx1201"];

const EXPORTED: [&str; 4] = ["hip", "rocblas_", "rocsolver_", "shimforge_reference_"];

/// The start of its symbols' names, its DLL, and its shared object.
const FORWARDERS: [(&str, &str, &str); 3] = [
    ("rocblas_", "rocblas.dll", "librocblas.so.5"),
    ("rocsolver_", "rocsolver.dll", "librocsolver.so.0"),
    ("hipblasLt", "libhipblaslt.dll", "libhipblaslt.so.1"),
];

const HIP_VERSION: &str =
    "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 2\n#define HIP_VERSION_PATCH 0\n";

/// Its files, named from the SDK root.
pub fn link(workshop: Workshop<'_>, archive: &Artifact) -> Result<Vec<Artifact>> {
    let key = workshop.key("reference device").input("code", archive.sha256);
    let key = key.input("link flags", link::RECIPE).input("targets", ROCBLAS_TARGETS.join(" "));
    Ok(workshop.steps.run(&key, |root| lay_out(workshop, &archive.path, root))?.files)
}

/// Fills `root` with an SDK whose libraries come from a test device's static library.
pub fn lay_out(workshop: Workshop<'_>, archive: &Path, root: &Path) -> Result<()> {
    let (toolchain, target) = (workshop.toolchain, workshop.toolchain.target);
    let dir = root.join(target.folder());
    files::write(&root.join("include/hip/hip_version.h"), HIP_VERSION)?;
    for gfx in ROCBLAS_TARGETS {
        let with_lt = (!gfx.starts_with("gfx10")).then_some("hipblaslt");
        for library in ["rocblas"].into_iter().chain(with_lt) {
            let index = dir.join(format!("{library}/library/TensileLibrary_lazy_{gfx}.dat"));
            files::write(&index, "This test device computes without Tensile kernels.\n")?;
        }
    }

    let defined = link::defined_symbols(archive)?;
    let starting = |starts: &[&str]| -> Vec<Export> {
        let names =
            defined.iter().filter(|name| starts.iter().any(|start| name.starts_with(start)));
        names.map(|name| Export::plain(name)).collect()
    };
    let library = |file_name, exports| Library {
        file_name,
        description: "test device",
        interface: 7,
        exports,
    };
    let runtime = target.reference_runtime();
    let (all, parts) = (starting(&EXPORTED), FORWARDERS.map(|(start, ..)| starting(&[start])));
    link::library(toolchain, &library(runtime, &all), archive, &dir)?;
    for ((_, dll, shared_object), exports) in FORWARDERS.into_iter().zip(&parts) {
        match target {
            _ if exports.is_empty() => {}
            Target::Windows => {
                forwarder::dll(&toolchain.llvm, &library(dll, exports), runtime, &dir)?
            }
            Target::Linux => forwarder::shared_object(toolchain, shared_object, runtime, &dir)?,
        }
    }
    Ok(())
}
