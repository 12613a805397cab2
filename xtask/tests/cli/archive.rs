//! Unpacking: nothing leaves the folder, and the limits hold.

use std::path::Path;

use proptest::prelude::*;
use shimforge_archive::{Limits, Unpacker, link_target, member_name};
use shimforge_base::files;

use crate::support::Sandbox;
use crate::support::fixtures::{self, Tree, noise, tree};

/// Unpacks two folders down, checks that nothing appeared above, and returns the files.
fn unpack_within(limits: Limits, archive: &[u8]) -> Result<Tree, String> {
    let sandbox = Sandbox::new();
    let (path, root) = (sandbox.write("archive", archive), sandbox.path("a/b/root"));
    let unpacker = Unpacker::new(&root, limits);
    let result = unpacker.archive(&path).and_then(|()| unpacker.finish());
    for (name, path) in files::list(&sandbox.path("")).unwrap() {
        assert!(name == "archive" || name.starts_with("a/b/root/"), "{name} escaped");
        assert!(!path.is_symlink());
    }
    result.map_err(|error| format!("{error:#}"))?.check(&root).unwrap();
    Ok(files::list(&root)
        .unwrap()
        .into_iter()
        .map(|(name, path)| (name, files::read(&path).unwrap()))
        .collect())
}

fn unpack(archive: &[u8]) -> Result<Tree, String> {
    unpack_within(Limits::default(), archive)
}

fn with_links(links: &[(&str, &str)]) -> Vec<u8> {
    let links: Vec<_> =
        links.iter().map(|(name, target)| ((*name).to_owned(), (*target).to_owned())).collect();
    fixtures::tar(&tree(&[("core/bin/x.dll", b"x")]), &links)
}

#[test]
fn names_that_leave_the_folder_are_refused() {
    for name in [
        "../up",
        "a/../../up",
        "/abs",
        "\\abs",
        "..\\up",
        "C:/x",
        "a:stream",
        "a/.. /up",
        "NUL",
        "a/com1.txt",
    ] {
        let error = unpack(&fixtures::zip(&tree(&[("fine", b""), (name, b"x")]))).unwrap_err();
        assert!(error.contains(&format!("{name:?}")), "{error}");
    }
}

#[test]
fn links_that_leave_the_folder_or_lead_nowhere_are_refused() {
    for (links, reason) in [
        (&[("devel/x", "../../x")][..], "outside"),
        (&[("x", "/etc/passwd")], "outside"),
        (&[("x", "C:\\Windows")], "outside"),
        (&[("up", "core/.."), ("x", "up/../archive")], "itself"),
        (&[("x", "core/bin/y.dll")], "missing"),
        (&[("a", "b"), ("b", "a")], "itself"),
        (&[("core/bin/loop", "..")], "itself"),
    ] {
        let error = unpack(&with_links(links)).unwrap_err();
        assert!(error.contains(reason), "{links:?}: {error}");
    }
}

#[test]
fn links_to_files_folders_and_other_links_become_files() {
    let winding = format!("{}..\\core\\bin\\x.dll", "detour/../".repeat(40));
    let links = [
        ("a", "devel/lib/y.dll"),
        ("devel/lib", "../core/bin"),
        ("core/bin/y.dll", "x.dll"),
        ("devel/far", &winding),
    ];
    let names = [
        "a",
        "core/bin/x.dll",
        "core/bin/y.dll",
        "devel/far",
        "devel/lib/x.dll",
        "devel/lib/y.dll",
    ];
    assert_eq!(unpack(&with_links(&links)).unwrap(), tree(&names.map(|name| (name, &b"x"[..]))));
}

#[test]
fn each_limit_refuses_by_name() {
    let three = tree(&[("a", &[0; 1000]), ("b", b""), ("c", b"")]);
    for archive in [fixtures::zip(&three), fixtures::tar(&three, &[])] {
        let refusal = |limits| unpack_within(limits, &archive).unwrap_err();
        assert!(refusal(Limits { entries: 2, ..Limits::default() }).contains("limit of 2"));
        assert!(refusal(Limits { bytes: 999, ..Limits::default() }).contains("size limit of 999"));
        assert_eq!(
            unpack_within(Limits { entries: 3, bytes: 1000, ratio: 1 }, &archive).unwrap(),
            three
        );
    }
    let bomb = fixtures::zip(&tree(&[("zeros", &vec![0; 70 << 20])]));
    assert!(unpack(&bomb).unwrap_err().contains("ratio limit"));
}

#[test]
fn folder_links_cannot_multiply_past_the_entry_limit() {
    let level = |depth: usize| if depth == 0 { "core".to_owned() } else { format!("l{depth}") };
    let links: Vec<_> = (1..30)
        .flat_map(|depth| {
            ["a", "b"].map(|name| {
                (format!("{}/{name}", level(depth)), format!("../{}", level(depth - 1)))
            })
        })
        .collect();
    let archive = fixtures::tar(&tree(&[("core/x", b"x")]), &links);
    assert!(
        unpack_within(Limits { entries: 300, ..Limits::default() }, &archive)
            .unwrap_err()
            .contains("entries")
    );
}

#[test]
fn a_member_that_lies_about_its_size_or_content_is_refused() {
    let archive = fixtures::zip(&tree(&[("a", &[7; 5000])]));
    let directory = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    for (offset, reason) in [(16, "checksum"), (25, "bytes it claims")] {
        let mut changed = archive.clone();
        changed[directory + offset] ^= 0x10;
        assert!(unpack(&changed).unwrap_err().contains(reason));
    }
}

#[test]
fn a_large_member_arrives_whole() {
    let files = tree(&[("large", &noise(1, 1 << 16).repeat(17 << 4)[3..])]);
    assert!(unpack(&fixtures::tar(&files, &[])).unwrap() == files);
}

fn odd_path() -> impl Strategy<Value = String> {
    let pieces =
        prop::sample::select(&["..", ".", "a", "é", "/", "/", "\\", "C:", " ", "nul", "\n"][..]);
    prop::collection::vec(pieces, 0..9).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::support::cases(3000, 300_000))]

    #[test]
    fn accepted_names_and_targets_stay_inside(name in odd_path(), target in odd_path()) {
        let Ok(name) = member_name(&name) else { return Ok(()) };
        for path in [Ok(name.clone()), link_target(&name, &target)].into_iter().flatten().filter(|path| !path.is_empty()) {
            prop_assert!(shimforge_base::paths::is_confined(&path) && Path::new(&path).is_relative(), "{path:?}");
            prop_assert_eq!(member_name(&path).unwrap(), path);
        }
    }
}

proptest! {
    #![proptest_config(crate::support::cases(150, 20_000))]

    #[test]
    fn a_damaged_archive_never_panics_or_escapes(is_zip: bool, edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)) {
        let mut archive = match is_zip {
            true => fixtures::zip(&tree(&[("a/b.dll", &noise(1, 40)), ("c", b"")])),
            false => with_links(&[("devel/bin", "../core/bin")]),
        };
        for (at, byte) in edits {
            *at.get_mut(&mut archive) = byte;
        }
        let _ = unpack(&archive);
    }
}
