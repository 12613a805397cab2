//! Archives that ask for far more than they weigh, refused in 400 MB of memory.

use shimforge_archive::{Limits, Unpacker};

use crate::support::fixtures::{self, tree};
use crate::support::{Sandbox, run_in, with_limit};

const THREE_GB: u64 = 3_000_000_000;

#[track_caller]
fn refused(name: &str, archive: &[u8], reason: &str) {
    let sandbox = Sandbox::new();
    sandbox.write(name, archive);
    let mut verify = sandbox.tool(&["verify", name]);
    // glibc reserves 64 MiB of address space for each thread's heap, which the limit would count.
    with_limit("-v", 400_000, verify.env("MALLOC_ARENA_MAX", "1")).exits(1).says(reason);
}

/// A zip whose directory lists one empty file so many times.
fn zip_of(entries: u64, name: &str) -> Vec<u8> {
    let one = fixtures::zip(&tree(&[(name, b"")]));
    let start = memchr::memmem::find(&one, b"PK\x01\x02").unwrap();
    let directory = one[start..one.len() - 22].repeat(entries as usize);
    let numbers = |numbers: &[u64]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()));
    let (start_at, size) = (start as u64, directory.len() as u64);
    [
        &one[..start],
        &directory,
        b"PK\x06\x06\x2C\0\0\0\0\0\0\0\x2D\0\x2D\0",
        &numbers(&[0, entries, entries, size, start_at]),
        b"PK\x06\x07\0\0\0\0",
        &numbers(&[start_at + size]),
        b"\x01\0\0\0PK\x05\x06\0\0\0\0",
        &[0xFF; 12],
        &[0; 2],
    ]
    .concat()
}

#[test]
fn a_zip_with_a_huge_directory() {
    refused("a.zip", &zip_of(3, "a"), "manifest.json is missing");
    let million = zip_of(1_000_000, "a");
    refused("a.zip", &million, "more entries than the limit of 100000");
    // The reader passes over a last end record that leads nowhere.
    let decoy = b"PK\x05\x06\0\0\0\0\x01\0\x01\0\x01\0\0\0\xF0\xFF\xFF\xFF\0\0";
    let hidden = [&million[..], &[0; 200_000], decoy].concat();
    refused("a.zip", &hidden, "more entries than the limit of 100000");
    refused("a.zip", &zip_of(400, &"a".repeat(60_000)), "its list of entries is over the limit");
    refused("a.zip", &zip_of(1, &"a/".repeat(3000)), "over the limit of 4096 bytes");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write("a", bytes);
    run_in(&sandbox.path(""), "gzip", &["a"]);
    sandbox.read("a.gz")
}

fn tar_header(kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path("a").unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[test]
fn a_tar_whose_header_claims_3_gb() {
    use tar::EntryType::{Directory, GNULongLink, GNULongName, XGlobalHeader, XHeader};
    let filling = gzip(&vec![b'a'; 10_000_000]).repeat(300);
    for (kind, reason) in [
        (GNULongName, "a header is over the limit"),
        (GNULongLink, "a header is over the limit"),
        (XHeader, "a header is over the limit"),
        (XGlobalHeader, "ratio limit"),
        (Directory, "ratio limit"),
    ] {
        refused("a.tar.gz", &[gzip(&tar_header(kind, THREE_GB)), filling.clone()].concat(), reason);
    }
}

#[test]
fn a_tar_of_long_links() {
    let long = "a".repeat(4000);
    let links: Vec<_> = (0..7000).map(|at| (format!("{long}{at}"), long.clone())).collect();
    refused("a.tar", &fixtures::tar(&Vec::new(), &links), "its names together are longer");
}

/// As Debian's packages are read, with most members left out.
#[test]
fn members_that_are_left_out_and_folders_that_are_implied_count_too() {
    let sandbox = Sandbox::new();
    let refusal = |archive: &[u8], keep: bool| {
        let unpacker = Unpacker::new(&sandbox.path(""), Limits { entries: 5, ..Limits::default() });
        let place = |name: &str| keep.then(|| name.to_owned());
        unpacker.tar(&mut &archive[..], 512, &place).unwrap_err().to_string()
    };
    let file = |size| tar_header(tar::EntryType::Regular, size);
    assert!(refusal(&file(THREE_GB), false).contains("ratio limit"));
    assert!(refusal(&file(0).repeat(6), false).contains("limit of 5"));
    let deep = fixtures::tar(&tree(&[("1/2/3/4/5/6/file", b"")]), &[]);
    assert!(refusal(&deep, true).contains("limit of 5"));
}

/// A 7z archive with this header, and no contents.
fn seven_zip(header: &[u8]) -> Vec<u8> {
    // A zip's own header gives the CRC-32 of its member.
    let crc = |bytes: &[u8]| fixtures::zip(&tree(&[("a", bytes)]))[14..18].to_vec();
    let start = [&[0; 8][..], &(header.len() as u64).to_le_bytes(), &crc(header)].concat();
    [&b"7z\xBC\xAF\x27\x1C\0\x04"[..], &crc(&start), &start, header].concat()
}

#[test]
fn a_7z_with_a_huge_index() {
    let number = |value: u64| [&[0xFF][..], &value.to_le_bytes()].concat();
    // So many files, all empty, and padding that makes the header long enough to describe them.
    let header = |files: u64, padding: u64| {
        let mut header = [&[1, 5][..], &number(files), &[0x0E], &number(files / 8)].concat();
        header.resize(header.len() + files as usize / 8, 0xFF);
        header.extend([&[0x19][..], &number(padding)].concat());
        header.resize(header.len() + padding as usize + 2, 0);
        seven_zip(&header)
    };
    refused("a.7z", &header(1_000_000, 1_000_000), "more entries than the limit of 100000");
    refused("a.7z", &header(8, 21_000_000), "its list of entries is over the limit");
    refused("a.7z", &header(16_000_000, 16_000_000), "cannot unpack a.7z");
}

#[test]
fn a_manifest_that_would_fill_memory() {
    for manifest in [vec![b' '; 20_000_000], format!("[{}0]", "{\"\":0},".repeat(1 << 20)).into()] {
        refused("a.zip", &fixtures::zip(&tree(&[("manifest.json", &manifest)])), "over the limit");
    }
}
