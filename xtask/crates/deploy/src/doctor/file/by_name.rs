//! Finds the libraries that clients load by name, which no import table leads to.

use std::collections::BTreeMap;

use shimforge_base::finding::{Finding, Severity};
use shimforge_binary::loader::Loader;
use shimforge_model::libraries::{self, Cuda};

use super::search::Searches;
use super::start::Start;
use super::subject::{self, Root};
use super::{Context, Judgement};
use crate::app::{Application, Client, Need, Part, lower_name};

/// Returns those that are found, to be judged like the application's own files.
pub(super) fn locate(
    application: &Application,
    context: &Context,
    loader: &mut Loader,
    judgement: &mut Judgement,
) -> Vec<Root> {
    let mut roots = Vec::new();
    for (part, client) in application.clients_by_part() {
        let mut searches = Searches::of(part, Some(client), &client.files, context);
        if let Some(start) = Start::of(part, Some(client)) {
            searches = searches.after(&start);
        }
        // Several versions of one library are alternatives.
        let mut missing = BTreeMap::new();
        let is_judged = |need: &Need| {
            !need.is_linked
                && (libraries::injected_as(&need.dll).is_none()
                    || context.catalogue.library_of(&need.dll).is_some())
        };
        for need in client.needs(context.catalogue).into_iter().filter(is_judged) {
            let search = searches.by_name(&need.by.path, context);
            let preloaded =
                search.injected.iter().find(|file| lower_name(file) == need.dll).cloned();
            let mut folders = search.places.iter().filter_map(|place| place.folder.as_deref());
            let family = libraries::family(&need.dll).to_owned();
            match preloaded.or_else(|| folders.find_map(|folder| loader.find(folder, &need.dll))) {
                Some(path) => {
                    let is_optional = subject::is_extra(part, Some(client), &client.files);
                    roots.push(Root { path, searches: searches.clone(), is_optional });
                    missing.insert(family, None);
                }
                None if missing.get(&family).is_some_and(Option::is_none) => {}
                None => drop(missing.insert(family, Some(need))),
            }
        }
        for need in missing.into_values().flatten() {
            let message =
                format!("{}, which {} loads by name, is missing", need.dll, client.title());
            let next = where_to_get(&need.dll, Some((part, client)), application, context);
            let finding = |severity: Severity| severity.finding("missing-library", &message, &next);
            match client.purpose(&need.dll) {
                _ if context.is_in_a_stack(&need.dll) => judgement.add(finding(Severity::Fault)),
                Some("") => judgement.add(finding(Severity::Fault)),
                Some(purpose) => judgement
                    .lose(finding(Severity::Warning), format!("{purpose}, without {}", need.dll)),
                None if context
                    .catalogue
                    .library_of(&need.dll)
                    .is_some_and(|(shim, _)| shim.wraps.is_none()) =>
                {
                    judgement.lose(
                        finding(Severity::Warning),
                        format!("whatever {} uses {} for", client.title(), need.dll),
                    );
                }
                None => judgement
                    .add(Finding { kind: "loaded-by-name".into(), ..finding(Severity::Note) }),
            }
        }
    }
    roots
}

/// The next step for one of CUDA's libraries that is not found.
pub(super) fn where_to_get(
    dll: &str,
    user: Option<(&Part, &Client)>,
    application: &Application,
    context: &Context,
) -> String {
    let install = application.install_command();
    let is_elsewhere = user.is_some_and(|(part, _)| {
        part.runs_hooks() && part.files.iter().any(|it| lower_name(it) == dll)
    });
    let wheel = Cuda::wheel(dll, user.and_then(|(_, client)| client.cuda()));
    match (wheel, user.is_some_and(|(part, _)| part.runs_hooks())) {
        _ if context.is_in_a_stack(dll) => context.to_get(dll, &install),
        _ if is_elsewhere => format!("run {install}, which adds its folder to the search"),
        (Some(wheel), true) => {
            format!("run `pip install {wheel}` in that environment, then {install}")
        }
        (Some(wheel), false) => format!(
            "copy NVIDIA's {dll} beside the file that needs it, from the application's download \
             page, the CUDA Toolkit or the wheel {wheel}; then run {install}"
        ),
        (None, _) if context.catalogue.library_of(dll).is_some() => {
            super::cuda::OTHER_VERSION.into()
        }
        (None, _) => "the stack has no such library; install NVIDIA's (its `nvidia-*` wheel, or \
            the CUDA Toolkit)"
            .into(),
    }
}
