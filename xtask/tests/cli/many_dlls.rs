//! `doctor` on a folder of DLLs that all reach each other.

use shimforge_binary::loader::{Loader, Search};

use crate::support::Sandbox;

/// A DLL that exports ordinal 1, and imports it from each of `libraries`. It is written by hand,
/// since linking a thousand would take minutes.
fn dll(libraries: &[String]) -> Vec<u8> {
    const HEADERS: usize = 0x200;
    const ADDRESS: u32 = 0x1000;
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    // The export directory and its one address, then the thunks that all imports share.
    let mut section = words(&[0, 0, 0, 0, 1, 1, 0, ADDRESS + 40, 0, 0, ADDRESS + 48, 0]);
    section.extend(words(&[1, 1 << 31, 0, 0]));
    let mut name = ADDRESS + 64 + 20 * (libraries.len() as u32 + 1);
    for library in libraries {
        section.extend(words(&[ADDRESS + 48, 0, 0, name, ADDRESS + 48]));
        name += library.len() as u32 + 1;
    }
    section.extend([0; 20]);
    section.extend((libraries.join("\0") + "\0").as_bytes());
    let size = section.len() as u32;
    let mut file = vec![0; HEADERS];
    for (at, bytes) in [
        (0, &b"MZ"[..]),
        (0x3C, &words(&[0x40, 0x4550, 0x1_8664, 0, 0, 0, 0x2022_00F0, 0x20B])),
        (0x58 + 56, &words(&[ADDRESS + size])),
        (0x58 + 108, &words(&[16, ADDRESS, 44, ADDRESS + 64, 20])),
        (0x58 + 248, &words(&[size, ADDRESS, size, HEADERS as u32])),
    ] {
        file[at..at + bytes.len()].copy_from_slice(bytes);
    }
    [file, section].concat()
}

fn name(index: usize) -> String {
    format!("d{index:04}.dll")
}

#[test]
fn each_import_table_is_bound_once_however_many_files_reach_it() {
    const COUNT: usize = 130;
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..COUNT).map(name).collect();
    let (bytes, search) = (dll(&names), Search::only(&[sandbox.path("")]));
    let files: Vec<_> = names.iter().map(|name| sandbox.write(name, &bytes)).collect();
    let mut loader = Loader::default();
    for (index, file) in files.iter().enumerate().rev() {
        let closure = loader.walk(file, &search).unwrap();
        let mut expected = names.clone();
        expected[..=index].rotate_right(1);
        assert_eq!(Vec::from_iter(closure.modules.iter().map(|module| module.name())), expected);
        assert!(closure.blocker().is_none());
    }
    // Each file is found once and loaded first once, and has three tables.
    assert_eq!(loader.ids(), 5 * COUNT);
}

/// A chain for every problem of every load would be a thousand million steps.
#[test]
fn a_ring_of_a_thousand_is_explained() {
    const COUNT: usize = 1000;
    let sandbox = Sandbox::new();
    for index in 0..COUNT {
        let libraries = [name((index + 1) % COUNT), format!("gone{}.dll", index % 2)];
        sandbox.write(&format!("app/{}", name(index)), dll(&libraries));
    }
    sandbox.write("app/alone.dll", dll(&[]));
    let report = sandbox.run(&["doctor", "app", "--json"]).exits(1).json();
    let files = report["files"].as_array().unwrap().iter();
    assert_eq!(files.filter(|file| file["orders"]["plain"]["error"] == 126).count(), COUNT);
    for (index, library) in ["gone0.dll", "gone1.dll"].into_iter().enumerate() {
        let chain = format!("chain: {} -> {library}\"", name(index));
        let finding = report["findings"][index].to_string();
        assert!(finding.contains(&chain) && finding.contains("1000 files need it"), "{finding}");
    }
}
