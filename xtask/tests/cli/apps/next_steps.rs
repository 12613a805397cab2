//! Following the next step that `doctor` prints mends the fault that it was printed for.

use serde_json::Value;
use shimforge_base::files;

use super::clients::*;
use crate::support::fixtures::{dll, tree, write_tree};
use crate::support::stand_ins::{link_tree, on_path, replace, with_zluda};
use crate::support::{Outcome, Sandbox};

/// The next step of the first finding of this kind.
#[track_caller]
fn next(report: &Value, kind: &str) -> String {
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding =
        findings.find(|it| it["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in {report:#}"));
    finding["next"].as_str().unwrap().to_owned()
}

/// Runs each command of ours in a next step as it is printed. `pip` does what any other would.
#[track_caller]
fn follow(sandbox: &Sandbox, next: &str, pip: impl Fn(&str)) {
    let commands = Vec::from_iter(next.split('`').skip(1).step_by(2));
    assert!(!commands.is_empty(), "there is no command in: {next}");
    for command in commands {
        match command.strip_prefix("shimforge ").and_then(|it| it.split_once(' ')) {
            Some((verb, path)) => drop(sandbox.run(&[verb, path.trim_matches('"')]).succeeds()),
            None => pip(command),
        }
    }
}

fn no_pip(command: &str) {
    panic!("unexpected: {command}");
}

#[test]
fn the_printed_install_mends_each_fault_that_prints_it() {
    let sandbox = with_zluda();
    let nvrtc = tree(&[("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", &NVRTC)]);
    write_tree(&sandbox, PACKAGES, &[CUPY.clone(), wheels(&sandbox), nvrtc].concat());
    let mend = |kind: &str| {
        follow(&sandbox, &next(&doctor(&sandbox, &["env"]), kind), no_pip);
        let report = doctor(&sandbox, &["env"]);
        // What is left is cuRAND and nvJitLink, which are not installed, and the functions that no
        // route has.
        assert_eq!(
            problems(&report),
            ["missing-library", "missing-library", "unimplemented", "unimplemented"],
            "{kind}"
        );
        expect_verdict(&report, "lacks-features");
    };
    for kind in ["not-installed", "foreign-cublas", "missing-library", "unwrapped-nvrtc"] {
        sandbox.run(&["uninstall", "env"]).succeeds();
        mend(kind);
    }
    files::remove(
        &sandbox.path(PACKAGES).join("nvidia/cuda_nvrtc/bin/original-nvrtc64_120_0.dll.wrapped"),
    )
    .unwrap();
    mend("wrapper-without-original");
    replace(&sandbox, &format!("{PACKAGES}/cupy/nvcuda.dll"), &*RUNTIME);
    mend("outdated");
    files::remove(&sandbox.path(PACKAGES).join("shimforge_installed.pth")).unwrap();
    mend("not-installed");
    link_tree(&sandbox.path("out/reference"), &sandbox.path("sdk"));
    sandbox.run(&["install", "env", "--sdk", "sdk"]).succeeds();
    files::remove(&sandbox.path("sdk")).unwrap();
    mend("sdk-gone");
}

#[test]
fn a_copy_outside_the_application_is_overridden_and_not_touched() {
    for app in ["env", "app"] {
        let sandbox = with_zluda();
        write_tree(&sandbox, PACKAGES, &CTRANSLATE2);
        write_tree(&sandbox, "app", &LLAMA);
        write_tree(&sandbox, "toolkit/bin", &cublas(&sandbox));
        let report = || {
            let mut command = sandbox.tool(&["doctor", "--json", app]);
            checked(Outcome::of(on_path(&mut command, &sandbox.path("toolkit/bin"))))
        };
        follow(&sandbox, &next(&report(), "foreign-cublas"), no_pip);
        assert_eq!(problems(&report()), [""; 0]);
        assert!(sandbox.read("toolkit/bin/cublas64_12.dll") == cublas(&sandbox)[0].1);
    }
}

