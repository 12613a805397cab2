//! The two texts that a release explains itself with.

use std::collections::BTreeMap;

use super::crates::Crate;
use crate::layout::Target;
use crate::manifest::Manifest;

const RULE: &str =
    "--------------------------------------------------------------------------------";

const RUST: &str = "\
Every program and library here holds parts of Rust's standard library, copyright the Rust Project
Developers, under MIT OR Apache-2.0.";

const MINGW: &str = "\
The programs and DLLs hold start-up code of the mingw-w64 runtime, copyright the mingw-w64 project,
under the Zope Public License 2.1 and other permissive terms, and parts of libgcc, copyright the
Free Software Foundation, under GPL-3.0-or-later WITH GCC-exception-3.1.";

const ZLUDA: &str = "\
ZLUDA (https://github.com/vosen/ZLUDA) is copyright its authors, under MIT OR Apache-2.0. It holds
parts of LLVM, under Apache-2.0 WITH LLVM-exception. Its repository has nvcudart_hybrid64.dll only
as a binary, which those licences may not cover.";

const AMD: &str = "\
Files under sdk/, and those that manifest.json gives the SDK or a kernel pack as their origin, are
under their makers' own terms.";

pub(super) fn readme(manifest: &Manifest) -> String {
    let tool = match manifest.target {
        Target::Windows => ".\\shimforge",
        Target::Linux => "./shimforge",
    };
    format!(
        "\
shimforge {version} for {target}: runs CUDA programs on AMD Radeon GPUs.

In this folder, with no Rust or compiler:

  {tool} verify --public-key KEY   check these files; get KEY from the publisher
  {tool} doctor                    check the driver, the GPU and the SDK
  {tool} smoke                     check the numbers that the stack gives
  {tool} run -- APP                start a CUDA program
  {tool} install DIR               put the stack beside a program, or into torch

What this release leaves out is fetched, by its pinned hash, when a command first needs it.
`{tool} fetch` does that at once. The pages in docs/ have the details.

shimforge is under MIT OR Apache-2.0. NOTICES.txt covers the work of others.
",
        version = manifest.shimforge,
        target = manifest.target,
    )
}

/// Each licence text stands once, under the names of the crates that have it.
pub(super) fn third_party(manifest: &Manifest, crates: &[Crate]) -> String {
    let mut sections = vec![RUST.to_owned()];
    sections.extend(manifest.tools.contains_key("mingw").then(|| MINGW.to_owned()));
    sections.extend(manifest.inputs.zluda.as_ref().map(|_| ZLUDA.to_owned()));
    sections.extend(manifest.inputs.sdk.as_ref().map(|_| AMD.to_owned()));

    let mut list = "These crates were compiled in, or ran while compiling:\n".to_owned();
    let mut holders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for published in crates.iter().filter(|it| it.checksum.is_some()) {
        let Crate { name, version, licence, notices, .. } = published;
        list += &format!("\n  {name} {version}: {}", licence.as_deref().unwrap_or("see below"));
        notices.iter().for_each(|text| holders.entry(text).or_default().push(name));
    }
    sections.push(list);
    let mut texts: Vec<_> = holders.iter().map(|(text, names)| (names.join(", "), text)).collect();
    texts.sort();
    sections.extend(texts.iter().map(|(names, text)| format!("From {names}:\n\n{text}")));
    sections.join(&format!("\n\n{RULE}\n\n")) + "\n"
}
