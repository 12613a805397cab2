//! The function table of the newest version.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use shimforge_harness::FunctionTable;

use crate::stack::Stack;

/// Each working export, with the routes of its `via`.
pub(crate) fn routes() -> &'static BTreeMap<String, Vec<String>> {
    static ROUTES: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
        let table = FunctionTable::of(&Stack::native());
        table.working().map(|(name, routes)| (name.clone(), routes.clone())).collect()
    });
    &ROUTES
}
