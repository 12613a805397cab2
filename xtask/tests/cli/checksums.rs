//! Other tools' checksum files.

use proptest::prelude::*;
use shimforge_base::digest::Sha256;
use shimforge_release::verify::checksums;
use shimforge_release::verify::checksums::Line;

use crate::support::{Sandbox, cases};

/// The line for a file that holds five bytes, in each form.
fn forms(name: &str, hash: Sha256) -> [String; 6] {
    let upper = hash.to_string().to_uppercase();
    [
        format!("{hash}  {name}"),
        format!("{hash} *{name}"),
        format!("SHA256 ({name}) = {hash}"),
        format!("SHA2-256({name})= {hash}"),
        format!("{upper}\t{name}"),
        format!("{upper}  5  {name}  https://example.org/a%2Bb.zip"),
    ]
}

#[test]
fn every_form_passes_the_right_file_and_fails_a_wrong_one_however_it_was_saved() {
    let name = "sub dir/lib (1)+é.dll";
    let sandbox = Sandbox::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (index, line) in forms(name, Sha256::of("right")).iter().enumerate() {
        let text = format!("\u{FEFF}# a comment\r\n\r\n{line} \r\n");
        let text = if index % 3 == 0 { text.replace("dir/", "dir\\") } else { text };
        sandbox.write("lists/sums.txt", if index % 2 == 0 { utf16(&text) } else { text.into() });
        sandbox.write(&format!("lists/{name}"), "right");
        sandbox.run(&["verify", "lists/sums.txt"]).succeeds();
        sandbox.write(&format!("lists/{name}"), "wrong");
        sandbox.run(&["verify", "lists/sums.txt"]).exits(1).says("changed").says("lib (1)");
    }
}

#[test]
fn names_start_from_the_lists_folder_the_current_one_or_root() {
    let sandbox = Sandbox::new();
    sandbox.write("lists/SHA256SUMS", format!("{}  a\n", Sha256::of("a")));
    sandbox.run(&["verify", "lists"]).exits(1).says("missing  a").says("--root");
    sandbox.write("files/a", "a");
    sandbox.run(&["verify", "lists/SHA256SUMS", "--root", "files"]).succeeds();
    sandbox.write("a", "a");
    sandbox.run(&["verify", "lists/SHA256SUMS"]).succeeds();
    sandbox.write("lists/a", "b");
    sandbox.run(&["verify", "lists/SHA256SUMS"]).exits(1).says("changed");
}

#[test]
fn a_line_that_cannot_be_checked_fails_the_whole_file() {
    let (sandbox, hash) = (Sandbox::new(), Sha256::of("a"));
    sandbox.write("a", "a");
    for (line, cause) in [
        (format!("{}  a", &hash.to_string()[1..]), "line 2"),
        ("MD5 (a) = 0cc175b9c0f1b6a831c399e269772661".to_owned(), "MD5"),
        (hash.to_string(), "no file name"),
        (format!("{hash}  2  a  https://example.org/a"), "changed"),
        (format!("{}  a", Sha256::of("b")), "changed"),
    ] {
        sandbox.write("sums", format!("{hash}  a\n{line}\n"));
        sandbox.run(&["verify", "sums"]).exits(1).says(cause);
    }
    sandbox.write("sums", "# nothing\n");
    sandbox.run(&["verify", "sums"]).exits(1).says("lists no files");
}

#[test]
fn gnu_escapes_are_undone() {
    let parsed = checksums::parse(&format!("\\{}  a\\\\b\\nc", Sha256::of(""))).unwrap();
    assert_eq!(parsed[0].name, "a\\b\nc");
}

/// Any letter, with the ones that the forms give a meaning made likely.
fn letters(lengths: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    let special = prop::sample::select(" ()=*#\\/.:5\n\t".chars().collect::<Vec<_>>());
    prop::collection::vec(prop_oneof![special, any::<char>()], lengths).prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(cases(300, 100_000))]

    #[test]
    fn any_name_reads_back_from_every_form(inner in letters(0..20), hash: [u8; 32]) {
        let name = format!("a{}z", inner.replace('\n', "").replace("://", ""));
        for (index, line) in forms(&name, Sha256(hash)).iter().enumerate() {
            let size = (index == 5).then_some(5);
            let expected = Line { name: name.clone(), sha256: Sha256(hash), size };
            prop_assert_eq!(checksums::parse(line).unwrap(), [expected], "{}", line);
        }
    }

    #[test]
    fn a_damaged_list_never_gives_a_hash_that_it_does_not_hold(
        form in 0..6_usize,
        at in 0..110_usize,
        noise in letters(0..6),
        cut in 0..4_usize,
    ) {
        let line = &forms("a.dll", Sha256::of(""))[form];
        let (start, end) = (at.min(line.len()), (at + cut).min(line.len()));
        let text = format!("{}{noise}{}", &line[..start], &line[end..]);
        for line in checksums::parse(&text).unwrap_or_default() {
            prop_assert!(text.to_lowercase().contains(&line.sha256.to_string()));
            prop_assert!(!line.name.trim().is_empty());
        }
    }
}
