//! The function table, which the export macros of `shimforge-common` put into each built library.

use std::collections::BTreeMap;

/// The name of the table's section.
pub const SECTION: &str = ".shimfn";

/// The routes of each export of one version. An unsupported export has none.
///
/// Each line is `NAME;VERSION;ROUTES`. As in the linker, a version's own definition wins.
/// `None` if a line has another form.
pub fn parse(section: &str, version: u16) -> Option<BTreeMap<String, Vec<String>>> {
    // A linker may pad the section with zeros.
    let lines = section.split(['\n', '\0']).filter(|line| !line.is_empty());
    let rows = lines.map(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(';'))).ok());
    let rows = rows.collect::<Option<Vec<_>>>()?.into_iter();
    let (shared, own): (Vec<_>, Vec<_>) = rows.partition(|[_, version, _]| version.is_empty());
    let own = own.into_iter().filter(|[_, of, _]| of.parse() == Ok(version));
    let entry = |[name, _, routes]: [&str; 3]| {
        (name.to_owned(), routes.split_whitespace().map(Into::into).collect())
    };
    Some(shared.into_iter().chain(own).map(entry).collect())
}

#[cfg(test)]
#[test]
fn a_versions_own_row_wins_and_other_versions_rows_are_ignored() {
    let section = "f;2;own hip\n\0\0f;;host\ng;1;host\nh;;\n\0";
    let rows = |version| format!("{:?}", parse(section, version).unwrap());
    assert_eq!(rows(1), r#"{"f": ["host"], "g": ["host"], "h": []}"#);
    assert_eq!(rows(2), r#"{"f": ["own", "hip"], "h": []}"#);
}

#[cfg(test)]
#[test]
fn a_malformed_row_is_not_skipped() {
    assert_eq!(parse("f;;host\nf;2\n", 2), None);
}
