//! Links forwarders: DLLs and shared objects whose exports lead to another library's functions.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use duct::cmd;
use shimforge_base::{files, process};
use shimforge_binary::resource;

use super::link::{Export, LinkPlan, module_definition};
use crate::preflight::{Llvm, Toolchain};

const LINK: &str =
    "/dll /noentry /nodefaultlib /noimplib /machine:x64 /Brepro /def:exports.def version.res";

/// An export whose symbol has this prefix is implemented by the forwarder's [`Code`], not
/// forwarded.
pub(crate) const OWN_PREFIX: &str = "shimforge_";

/// Code that is linked into a forwarder, for the exports that it implements itself.
pub struct Code<'a> {
    /// An object file that needs no C runtime.
    pub object: &'a Path,
    /// What it may call in the forwarder's target, and in `kernel32.dll`.
    pub imports: &'a [&'a str],
    pub system_imports: &'a [&'a str],
}

/// Writes a DLL into `dir` whose exports are symbols of the DLL named `target`.
pub fn dll(llvm: &Llvm, library: &LinkPlan<'_>, target: &str, dir: &Path) -> Result<()> {
    dll_with(llvm, library, target, None, dir)
}

/// Like [`dll`], but some exports are implemented by `code`.
pub(crate) fn dll_with(
    llvm: &Llvm,
    library: &LinkPlan<'_>,
    target: &str,
    code: Option<&Code<'_>>,
    dir: &Path,
) -> Result<()> {
    ensure!(
        !target.eq_ignore_ascii_case(library.file_name),
        "{target} cannot forward to its own name"
    );
    let scratch = tempfile::tempdir_in(dir)?;
    let stem = target.rsplit_once('.').map_or(target, |(stem, _)| stem);
    let is_own = |export: &Export| code.is_some() && export.symbol.starts_with(OWN_PREFIX);
    let forward = |export: &Export| match is_own(export) {
        true => export.clone(),
        false => Export { name: export.name.clone(), symbol: format!("{stem}.{}", export.symbol) },
    };
    let exports: Vec<Export> = library.exports.iter().map(forward).collect();
    files::write(
        &scratch.path().join("exports.def"),
        module_definition(library.file_name, &exports)?,
    )?;
    let version = resource::version_info(library.file_name, library.description, library.interface);
    files::write(&scratch.path().join("version.res"), version)?;

    // Windows resolves a forwarder's target without looking beside the forwarder. One real import
    // makes the loader bring the target in with it.
    ensure!(!library.exports.is_empty(), "a forwarder needs an export");
    let anchor = library.exports.iter().find(|export| !is_own(export)).map(|it| it.symbol.as_str());
    let mut imported: BTreeSet<&str> = anchor.into_iter().collect();
    let mut args: Vec<OsString> = LINK.split(' ').map(Into::into).collect();
    args.push(format!("/out:{}", library.file_name).into());
    args.extend(anchor.map(|anchor| format!("/include:__imp_{anchor}").into()));
    if let Some(code) = code {
        imported.extend(code.imports);
        args.push(code.object.into());
        let system = import_library(llvm, scratch.path(), "kernel32.dll", code.system_imports)?;
        args.push(system.into());
    }
    args.push(import_library(llvm, scratch.path(), target, &Vec::from_iter(imported))?.into());
    let link = cmd(&llvm.lld_link, args);
    process::output(&format!("linking {}", library.file_name), &link.dir(scratch.path()))?;
    files::rename(&scratch.path().join(library.file_name), &dir.join(library.file_name))
}

/// Writes an import library for some symbols of a DLL into `dir`, and returns its name there.
pub fn import_library(llvm: &Llvm, dir: &Path, dll: &str, symbols: &[&str]) -> Result<PathBuf> {
    let exports: Vec<Export> = symbols.iter().copied().map(Export::plain).collect();
    // An ordinal in an import library is only a hint, so the binding stays by name.
    files::write(&dir.join(format!("{dll}.def")), module_definition(dll, &exports)?)?;
    let archive = cmd!(
        &llvm.lld_link,
        "/lib",
        "/machine:x64",
        format!("/def:{dll}.def"),
        format!("/out:{dll}.lib")
    );
    process::output(&format!("writing an import library for {dll}"), &archive.dir(dir))?;
    Ok(format!("{dll}.lib").into())
}

/// Writes a shared object into `dir` whose exports jump to symbols of `target`, which lies beside
/// it, or of `code`.
pub fn shared_object(
    toolchain: &Toolchain,
    library: &LinkPlan<'_>,
    target: &str,
    code: Option<&Code<'_>>,
    dir: &Path,
) -> Result<()> {
    let (scratch, file_name) = (tempfile::tempdir_in(dir)?, library.file_name);
    let jump = |Export { name, symbol }: &Export| {
        format!(".globl {name}\n.type {name}, @function\n{name}: jmp {symbol}@PLT\n")
    };
    let source = scratch.path().join("jumps.s");
    files::write(&source, library.exports.iter().map(jump).collect::<String>())?;
    let mut args: Vec<OsString> = toolchain.clang_link_args().into_iter().map(Into::into).collect();
    args.extend(["-shared", "-nostdlib", "-o", file_name].map(Into::into));
    args.extend([&*source].into_iter().chain(code.map(|code| code.object)).map(Into::into));
    args.push(format!("-Wl,-soname,{file_name},-rpath,$ORIGIN,-z,relro,-z,now,-s").into());
    args.push(format!("-Wl,-z,noexecstack,--no-undefined,--no-as-needed,{target}").into());
    let link = cmd(&toolchain.llvm.clang, args).dir(dir);
    process::output(&format!("linking {file_name}"), &link).map(drop)
}
