//! The function table, which the export macros of `shimforge-common` put into each built library.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};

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
            let section = file.section_by_name(".shimfn");
            let section = section.unwrap_or_else(|| panic!("{} has no table", path.display()));
            let mut rows = parse(str::from_utf8(section.data().unwrap()).unwrap(), stack.version);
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

/// Each line is `NAME;VERSION;ROUTES`. As in the linker, a version's own definition wins.
fn parse(section: &str, version: u16) -> BTreeMap<String, Vec<String>> {
    // A linker may pad the section with zeros.
    let lines = section.split(['\n', '\0']).filter(|line| !line.is_empty());
    let rows = lines.map(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(';'))).unwrap());
    let (shared, own): (Vec<_>, Vec<_>) = rows.partition(|[_, version, _]| version.is_empty());
    let own = own.into_iter().filter(|[_, of, _]| of.parse() == Ok(version));
    let entry = |[name, _, routes]: [&str; 3]| {
        (name.to_owned(), routes.split_whitespace().map(Into::into).collect())
    };
    shared.into_iter().chain(own).map(entry).collect()
}

#[cfg(test)]
#[test]
fn a_versions_own_row_wins_and_other_versions_rows_are_ignored() {
    let section = "f;2;own hip\n\0\0f;;host\ng;1;host\nh;;\n\0";
    let rows = |version| format!("{:?}", parse(section, version));
    assert_eq!(rows(1), r#"{"f": ["host"], "g": ["host"], "h": []}"#);
    assert_eq!(rows(2), r#"{"f": ["own", "hip"], "h": []}"#);
}
