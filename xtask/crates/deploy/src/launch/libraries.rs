//! The variables by which a process finds the stack's libraries, the SDK's and the HIP runtime.

use std::ffi::OsString;
use std::path::Path;

use shimforge_build::preflight::version_numbers;
use shimforge_model::layout::{GLIBC_SWITCH, Stack};
use shimforge_model::sdk::{Sdk, debian};

use crate::runner::Runner;

pub(super) fn variables(
    runner: &Runner,
    stack: &Stack,
    sdk: &Sdk,
    runtime: &Path,
) -> Vec<(&'static str, OsString)> {
    let mut folders = vec![stack.shipped(), sdk.libraries()];
    // The runtime's folder comes last. The reference device's runtime shares a folder with its
    // imitations of AMD's libraries, which must not hide the real ones.
    folders.extend(runtime.parent().filter(|_| sdk.is_debian()).map(Path::to_owned));
    let mut variables = vec![("HIP_PATH", runner.path(&sdk.root)), runner.library_path(&folders)];
    let glibc = sdk.packages.iter().find(|package| package.name == debian::GLIBC_PACKAGE);
    if glibc.is_some_and(|glibc| version_numbers(&glibc.version) > version_numbers(&own_glibc())) {
        let switch = stack.reference().join(stack.target.folder()).join(GLIBC_SWITCH);
        let others = std::env::var_os("LD_AUDIT").filter(|others| !others.is_empty());
        let audit = Vec::from_iter([switch.into_os_string()].into_iter().chain(others));
        variables.push(("LD_AUDIT", audit.join(":".as_ref())));
        variables.push(("SHIMFORGE_GLIBC", sdk.root.join(debian::GLIBC).into()));
    }
    variables
}

/// As in `glibc 2.36`.
fn own_glibc() -> String {
    shimforge_base::process::ask("getconf".as_ref(), &["GNU_LIBC_VERSION"]).unwrap_or_default()
}
