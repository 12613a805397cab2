//! Finds the cubin that nvcc compiled from the same source as one of our AMD code objects.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
const ELF_MACHINE_AMDGPU: [u8; 2] = [224, 0];

/// The length of the code object with this header, whose section headers come last. None if it is
/// not AMD machine code.
pub(crate) fn length_of(header: &[u8; 64]) -> Option<usize> {
    let field = |at: usize, bytes: usize| {
        header[at..at + bytes].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
    };
    (header[..4] == ELF_MAGIC && header[18..20] == ELF_MACHINE_AMDGPU)
        .then(|| field(0x28, 8) + field(0x3a, 2) * field(0x3c, 2))
}

/// The cubin in `folder` that has the most of the code object's kernels, if any has one.
pub(crate) fn twin_of(code_object: &[u8], folder: &Path) -> Option<PathBuf> {
    // AMD names a kernel's descriptor `NAME.kd`, and NVIDIA the section of its code `.text.NAME`.
    let kernels: HashSet<_> =
        strings(code_object).filter_map(|it| it.strip_suffix(b".kd")).collect();
    let shared = |path: PathBuf| {
        let cubin = fs::read(&path).ok()?;
        let names = strings(&cubin).filter_map(|it| it.strip_prefix(b".text."));
        let names: HashSet<_> = names.filter(|name| kernels.contains(name)).collect();
        (!names.is_empty()).then_some((names.len(), path))
    };
    let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let cubins = files.filter(|path| path.extension().is_some_and(|it| it == "cubin"));
    cubins.filter_map(shared).max().map(|(_, path)| path)
}

/// Every entry of an ELF file's string tables, among pieces of its other data.
fn strings(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    file.split(|&byte| byte == 0)
}

#[cfg(test)]
#[test]
fn a_code_object_gets_the_cubin_with_its_kernels() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("a.cubin", "\0.text.finish\0.text.gemm\0"),
        ("b.cubin", "\0.text.finish\0.text.pool\0"),
        ("c.so", "\0.text.sort\0"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let twin = |code: &[u8]| twin_of(code, folder.path());
    assert_eq!(twin(b"\0finish.kd\0gemm.kd\0"), Some(folder.path().join("a.cubin")));
    assert_eq!(twin(b"\0finish.kd\0pool.kd\0"), Some(folder.path().join("b.cubin")));
    assert_eq!(twin(b"\0sort.kd\0"), None);
}