#[test]
fn the_printed_wheel_mends_a_missing_runtime_a_missing_compiler_or_missing_ptx() {
    let nvrtc = tree(&[("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", &NVRTC)]);
    for (client, kind, command, wheel) in [
        (
            ONNXRUNTIME.clone(),
            "missing-library",
            "pip install nvidia-cuda-runtime-cu12",
            runtime_wheel(),
        ),
        (CUPY.clone(), "missing-library", "pip install nvidia-cuda-nvrtc-cu12", nvrtc),
        (
            [onnxruntime(0, 2), runtime_wheel()].concat(),
            "no-ptx",
            "pip install onnxruntime-gpu==1.26.0",
            ONNXRUNTIME.clone(),
        ),
    ] {
        let sandbox = with_zluda();
        write_tree(&sandbox, PACKAGES, &client);
        sandbox.run(&["install", "env"]).succeeds().says("it cannot run");
        follow(&sandbox, &next(&doctor(&sandbox, &["env"]), kind), |given| {
            assert_eq!(given, command);
            write_tree(&sandbox, PACKAGES, &wheel);
        });
        assert_ne!(doctor(&sandbox, &["env"])["verdict"]["outcome"], "cannot-run");
    }
}

#[test]
fn a_torch_that_was_patched_for_the_fork_is_recognised_and_comes_back() {
    let sandbox = with_zluda();
    let own = [torch(&sandbox), tree(&[("torch/lib/nvrtc64_120_0.dll", &NVRTC)])].concat();
    let forks = tree(&[
        (
            "torch/lib/cublas64_12.dll",
            &dll("cublas.dll", &["cublasSgemm_v2"], &[("rocblas.dll", "rocblas_sgemm")]),
        ),
        (
            "torch/lib/nvrtc64_120_0.dll",
            &dll("nvrtc.dll", &["nvrtcVersion"], &[("hiprtc0507.dll", "hiprtcVersion")]),
        ),
    ]);
    write_tree(&sandbox, PACKAGES, &[own.clone(), forks].concat());
    let report = doctor(&sandbox, &["env"]);
    assert!(!report["findings"].to_string().contains("hiprtc0507"), "{:#}", report["findings"]);
    sandbox.run(&["install", "env"]).exits(1).says("a fork of ZLUDA");
    follow(&sandbox, &next(&report, "fork-leftovers"), |command| {
        assert!(
            command.contains("--force-reinstall")
                && command.contains("torch==2.7.1")
                && command.ends_with("/cu126")
        );
        write_tree(&sandbox, PACKAGES, &own);
    });
    assert_eq!(problems(&doctor(&sandbox, &["env"])), [""; 0]);

    write_tree(&sandbox, "env/.zluda", &tree(&[("nvcuda.dll", b""), ("zluda.exe", b"")]));
    assert!(next(&doctor(&sandbox, &["env"]), "other-zluda").contains("move that folder out"));
    files::rename(&sandbox.path("env/.zluda"), &sandbox.path("elsewhere")).unwrap();
    assert_eq!(problems(&doctor(&sandbox, &["env"])), [""; 0]);
}

#[test]
fn a_version_that_no_stack_has_is_not_sent_to_install() {
    let sandbox = with_zluda();
    sandbox.write("app/a.dll", dll("a.dll", &["f"], &[("cublas64_10.dll", "cublasSgemm_v2")]));
    assert!(next(&doctor(&sandbox, &["app"]), "missing-library").contains("for CUDA 11, 12 or 13"));
    sandbox.write("app/cublas64_10.dll", dll("cublas64_10.dll", &["cublasSgemm_v2"], &[]));
    assert!(next(&doctor(&sandbox, &["app"]), "foreign-cublas").contains("for CUDA 11, 12 or 13"));
}

#[test]
fn the_printed_hip_path_is_the_right_one() {
    let sandbox = with_zluda();
    write_tree(&sandbox, "app", &LLAMA);
    for args in [&["doctor", "--json"][..], &["doctor", "--json", "app"]] {
        let report = |value: &str| sandbox.run_with(&[("HIP_PATH", value)], args).json();
        for wrong in ["out/reference/bin", "\"out\\reference\\bin\\\""]
            .map(|it| it.replace('\\', std::path::MAIN_SEPARATOR_STR))
        {
            let step = next(&report(&wrong), "bad-hip-path");
            let right = step.strip_prefix("set HIP_PATH to ").unwrap().trim_matches('"');
            assert!(right.ends_with("reference"), "{step}");
            assert!(!problems(&report(right)).contains(&"bad-hip-path"));
        }
    }
}

