//! The NVRTC wrapper, installed over NVIDIA's real NVRTC and over broken files.

mod rig;

use std::fs;

use serde_json::Value;
use shimforge_base::files;
use shimforge_model::catalogue::original_of;
use shimforge_model::layout::Platform;
use shimforge_testkit::checkout;

use self::rig::{ENV, Rig, shim};
use crate::support::snapshot;

const INVALID_OPTION: i32 = 5;
const COMPILATION: i32 = 6;
const INTERNAL_ERROR: i32 = 11;
const COMMENT: &[u8] = b"\n// Through shimforge's NVRTC wrapper\n\0";

/// Options for the wrapper, and those with which NVIDIA's library must give the same results.
const JOBS: [(&str, &str); 12] = [
    // As PyTorch and CuPy ask, on the GPU that ZLUDA reports.
    (
        "--std=c++17,--gpu-architecture=sm_85,-default-device,-DNDEBUG",
        "--std=c++17,--gpu-architecture=compute_86,-default-device,-DNDEBUG",
    ),
    ("-ftz=true,-arch=sm_88", "-ftz=true,-arch=compute_86"),
    ("-arch=compute_85", "-arch=compute_86"),
    ("-arch,sm_90a,-DFACTOR=5", "-arch=compute_86,-DFACTOR=5"),
    ("--gpu-architecture,sm_120", "-arch=compute_86"),
    ("-arch=sm_75", "-arch=compute_75"),
    ("-arch=sm_73", "-arch=compute_75"),
    ("", ""),
    ("-arch=sm_85,-dlto", "-arch=compute_86,-dlto"),
    ("-arch=sm_85,-DFACTOR=missing", "-arch=compute_86,-DFACTOR=missing"),
    ("-arch=native", "-arch=native"),
    ("-arch=sm_85,--no-such-option", "-arch=compute_86,--no-such-option"),
];

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn check(target: Platform, version: u16, requirement: &str) {
    let rig = Rig::new(target, version);
    let library = rig.pip_install(requirement);
    let before = snapshot(&rig.packages());
    let listed = checkout().join(shim().path(&shim().libraries[0].exports, version));
    let listed = fs::read_to_string(listed).unwrap();
    // Every job calls these. The first returns a pointer, and in NVRTC 11 the others crash on null.
    let others = ["nvrtcGetErrorString", "nvrtcAddNameExpression", "nvrtcGetLoweredName"];
    let exports = Vec::from_iter(listed.lines().filter(|name| !others.contains(name)));

    // NVIDIA's own DLL finds its builtins only on PATH.
    let folder = rig.path(library.parent().unwrap());
    let jobs = [&JOBS.map(|job| job.1)[..], &["-arch=sm_85", "-arch=sm_86"]].concat();
    let (mut want, _) = rig.call(&library, &exports, &jobs, &[("WINEPATH", &folder)]);
    let statuses = Vec::from_iter((0..14).map(|job| want[&format!("{job}/compile")].0));
    let failures = [COMPILATION, INVALID_OPTION, INVALID_OPTION, INVALID_OPTION];
    assert_eq!(statuses, [&[0; 9][..], &failures, &[0]].concat());
    assert!(want["13/CUBIN"].1.starts_with(b"\x7FELF"));
    assert!(text(&want["0/PTX"].1).contains(".target sm_86\n"));
    assert!(text(&want["0/ProgramLog"].1).contains("unused"));
    assert_eq!(text(&want["0/name"].1), "_Z5scaleIfEvPT_");
    want.retain(|key, _| !key.starts_with("12/") && !key.starts_with("13/"));
    for job in 0..8 {
        let ptx = want.get_mut(&format!("{job}/PTX")).unwrap();
        assert_eq!(ptx.1.pop(), Some(0));
        ptx.1.extend(COMMENT);
        let ptx = ptx.clone();
        want.insert(format!("{job}/CUBIN"), ptx);
    }

    rig.sandbox.run(&["install", ENV]).succeeds().says(&rig.file_name()).never_says(" lacks ");
    let statistics = rig.sandbox.path("statistics.jsonl");
    let variables = [("SHIMFORGE_STATS", &*rig.path(&statistics)), ("SHIMFORGE_LOG", "1")];
    let (got, log) = rig.call(&library, &exports, &JOBS.map(|job| job.0), &variables);
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(want.keys()));
    for (key, (status, bytes)) in &want {
        assert_eq!((got[key].0, text(&got[key].1)), (*status, text(bytes)), "{key}\n{log}");
        assert!(got[key].1 == *bytes, "{key}");
    }
    assert!(log.contains(r#""--gpu-architecture=compute_86" for "-arch=sm_88""#), "{log}");
    let lines = fs::read_to_string(statistics).unwrap();
    let lines = Vec::from_iter(lines.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let served = lines.iter().find(|it| it["function"] == "nvrtcGetCUBIN" && it["route"] == "ptx");
    assert_eq!(served.unwrap()["calls"], 8);
    for name in exports.iter().chain(&others[1..]).filter(|name| !name.starts_with("__")) {
        assert!(lines.iter().any(|line| line["function"] == *name), "{name} was not counted");
    }

    rig.sandbox.run(&["install", "--check", ENV]).succeeds();
    if target == Platform::Windows {
        let report = rig.sandbox.run(&["doctor", library.to_str().unwrap()]).succeeds();
        report.never_says("not wrapped");
    }
    rig.sandbox.run(&["uninstall", ENV]).succeeds();
    assert_eq!(snapshot(&rig.packages()), before);
}

#[test]
#[ignore = "downloads NVIDIA's wheels: cargo xtask test --real"]
fn the_real_nvrtc_11_gives_ptx_on_linux() {
    check(Platform::Linux, 11, "nvidia-cuda-nvrtc-cu11==11.8.89");
}

#[test]
#[ignore = "downloads NVIDIA's wheels: cargo xtask test --real"]
fn the_real_nvrtc_11_gives_ptx_on_windows() {
    check(Platform::Windows, 11, "nvidia-cuda-nvrtc-cu11==11.8.89");
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn nvidias_nvrtc_12_gives_ptx() {
    for target in [Platform::Linux, Platform::Windows] {
        check(target, 12, "nvidia-cuda-nvrtc-cu12==12.9.86");
    }
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn nvidias_nvrtc_13_gives_ptx() {
    for target in [Platform::Linux, Platform::Windows] {
        check(target, 13, "nvidia-cuda-nvrtc==13.5.79");
    }
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn an_older_nvrtc_behind_a_link_works_and_its_missing_functions_give_a_reason() {
    let rig = Rig::new(Platform::Linux, 12);
    let library = rig.pip_install("nvidia-cuda-nvrtc-cu12==12.1.105");
    // The CUDA Toolkit and conda lay the files out like this.
    let unversioned = library.with_file_name("libnvrtc.so");
    files::rename(&library, &library.with_file_name("libnvrtc.so.12.1.105")).unwrap();
    files::link("libnvrtc.so.12.1.105".as_ref(), &library).unwrap();
    files::link("libnvrtc.so.12".as_ref(), &unversioned).unwrap();
    rig.sandbox.run(&["install", ENV]).succeeds();
    let newer = ["nvrtcSetPCHHeapSize"; 2];
    let (got, log) = rig.call(&unversioned, &newer, &["-arch=sm_85"], &[]);
    assert!(text(&got["0/CUBIN"].1).contains(".target sm_86\n"), "{log}");
    assert_eq!(got["-1/nvrtcSetPCHHeapSize"].0, INTERNAL_ERROR);
    assert_eq!(log.matches("nvrtcSetPCHHeapSize is not supported").count(), 1, "{log}");
    rig.sandbox.run(&["uninstall", ENV]).succeeds();
    assert_eq!(fs::read_link(library).unwrap().to_str(), Some("libnvrtc.so.12.1.105"));
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn pip_upgrades_and_removes_a_wrapped_nvrtc() {
    let rig = Rig::new(Platform::Linux, 12);
    let before = crate::install::snapshot(&rig.sandbox, ENV);
    for release in ["12.1.105", "12.9.86"] {
        let library = rig.pip_install(&format!("nvidia-cuda-nvrtc-cu12=={release}"));
        rig.sandbox.run(&["install", "--check", ENV]).exits(1).says("libnvrtc.so.12");
        rig.sandbox.run(&["install", ENV]).succeeds();
        let (got, log) = rig.call(&library, &[], &["-arch=sm_85"], &[]);
        assert!(text(&got["0/CUBIN"].1).contains(&format!("V{release}\n")), "{log}");
    }
    rig.pip(&["uninstall", "--yes", "nvidia-cuda-nvrtc-cu12"]);
    rig.sandbox.run(&["uninstall", ENV]).succeeds().never_says("note");
    let after = crate::install::snapshot(&rig.sandbox, ENV);
    assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
}

#[test]
fn a_missing_or_broken_original_gives_a_status_and_one_reason() {
    for target in [Platform::Linux, Platform::Windows] {
        let rig = Rig::new(target, 13);
        let (shipped, name) = (format!("out/{}", target.folder()), rig.file_name());
        let wrapper = rig.sandbox.read(&format!("{shipped}/{}", shim().staged(&name)));
        let cublas = &crate::support::overlay_files(target)[0];
        let other = rig.sandbox.read(&format!("{shipped}/{cublas}"));
        let library = rig.sandbox.write(&format!("app/{name}"), &wrapper);
        let original = library.with_file_name(original_of(&name));
        let refuses = |reason: &str| {
            let (got, log) = rig.call(&library, &["nvrtcVersion", "__nvrtcCPEx"], &["-G"; 2], &[]);
            assert!(got.values().all(|(status, _)| *status == INTERNAL_ERROR), "{got:?}");
            let message = text(&got["1/compile"].1);
            assert!(message.contains(&original_of(&name)) && message.contains(reason), "{message}");
            let message = message.strip_prefix("NVRTC_ERROR_INTERNAL_ERROR: ").unwrap();
            assert_eq!(log.matches(message).count(), 1, "{log}");
            files::remove(&original).unwrap();
        };
        refuses("os error 2");
        let is_linux = target == Platform::Linux;
        let files: [(&[u8], _); 5] = [
            (b"", "cut short"),
            (&[b'x'; 4096], "shimforge install"),
            (&other[..other.len() / 2], if is_linux { "cut short" } else { "os error 193" }),
            (&other, "not NVIDIA's NVRTC"),
            (&wrapper, "not NVIDIA's NVRTC"),
        ];
        for (bytes, reason) in files {
            fs::write(&original, bytes).unwrap();
            refuses(reason);
        }
        if is_linux {
            files::link(name.as_ref(), &original).unwrap();
            refuses("the wrapper itself");
        }
    }
}
