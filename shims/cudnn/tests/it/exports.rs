//! The built libraries as a loader sees them, and the bindings that they were checked against.

use shimforge_harness::exports::*;
use shimforge_harness::{FunctionTable, Subject, declared};

use crate::stack::{Cudnn, Stack};

#[test]
fn each_library_exports_exactly_its_list() {
    assert_each_library_exports_exactly_its_list::<Cudnn>();
}

#[test]
fn both_systems_have_the_same_function_table() {
    assert_both_systems_have_the_same_function_table::<Cudnn>();
}

#[test]
fn each_dll_has_ordinal_one_a_version_and_nothing_of_rocm() {
    assert_each_dll_has_ordinal_one_a_version_and_no_import_of_rocm::<Cudnn>();
}

#[test]
fn the_sdk_check_covers_every_rocm_function_that_is_called() {
    let called = rocm_functions::<Cudnn>();
    assert!(called.contains("hipModuleLaunchKernel"), "the search missed a function");
    assert_the_sdk_check_covers(&called);
}

/// The export macros compare each export with version 9's prototype, if it has one.
#[test]
fn each_function_that_works_has_one_prototype_in_both_versions() {
    let [old, new] = [8, 9].map(|version| declared(Cudnn::shim(), version));
    let plain = |types: &Vec<String>| types.join(", ").replace("*const", "*mut");
    for (name, _) in FunctionTable::of(&Stack::native().version(8)).working() {
        assert_eq!(plain(&old[name]), plain(new.get(name).unwrap_or(&old[name])), "{name}");
    }
}