#[test]
fn the_dll_that_the_sdks_compiler_lacks_is_named_and_is_all_that_it_needs() {
    let sandbox = with_zluda();
    write_tree(&sandbox, "app", &LLAMA);
    write_sdk(&sandbox, "sdk");
    sandbox.write(
        "sdk/bin/amd_comgr0702.dll",
        dll("amd_comgr0702.dll", &["f"], &[("msvcp140_1.dll", "f")]),
    );
    sandbox.write("win/System32/other.dll", "");
    let reports = || {
        [&[][..], &["app"]].map(|app| {
            sandbox
                .run(&[&["doctor", "--json", "--sdk", "sdk", "--windows", "win"], app].concat())
                .json()
        })
    };
    for report in reports() {
        let text = report["findings"].to_string();
        assert!(
            text.contains("msvcp140_1.dll, which amd_comgr0702.dll needs")
                && text.contains("Visual C++ Redistributable"),
            "{text}"
        );
        assert!(!text.contains("Adrenalin driver"), "{text}");
    }
    sandbox.write("win/System32/msvcp140_1.dll", dll("msvcp140_1.dll", &["f"], &[]));
    assert!(reports().iter().all(|report| !report["findings"].to_string().contains("msvcp140_1")));
}

#[test]
fn the_steps_for_the_machine_mend_it() {
    let sandbox = with_zluda();
    link_tree(&sandbox.path("out/reference"), &sandbox.path("sdk"));
    let named = ["doctor", "--json", "--sdk", "sdk"];
    let has = |env: &[(&str, &str)], args: &[&str], kind: &str| {
        let report = sandbox.run_with(env, args).json();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["kind"] == kind)
            .then(|| next(&report, kind))
    };
    let chosen = [("HIP_PATH", "sdk")];
    for (args, before, kind, step, after) in [
        (&named[..2], &[][..], "no-sdk", "set HIP_PATH to an SDK", &chosen[..]),
        (
            &named,
            &[("HIP_PATH", "out/reference")],
            "sdk-disagreement",
            "point HIP_PATH at the chosen",
            &chosen,
        ),
        (&named, &[("HIP_PATH", "gone")], "bad-hip-path", "unset it", &[]),
        (&named, &[("HIP_VISIBLE_DEVICES", "5")], "stale-visible-devices", "unset it", &[]),
        (&named, &[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")], "gfx-override", "unset it", &[]),
    ] {
        assert!(has(before, args, kind).is_some_and(|next| next.contains(step)), "{kind}");
        assert_eq!(has(after, args, kind), None);
    }
    // An antivirus takes a file, and gives it back.
    for (file, kind) in [
        ("out/bin/nvcuda.dll", "damaged-stack"),
        ("sdk/bin/rocsparse.dll", "zluda-dialog"),
        ("sdk/bin/amdhip64_7.dll", "no-runtime"),
    ] {
        files::rename(&sandbox.path(file), &sandbox.path("quarantine")).unwrap();
        assert!(has(&[], &named, kind).is_some(), "{kind}");
        files::rename(&sandbox.path("quarantine"), &sandbox.path(file)).unwrap();
        assert_eq!(has(&[], &named, kind), None);
    }
}

/// Each step makes way for the next, and none comes twice.
#[test]
fn the_steps_for_a_hip_program_lead_to_its_load() {
    let sandbox = with_zluda();
    write_sdk(&sandbox, "sdk");
    sandbox.write("app/a.dll", dll("a.dll", &["f"], &[("libhipblas.dll", "hipblasCreate")]));
    let (mut args, mut steps) = (vec!["doctor", "--json", "app/a.dll", "--sdk", "sdk"], Vec::new());
    loop {
        let mut command = sandbox.tool(&args);
        if args.contains(&"--dll-dir") {
            on_path(&mut command, &sandbox.path("sdk/bin"));
        }
        let report = checked(Outcome::of(&mut command));
        let Some(step) = report["verdict"]["reasons"][0]["way_out"].as_str().map(str::to_owned)
        else {
            break;
        };
        assert!(!steps.contains(&step), "{step}");
        match step.split('`').nth(1).and_then(|it| it.strip_prefix("shimforge ")?.split_once(' ')) {
            Some((verb, path)) => {
                drop(sandbox.run(&[verb, path.trim_matches('"'), "--sdk", "sdk"]).succeeds())
            }
            None => args.extend(["--dll-dir", "sdk/bin"]),
        }
        steps.push(step);
    }
    assert_eq!(steps.len(), 3, "{steps:#?}");
}
