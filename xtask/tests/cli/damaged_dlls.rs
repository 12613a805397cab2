//! The commands that read DLLs, on truncated and cyclic ones, under a memory cap.

use std::sync::LazyLock;

use proptest::prelude::*;

use crate::support::damage::{damaged, edits, overlapping_imports};
use crate::support::fixtures::{HIP_6_4, linked, write_tree};
use crate::support::{Outcome, Sandbox, with_limit};

/// For the heap and the threads' stacks. Past it an allocation fails, and the tool aborts.
const CAP_KIB: u64 = 128 << 10;

/// It has each table that is read: imports, delay imports, exports and a forwarder.
static DLL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let imports = [("hipblas.dll", "hipblasGemmEx"), ("late.dll", "g")];
    let more = ["/delayload:late.dll", "/alternatename:__delayLoadHelper2=zero", "/export:h=b.h"];
    linked("a.dll", &["f"], &imports, &more)
});

fn with_sdk() -> Sandbox {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "sdk", &HIP_6_4);
    sandbox
}

fn capped(sandbox: &Sandbox, command: &str, file: &str) -> Outcome {
    with_limit("-d", CAP_KIB, &sandbox.tool(&[command, file, "--sdk", "sdk"]))
}

#[test]
fn a_truncated_dll_is_named_with_a_next_step() {
    let sandbox = with_sdk();
    // Past the last table there is only padding.
    let needed = DLL.iter().rposition(|&byte| byte != 0).unwrap();
    for length in (0..needed).step_by(if shimforge_testkit::full() { 7 } else { 397 }) {
        sandbox.write("cut.dll", &DLL[..length]);
        for command in ["doctor", "abi"] {
            let outcome = capped(&sandbox, command, "cut.dll").says("cut.dll").says("hint:");
            assert!(matches!(outcome.code, Some(1 | 2)), "{length} bytes\n{outcome}");
        }
    }
}

#[test]
fn tables_that_overlap_are_refused_however_many_files_have_them() {
    let sandbox = with_sdk();
    // Half a million symbols in 22 kB, and four hundred million in 560 kB.
    for count in [700, 20_000] {
        let bytes = overlapping_imports(&DLL, count);
        (0..40).for_each(|index| drop(sandbox.write(&format!("app/{index}.dll"), &bytes)));
        capped(&sandbox, "doctor", "app").exits(1).says("never end");
        let outcome = capped(&sandbox, "abi", "app/0.dll").says("never end");
        assert!(matches!(outcome.code, Some(1 | 2)), "{outcome}");
    }
}

#[test]
fn circles_of_imports_and_of_forwarders_end() {
    let sandbox = with_sdk();
    for (name, next) in [("a", "b"), ("b", "c"), ("c", "a")] {
        let (file, forward) = (format!("{name}.dll"), format!("/export:g={next}.g"));
        let next = format!("{next}.dll");
        sandbox.write(&format!("imports/{file}"), linked(&file, &["f"], &[(&next, "f")], &[]));
        let forwarder = linked(&file, &["f"], &[(&next, "g")], &[&forward]);
        sandbox.write(&format!("forwarders/{file}"), forwarder);
    }
    // Windows loads the first kind.
    capped(&sandbox, "doctor", "imports").succeeds();
    capped(&sandbox, "doctor", "forwarders").exits(1).says("lacks g");
}

proptest! {
    #![proptest_config(crate::support::cases(30, 3000))]

    #[test]
    fn any_damage_gets_a_verdict(edits in edits()) {
        let sandbox = with_sdk();
        sandbox.write("app/a.dll", damaged(&DLL, edits));
        let outcome = capped(&sandbox, "doctor", "app/a.dll");
        prop_assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
    }
}
