//! The files that an application loads, which are the ones that `doctor APP` judges.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use shimforge_binary::loader::Loader;
use shimforge_model::clients::Known;
use shimforge_model::libraries;

use super::Context;
use super::search::Searches;
use crate::app::{Application, Client, Layout, Part, is_program, lower_name};

/// One program or DLL.
pub(super) struct Root {
    pub path: PathBuf,
    pub searches: Searches,
    /// Whether the application runs without it, and only loses a feature.
    pub is_optional: bool,
}

/// `only` is the one file that was asked about, if one was.
pub(super) fn roots(
    application: &Application,
    only: Option<&Path>,
    context: &Context,
    loader: &mut Loader,
) -> Vec<Root> {
    let mut roots = Vec::new();
    let is_idle = application.parts.iter().all(Part::is_idle);
    let is_library = only.is_some_and(|file| !is_program(file));
    for part in &application.parts {
        let own = only.filter(|file| part.files.iter().any(|it| it == file));
        let mut add = |files: &[PathBuf], client: Option<&Client>, loaded: Vec<&PathBuf>| {
            let searches = Searches::of(part, client, files, context);
            let is_optional = !is_library && is_extra(part, client, files);
            let root = |path: &PathBuf| Root {
                path: path.clone(),
                searches: searches.clone(),
                is_optional,
            };
            roots.extend(loaded.into_iter().map(root));
        };
        if let Some(file) = own {
            let client = part.clients.iter().find(|client| client.owns(file));
            add(&package_of(part, file), client, vec![&file.to_owned()]);
        }
        if is_library {
            continue;
        }
        for client in &part.clients {
            let is_its_own = |file: &Path| {
                let name = lower_name(file);
                client.known.is_some()
                    && name.ends_with(".dll")
                    && Known::by_file(&name) == client.known
            };
            // Its other DLLs count only if these import them. Some are for other makers' GPUs.
            let is_loaded = |file: &&PathBuf| {
                lower_name(file).ends_with(".pyd")
                    || is_its_own(file)
                    || client.sweeps(file)
                    || client.binaries.iter().any(|it| it.path == **file)
            };
            add(&client.files, Some(client), client.files.iter().filter(is_loaded).collect());
        }
        for files in others(part, is_idle, context, loader).iter().filter(|_| only.is_none()) {
            add(files, None, files.iter().collect());
        }
    }
    roots.sort_by(|a, b| a.path.cmp(&b.path));
    roots.dedup_by(|a, b| a.path == b.path);
    roots
}

/// Whether these files are an extra beside a known client, which the application is about.
pub(super) fn is_extra(part: &Part, client: Option<&Client>, files: &[PathBuf]) -> bool {
    part.packages().is_some()
        && part.clients.iter().any(|client| client.known.is_some())
        && client.is_none_or(|client| client.known.is_none())
        && !files.iter().all(|file| is_program(file))
}

/// The libraries of the Python package that a file is in.
fn package_of(part: &Part, file: &Path) -> Vec<PathBuf> {
    let top =
        |packages: &Path| Some(packages.join(file.strip_prefix(packages).ok()?.iter().next()?));
    part.packages()
        .and_then(top)
        .map(|package| super::search::libraries_under(&package))
        .unwrap_or_default()
}

/// The files to judge that are no client's, in groups that share their folders. They are
/// what uses HIP, or everything if the application `is_idle` and nothing does.
fn others(part: &Part, is_idle: bool, context: &Context, loader: &mut Loader) -> Vec<Vec<PathBuf>> {
    let is_free = |file: &&PathBuf| {
        !context.is_cuda_library(&lower_name(file)) && !part.clients.iter().any(|it| it.owns(file))
    };
    let free = part.files.iter().filter(is_free);
    let Some(packages) = part.packages() else {
        let folders = BTreeSet::from_iter(
            part.clients.iter().filter_map(|it| part.programs_for(&it.files[0])),
        );
        let starts_client = |file: &&PathBuf| {
            is_program(file) && file.parent().is_some_and(|it| folders.contains(it))
        };
        return vec![match (part.clients.is_empty(), free.clone().next()) {
            (true, None) => part.files.clone(),
            (true, Some(_)) => free.cloned().collect(),
            (false, _) => free.filter(starts_client).cloned().collect(),
        }];
    };
    let mut groups = BTreeMap::<_, Vec<PathBuf>>::new();
    for file in free.clone() {
        let top = file.strip_prefix(packages).ok().and_then(|inside| inside.iter().next());
        top.into_iter().for_each(|top| groups.entry(top).or_default().push(file.clone()));
    }
    let mut uses_hip = |file: &PathBuf| {
        let imports = loader
            .read(file)
            .map(|parsed| parsed.image.imports.iter().any(|it| libraries::is_amds(&it.library)));
        imports.unwrap_or(false) || context.is_gpu_library(&lower_name(file))
    };
    let (mut chosen, rest): (Vec<_>, Vec<_>) =
        groups.into_values().partition(|files| files.iter().any(&mut uses_hip));
    if matches!(part.layout, Layout::Frozen(_)) {
        chosen.push(
            free.filter(|file| is_program(file) && file.parent() == Some(&part.root))
                .cloned()
                .collect(),
        );
    } else if chosen.is_empty() && is_idle {
        return rest;
    }
    chosen
}
