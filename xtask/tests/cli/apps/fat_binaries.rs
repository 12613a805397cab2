//! The reader of fat binaries and the editor of import tables, on good, damaged and hostile input.

use std::sync::LazyLock;

use proptest::prelude::*;
use shimforge_binary::add_import;
use shimforge_binary::fat_binary::Census;
use shimforge_binary::pe::Image;

use super::clients::{MACHINE_CODE, PTX, Packing, client, entry, fat_binary, kernels};
use crate::support::Sandbox;
use crate::support::damage::{damaged, edits};

const PACKINGS: [Packing; 3] = [Packing::Plain, Packing::Lz4, Packing::Zstd];

/// The fat binaries, those with PTX, those that are lost, and the damaged ones among them.
fn counts(bytes: &[u8]) -> [usize; 4] {
    let census = Census::of(bytes);
    [census.fat_binaries, census.with_ptx, census.lost, census.damaged]
}

fn with(mut bytes: Vec<u8>, at: usize, value: u64) -> Vec<u8> {
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
    bytes
}

#[test]
fn each_compression_is_read_through() {
    for packing in PACKINGS {
        let of = |contents: &[u8]| counts(&fat_binary(&[entry(contents, packing)]));
        assert_eq!(of(PTX), [1, 1, 0, 0], "{packing:?}");
        assert_eq!(of(MACHINE_CODE), [1, 0, 1, 0], "{packing:?}");
        assert_eq!(of(b"\x7FELF with no kernel"), [1, 0, 0, 0], "{packing:?}");
        assert_eq!(of(b"not PTX, whatever its header says"), [1, 0, 1, 1], "{packing:?}");
    }
}

#[test]
fn sizes_that_lie_are_damage_and_what_follows_is_still_counted() {
    let good = kernels(1, 0);
    for packing in [Packing::Lz4, Packing::Zstd] {
        let whole = fat_binary(&[entry(&PTX.repeat(50), packing)]);
        // The size of the entries, of one payload, of its compressed bytes, and of its contents.
        for (at, value) in
            [(8, u64::MAX), (24, u64::MAX), (24, 0), (32, 1 << 20), (32, 3), (72, 10)]
        {
            let bytes = [with(whole.clone(), at, value), good.clone()].concat();
            assert_eq!(counts(&bytes), [2, 1, 1, 1], "{packing:?}: {value} at {at}");
        }
        assert!((8..whole.len()).all(|length| counts(&whole[..length]) == [1, 0, 1, 1]));
    }
}

/// Each of these is a few megabytes, and would take hours or terabytes if it were believed.
#[cfg(target_os = "linux")]
#[test]
fn hostile_files_get_a_verdict_in_little_memory() {
    // A frame of zstd with a window of 128 MiB, in which each four bytes give 128 KiB.
    let frame = [&[0x28, 0xB5, 0x2F, 0xFD, 0, 0x88][..], &[2, 0, 0x10, b'.'].repeat(2000)].concat();
    let bomb = |size| with(with(entry(&frame, Packing::Plain), 40, 0x8041), 56, size);
    let nested = (0..40_000)
        .rev()
        .flat_map(|left| with(with(fat_binary(&[vec![0; 64]]), 8, 80 * left + 64), 16, 80 << 32));
    let floods = [
        fat_binary(&[bomb(10)]).repeat(400),
        fat_binary(&[bomb(32 << 20)]).repeat(400),
        fat_binary(&[with(entry(PTX, Packing::Lz4), 56, 1 << 50)]).repeat(20_000),
        nested.collect(),
        b"\0cuA.dll\0nvcuda.dll".repeat(100_000),
    ];
    let (sandbox, room) = (Sandbox::new(), vec![0xAB; 64]);
    let empty = client("a.dll", &[], "", &room);
    let section = memchr::memmem::find(&empty, b".nv_fatb").unwrap();
    for flood in floods {
        let mut file = [empty.clone(), flood.clone()].concat();
        for (at, value) in [(8, flood.len()), (16, flood.len()), (20, empty.len())] {
            file[section + at..][..4].copy_from_slice(&(value as u32).to_le_bytes());
        }
        sandbox.write("app/a.dll", file);
        crate::support::with_limit("-d", 256 << 10, &sandbox.tool(&["doctor", "app"]))
            .exits(1)
            .says("Verdict");
    }
}

static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let both =
        |packing| fat_binary(&[entry(MACHINE_CODE, packing), entry(&PTX.repeat(20), packing)]);
    PACKINGS.map(both).concat()
});

static CLIENT: LazyLock<Vec<u8>> =
    LazyLock::new(|| client("a.dll", &[("b.dll", "f g")], "cublas64_12.dll", &SAMPLE));

proptest! {
    #![proptest_config(crate::support::cases(3000, 2_000_000))]

    #[test]
    fn damaged_fat_binaries_are_counted_consistently(edits in edits(), cut in 0..64usize) {
        let bytes = damaged(&SAMPLE, edits);
        let [all, with_ptx, lost, damaged] = counts(&bytes[..bytes.len() - cut]);
        prop_assert!(all <= 3 && with_ptx + lost <= all && damaged <= lost);
    }
}

proptest! {
    #![proptest_config(crate::support::cases(300, 50_000))]

    #[test]
    fn a_damaged_file_is_refused_or_keeps_its_imports(edits in edits(), is_in_header: bool) {
        let (sandbox, cut) = (Sandbox::new(), if is_in_header { 0x200 } else { CLIENT.len() });
        let bytes = [&damaged(&CLIENT[..cut], edits), &CLIENT[cut..]].concat();
        let (from, to) = (sandbox.write("a.dll", bytes), sandbox.path("b.dll"));
        prop_assert!(Census::read(&from).is_ok());
        let copy = add_import::copy(&from, "new.dll", &to).and_then(|()| Image::read(&to));
        if let (Ok(before), Ok(after)) = (Image::read(&from), copy) {
            prop_assert_eq!(format!("{:?}", &after.imports[1..]), format!("{:?}", before.imports));
        }
    }
}

#[test]
fn a_file_that_must_be_signed_gets_no_import() {
    let sandbox = Sandbox::new();
    let signed = crate::support::fixtures::linked("a.dll", &["f"], &[], &["/integritycheck"]);
    assert!(
        add_import::obstacle(&sandbox.write("a.dll", signed))
            .unwrap()
            .to_string()
            .contains("signature")
    );
    assert!(add_import::obstacle(&sandbox.write("b.dll", &*CLIENT)).is_none());
}
