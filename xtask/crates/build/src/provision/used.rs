//! Records which SDK each stack uses, so that `clean` keeps it, the next build reuses it, and it
//! can be made again if it has gone.
//!
//! ```text
//! <cache>/stacks/<hash of its path>.json    a stack that has used this cache
//! <cache>/unpacked/<key>.joined.json        the site-packages that an SDK was joined from
//! ```

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shimforge_base::digest::Sha256;
use shimforge_base::error::failure;
use shimforge_base::{error, files, ui};
use shimforge_model::cache::Cache;
use shimforge_model::layout::Stack;
use shimforge_model::manifest::Manifest;
use shimforge_model::request::{SdkChoice, SdkRequest};
use shimforge_model::sdk::{Candidate, Sdk};

use super::{choice_of, resolve, wheels};
use crate::stage;
use crate::stage::{SdkUsed, Stage};

const VERSION: u32 = 1;
/// The extension of the file that records which Python environment an SDK was joined from.
pub(crate) const JOINED: &str = "joined.json";

/// A file in the cache that names a folder outside it.
#[derive(Serialize, Deserialize)]
struct Pointer {
    schema_version: u32,
    folder: PathBuf,
}

/// Writes a [`Pointer`] to `folder`. Failure is ignored: the file only protects an entry from
/// `clean`, and a read-only cache cannot be cleaned.
pub(super) fn point(file: &Path, folder: &Path) {
    if follow(file).as_deref() != Some(folder) {
        let pointer = Pointer { schema_version: VERSION, folder: folder.to_owned() };
        let _ = files::to_json(&pointer).and_then(|json| files::write_atomic(file, json));
    }
}

fn follow(file: &Path) -> Option<PathBuf> {
    files::read_versioned::<Pointer>(file, VERSION).ok().map(|pointer| pointer.folder)
}

/// The cache that an SDK root is in, if any, and the name of its entry there.
fn entry_of(root: &Path) -> Option<(&Path, &str)> {
    root.ancestors().find_map(|entry| {
        let cache = entry.parent().filter(|folder| folder.ends_with("unpacked"))?.parent()?;
        Some((cache, entry.file_name()?.to_str()?)).filter(|_| cache.join("locks").is_dir())
    })
}

/// Keeps `clean` away from an SDK in any cache, until the command ends.
pub(super) fn hold(cache: &Cache, root: &Path) {
    if let Some((dir, entry)) = entry_of(root) {
        cache.hold(dir, entry);
    }
}

/// Records in the cache that holds `root` that this stack uses it.
fn register(stack: &Stack, root: &Path) {
    if let Some((cache, _)) = entry_of(root) {
        let name = Sha256::of(stack.root.as_os_str().as_encoded_bytes()).short();
        point(&cache.join("stacks").join(name).with_extension("json"), &stack.root);
    }
}

/// Notes the stack's SDK, to be stored with its next change.
pub(crate) fn note_use(stage: &mut Stage, sdk: Option<&Sdk>) {
    // A path that is not valid Unicode cannot be stored in JSON.
    let sdk = sdk.filter(|sdk| sdk.root.to_str().is_some());
    stage.notes.sdk = sdk.map(|sdk| {
        register(&stage.stack, &sdk.root);
        let folder = sdk.folder.clone().filter(|folder| folder.to_str().is_some());
        SdkUsed { root: sdk.root.clone(), folder, input: Some(sdk.as_input()) }
    });
}

/// Stores the SDK of a stack whose files stay as they are.
pub fn remember(stack: &Stack, sdk: Option<&Sdk>) -> Result<()> {
    let mut stage = Stage::open(stack)?;
    note_use(&mut stage, sdk);
    stage.save()
}

