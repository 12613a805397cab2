//! Fetches the files that a release's zip leaves out, once it has been unpacked.
//!
//! The signed manifest has each such file's hash, so fetching one changes neither the manifest nor
//! its signature, and a wrong file is refused wherever it came from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, failure};
use shimforge_base::{error, files, ui};
use shimforge_model::cache::Cache;
use shimforge_model::layout::Stack;
use shimforge_model::manifest::{Entry, Manifest, Omitted, Origin, SdkInput, ZludaInput};
use shimforge_model::request::{SdkChoice, ZludaChoice};
use shimforge_model::sdk::Sdk;
use shimforge_model::settings::Settings;

use crate::{fetch, provision, zluda};

/// The kinds of file that we may have no right to redistribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sourceless,
    /// From the SDK, or from a kernel pack for it.
    Amd,
}

impl Kind {
    pub fn of(entry: &Entry, manifest: &Manifest) -> Option<Self> {
        let file_name = entry.path.rsplit('/').next().unwrap_or_default();
        match (&entry.origin, &manifest.inputs.zluda) {
            (Origin::Built { .. }, _) => None,
            _ if file_name.eq_ignore_ascii_case(zluda::SOURCELESS) => Some(Self::Sourceless),
            (origin, Some(ZludaInput::Release { pin, .. })) if *origin == Origin::pinned(pin) => {
                None
            }
            _ => Some(Self::Amd),
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Sourceless => "--with-sourceless",
            Self::Amd => "--with-amd-files",
        }
    }
}

/// The stack in `--out`. If that is an unpacked release, its SDK and the files that it leaves out
/// are fetched first.
pub fn complete_stack(settings: &Settings) -> Result<(Stack, Manifest)> {
    let (stack, manifest) = crate::stage::built(&settings.stack())?;
    if manifest.release.is_none() {
        return Ok((stack, manifest));
    }
    // Without an SDK the command itself says what cannot be done, so this is only a warning.
    let sdk = pinned_sdk(settings, &stack, &manifest).unwrap_or_else(|why| {
        let (causes, hints) = error::describe(&why);
        ui::warn(format_args!("{}; {}", causes.join(": "), hints.join("; ")));
        None
    });
    fetch_files(&settings.cache, &stack, &manifest, sdk.as_ref())?;
    let manifest = manifest.with_fetched(&stack.root);
    Ok((stack, manifest))
}

/// The settings for `fetch` in an unpacked release. The SDK defaults to the one that the release
/// pins, and ZLUDA to none, since the release has it.
pub fn defaults(settings: &Settings, manifest: &Manifest) -> Settings {
    let mut settings = match &manifest.inputs.sdk {
        _ if settings.flags.sdk.is_some() => settings.clone(),
        input => (input.as_ref().and_then(|input| with_sdk_of(settings, input)))
            .unwrap_or_else(|| Settings { sdk: SdkChoice::None, ..settings.clone() }),
    };
    if settings.flags.zluda.is_none() {
        settings.zluda = ZludaChoice::None;
    }
    settings
}

/// These settings, asking for the SDK that a manifest pins.
pub fn with_sdk_of(settings: &Settings, input: &SdkInput) -> Option<Settings> {
    let sdk = provision::choice_of(input, &settings.config)?;
    Some(Settings { sdk, sdk_reason: "the manifest pins it", ..settings.clone() })
}

/// The SDK on this machine; else the one that the release pins, which is then remembered.
fn pinned_sdk(settings: &Settings, stack: &Stack, manifest: &Manifest) -> Result<Option<Sdk>> {
    let Some(input) = &manifest.inputs.sdk else { return Ok(None) };
    let is_named = settings.flags.sdk.is_some();
    if is_named && manifest.omitted().iter().all(|omitted| omitted.pin.is_some()) {
        return Ok(None);
    }
    let found = provision::for_stack(settings.sdk_request(), stack)?;
    let fits = found.as_ref().is_some_and(|sdk| sdk.as_input().runtime == input.runtime);
    let Some(pinned) = with_sdk_of(settings, input).filter(|_| !is_named && !fits) else {
        return Ok(found);
    };
    let sdk = provision::resolve(pinned.sdk_request())?;
    provision::remember(stack, sdk.as_ref())?;
    Ok(sdk)
}

/// Puts each file that is still missing in the stack.
pub fn fetch_files(
    cache: &Cache,
    stack: &Stack,
    manifest: &Manifest,
    sdk: Option<&Sdk>,
) -> Result<()> {
    let mut archives: HashMap<Sha256, Result<Index>> = HashMap::new();
    let mut in_sdk = None;
    let mut lacking = Vec::new();
    for Omitted { file, pin } in manifest.omitted() {
        let place = stack.root.join(&file.path);
        if place.symlink_metadata().is_ok() {
            continue;
        }
        let index = match pin {
            Some(pin) => archives.entry(pin.sha256).or_insert_with(|| {
                ui::status("Fetching", format_args!("{} for {}", pin.file_name(), file.path));
                Index::of(&fetch::archive(cache, pin)?)
            }),
            None => in_sdk.get_or_insert_with(|| {
                sdk.map_or(Ok(Index::default()), |sdk| {
                    Index::of(&sdk.root.join(sdk.target.folder()))
                })
            }),
        };
        // A kernel pack that was a local file cannot be downloaded. The stack runs without it, so
        // that is only a warning.
        let is_vital = Kind::of(file, manifest) == Some(Kind::Sourceless);
        match (index.as_ref().map(|index| index.find(file)), pin) {
            (Ok(Some(found)), _) => files::write_atomic(&place, files::read(found)?)
                .hint("unpack the release in a folder that you can write to")?,
            (Err(_), Some(pin)) if is_vital || !pin.url.starts_with("file:") => {
                let why = archives.remove(&pin.sha256).and_then(Result::err);
                let why = why.expect("this archive's entry is an error");
                return Err(why.context(format!("this release leaves out {}", file.path)));
            }
            (Ok(None), Some(pin)) => {
                return Err(failure(
                    format!("{} has no {} with sha256 {}", pin.file_name(), file.path, file.sha256),
                    format_args!(
                        "get that file from the publisher, and save it as {}",
                        place.display()
                    ),
                ));
            }
            _ => lacking.push((file, pin)),
        }
    }
    if let Some((file, pin)) = lacking.first() {
        let advice = match pin {
            Some(pin) => format!("name the folder that has {} with --mirror", pin.file_name()),
            None => "name the SDK that the release was made with, with --sdk".to_owned(),
        };
        let count = lacking.len();
        ui::warn(format_args!(
            "{count} left-out files, {} first, were not found; {advice}",
            file.path
        ));
    }
    Ok(())
}

/// A folder's files by their size.
#[derive(Default)]
struct Index(HashMap<u64, Vec<PathBuf>>);

impl Index {
    fn of(dir: &Path) -> Result<Self> {
        let mut index = Self::default();
        for (_, path) in files::list(dir)? {
            index.0.entry(fs_err::metadata(&path)?.len()).or_default().push(path);
        }
        Ok(index)
    }

    fn find(&self, entry: &Entry) -> Option<&PathBuf> {
        let matches = |path: &&PathBuf| Sha256::of_file(path).is_ok_and(|it| it == entry.sha256);
        self.0.get(&entry.size)?.iter().find(matches)
    }
}
