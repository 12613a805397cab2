//! How Windows programs are started on Linux.

use crate::support::Sandbox;
use crate::support::stand_ins::{LIBRARY, PROGRAM, hold};

#[test]
fn no_heap_can_take_the_address_of_windows_shared_page() {
    let sandbox = Sandbox::new();
    let mut running =
        hold(&sandbox.write("app.exe", &*PROGRAM), &sandbox.write("a.dll", &*LIBRARY));
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", running.id())).unwrap();
    running.wait().unwrap();
    assert!(maps.contains("7ffe0000-") && !maps.contains("[heap]"), "{maps}");
}