/// The SDK that a stack was built with. If that has left the cache, it is made again from its
/// Python environment or from the downloads, without the network.
pub(super) fn of_stack(request: SdkRequest, stack: &Stack) -> Option<Sdk> {
    const REASON: &str = "the stack was built with it";
    let notes = stage::notes(stack).inspect_err(|why| ui::warn(error::one_line(why)));
    let used = notes.ok()?.sdk?;
    hold(request.cache, &used.root);
    let sdk = Sdk::inspect(&used.root, REASON);
    if sdk.is_recognised() {
        register(stack, &used.root);
        return Some(sdk);
    }
    let again = match (&used.folder, &used.input) {
        (Some(folder), _) => Some(SdkChoice::Folder(folder.clone())),
        (None, input) => input.as_ref().and_then(|input| choice_of(input, request.config)),
    };
    let mut cache = request.cache.clone();
    cache.offline = true;
    let remade = again.as_ref().and_then(|choice| {
        resolve(SdkRequest { choice, reason: REASON, cache: &cache, ..request }).ok().flatten()
    });
    match &remade {
        None => ui::warn(format_args!(
            "the SDK that the stack was built with is no longer in {}",
            used.root.display()
        )),
        Some(sdk) if sdk.root == used.root => register(stack, &sdk.root),
        Some(sdk) => {
            remember(stack, Some(sdk)).unwrap_or_else(|why| ui::warn(error::one_line(&why)));
        }
    }
    remade
}

/// Fails if the stack was built with an SDK that is now gone. The command would otherwise run on
/// the reference device without saying so. `found` is what [`super::for_stack`] gave for the
/// stack's system.
pub fn refuse_if_lost(stack: &Stack, manifest: &Manifest, found: Option<&Sdk>) -> Result<()> {
    let Some(input) = &manifest.inputs.sdk else { return Ok(()) };
    if found.is_some() || !stack.reference().is_dir() {
        return Ok(());
    }
    // The SDK still exists, and was passed over only because it is for another system.
    if stage::notes(stack)?.sdk.is_some_and(|it| Sdk::inspect(&it.root, "").is_recognised()) {
        return Ok(());
    }
    let name = input.name.as_deref().unwrap_or("DIR");
    Err(failure(
        format!("the SDK that {} was built with is gone", stack.root.display()),
        format_args!(
            "add --sdk {name}, or build the stack again with it; --device reference runs on the \
             CPU instead"
        ),
    ))
}

/// The folder or Python environment that the stack's last build was given as its SDK. Without
/// `--sdk`, a build reuses it.
pub(crate) fn kept_folder(stack: &Stack) -> Result<Option<PathBuf>> {
    let folder = stage::notes(stack)?.sdk.and_then(|used| used.folder);
    match folder {
        Some(folder) if Candidate::at(&folder, "").is_none() => Err(failure(
            format!(
                "{} was built with the SDK in {}, which is gone",
                stack.root.display(),
                folder.display()
            ),
            "name an SDK with --sdk, or add --sdk none",
        )),
        folder => Ok(folder),
    }
}

/// Stops a build that chose its SDK by [`kept_folder`], if another command has given the stack
/// another SDK since.
pub(crate) fn refuse_if_overtaken(chosen: &SdkChoice, stage: &Stage) -> Result<()> {
    let now = stage.notes.sdk.as_ref().and_then(|used| used.folder.as_ref());
    let then = if let SdkChoice::Folder(folder) = chosen { Some(folder) } else { None };
    if now != then {
        let root = stage.stack.root.display();
        return Err(failure(
            format!("another command has changed the SDK of {root}"),
            "run the command again",
        ));
    }
    Ok(())
}

/// The names of the entries under `unpacked` that any stack uses, or that were joined from a
/// Python environment which still has those wheels. One from an unknown environment counts too,
/// since it could not be made again.
pub(crate) fn in_use(cache: &Path, out: &Stack) -> Vec<String> {
    let registered = files::children(&cache.join("stacks")).into_iter();
    let roots = registered.filter_map(|(_, file)| follow(&file)).chain([out.root.clone()]);
    let of_stack = |root: PathBuf| {
        let used = stage::notes(&Stack { root, target: out.target }).ok()?.sdk?;
        Some(entry_of(&used.root)?.1.to_owned())
    };
    let of_environment = |(name, file): (String, PathBuf)| {
        if wheels::is_joined(&file) && !file.with_extension(JOINED).exists() {
            return Some(name);
        }
        let key = name.strip_suffix(JOINED)?.trim_end_matches('.');
        (wheels::key_of(&follow(&file)?).ok()??.short() == key).then(|| key.to_owned())
    };
    let joined = files::children(&cache.join("unpacked")).into_iter();
    roots.filter_map(of_stack).chain(joined.filter_map(of_environment)).collect()
}
