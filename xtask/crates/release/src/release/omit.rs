//! Takes out of a release the files that we may have no right to redistribute.

use shimforge_build::omitted::Kind;
use shimforge_build::pipeline::Built;
use shimforge_build::zluda;
use shimforge_model::config::Pin;
use shimforge_model::manifest::{Entry, Omitted, Origin};
use shimforge_model::settings::Settings;

use super::Extras;

/// Removes from `entries` the files that the release leaves out, and returns them with their pins.
pub(super) fn split(
    settings: &Settings,
    built: &Built,
    extras: Extras,
    entries: &mut Vec<Entry>,
) -> Vec<Omitted> {
    let kind = |entry: &Entry| Kind::of(entry, &built.manifest);
    let left_out = entries.extract_if(.., |entry| match kind(entry) {
        Some(Kind::Sourceless) => !extras.with_sourceless,
        Some(Kind::Amd) => !extras.with_amd_files,
        None => false,
    });
    let pin = |entry: &Entry| match &entry.origin {
        Origin::Prebuilt { from, sha256: Some(sha256) } => {
            // An archive that was a local file has only its name, by which --mirror finds it.
            let urls = [from.clone(), format!("file:///{from}")];
            let url = urls.into_iter().find(|url| Pin::name_in(url).is_ok())?;
            Some(Pin { url, sha256: *sha256, size: None })
        }
        // A source build takes this file from ZLUDA's repository. The pinned release has it too, so
        // it can be fetched from there.
        _ if kind(entry) == Some(Kind::Sourceless) => {
            Some(zluda::release_pin(&settings.zluda_request(), built.sdk.as_ref()).ok()?.public())
        }
        _ => None,
    };
    left_out.map(|file| Omitted { pin: pin(&file), file }).collect()
}
