//! The log, the loggers, statistics and autotuning.

use std::ffi::{CStr, c_char};
use std::fs;
use std::sync::Mutex;

use serde_json::json;
use shimforge_probe::library::by_ref;

use crate::rig::*;
use crate::stack::{Stack, statistics};

/// Three GEMMs and a bad one, on a handle that is never destroyed.
fn three_products() -> Scenario {
    scenario(|rig| {
        let (product, handle) = (Product::new(rig), rig.handle());
        (0..3).for_each(|_| product.run(rig, handle));
        assert_eq!(product.run_with(rig, handle, 0), INVALID_VALUE);
        product.assert_ran(rig, 3);
    })
}

#[test]
fn a_refusal_is_told_once_with_or_without_the_log() {
    let scenario = scenario(|rig| {
        (0..3).for_each(|_| assert_eq!(rig.call("cublasXtCreate", &[0]), NOT_SUPPORTED));
    });
    let told = |variables| scenario.run("gfx1030", variables).matches("cublasXtCreate").count();
    assert_eq!(
        [told(&[]), told(&[("SHIMFORGE_LOG", "1")]), told(&[("SHIMFORGE_LOG", "0")])],
        [1, 1, 0]
    );
}

#[test]
fn the_log_has_each_call_with_its_route_or_reason() {
    let (scenario, folder) = (three_products(), tempfile::tempdir().unwrap());
    assert_eq!(scenario.run("gfx1030", &[]), "");
    let file = folder.path().join("overlay.log");
    assert_eq!(scenario.run("gfx1030", &[("SHIMFORGE_LOG", file.to_str().unwrap())]), "");
    let log = fs::read_to_string(file).unwrap();
    assert_eq!(log.matches("ldc=2) route=rocblas").count(), 3, "{log}");
    assert!(log.contains("CUBLAS_STATUS_INVALID_VALUE: a pointer is null"), "{log}");
    assert!(log.contains("(gfx1030): no hipBLASLt"), "{log}");
}

#[test]
fn a_bad_setting_is_named_and_ignored() {
    let variables = [("SHIMFORGE_BLAS_ROUTE", "fastest"), ("SHIMFORGE_BLAS_WORKSPACE_MB", "-1")];
    let log = three_products().run("gfx1030", &variables);
    for (name, value) in variables {
        assert!(log.contains(&format!("{name} is \"{value}\"")), "{log}");
    }
}

#[test]
fn statistics_are_written_at_exit() {
    let (scenario, folder) = (three_products(), tempfile::tempdir().unwrap());
    let file = folder.path().join("calls.jsonl");
    scenario.run("gfx1031", &[("SHIMFORGE_STATS", file.to_str().unwrap())]);
    let line = |route, status: &str, calls| {
        let status = format!("CUBLAS_STATUS_{status}");
        json!({ "version": 1, "function": "cublasSgemm_v2", "route": route, "status": status, "calls": calls })
    };
    assert_eq!(
        statistics(&file)[1..],
        [line("none", "INVALID_VALUE", 1), line("own", "SUCCESS", 3)]
    );
}

