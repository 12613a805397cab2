//! Links one DLL or shared object from a static library, with clang and lld.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use shimforge_base::{files, process, step};
use shimforge_binary::resource;
use shimforge_model::layout::Platform;

use crate::preflight::Toolchain;

/// Changes with the code that decides how libraries are linked, so that finished steps run again.
pub const RECIPE: u64 = step::recipe(&[
    include_bytes!("link.rs"),
    include_bytes!("forwarder.rs"),
    include_bytes!("libraries.rs"),
    include_bytes!("reference.rs"),
    include_bytes!("start.rs"),
    include_bytes!("../../../binary/src/resource.rs"),
    include_bytes!("../abi/bridge.rs"),
    include_bytes!("../preflight/toolchain.rs"),
]);

/// What Rust's standard library needs. A library that nothing refers to adds no import.
const WINDOWS_LIBRARIES: [&str; 8] =
    ["kernel32", "ntdll", "advapi32", "userenv", "ws2_32", "dbghelp", "bcrypt", "user32"];
const LINUX_LIBRARIES: [&str; 5] = ["gcc_s", "pthread", "dl", "rt", "m"];

/// An exported name, and the symbol behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    pub name: String,
    pub symbol: String,
}

impl Export {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), symbol: name.to_owned() }
    }
}

pub struct LinkPlan<'a> {
    pub file_name: &'a str,
    pub description: &'a str,
    /// The major version of the library that it stands in for.
    pub interface: u16,
    /// Ordinals follow this order, from 1.
    pub exports: &'a [Export],
    /// On Linux: names with their symbol versions. Any other export gets the file name as its
    /// version.
    pub versions: &'a [(&'a str, &'a str)],
}

/// The symbols that a static library defines.
pub(crate) fn defined_symbols(archive: &Path) -> Result<BTreeSet<String>> {
    let bytes = files::read(archive)?;
    let read = || -> Result<_> {
        let symbols = ArchiveFile::parse(&*bytes)?.symbols()?.context("it has no symbol table")?;
        symbols.map(|symbol| Ok(String::from_utf8_lossy(symbol?.name()).into_owned())).collect()
    };
    read().with_context(|| format!("cannot read {}", archive.display()))
}

/// Writes `library` into `dir`.
pub fn library(
    toolchain: &Toolchain,
    library: &LinkPlan<'_>,
    archive: &Path,
    dir: &Path,
) -> Result<()> {
    let scratch = tempfile::tempdir_in(dir)?;
    let write = |name: &str, bytes: &[u8]| files::write(&scratch.path().join(name), bytes);
    let mut args: Vec<OsString> = toolchain.clang_link_args().into_iter().map(Into::into).collect();
    args.extend(["-shared", "-o", library.file_name].map(Into::into));
    args.push(archive.into());
    let system: Vec<String> = match toolchain.target {
        Platform::Windows => {
            write(
                "exports.def",
                module_definition(library.file_name, library.exports)?.as_bytes(),
            )?;
            write(
                "version.res",
                &resource::version_info(library.file_name, library.description, library.interface),
            )?;
            let own: &[&str] = match toolchain.msvc {
                Some(_) => &["-Wl,/def:exports.def,version.res,/opt:ref,/noimplib"],
                None => &["exports.def", "-Wl,version.res,--gc-sections,-s", "-static-libgcc"],
            };
            args.extend(own.iter().map(Into::into));
            WINDOWS_LIBRARIES.map(|name| format!("-l{name}")).into()
        }
        Platform::Linux => {
            write("exports.map", version_script(library)?.as_bytes())?;
            write("symbols.txt", symbol_arguments(library.exports).as_bytes())?;
            args.push(format!("-Wl,-soname,{}", library.file_name).into());
            // `nodelete` keeps the library loaded, as a thread may still have a destructor to run
            // in it.
            args.push(
                "-Wl,--version-script=exports.map,@symbols.txt,-Bsymbolic,-z,nodelete".into(),
            );
            args.push("-Wl,--gc-sections,--as-needed,--no-undefined,-z,relro,-z,now,-s".into());
            LINUX_LIBRARIES.map(|name| format!("-l{name}")).into()
        }
    };
    args.extend(system.into_iter().map(Into::into));
    let clang = toolchain.prepare(duct::cmd(&toolchain.llvm.clang, args).dir(scratch.path()));
    process::output(&format!("linking {}", library.file_name), &clang)?;
    files::rename(&scratch.path().join(library.file_name), &dir.join(library.file_name))
}

/// A `.def` file. Names come from other people's DLLs, so each is checked and quoted.
pub fn module_definition(file_name: &str, exports: &[Export]) -> Result<String> {
    let mut text = format!("LIBRARY {}\nEXPORTS\n", quoted(file_name)?);
    for (index, Export { name, symbol }) in exports.iter().enumerate() {
        let alias = if name == symbol { String::new() } else { format!("={}", quoted(symbol)?) };
        text += &format!("  {}{alias} @{}\n", quoted(name)?, index + 1);
    }
    Ok(text)
}

/// NVIDIA gives each symbol the soname as its version, and programs ask for that.
fn version_script(library: &LinkPlan<'_>) -> Result<String> {
    let LinkPlan { file_name: soname, exports, versions, .. } = *library;
    // A version that a program asks for must exist, even if the program calls nothing of it.
    let mut names: BTreeMap<&str, String> =
        versions.iter().map(|(_, version)| (*version, String::new())).collect();
    for export in exports {
        let listed = versions.iter().find(|(name, _)| *name == export.name);
        let version = listed.map_or(soname, |(_, version)| version);
        *names.entry(version).or_default() += &format!("    {};\n", quoted(&export.name)?);
    }
    let node = |(version, names): (&&str, &String)| {
        let rest = if *version == soname { "  local: *;\n" } else { "" };
        format!("{version} {{\n  global:\n{names}{rest}}};\n")
    };
    Ok(names.iter().map(node).collect())
}

/// Pulls each export out of the archive, under its exported name.
fn symbol_arguments(exports: &[Export]) -> String {
    let lines = |Export { name, symbol }: &Export| match name == symbol {
        true => format!("--undefined={name}\n"),
        false => format!("--undefined={symbol}\n--defsym={name}={symbol}\n"),
    };
    exports.iter().map(lines).collect()
}

fn quoted(name: &str) -> Result<String> {
    let plain = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '=' | ',' | '\\' | '/');
    ensure!(!name.is_empty() && name.chars().all(plain), "{name:?} cannot be an exported name");
    Ok(format!("\"{name}\""))
}
