//! Builds a stack again from nothing, in another folder, and compares the two.

use std::path::Path;

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::usage;
use shimforge_base::{files, paths, ui};
use shimforge_build::{omitted, pipeline, provision};
use shimforge_model::layout::{SIGNATURE, Stack};
use shimforge_model::manifest::{Manifest, ZludaInput};
use shimforge_model::request::{SdkChoice, ZludaChoice};
use shimforge_model::settings::Settings;
use shimforge_model::source::Source;

use super::{Difference, Subject, compare};
use crate::release;
use crate::release::{Assembled, Extras};
use crate::signing::authenticode;

/// Rebuilds `subject`, and returns the differences. The sources are this tool's own: nothing that
/// the manifest names is ever compiled or run.
pub fn rebuild(settings: &Settings, subject: &Subject) -> Result<Vec<Difference>> {
    let scratch = tempfile::Builder::new().prefix("shimforge-").tempdir()?;
    let mut claimed = subject.manifest.clone();
    let again = Settings { out: scratch.path().join("out"), ..settings_of(settings, subject)? };
    ui::status("Rebuilding", format_args!("from nothing, in {}", paths::show(scratch.path())));
    let source = Source::locate()?.copy_to(&scratch.path().join("source"))?;
    let built = pipeline::build_from(&again, &source, &[])?;
    if again.zluda != ZludaChoice::None && again.zluda != ZludaChoice::Release {
        ui::note("ZLUDA is compiled again only if --cache names a folder without its build");
    }

    // A build does not repeat what `port` or `abi` added. Those files will differ, so say why.
    let mut commands: Vec<_> = claimed.files.iter().filter_map(|it| it.added_by.as_ref()).collect();
    commands.sort();
    commands.dedup();
    for command in commands {
        ui::warn(format_args!("a rebuild does not repeat `{command}`, so its files will differ"));
    }
    if claimed.release.is_none() {
        return compare(&claimed, &built.manifest);
    }

    let dir = scratch.path().join("release");
    let release = release::assemble(&again, &source, &built, Extras::of(&claimed), None, &dir)?;
    let is_signed = trust_only_true_unsigned_hashes(&mut claimed, &subject.root, &dir)?;
    let mut differences = compare(&claimed, &release.manifest)?;
    if differences.is_empty() && !is_signed {
        differences.extend(compare_archives(subject, &release, scratch.path())?);
    }
    Ok(differences)
}

/// The settings that the manifest records. `--sdk` and `--zluda` say where their folders are now.
fn settings_of(settings: &Settings, subject: &Subject) -> Result<Settings> {
    let Manifest { inputs, gfx, target, .. } = &subject.manifest;
    let mut again = Settings { gfx: gfx.clone(), target: *target, ..settings.clone() };
    again.flags.debug = inputs.profile == "shim-debug";
    match &inputs.sdk {
        _ if settings.flags.sdk.is_some() => {}
        None => again.sdk = SdkChoice::None,
        Some(input) => match omitted::with_sdk_of(&again, input) {
            Some(pinned) => again = pinned,
            None => {
                let stack = Stack { root: subject.root.clone(), target: *target };
                let found =
                    provision::for_stack(settings.sdk_request(), &stack)?.ok_or_else(|| {
                        usage("this stack was built with an SDK folder", "name it with --sdk")
                    })?;
                again.sdk = SdkChoice::Folder(found.root);
                again.sdk_reason = "it was found for this stack";
            }
        },
    }
    again.zluda = match &inputs.zluda {
        _ if settings.flags.zluda.is_some() => again.zluda,
        None => ZludaChoice::None,
        Some(ZludaInput::Release { pin, .. }) => {
            let release = &mut again.config.zluda.release;
            // The config's own pin may have credentials that the manifest leaves out.
            release.take_if(|configured| configured.sha256 != pin.sha256);
            release.get_or_insert_with(|| pin.clone());
            ZludaChoice::Release
        }
        Some(ZludaInput::Source { repository: None, .. }) if settings.flags.config.is_none() => {
            return Err(usage(
                "this stack's ZLUDA was built from a local folder",
                "name it with --zluda, or give the --config that named it",
            ));
        }
        Some(ZludaInput::Source { .. }) => ZludaChoice::Source,
    };
    Ok(again)
}

/// Keeps a claimed unsigned hash only if the signed file is the rebuilt one with just a signature
/// added. Otherwise a manifest could pair a genuine unsigned hash with a tampered file. Returns
/// whether any file is signed.
fn trust_only_true_unsigned_hashes(
    claimed: &mut Manifest,
    root: &Path,
    rebuilt: &Path,
) -> Result<bool> {
    let Some(release) = &mut claimed.release else { return Ok(false) };
    let is_signed = !release.unsigned.is_empty();
    release.unsigned.retain(|path, _| {
        let read = |dir: &Path| files::read(&dir.join(path)).unwrap_or_default();
        paths::is_confined(path) && authenticode::only_adds_signature(&read(rebuilt), &read(root))
    });
    Ok(is_signed)
}

/// Zips the rebuilt release, and compares it with the subject's archive. Only the key's holder can
/// sign again, so the subject's signature is copied in.
fn compare_archives(
    subject: &Subject,
    release: &Assembled,
    scratch: &Path,
) -> Result<Option<Difference>> {
    let Some((archive, _)) = &subject.archive else { return Ok(None) };
    if subject.root.join(SIGNATURE).is_file() {
        files::copy(&subject.root.join(SIGNATURE), &release.dir.join(SIGNATURE))?;
    }
    let packed = scratch.join("release.zip");
    release::write_zip(&release.dir, &packed)?;
    let (here, there) = (Sha256::of_file(archive)?, Sha256::of_file(&packed)?);
    Ok((here != there).then(|| Difference {
        kind: "file",
        name: archive.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        here: Some(here.to_string()),
        there: Some(there.to_string()),
    }))
}