#[test]
fn nvidias_loggers_reach_callbacks_and_files() {
    static HEARD: Mutex<Vec<String>> = Mutex::new(Vec::new());
    extern "C" fn hear(message: *const c_char) {
        // SAFETY: the shim passes a C string.
        HEARD.lock().unwrap().push(unsafe { CStr::from_ptr(message) }.to_string_lossy().into());
    }
    extern "C" fn hear_lt(level: i32, function: *const c_char, _: *const c_char) {
        hear(function);
        HEARD.lock().unwrap().push(level.to_string());
    }
    let heard = || std::mem::take(&mut *HEARD.lock().unwrap());
    scenario(|rig| {
        let (product, handle, folder) =
            (Product::new(rig), rig.handle(), tempfile::tempdir().unwrap());
        let file = folder.path().join("cublas.log");
        let name = format!("{}\0", file.display());
        product.run(rig, handle);
        rig.ok("cublasSetLoggerCallback", &[hear as *const () as i64]);
        rig.ok("cublasLoggerConfigure", &[1, 0, 0, by_ref(&*name)]);
        product.run(rig, handle);
        rig.ok("cublasLoggerConfigure", &[0, 0, 0, 0]);
        product.run(rig, handle);
        for text in [heard().concat(), fs::read_to_string(file).unwrap()] {
            assert_eq!(text.matches("cublasSgemm_v2").count(), 1, "{text}");
        }

        rig.ok("cublasLtLoggerSetCallback", &[hear_lt as *const () as i64]);
        rig.ok("cublasLtLoggerSetLevel", &[2]);
        assert_eq!([handle, 0].map(|handle| product.run_lt(rig, handle, 0)), [0, NOT_INITIALIZED]);
        assert_eq!(heard(), ["cublasLtMatmul", "2", "cublasLtMatmul", "1"]);
        rig.ok("cublasLtLoggerForceDisable", &[]);
        product.run_lt(rig, 0, 0);
        assert!(heard().is_empty());
    })
    .run("gfx1030", &[]);
}

#[test]
fn autotuning_keeps_the_data_and_its_table() {
    let (scenario, folder) = (three_products(), tempfile::tempdir().unwrap());
    let table = folder.path().join("tuning.txt");
    let variables = [("SHIMFORGE_BLAS_TUNING", table.to_str().unwrap()), ("SHIMFORGE_LOG", "1")];
    assert_eq!(scenario.run("gfx1200", &variables).matches("tuned gfx1200 2x2x2x1").count(), 1);

    let text = fs::read_to_string(&table).unwrap();
    let (known, _) = text.split_once(" = ").unwrap();
    assert!(known.starts_with("shimforge-tuning 1\n") && text.lines().count() == 2, "{text}");
    for route in ["own", "rocblas"] {
        fs::write(&table, format!("\u{feff}{known} = {route} 0\r\ngfx1200 9x9")).unwrap();
        let log = scenario.run("gfx1200", &variables);
        assert_eq!(log.matches(&format!("route={route}")).count(), 3, "{log}");
        assert!(!log.contains("tuned"), "{log}");
    }
    for (foreign, reason) in
        [("shimforge-tuning 2\n", "has version 2"), ("notes", "is not a tuning table")]
    {
        fs::write(&table, foreign).unwrap();
        assert!(scenario.run("gfx1200", &variables).contains(reason));
        assert_eq!(fs::read_to_string(&table).unwrap(), foreign);
    }
}

#[test]
fn winners_of_another_or_an_unknown_sdk_are_timed_again() {
    let (scenario, folder) =
        (three_products(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let (table, stack) =
        (folder.path().join("tuning.txt"), Stack::native().copied_to(folder.path()));
    let variables = [("SHIMFORGE_BLAS_TUNING", table.to_str().unwrap()), ("SHIMFORGE_LOG", "1")];
    let is_timed = |stack: &Stack| scenario.run_on(stack, "gfx1200", &variables).contains("tuned");
    // As the first release wrote it.
    let released = "shimforge-tuning 1\n\
        gfx1200 2x2x2x1 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,N,2,0 F32,Host 1,F32 = own 0\n";
    fs::write(&table, released).unwrap();
    assert_eq!([&Stack::native(), &stack].map(is_timed), [true, false], "a copy is the same SDK");

    let kernels =
        stack.in_sdk("hipblaslt", "hipblaslt").join("library/Kernels.so-000-gfx1200.hsaco");
    fs::remove_file(&kernels).unwrap();
    fs::write(&kernels, "newer").unwrap();
    assert_eq!([&stack, &stack, &Stack::native()].map(is_timed), [true, false, false]);
    let text = fs::read_to_string(&table).unwrap();
    let (problem, _) = released.lines().last().unwrap().split_once(" = ").unwrap();
    assert!(text.starts_with(released) && text.matches(problem).count() == 3, "{text}");
}
