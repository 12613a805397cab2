//! The shape of the code, where cargo cannot enforce it. `docs/architecture.md` gives the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use shimforge_base::{files, text};
use shimforge_model::{catalogue, libraries};
use shimforge_testkit::checkout;

/// The folder of every crate in the workspace.
fn crates() -> Vec<PathBuf> {
    let listed = ["shims", "testbed", "xtask"].map(|it| files::list(&checkout().join(it)).unwrap());
    let manifests = listed.concat().into_iter().filter(|(name, _)| name.ends_with("Cargo.toml"));
    manifests.map(|(_, path)| path.parent().unwrap().to_owned()).collect()
}

fn manifest(folder: &Path) -> toml::Table {
    text::read(&folder.join("Cargo.toml")).unwrap().parse().unwrap()
}

/// A crate's files by their paths under `src`, without comments and unit tests.
fn code(folder: &Path) -> Vec<(String, String)> {
    let read = |(name, path): (String, PathBuf)| {
        let text = text::read(&path).unwrap();
        let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
        let lines = lines.filter(|line| !line.trim_start().starts_with("//"));
        (name, Vec::from_iter(lines).join("\n"))
    };
    let listed = files::list(&folder.join("src")).unwrap().into_iter();
    listed.filter(|(name, _)| name.ends_with(".rs")).map(read).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that follows `root`, as in `crate::a::b` or `crate::{a::b, c}`.
fn named_after<'a>(root: &str, text: &'a str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for (at, _) in text.match_indices(root).filter(|(at, _)| !text[..*at].ends_with(['$', ':'])) {
        let rest = &text[at + root.len()..];
        names.extend(words(rest).next());
        let mut depth = 0;
        for (at, mark) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(mark == '{') - i32::from(mark == '}');
            match (depth, mark) {
                (0, _) => break,
                (1, ',') if !rest[at + 1..].trim_start().starts_with('}') => {
                    names.extend(words(&rest[at..]).next());
                }
                _ => {}
            }
        }
    }
    names
}

type Graph = BTreeMap<String, BTreeSet<String>>;

/// For each top-level module, the others that it names.
fn imports(code: &[(String, String)]) -> Graph {
    let top = |file: &str| file.split(['/', '.']).next().unwrap().to_owned();
    let (roots, modules): (Vec<_>, Vec<_>) =
        code.iter().partition(|(name, _)| name == "lib.rs" || name == "main.rs");
    let mut graph: Graph = modules.iter().map(|(name, _)| (top(name), BTreeSet::new())).collect();
    // What the root re-exports stands for its module.
    let mut homes: BTreeMap<String, String> =
        graph.keys().map(|it| (it.clone(), it.clone())).collect();
    for statement in roots.iter().flat_map(|(_, text)| text.split("use ").skip(1)) {
        let mut path = words(statement.split(';').next().unwrap())
            .filter(|it| !["self", "crate"].contains(it));
        if let Some(module) = path.next().filter(|it| graph.contains_key(*it)) {
            path.for_each(|item| _ = homes.entry(item.into()).or_insert(module.into()));
        }
    }
    for (name, text) in modules {
        let depth = name.trim_end_matches("/mod.rs").split('/').count();
        let named = [named_after("crate::", text), named_after(&"super::".repeat(depth), text)];
        let others = named
            .concat()
            .into_iter()
            .filter_map(|it| homes.get(it))
            .filter(|it| **it != top(name));
        graph.get_mut(&top(name)).unwrap().extend(others.cloned());
    }
    graph
}

/// The modules that are in a cycle, or import one that is.
fn tangled(mut graph: Graph) -> Graph {
    while let Some(free) =
        graph.iter().find(|(_, imports)| imports.is_empty()).map(|it| it.0.clone())
    {
        graph.remove(&free);
        graph.values_mut().for_each(|imports| _ = imports.remove(&free));
    }
    graph
}

