//! Our parsers, on damaged and hostile input.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use shimforge_archive::{Inventory, Limits, Unpacker};
use shimforge_base::text;
use shimforge_binary::pe::{Image, Symbol};
use shimforge_build::shims::link::{Export, module_definition};
use shimforge_model::config::Config;
use shimforge_model::gfx::Gfx;
use shimforge_model::manifest::Manifest;
use shimforge_model::source::Source;
use shimforge_release::signing::authenticode::only_adds_signature;

use crate::support::damage::{damaged, edits, overlapping_imports};
use crate::support::{Sandbox, fixtures};

static DLL: LazyLock<Vec<u8>> =
    LazyLock::new(|| fixtures::dll("a.dll", &["one", "two"], &[("b.dll", "three")]));

#[test]
fn a_dll_is_read_whole_or_not_at_all() {
    let image = Image::parse(&DLL).unwrap();
    assert_eq!(image.export_names().collect::<Vec<_>>(), ["one", "two"]);
    assert_eq!(
        (&*image.imports[0].library, &image.imports[0].symbols[..]),
        ("b.dll", &[Symbol::Name("three".into())][..])
    );
    // Past the last table there is only padding.
    let needed = DLL.iter().rposition(|&byte| byte != 0).unwrap();
    assert!((0..needed).all(|length| Image::parse(&DLL[..length]).is_err()));
}

#[test]
fn import_tables_that_overlap_without_end_are_refused() {
    // 2,000 descriptors share one list of 2,000 ordinals: four million symbols in 56 kB.
    let bytes = overlapping_imports(&DLL, 2000);
    let error = format!("{:#}", Image::parse(&bytes).unwrap_err());
    assert!(error.contains("never end"), "{error}");
}

#[test]
fn a_name_cannot_add_to_a_module_definition() {
    for name in ["a\nLIBRARY b", "a\" @1", "a=evil.b", ""] {
        assert!(module_definition("a.dll", &[Export::plain(name)]).is_err(), "{name:?}");
    }
    let keywords = fixtures::dll("a.dll", &["DATA", "a;b"], &[]);
    assert_eq!(
        Image::parse(&keywords).unwrap().export_names().collect::<Vec<_>>(),
        ["DATA", "a;b"]
    );
}

proptest! {
    #![proptest_config(crate::support::cases(300, 100_000))]

    #[test]
    fn a_damaged_dll_gives_an_error_or_a_bounded_answer(edits in edits()) {
        if let Ok(image) = Image::parse(&damaged(&DLL, edits)) {
            prop_assert!(image.exports.len() < DLL.len());
        }
    }

    #[test]
    fn a_damaged_config_is_refused_with_a_next_step(edits in edits()) {
        let bytes = damaged(Source::toolchain_toml().unwrap().as_bytes(), edits);
        if let Err(error) = Config::load(&String::from_utf8_lossy(&bytes), None) {
            prop_assert!(!shimforge_base::error::describe(&error).1.is_empty(), "{error:#}");
        }
    }

    #[test]
    fn a_damaged_manifest_names_nothing_outside_its_folder(edits in edits()) {
        let original = std::fs::read(shimforge_testkit::windows_stack().join("manifest.json")).unwrap();
        if let Ok(manifest) = Manifest::parse(&String::from_utf8_lossy(&damaged(&original, edits)), "manifest") {
            prop_assert!(manifest.files.iter().all(|entry| shimforge_base::paths::is_confined(&entry.path)));
        }
    }

    #[test]
    fn only_a_mistyped_target_or_a_known_card_gets_a_suggestion(text in "(gfx|[^gGfFxX\\s])\\PC{0,6}") {
        if let Err(error) = text.parse::<Gfx>() {
            let has_one = text.starts_with("gfx") || Gfx::of_card(&text).is_some();
            prop_assert_eq!(error.contains("the nearest is `gfx"), has_one);
        }
    }
}

/// A folder of two files as it was unpacked, and its inventory.
fn unpacked(sandbox: &Sandbox) -> String {
    let files = fixtures::tree(&[("bin/a b.dll", b"one"), ("c", b"two")]);
    let unpacker = Unpacker::new(&sandbox.path("root"), Limits::default());
    unpacker.archive(&sandbox.write("a.zip", fixtures::zip(&files))).unwrap();
    unpacker.finish().unwrap().text().to_owned()
}

proptest! {
    #![proptest_config(crate::support::cases(200, 20_000))]

    #[test]
    fn any_text_reads_the_same_however_it_was_saved(
        lines in prop::collection::vec("[ -~]\\PC{0,8}", 1..4),
        end in prop::sample::select(&["\n", "\r\n", "\r\r\n", "\r"][..]),
        mark in prop::sample::select(&["", "\u{FEFF}"][..]),
    ) {
        let saved = format!("{mark}{}", lines.join(end));
        prop_assert_eq!(text::decode(saved.as_bytes()).unwrap(), lines.join("\n"));
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let wide = text::decode(&Vec::from_iter(saved.encode_utf16().flat_map(unit)));
            // UTF-16 without its byte order mark is refused.
            prop_assert_eq!(wide.ok(), (!mark.is_empty()).then(|| lines.join("\n")));
        }
    }

    #[test]
    fn a_damaged_inventory_never_passes_a_changed_folder(edits in edits(), cut: Index) {
        let sandbox = Sandbox::new();
        let text = unpacked(&sandbox);
        sandbox.write("root/c", "changed");
        for bytes in [&damaged(text.as_bytes(), edits), &text.as_bytes()[..cut.index(text.len())]] {
            let inventory = Inventory::from_text(String::from_utf8_lossy(bytes).into_owned());
            prop_assert!(inventory.check(&sandbox.path("root")).is_err());
        }
    }

    #[test]
    fn only_a_signature_passes_for_one(edits in edits()) {
        let header = usize::from(DLL[0x3C]) + 24;
        let mut signed = [&DLL[..], &[7; 64]].concat();
        let directory = [DLL.len() as u32, 64].map(u32::to_le_bytes).concat();
        signed[header + 144..][..8].copy_from_slice(&directory);
        prop_assert!(only_adds_signature(&DLL, &signed));
        let changed = damaged(&signed, edits);
        let is_checksum = |at| (header + 64..header + 68).contains(&at);
        let harmless = (0..DLL.len()).all(|at| changed[at] == signed[at] || is_checksum(at));
        prop_assert_eq!(only_adds_signature(&DLL, &changed), harmless);
    }
}
