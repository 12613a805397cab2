//! Builds of PyTorch that the stack cannot serve as they are.

use std::path::Path;

use shimforge_base::finding::{Finding, Severity};
use shimforge_base::text;
use shimforge_binary::loader::find_in;
use shimforge_model::clients::Known;

/// The value of a variable in `version.py`: `Some(None)` if it is `None` there.
fn setting(package: &Path, name: &str) -> Option<Option<String>> {
    let source = text::read(&package.join("version.py")).ok()?;
    source.lines().find_map(|line| {
        let (left, value) = line.split_once('=')?;
        let value = value.trim().trim_matches(['\'', '"']);
        (left.split(':').next()?.trim() == name).then(|| (value != "None").then(|| value.into()))
    })
}

/// The command that brings back this package as pip installed it.
pub(super) fn reinstall(package: &Path) -> String {
    let version = setting(package, "__version__").flatten().unwrap_or_default();
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".+".contains(c));
    match version.split_once('+').filter(|_| is_plain) {
        Some((number, build)) => format!(
            "`pip install --force-reinstall --no-deps torch=={number} --index-url \
             https://download.pytorch.org/whl/{build}`"
        ),
        None => "`pip install --force-reinstall --no-deps`, with its version and index".into(),
    }
}

/// A finding, if the torch in this folder was built for the CPU or for ROCm.
pub(super) fn without_cuda(package: &Path, known: &Known) -> Option<Finding> {
    let has = |dll: &str| find_in(&package.join("lib"), dll).is_some();
    let version = setting(package, "__version__").flatten().unwrap_or_default();
    let is_rocm = setting(package, "hip").flatten().is_some()
        || version.contains("+rocm")
        || has("torch_hip.dll");
    let is_cpu = match setting(package, "cuda") {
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