#[test]
fn a_cycle_is_seen_through_groups_super_and_re_exports() {
    let sample = |last: &str| {
        let files = [
            ("lib.rs", "pub use self::a::First;"),
            ("a.rs", "use crate::{c::{x, y}, b};"),
            ("b/deep.rs", "super::super::d::f()"),
            ("c.rs", ""),
            ("d.rs", last),
        ];
        tangled(imports(&files.map(|(name, text)| (name.into(), text.into()))))
    };
    assert!(sample("use crate::c;").is_empty());
    assert_eq!(Vec::from_iter(sample("use crate::First;").keys()), ["a", "b", "d"]);
}

#[test]
fn no_crate_has_a_cycle_among_its_top_level_modules() {
    let found = crates().into_iter().map(|folder| (tangled(imports(&code(&folder))), folder));
    let found = Vec::from_iter(found.filter(|(cycle, _)| !cycle.is_empty()));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_crate_of_the_tool_uses_only_those_before_it_and_no_shim_uses_the_testbed() {
    const ORDER: [&str; 9] =
        ["base", "archive", "binary", "model", "build", "deploy", "release", "bench", "bindings"];
    let package = |folder: &Path| manifest(folder)["package"]["name"].as_str().unwrap().to_owned();
    let homes = BTreeMap::from_iter(crates().into_iter().map(|folder| (package(&folder), folder)));
    let rank = |folder: &Path| {
        let name = folder.strip_prefix(checkout().join("xtask/crates")).ok()?;
        Some(ORDER.iter().position(|it| name == Path::new(it)).expect("it has a place in ORDER"))
    };
    for folder in homes.values() {
        let manifest = manifest(folder);
        let tables = ["dependencies", "build-dependencies"].map(|it| manifest.get(it)?.as_table());
        for used in
            tables.into_iter().flatten().flat_map(|it| it.keys()).filter_map(|it| homes.get(it))
        {
            let shims = checkout().join("shims");
            let is_allowed = match (rank(folder), rank(used)) {
                _ if folder.starts_with(&shims) => used.starts_with(&shims),
                (Some(user), Some(used)) => used < user,
                _ => true,
            };
            assert!(is_allowed, "{} uses {}", folder.display(), used.display());
        }
    }
}

#[test]
fn only_the_modules_that_arrange_the_steps_see_the_whole_settings() {
    let code = code(&checkout().join("xtask/crates/build")).into_iter();
    let seeing = code.filter(|(_, text)| words(text).any(|word| word == "Settings"));
    assert_eq!(
        Vec::from_iter(seeing.map(|(name, _)| name)),
        ["additions.rs", "clean.rs", "omitted.rs", "pipeline.rs", "prefetch.rs"]
    );
}

#[test]
fn the_tool_and_the_common_crate_name_none_of_nvidias_math_libraries() {
    let ours = catalogue::load().unwrap().libraries().map(|(_, library)| library.key());
    let zludas = libraries::of_zluda().iter().filter(|it| it.backend.is_some());
    let shims = &catalogue::load().unwrap().shims;
    let variables = shims.iter().filter_map(|it| Some(it.variable_prefix.as_ref()?.to_lowercase()));
    let stems = Vec::from_iter(ours.chain(zludas.map(|it| it.stem.clone())).chain(variables));
    let neutral = crates().into_iter().filter(|folder| {
        folder.starts_with(checkout().join("xtask")) || folder.ends_with("shims/common")
    });
    for (name, text) in neutral.flat_map(|folder| code(&folder)) {
        let named = stems.iter().find(|stem| text.to_lowercase().contains(*stem));
        assert_eq!(named, None, "in {name}");
    }
}

#[test]
fn no_crate_turns_off_unit_tests_that_it_has() {
    for folder in crates() {
        let is_off = text::read(&folder.join("Cargo.toml")).unwrap().contains("\ntest = false");
        let has_test = |(_, path): &(String, PathBuf)| {
            path.extension().is_some_and(|it| it == "rs")
                && text::read(path).unwrap().contains("#[test]")
        };
        let tested = files::list(&folder.join("src")).unwrap().into_iter().find(has_test);
        assert!(!is_off || tested.is_none(), "the tests in {tested:?} never run");
    }
}
