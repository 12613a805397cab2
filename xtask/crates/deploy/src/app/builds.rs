//! Recognises the builds of known clients that never call CUDA.

use std::path::Path;

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::text;
use shimforge_binary::loader::find_in;
use shimforge_model::clients::{Build, Known};

const TORCH_VERSION: &str = "version.py";

/// The value of a variable in a Python file: `Some(None)` if it is `None` there.
fn setting(file: &Path, name: &str) -> Option<Option<String>> {
    let source = text::read(file).ok()?;
    source.lines().find_map(|line| {
        let (left, value) = line.split_once('=')?;
        let value = value.trim().trim_matches(['\'', '"']);
        (left.split(':').next()?.trim() == name).then(|| (value != "None").then(|| value.into()))
    })
}

/// The command that brings back this package as pip installed it.
pub(super) fn reinstall_torch(package: &Path) -> String {
    let version =
        setting(&package.join(TORCH_VERSION), "__version__").flatten().unwrap_or_default();
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".+".contains(c));
    match version.split_once('+').filter(|_| is_plain) {
        Some((number, build)) => format!(
            "`pip install --force-reinstall --no-deps torch=={number} --index-url \
             https://download.pytorch.org/whl/{build}`"
        ),
        None => "`pip install --force-reinstall --no-deps`, with its version and index".into(),
    }
}

/// A finding, if the package in this folder has the files of a client and is not one.
pub(super) fn without_cuda(package: &Path, known: &Known) -> Option<Finding> {
    if known.packages[0] == "torch" {
        return torch_without_cuda(package, known);
    }
    let Build { file, name, mend } = known.build.as_ref()?;
    // Two wheels share the folder, and the one that pip installed last has overwritten the other.
    let last = setting(&package.join(file), "package_name")??;
    let message = format!("{last} was installed over {name}, so {} never calls CUDA", known.title);
    (last != *name).then(|| Severity::Fault.finding("not-a-cuda-build", message, mend))
}

fn torch_without_cuda(package: &Path, known: &Known) -> Option<Finding> {
    let file = package.join(TORCH_VERSION);
    let has = |dll: &str| find_in(&package.join("lib"), dll).is_some();
    let version = setting(&file, "__version__").flatten().unwrap_or_default();
    let is_rocm = setting(&file, "hip").flatten().is_some()
        || version.contains("+rocm")
        || has("torch_hip.dll");
    let is_cpu = match setting(&file, "cuda") {
        Some(cuda) => cuda.is_none(),
        None => {
            version.ends_with("+cpu")
                || has("torch_cpu.dll") && !has("c10_cuda.dll") && !has("torch_cuda.dll")
        }
    };
    let name = format!("torch {version}");
    let (severity, build, next) = match (is_rocm, is_cpu) {
        (true, _) => (
            Severity::Warning,
            "ROCm",
            format!("use it as it is, since it needs no ZLUDA; or {}", known.with_ptx),
        ),
        (false, true) => {
            (Severity::Fault, "CPU", format!("{}; or use AMD's own ROCm build", known.with_ptx))
        }
        (false, false) => return None,
    };
    let message = format!("{} is a {build} build, which never calls CUDA", name.trim_end());
    Some(severity.finding("not-a-cuda-build", message, next))
}
