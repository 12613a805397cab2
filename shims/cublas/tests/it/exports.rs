//! The built libraries as a loader sees them, and the bindings that they were checked against.

use std::collections::BTreeSet;

use object::read::pe::PeFile64;
use object::{LittleEndian, Object, pe};
use shimforge_testkit::checkout;

use crate::stack::Stack;
use crate::tables::{self, VERSIONS};

fn each_library(stack: &Stack, mut check: impl FnMut(&[u8], BTreeSet<String>)) {
    for version in VERSIONS {
        for library in ["cublas", "cublasLt"] {
            let image = std::fs::read(stack.clone().version(version).library(library)).unwrap();
            check(&image, tables::exports_of(library, version));
        }
    }
}

fn names(file: &object::File) -> BTreeSet<String> {
    file.exports()
        .unwrap()
        .iter()
        .map(|export| String::from_utf8_lossy(export.name()).into())
        .collect()
}

#[test]
fn each_library_exports_exactly_its_list() {
    for stack in [Stack::native(), Stack::windows()] {
        each_library(&stack, |image, listed| {
            assert_eq!(names(&object::File::parse(image).unwrap()), listed)
        });
    }
}

#[test]
fn each_dll_has_ordinal_one_a_version_and_nothing_of_rocm() {
    each_library(&Stack::windows(), |image, _| {
        let dll = PeFile64::parse(image).unwrap();
        assert_ne!(dll.export_table().unwrap().unwrap().address_by_ordinal(1).unwrap(), 0);
        let resources = dll.data_directories().resource_directory(image, &dll.section_table());
        let kinds = resources.unwrap().unwrap().root().unwrap().entries;
        assert!(
            kinds.iter().any(|kind| kind.name_or_id.get(LittleEndian) == u32::from(pe::RT_VERSION))
        );
        for import in dll.imports().unwrap() {
            let library = String::from_utf8_lossy(import.library()).to_lowercase();
            assert!(!library.contains("hip") && !library.starts_with("roc"), "{library}");
        }
    });
}

/// The exports are compared with version 13's prototypes at compile time. This carries that over.
#[test]
fn every_declared_function_is_exported_with_the_prototype_of_version_13() {
    let newest = tables::declared(13);
    for version in VERSIONS {
        let exports = tables::exports(version);
        for (name, types) in tables::declared(version) {
            assert!(exports.contains(&name), "version {version} lacks {name}");
            assert_eq!(types, newest[&name], "{name} in version {version}");
        }
    }
}

#[test]
fn the_sdk_check_covers_every_rocm_function_that_is_called() {
    let (check, mut functions) = (tables::read("vendor/bindings/check.cpp"), BTreeSet::new());
    for library in ["hip", "rocblas", "rocsolver", "hipblaslt"] {
        let bindings = tables::read(&format!("vendor/bindings/{library}.rs"));
        let declarations = bindings.lines().filter(|line| line.contains("= unsafe extern"));
        functions.extend(declarations.map(|line| tables::words(line).nth(2).unwrap().to_owned()));
    }
    let folders = ["shims/cublas/src", "shims/cublas/exports/blas/src"];
    for source in folders.into_iter().flat_map(|folder| tables::sources(&checkout().join(folder))) {
        for name in tables::words(&source).filter(|&word| functions.contains(word)) {
            let is_checked = check.contains(&format!("PROTOTYPE({name},"));
            assert!(is_checked, "check.cpp lacks {name}; run `cargo xtask bindings --sdk DIR`");
        }
    }
}
