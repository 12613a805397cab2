//! Real programs call through each bridge, and the SDK's stand-in says what arrived.

use std::collections::BTreeMap;

use super::rig::{self, Call, Distribution, Loading, SDK_6_4, SDK_7_1, WHEELS_7_2};
use crate::support::Sandbox;
use crate::support::fixtures::real_exports;

const PATH: [&str; 2] = ["out/bin", "sdk/bin"];

/// Each hipblasDatatype_t, and its hipDataType.
#[rustfmt::skip]
const TYPES: [(u64, u64); 16] = [
    (150, 2), (151, 0), (152, 1), (153, 6), (154, 4), (155, 5), (160, 3), (161, 8),
    (162, 10), (163, 12), (164, 7), (165, 9), (166, 11), (167, 13), (168, 14), (169, 15),
];

/// The changed functions, with the positions of their types. A GEMM's last is its compute type.
fn changed() -> BTreeMap<String, &'static [usize]> {
    let dot: [&[usize]; 3] = [&[3, 6, 9, 10], &[3, 6, 10, 11], &[3, 7, 12, 13]];
    let families: [(&str, [&[usize]; 3]); 8] = [
        ("Gemm", [&[8, 11, 15, 17], &[8, 11, 15, 18], &[8, 12, 17, 21]]),
        ("Trsm", [&[14], &[15], &[18]]),
        ("Axpy", [&[3, 5, 8, 10], &[3, 5, 8, 11], &[3, 5, 9, 13]]),
        ("Dot", dot),
        ("Dotc", dot),
        ("Nrm2", [&[3, 6, 7], &[3, 7, 8], &[3, 8, 9]]),
        ("Rot", [&[3, 6, 10, 11], &[3, 6, 10, 12], &[3, 7, 12, 14]]),
        ("Scal", [&[3, 5, 7], &[3, 5, 8], &[3, 5, 9]]),
    ];
    let mut all = BTreeMap::new();
    for (family, forms) in families {
        let variants: &[&str] = match family {
            "Gemm" => &["", "_64", "WithFlags", "WithFlags_64"],
            "Trsm" => &[""],
            _ => &["", "_64"],
        };
        for (form, positions) in ["Ex", "BatchedEx", "StridedBatchedEx"].into_iter().zip(forms) {
            all.extend(variants.iter().map(|it| (format!("hipblas{family}{form}{it}"), positions)));
        }
    }
    assert_eq!(all.len(), 51);
    all
}

fn bridged(sdk: Distribution, library: &str, calls: &[Call], flags: &[&str]) -> Sandbox {
    let sandbox = sdk.sandbox();
    rig::client(&sandbox, library, Loading::Imported, calls);
    sandbox.run(&[&["abi", "app/client.exe", "--sdk", "sdk"], flags].concat()).succeeds();
    sandbox
}

/// Calls every one of `names`, and expects each to arrive whole at `destination`.
fn check_forwarding(
    sdk: Distribution,
    library: &str,
    names: &[String],
    destination: impl Fn(&str) -> String,
) {
    let calls: Vec<Call> = names.iter().map(|name| Call::new(name)).collect();
    let arrived = rig::run(&bridged(sdk, library, &calls, &[]), &PATH, "");
    assert_eq!(arrived.len(), calls.len());
    for (call, (status, arrived)) in calls.iter().zip(arrived) {
        let expected = Call::new(&destination(&call.name));
        let count = if call.name == "hipblasSetWorkspace" { 3 } else { 24 };
        assert_eq!((status, &arrived.name), (0, &expected.name), "{}", call.name);
        assert_eq!(arrived.arguments[..count], expected.arguments[..count], "{}", call.name);
    }
}

#[test]
fn hipblas_3_is_forwarded_whole_under_either_name() {
    let names = real_exports("hipblas-3.2");
    check_forwarding(SDK_7_1, "hipblas.dll", &names, str::to_owned);
    check_forwarding(WHEELS_7_2, "libhipblas.dll", &names, str::to_owned);
}

#[test]
fn a_hipblas_3_client_reaches_the_v2_functions_of_hipblas_2_under_either_name() {
    let changed = changed();
    let destination = |name: &str| match name.strip_suffix("_64") {
        _ if name == "hipblasSetWorkspace" => "rocblas_set_workspace".to_owned(),
        _ if !changed.contains_key(name) => name.to_owned(),
        Some(stem) => format!("{stem}_v2_64"),
        None => format!("{name}_v2"),
    };
    for library in ["libhipblas.dll", "hipblas.dll"] {
        check_forwarding(SDK_6_4, library, &real_exports("hipblas-3.2"), destination);
    }
}

#[test]
fn a_client_built_with_hipblas_v2_loses_the_suffix() {
    let (mut names, changed) = (real_exports("hipblas-2.4"), changed());
    names.retain(|name| !changed.contains_key(name));
    for sdk in [SDK_7_1, WHEELS_7_2] {
        check_forwarding(sdk, "hipblas.dll", &names, |name| name.replace("_v2", ""));
    }
}

