//! Writes a release's `README.txt` and `NOTICES.txt`.

use std::collections::BTreeMap;

use shimforge_build::crates::Crate;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Manifest;

use super::inside_zluda::{Contents, Project};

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
ZLUDA (https://github.com/vosen/ZLUDA) is copyright its authors, under MIT OR Apache-2.0. Its
repository has nvcudart_hybrid64.dll only as a binary, which those licences may not cover. Its files
hold code of these projects:";

const ZLUDAS_CRATES_UNLISTED: &str = "\
ZLUDA's files also hold several hundred Rust crates. The Cargo.lock of its source names them. That
source was not at hand when this release was made, so their own notices are not here.";

const AMD: &str = "\
Files under sdk/, and those that manifest.json gives the SDK or a kernel pack as their origin, are
under their makers' own terms.";

pub(super) fn readme(manifest: &Manifest) -> String {
    let tool = match manifest.target {
        Platform::Windows => ".\\shimforge",
        Platform::Linux => "./shimforge",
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
  {tool} report                    test and time this GPU, and write a file to share

What this release leaves out is fetched, by its pinned hash, when a command first needs it.
`{tool} fetch` does that at once. The pages in docs/ have the details.

shimforge is under MIT OR Apache-2.0. NOTICES.txt covers the work of others.
",
        version = manifest.shimforge,
        target = manifest.target,
    )
}

/// The text of `NOTICES.txt`. Each licence text appears once, under the names of the crates that
/// use it.
pub(super) fn third_party(
    manifest: &Manifest,
    crates: &[Crate],
    zluda: Option<&Contents>,
) -> String {
    let mut sections = vec![RUST.to_owned()];
    sections.extend(manifest.tools.contains_key("mingw").then(|| MINGW.to_owned()));
    sections.extend(zluda.map(|zluda| {
        let line = |it: &Project| {
            format!("\n  {}: copyright {}, under {}", it.name, it.holder, it.licence)
        };
        format!("{ZLUDA}\n{}", String::from_iter(zluda.projects.iter().map(line)))
    }));
    sections.extend(manifest.inputs.sdk.as_ref().map(|_| AMD.to_owned()));

    let mut holders: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let ours = Vec::from_iter(crates.iter().filter(|it| it.checksum.is_some()));
    sections.push(list(
        "These crates were compiled in, or ran while compiling",
        &ours,
        &mut holders,
    ));
    if let Some(zluda) = zluda {
        sections.push(match &zluda.crates {
            Some(crates) => {
                list("ZLUDA's source uses these crates", &Vec::from_iter(crates), &mut holders)
            }
            None => ZLUDAS_CRATES_UNLISTED.to_owned(),
        });
        for (name, texts) in &zluda.licences {
            texts.iter().for_each(|text| holders.entry(text).or_default().push(name));
        }
    }
    for names in holders.values_mut() {
        names.sort_unstable();
        names.dedup();
    }
    let mut texts: Vec<_> = holders.iter().map(|(text, names)| (names.join(", "), text)).collect();
    texts.sort();
    sections.extend(texts.iter().map(|(names, text)| format!("From {names}:\n\n{text}")));
    sections.join(&format!("\n\n{RULE}\n\n")) + "\n"
}

/// A list of crates. Their names go under their licence texts in `holders`.
fn list<'a>(
    title: &str,
    crates: &[&'a Crate],
    holders: &mut BTreeMap<&'a str, Vec<&'a str>>,
) -> String {
    let mut list = format!("{title}:\n");
    for Crate { name, version, licence, notices, .. } in crates {
        list += &format!("\n  {name} {version}: {}", licence.as_deref().unwrap_or("see below"));
        notices.iter().for_each(|text| holders.entry(text).or_default().push(name));
    }
    list
}
