//! The function tables of a built shim's libraries.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};
use shimforge_catalogue::function_table::{SECTION, parse};

use crate::lists::exports_of;
use crate::stack::Stack;
use crate::subject::Subject;

/// The routes of each export of one version of a shim. An unsupported export has none.
#[derive(Debug, PartialEq, Eq)]
pub struct FunctionTable(BTreeMap<String, Vec<String>>);

impl FunctionTable {
    /// Reads the libraries of the stack's version.
    pub fn of<S: Subject>(stack: &Stack<S>) -> Self {
        let (shim, mut table) = (S::shim(), BTreeMap::new());
        for library in &shim.libraries {
            let path = stack.library(&library.stem);
            let image = std::fs::read(&path).unwrap();
            let file = object::File::parse(&*image).unwrap();
            let section = file.section_by_name(SECTION);
            let section = section.unwrap_or_else(|| panic!("{} has no table", path.display()));
            let text = str::from_utf8(section.data().unwrap()).unwrap();
            let mut rows = parse(text, stack.version).expect("each row has three fields");
            for name in exports_of(shim, library, stack.version) {
                let routes = rows.remove(&name).unwrap_or_else(|| panic!("{name} has no row"));
                table.insert(name, routes);
            }
        }
        Self(table)
    }

    /// Each export that works, with its routes.
    pub fn working(&self) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.0.iter().filter(|(_, routes)| !routes.is_empty())
    }

    pub fn works(&self, name: &str) -> bool {
        self.routes(name).is_some_and(|routes| !routes.is_empty())
    }

    /// `None` if this version does not export the name.
    pub fn routes(&self, name: &str) -> Option<&[String]> {
        self.0.get(name).map(Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}
