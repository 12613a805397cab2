//! Checks that the libraries which `install` wraps are wrapped, and that each has its original.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shimforge_base::finding::Severity;
use shimforge_binary::dll_vendor::Maker;
use shimforge_binary::loader::{Loader, Module};
use shimforge_model::catalogue::{Shim, original_of};

use super::Judgement;
use crate::app::Application;

/// Looks beside every module, since most programs load such a library only when they need it.
/// `fault` says what goes wrong without the wrapper.
pub(super) fn judge(
    shim: &Shim,
    fault: &str,
    modules: &[&Module],
    leftovers: &[PathBuf],
    application: &Application,
    loader: &mut Loader,
    judgement: &mut Judgement,
) {
    let folders = BTreeSet::from_iter(modules.iter().filter_map(|module| module.path.parent()));
    let names =
        shim.libraries.iter().flat_map(|it| shim.versions.iter().map(|&major| it.dll(major)));
    let (names, title, install) =
        (Vec::from_iter(names), &shim.title, application.install_command());
    // Such a client is told to ask for PTX, wherever its compiler is.
    let asks_for_ptx =
        application.clients().any(|it| it.known.is_some_and(|known| !known.variables.is_empty()));
    for (folder, name) in
        folders.iter().flat_map(|folder| names.iter().map(move |name| (folder, name)))
    {
        let Some(file) = loader.find(folder, name).filter(|it| !leftovers.contains(it)) else {
            continue;
        };
        let (is_inside, evidence) =
            (file.starts_with(&application.scan.root), [file.display().to_string()]);
        let is_wrapper = Maker::of(&file) == Maker::Shimforge;
        if !is_wrapper && (is_inside || !asks_for_ptx) {
            let message = format!("the application's {title} is not wrapped, so {fault}");
            let next = match is_inside {
                true => format!("run {install}"),
                false => format!("copy it beside the file that loads it, then run {install}"),
            };
            judgement.add(
                Severity::Warning
                    .finding(format!("unwrapped-{}", shim.name), message, next)
                    .with(evidence),
            );
        } else if is_wrapper
            && loader.find(folder, &original_of(name)).is_none()
            && !is_spare(folder)
        {
            let message =
                format!("shimforge's {title} wrapper has no {} to call", original_of(name));
            let next = format!(
                "run {install}; if the wrapper was copied by hand, put the application's own file \
                 back first"
            );
            judgement.add(
                Severity::Fault.finding("wrapper-without-original", message, next).with(evidence),
            );
        }
    }
}

/// Whether this is a stack's folder of wrappers, from which no program loads them.
fn is_spare(folder: &Path) -> bool {
    folder.ends_with(shimforge_model::catalogue::WRAPPERS)
}