#[test]
fn a_legacy_client_has_its_types_translated_and_nothing_else() {
    // The types of C and of the computation, and the hipblasComputeType_t that they make.
    let computes = [(0, 150, 0), (14, 151, 2), (4, 154, 2), (2, 152, 7), (5, 155, 7), (8, 162, 9)];
    let (mut calls, mut expected) = (Vec::new(), Vec::new());
    for (name, positions) in changed() {
        for round in 0..TYPES.len() {
            let (mut call, mut arrives) = (Call::new(&name), Call::new(&name));
            let mut pairs: Vec<_> = (0..4).map(|nth| TYPES[(round + 5 * nth) % 16]).collect();
            if name.contains("Gemm") {
                let (c, old, new) = computes[round % computes.len()];
                (pairs[2], pairs[3]) = (TYPES[c], (old, new));
            }
            for (&at, (old, new)) in positions.iter().zip(pairs) {
                // A caller leaves the upper half of an enum's stack slot as it was.
                (call.arguments[at], arrives.arguments[at]) = (0xDEAD << 32 | old, new);
            }
            // After its compute type, a GEMM has an algorithm, and may have flags.
            let after = usize::from(name.contains("Gemm")) + usize::from(name.contains("Flags"));
            calls.push(call);
            expected.push((arrives, positions[positions.len() - 1] + after + 1));
        }
    }
    for sdk in [SDK_7_1, WHEELS_7_2] {
        let sandbox = bridged(sdk, "hipblas.dll", &calls, &["--client-abi", "2"]);
        let arrived = rig::run(&sandbox, &PATH, "");
        assert_eq!(arrived.len(), expected.len());
        for ((status, call), (expected, count)) in arrived.into_iter().zip(&expected) {
            assert_eq!((status, &call.name), (0, &expected.name));
            assert_eq!(call.arguments[..*count], expected.arguments[..*count], "{}", call.name);
        }
    }
}

#[test]
fn types_that_hipblas_2_refuses_never_reach_the_sdk() {
    let gemm = |types: [u64; 4]| {
        let mut call = Call::new("hipblasGemmEx");
        [8, 11, 15, 17].into_iter().zip(types).for_each(|(at, ty)| call.arguments[at] = ty);
        call
    };
    let cases = [
        ([0, 0, 0, 2], 10),
        ([151, 156, 151, 151], 10),
        ([151, 151, 170, 151], 10),
        ([151, 151, 151, 255], 10),
        ([168, 168, 168, 168], 7),
        ([154, 154, 154, 151], 7),
        ([151, 151, 151, 154], 7),
    ];
    let calls = cases.map(|(types, _)| gemm(types));
    let sandbox = bridged(SDK_7_1, "hipblas.dll", &calls, &["--client-abi", "2"]);
    let arrived = rig::run(&sandbox, &PATH, "").into_iter();
    let outcomes: Vec<_> = arrived.map(|(status, call)| (status, call.name)).collect();
    assert_eq!(outcomes, cases.map(|(_, status)| (status, "nothing".to_owned())));
}

#[test]
fn a_bridge_works_delay_loaded_beside_the_application_and_by_full_path() {
    let cases = [
        (SDK_6_4, "libhipblas.dll", "hipblasGemmEx", "hipblasGemmEx_v2"),
        (SDK_6_4, "libhipblaslt.dll", "hipblasLtMatmul", "hipblasLtMatmul"),
        (WHEELS_7_2, "hipblas.dll", "hipblasGemmEx_v2", "hipblasGemmEx"),
    ];
    for (sdk, library, name, destination) in cases {
        let (sandbox, calls) = (sdk.sandbox(), [Call::new(name)]);
        let expected = [(0, Call::new(destination))];
        rig::client(&sandbox, library, Loading::Delayed, &calls);
        sandbox.run(&["abi", "app/client.exe", "--sdk", "sdk"]).succeeds().says("delay-loaded");
        rig::copy_folder(&sandbox, "out/bin", "app");
        assert_eq!(rig::run(&sandbox, &["sdk/bin"], ""), expected, "{library} beside the program");

        shimforge_base::files::remove(&sandbox.path("app")).unwrap();
        rig::client(&sandbox, library, Loading::ByPath, &calls);
        rig::copy_folder(&sandbox, "sdk/bin", "lib");
        rig::copy_folder(&sandbox, "out/bin", "lib");
        assert_eq!(rig::run(&sandbox, &[], &format!("lib/{library}")), expected, "{library}");
    }
}

#[test]
fn the_other_name_still_reaches_the_sdk_when_a_bridge_has_taken_the_first() {
    let sandbox = bridged(WHEELS_7_2, "hipblas.dll", &[Call::new("hipblasGemmEx_v2")], &[]);
    assert_eq!(rig::written(&sandbox), ["hipblas.dll", "hipblas_sdk.dll", "libhipblas.dll"]);
    rig::client(&sandbox, "libhipblas.dll", Loading::Imported, &[Call::new("hipblasGemmEx")]);
    assert_eq!(rig::run(&sandbox, &PATH, ""), [(0, Call::new("hipblasGemmEx"))]);
}
