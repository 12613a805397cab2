//! No call makes the host wait for the device, unless it does so in cuBLAS.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::conformance::{FILES, cases, replay_files, without_fp8};
use crate::rig::{MakesHandles, Product, scenario};
use crate::stack::{Replay, Stack};

/// The shim logs each call as it returns, and the reference device each wait as it begins.
const LOGGED: [(&str, &str); 2] = [("SHIMFORGE_LOG", "1"), ("SHIMFORGE_REFERENCE_TRACE", "1")];

fn functions_that_waited(replay: &Replay) -> BTreeSet<&str> {
    let summary = &replay.summary;
    let as_expected = summary.unsupported.iter().all(|failure| without_fp8(&failure.id));
    assert!(summary.wrong.is_empty() && as_expected, "{summary}");
    let (mut functions, mut waited, mut is_private) = (BTreeSet::new(), false, false);
    for line in replay.log.lines() {
        let call = line.strip_prefix("shimforge: ").and_then(|call| call.split_once('('));
        if let Some((function, _)) = call.filter(|(name, _)| name.starts_with("cublas")) {
            functions.extend(waited.then_some(function));
        }
        // The replayer's own waits end with this one, which it makes before every call.
        waited &= !line.ends_with(" hipDeviceSynchronize");
        // A new hipBLASLt handle is cleared on a stream that is made for that, and then destroyed.
        is_private |= line.ends_with(" hipblasLtCreate");
        is_private &= !line.ends_with(" hipStreamDestroy");
        waited |= line.ends_with("waits for a stream") && !is_private;
    }
    functions
}

fn has_any(function: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| function.to_lowercase().contains(part))
}

#[test]
fn only_calls_that_hand_data_to_or_from_the_host_wait() {
    let stack = Stack::native();
    for gfx in ["gfx1200", "gfx1030", "gfx1031"] {
        let replay = replay_files(&stack, gfx, &LOGGED, &[]);
        let mut waited = functions_that_waited(&replay);
        assert!(waited.contains("cublasSdot_v2"), "{waited:?}");
        let with_the_host = ["etvector", "etmatrix", "dot", "nrm2", "asum", "amax", "amin"];
        waited.retain(|function| !has_any(function, &with_the_host));
        assert!(waited.is_empty(), "{gfx}: {waited:?}");
    }
}

#[test]
fn arrays_of_pointers_are_not_waited_for_on_windows() {
    let replay = Stack::windows().replay("gfx1200", &LOGGED, &["--only", "gemm/SgemmBatched"]);
    assert!(replay.assert_passed().routes_of("cublasSgemmBatched").contains(&"rocblas"));
    assert_eq!(functions_that_waited(&replay), BTreeSet::new());
}

/// The case with every scalar and result moved to the device, if it is one plain call of BLAS.
fn with_device_scalars(mut case: Value) -> Option<Value> {
    // These are recorded in both modes, which differ in the null inputs that they take.
    if case["id"].as_str().unwrap().starts_with("unread/") {
        return None;
    }
    let calls = case["calls"].as_array_mut().unwrap();
    let [create, call, _destroy] = &calls[..] else { return None };
    let host_only = ["set", "get", "grouped", "gels", "geqrf", "logger", "cublaslt", "cublasxt"];
    if create["fn"] != "cublasCreate_v2"
        || call["status"] != 0
        || has_any(call["fn"].as_str().unwrap(), &host_only)
    {
        return None;
    }
    calls.insert(1, json!({"fn": "cublasSetPointerMode_v2", "args": ["*h", 1], "status": 0}));
    let buffers = case["buffers"].as_object_mut().unwrap().iter_mut();
    buffers.filter(|(name, _)| *name != "h").for_each(|(_, buffer)| buffer["on"] = "device".into());
    Some(case)
}

#[test]
fn with_scalars_on_the_device_results_are_the_same_and_nothing_waits() {
    let moved = FILES.into_iter().flat_map(cases).filter_map(with_device_scalars);
    let lines: String = moved.map(|case| format!("{case}\n")).collect();
    for gfx in ["gfx1200", "gfx1031"] {
        let replay = Stack::native().replay_lines(gfx, &LOGGED, &lines);
        assert_eq!(functions_that_waited(&replay), BTreeSet::new());
        assert!(replay.summary.passed > 1700, "{}", replay.summary);
        for name in ["cublasDrotmg_v2", "cublasSsymm_v2", "cublasZherk_v2", "cublasCtrsmBatched"] {
            assert_eq!(replay.routes_of(name), ["own"], "{name}");
        }
    }
}

#[test]
fn making_a_handle_leaves_queued_work_alone() {
    scenario(|rig| {
        let product = Product::new(rig);
        rig.ok("hipMemsetAsync", &[product.c, 0, 16, 0]);
        let pending = rig.count("pending");
        rig.handle();
        rig.make("cublasLtCreate", &[]);
        assert!(pending > 0 && rig.count("pending") == pending);
    })
    .run("gfx1200", &[]);
}
