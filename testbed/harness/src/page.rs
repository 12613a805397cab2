//! The files that are generated from a shim's function tables. `UPDATE_EXPECT=1` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;

use shimforge_testkit::checkout;

use crate::lists::declared;
use crate::stack::Stack;
use crate::subject::Subject;
use crate::table::FunctionTable;

/// The function table of each version, oldest first.
fn tables<S: Subject>() -> Vec<(u16, FunctionTable)> {
    let table = |&version| (version, FunctionTable::of(&Stack::<S>::native().version(version)));
    S::shim().versions.iter().map(table).collect()
}

/// For each version: how many of the declared functions that `counts` accepts there are, and how
/// many of those work.
pub fn coverage<S: Subject>(counts: impl Fn(&str) -> bool) -> Vec<(u16, usize, usize)> {
    let row = |(version, table): (u16, FunctionTable)| {
        let names =
            Vec::from_iter(declared(S::shim(), version).into_keys().filter(|it| counts(it)));
        (version, names.len(), names.iter().filter(|name| table.works(name)).count())
    };
    tables::<S>().into_iter().map(row).collect()
}

/// A Markdown table of every export, with its routes in the newest version that has it.
pub fn function_list<S: Subject>() -> String {
    let tables = tables::<S>();
    let mut text = String::from("| Function | Since | Works | Routes |\n|---|---|---|---|\n");
    for name in BTreeSet::from_iter(tables.iter().flat_map(|(_, table)| table.names())) {
        let having = tables.iter().filter_map(|(version, it)| Some((version, it.routes(name)?)));
        let having = Vec::from_iter(having);
        let ((since, _), (until, routes)) = (having[0], having[having.len() - 1]);
        let until =
            if *until == S::shim().newest() { "".into() } else { format!(", until {until}") };
        let verdict = if routes.is_empty() { "no" } else { "yes" };
        writeln!(text, "| `{name}` | {since}{until} | {verdict} | {} |", routes.join(", "))
            .unwrap();
    }
    text
}

/// Checks a generated file of the checkout.
#[track_caller]
pub fn assert_current(path: &str, text: &str) {
    expect_test::expect_file![checkout().join(path)].assert_eq(text);
}

/// Checks the list that `shim.toml` names as `unimplemented`. If the versions share one file, it
/// has the exports that are unsupported in any of them.
#[track_caller]
pub fn assert_unimplemented_list_is_current<S: Subject>() {
    let (shim, tables) = (S::shim(), tables::<S>());
    let declared = shim.unimplemented.as_ref().expect("shim.toml sets `unimplemented`");
    for path in BTreeSet::from_iter(shim.versions.iter().map(|&it| shim.path(declared, it))) {
        let sharing = tables.iter().filter(|(version, _)| shim.path(declared, *version) == path);
        let names = sharing.flat_map(|(_, table)| table.names().filter(|name| !table.works(name)));
        let lines = BTreeSet::from_iter(names).into_iter().map(|name| format!("{name}\n"));
        assert_current(&path, &lines.collect::<String>());
    }
}
