//! The counters, and the faults that other tests inject.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use shimforge_probe::library::by_mut;

use crate::device::*;

const FAULT: &str = "SHIMFORGE_REFERENCE_FAULT";
const READY: &str = "about to compute";

fn double_four(device: &Device) -> f32 {
    let (handle, x) = (device.blas(0), device.upload(&[4f32]));
    println!("{READY}");
    assert_eq!(device.scale(handle, x, 2.0), 0);
    device.value(x)
}

#[test]
fn calls_allocations_and_waits_are_counted() {
    let stderr = run(&[("SHIMFORGE_REFERENCE_TRACE", "1"), emulating("gfx1100")[0]], |device| {
        assert_eq!(double_four(device), 8.0);
        let counters =
            ["calls:rocblas_", "calls:rocblas_s", "calls:rocblas_s$", "calls:hipMalloc$"];
        assert_eq!(counters.map(|name| device.count(name)), [3, 2, 0, 1]);
        let counters = ["allocations", "synchronizations", "live-handles", "no such counter"];
        assert_eq!(counters.map(|name| device.count(name)), [2, 2, 1, -1]);
    });
    assert_says(&stderr, "reference device: rocblas_sscal\n");
}

#[test]
fn results_can_be_wrong_and_calls_can_fail() {
    run(&[(FAULT, "wrong-numbers")], |device| {
        assert_eq!(double_four(device), 10.0);
        assert_eq!([device.inject(c"fail:hipblasLt"), device.inject(c"fial:hip")], [0, -1]);
        assert_eq!(call!(device, hipblasLtCreate(by_mut(&mut 0i64))), 2);
        assert_eq!(double_four(device), 8.0);
    });
}

#[test]
fn it_can_crash() {
    dies(&[(FAULT, "crash")], |device| assert_eq!(double_four(device), 8.0));
}

#[test]
fn a_misspelt_fault_is_fatal() {
    let stderr = dies(&[(FAULT, "wrong-number")], |device| assert_eq!(double_four(device), 8.0));
    assert_says(&stderr, "`wrong-number` is no fault");
}

/// Gives what the child printed up to `last`, after which it must stay alive.
fn hangs_after(last: &str, fault: &str) -> String {
    let mut command = command(&[(FAULT, fault)], |device| assert_eq!(double_four(device), 8.0));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    let mut printed = String::new();
    while !printed.contains(last) && stdout.read_line(&mut printed).unwrap() > 0 {}
    std::thread::sleep(Duration::from_millis(500));
    let alive = child.try_wait().unwrap().is_none();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(alive && printed.contains(last), "it ended: {printed}");
    printed
}

#[test]
fn it_can_hang() {
    hangs_after(READY, "hang");
}

#[test]
fn it_can_chatter_and_then_hang_at_exit() {
    assert!(hangs_after(FINISHED, "chatter,hang-at-exit").contains("printf from rocblas_sscal"));
}
