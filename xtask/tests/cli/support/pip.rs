//! Small wheels, and what pip does with them. `ownership::pip` checks this against pip itself.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use shimforge_base::digest::Sha256;
use shimforge_base::files;

use super::fixtures::Tree;
use super::run_in;

/// pip itself.
pub(crate) static PIP: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = ". ci/common.sh && python_environment pip";
    let printed = run_in(shimforge_testkit::checkout(), "bash", &["-c", script]).stdout;
    Path::new(printed.trim()).join("bin/pip")
});

/// The files of a torch wheel with these libraries.
pub(crate) fn torch(version: &str, libraries: &[&str]) -> Tree {
    let info = format!("torch-{version}.dist-info");
    let own = libraries.iter().map(|name| format!("lib/{name}")).chain(["lib/c10.dll".into()]);
    let text = |name: String| (format!("torch/{name}"), format!("# {name} of torch {version}"));
    let mut texts = Vec::from_iter(own.chain(["__init__.py".into()]).map(text));
    let wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
    texts.push((format!("{info}/WHEEL"), wheel.into()));
    let metadata = format!("Metadata-Version: 2.1\nName: torch\nVersion: {version}\n");
    texts.push((format!("{info}/METADATA"), metadata));
    let line = |(name, text): &(String, String)| {
        format!("{name},sha256={},{}\r\n", URL_SAFE_NO_PAD.encode(Sha256::of(text).0), text.len())
    };
    let record = texts.iter().map(line).collect::<String>() + &format!("{info}/RECORD,,\r\n");
    texts.push((format!("{info}/RECORD"), record));
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).collect()
}

/// Removes whatever is at the paths that the installed torch lists, and the folders that this
/// empties. Then unpacks `wheel`, over anything that is in its way.
pub(crate) fn replace(packages: &Path, wheel: Option<&Tree>) {
    for (_, info) in files::children(packages).iter().filter(|it| it.0.starts_with("torch-")) {
        for line in std::fs::read_to_string(info.join("RECORD")).unwrap().lines() {
            let path = packages.join(line.split(',').next().unwrap());
            files::remove(&path).unwrap();
            let above = path.ancestors().skip(1).take_while(|folder| *folder != packages);
            above.for_each(|folder| drop(std::fs::remove_dir(folder)));
        }
    }
    for (name, bytes) in wheel.into_iter().flatten() {
        files::remove(&packages.join(name)).unwrap();
        files::write(&packages.join(name), bytes).unwrap();
    }
}
