//! `install` on each layout: the copies that load are replaced, and `uninstall` undoes it.

use shimforge_base::files;

use super::clients::*;
use crate::install::snapshot;
use crate::support::Sandbox;
use crate::support::fixtures::{Tree, dll, tree, write_tree};
use crate::support::stand_ins::{PROGRAM, expect_finding, with_stack, with_zluda};

/// The DLLs under `folder` that are copies of the stack's, by their paths from there.
fn ours(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let is_ours = |(path, bytes): &(String, Option<Vec<u8>>)| {
        let own = sandbox.path("out/bin").join(path.rsplit('/').next().unwrap());
        path.ends_with(".dll") && bytes.is_some() && std::fs::read(own).ok() == *bytes
    };
    snapshot(sandbox, folder).into_iter().filter(is_ours).map(|(path, _)| path).collect()
}

/// Installs, has `check` look, and uninstalls. Nothing else in the sandbox may change.
#[track_caller]
fn round_trip(sandbox: &Sandbox, app: &str, check: impl FnOnce()) {
    let before = snapshot(sandbox, "");
    expect_verdict(&doctor(sandbox, &[app]), "cannot-run");
    sandbox.run(&["install", "--check", app]).exits(1);
    sandbox.run(&["install", app]).succeeds().says("Checked that its clients get");
    let mut outside = snapshot(sandbox, "");
    outside.retain(|path, bytes| {
        before.get(path) != Some(bytes) && !path.starts_with(&format!("{app}/"))
    });
    assert_eq!(Vec::from_iter(outside.keys()), [""; 0]);
    sandbox.run(&["install", app]).succeeds().says("up to date");
    let report = doctor(sandbox, &[app]);
    assert_ne!(report["verdict"]["outcome"], "cannot-run", "{:#}", report["findings"]);
    check();
    sandbox.run(&["uninstall", app]).succeeds().never_says("warning");
    assert!(snapshot(sandbox, "") == before);
}

#[test]
fn torch_is_found_below_the_top_folder_of_each_kind_of_application() {
    let embedded = tree(&[
        ("python_embeded/python.exe", b""),
        ("python_embeded/python312._pth", b".\r\nimport site\r\n"),
        ("ComfyUI/main.py", b""),
    ]);
    let clone = tree(&[("launch.py", b""), ("venv/pyvenv.cfg", b"")]);
    let frozen = tree(&[("app.exe", &PROGRAM), ("_internal/base_library.zip", b"")]);
    for (around, packages) in [
        (embedded, "python_embeded/Lib/site-packages"),
        (clone, "venv/Lib/site-packages"),
        (
            tree(&[(".venv/pyvenv.cfg", b""), (".venv/CACHEDIR.TAG", b"")]),
            ".venv/Lib/site-packages",
        ),
        (frozen, "_internal"),
    ] {
        let (sandbox, packages) = (with_zluda(), format!("app/{packages}"));
        write_tree(&sandbox, "app", &around);
        write_tree(&sandbox, &packages, &torch(&sandbox));
        round_trip(&sandbox, "app", || {
            let installed = ours(&sandbox, &format!("{packages}/torch/lib"));
            assert!(
                ["cublas64_12.dll", "nvcuda.dll"]
                    .iter()
                    .all(|it| installed.contains(&it.to_string()))
            );
            assert_eq!(ours(&sandbox, "app").len(), installed.len(), "{packages}");
            assert_eq!(
                installed.contains(&"shimforge-start.dll".into()),
                packages.ends_with("_internal")
            );
        });
    }
}

#[test]
fn an_environment_without_torch_gets_only_what_its_client_loads() {
    let nvrtc = tree(&[("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", &NVRTC)]);
    let in_wheel = ["nvidia/cublas/bin/cublas64_12.dll", "nvidia/cublas/bin/cublasLt64_12.dll"];
    let cases: [(&Tree, bool, &str, &[&str]); 4] = [
        (&CTRANSLATE2, false, "ctranslate2", &["cublas64_12", "cublasLt64_12", "nvcuda"]),
        (&CTRANSLATE2, true, "ctranslate2", &["nvcuda"]),
        (&ONNXRUNTIME, true, "onnxruntime/capi", &["cudnn64_9", "nvcuda"]),
        (&CUPY, true, "cupy", &["cufft64_11", "cusolver64_11", "cusparse64_12", "nvcuda"]),
    ];
    for (client, has_wheels, home, added) in cases {
        let sandbox = with_zluda();
        let wheels = if has_wheels { wheels(&sandbox) } else { Vec::new() };
        write_tree(&sandbox, PACKAGES, &[client.clone(), wheels, nvrtc.clone()].concat());
        round_trip(&sandbox, "env", || {
            let mut expected =
                Vec::from_iter(added.iter().map(|name| format!("{home}/{name}.dll")));
            expected.extend(in_wheel.iter().filter(|_| has_wheels).map(|it| it.to_string()));
            expected.sort();
            assert_eq!(ours(&sandbox, PACKAGES), expected);
            assert!(!sandbox.path(PACKAGES).join("nvidia/cuda_nvrtc/bin/kernels").exists());
            let kernels = sandbox.path(PACKAGES).join(home).join("kernels/cudnn");
            assert_eq!(kernels.exists(), added.contains(&"cudnn64_9"));
        });
    }
}

#[test]
fn condas_libraries_are_replaced_but_not_those_of_its_cache_or_its_other_environments() {
    let sandbox = with_zluda();
    sandbox.write("env/conda-meta/history", "");
    for root in ["env", "env/envs/other"] {
        write_tree(&sandbox, &format!("{root}/Lib/site-packages"), &CTRANSLATE2);
        write_tree(&sandbox, &format!("{root}/Library/bin"), &cublas(&sandbox));
    }
    let cached = sandbox.path("env/pkgs/libcublas/Library/bin/cublas64_12.dll");
    files::create_parent(&cached).unwrap();
    std::fs::hard_link(sandbox.path("env/Library/bin/cublas64_12.dll"), cached).unwrap();
    round_trip(&sandbox, "env", || {
        let expected = [
            "Lib/site-packages/ctranslate2/nvcuda.dll",
            "Library/bin/cublas64_12.dll",
            "Library/bin/cublasLt64_12.dll",
        ];
        assert_eq!(ours(&sandbox, "env"), expected);
    });
}

#[test]
fn an_embedded_python_is_made_to_run_the_hook() {
    let sandbox = with_zluda();
    sandbox.write("env/python.exe", "");
    sandbox.write("env/python312._pth", "python312.zip\r\n.\r\nLib\\site-packages\r\n#import site");
    write_tree(&sandbox, PACKAGES, &CTRANSLATE2);
    round_trip(&sandbox, "env", || {
        assert!(
            sandbox.read("env/python312._pth").ends_with(b"\r\n#import site\r\nimport site\r\n")
        );
    });
}

#[test]
fn a_frozen_client_that_loads_no_folder_whole_is_given_the_start_library() {
    let sandbox = with_zluda();
    sandbox.write("app/app.exe", &*PROGRAM);
    write_tree(
        &sandbox,
        "app/_internal",
        &[ONNXRUNTIME.clone(), tree(&[("cudart64_12.dll", &RUNTIME)])].concat(),
    );
    round_trip(&sandbox, "app", || {
        let runtime =
            shimforge_binary::pe::Image::read(&sandbox.path("app/_internal/cudart64_12.dll"));
        assert_eq!(runtime.unwrap().imports[0].library, "shimforge-start.dll");
    });
}

#[test]
fn a_client_that_pip_has_removed_takes_our_files_with_it() {
    let sandbox = with_zluda();
    write_tree(
        &sandbox,
        PACKAGES,
        &[CTRANSLATE2.clone(), ONNXRUNTIME.clone(), runtime_wheel()].concat(),
    );
    sandbox.run(&["install", "env"]).succeeds();
    CTRANSLATE2
        .iter()
        .for_each(|(name, _)| files::remove(&sandbox.path(PACKAGES).join(name)).unwrap());
    sandbox.run(&["install", "env"]).succeeds().says("nothing known stops it");
    assert!(!sandbox.path(PACKAGES).join("ctranslate2").exists());
    assert!(ours(&sandbox, PACKAGES).contains(&"onnxruntime/capi/nvcuda.dll".into()));
}

#[test]
fn what_cannot_work_is_refused_and_a_stack_without_zluda_is_warned_of() {
    let sandbox = with_stack();
    for (env, version) in [
        ("cpu", "'2.7.1+cpu'\ncuda = None\nhip = None"),
        ("rocm", "'2.9.1+rocmsdk'\ncuda = None\nhip = '7.2'"),
    ] {
        sandbox.write(
            &format!("{env}/Lib/site-packages/torch/version.py"),
            format!("__version__ = {version}\n"),
        );
        sandbox.write(
            &format!("{env}/Lib/site-packages/torch/lib/c10.dll"),
            dll("c10.dll", &["f"], &[]),
        );
    }
    sandbox.write("clone/main.py", "");
    sandbox.write(
        "onefile/app.exe",
        [&PROGRAM[..], b"xbase_library.zip\0MEI\x0C\x0B\x0A\x0B\x0E"].concat(),
    );
    let before = snapshot(&sandbox, "");
    sandbox
        .run(&["install", "cpu"])
        .exits(2)
        .says("torch 2.7.1+cpu is a CPU build")
        .says("whl/cu118");
    sandbox.run(&["install", "rocm"]).exits(2).says("is a ROCm build").says("whl/cu118");
    sandbox.run(&["install", "clone"]).exits(2).says("no Python environment");
    sandbox.run(&["install", "onefile"]).exits(2).says("packed inside it").says("shimforge run");
    assert!(snapshot(&sandbox, "") == before);
    assert_eq!(problems(&doctor(&sandbox, &["cpu"])), ["not-a-cuda-build"]);

    // Many people have such a torch beside a client that does use CUDA.
    write_tree(&sandbox, "cpu/Lib/site-packages", &CTRANSLATE2);
    sandbox
        .run(&["install", "cpu"])
        .succeeds()
        .says("warning: the stack has no ZLUDA")
        .says("it cannot run");
    assert_eq!(ours(&sandbox, "cpu/Lib/site-packages/torch"), [""; 0]);
    assert_eq!(problems(&doctor(&sandbox, &["cpu"])), ["no-zluda", "not-a-cuda-build"]);
    sandbox.write("cpu/ComfyUI/cuda_malloc.py", "");
    expect_finding(&doctor(&sandbox, &["cpu"]), "not-a-cuda-build", "fault", &[]);
}

#[test]
fn a_named_program_does_not_take_in_the_applications_beside_it() {
    let sandbox = with_zluda();
    write_tree(&sandbox, "downloads", &LLAMA);
    write_tree(&sandbox, "downloads/another", &[LLAMA.clone(), cublas(&sandbox)].concat());
    write_tree(&sandbox, "downloads/third/venv/Lib/site-packages", &CTRANSLATE2);
    sandbox.run(&["install", "downloads/llama-cli.exe"]).succeeds();
    assert!(
        ["another", "third"].iter().all(|it| ours(&sandbox, &format!("downloads/{it}")).is_empty())
    );
    sandbox.run(&["install", "downloads"]).succeeds();
    sandbox
        .run(&["uninstall", "downloads/llama-cli.exe"])
        .succeeds()
        .says("another has an installation of its own");
}

#[test]
fn a_folder_that_zluda_was_copied_into_is_still_the_applications() {
    let by_hand = tree(&[
        ("zluda.exe", &PROGRAM),
        ("zluda_redirect.dll", &RUNTIME),
        ("nvcuda.dll", &RUNTIME),
    ]);
    let sandbox = with_zluda();
    write_tree(&sandbox, PACKAGES, &torch(&sandbox));
    write_tree(&sandbox, &format!("{PACKAGES}/torch/lib"), &by_hand);
    write_tree(&sandbox, "app/bin", &[LLAMA[1..].to_vec(), by_hand].concat());
    for app in ["env", "app"] {
        round_trip(&sandbox, app, || assert_eq!(problems(&doctor(&sandbox, &[app])), [""; 0]));
    }
}

#[test]
fn a_clients_folder_stands_for_its_environment_so_that_there_is_one_driver() {
    let sandbox = with_zluda();
    write_tree(&sandbox, PACKAGES, &[torch(&sandbox), CTRANSLATE2.clone()].concat());
    let (before, package) = (snapshot(&sandbox, "env"), format!("{PACKAGES}/ctranslate2"));
    sandbox.run(&["install", "env"]).succeeds();
    sandbox.run(&["install", &package]).succeeds().says("up to date");
    assert_eq!(ours(&sandbox, "env").iter().filter(|it| it.ends_with("nvcuda.dll")).count(), 1);
    sandbox.run(&["uninstall", &package]).succeeds();
    assert!(snapshot(&sandbox, "env") == before);
}

#[cfg(unix)]
#[test]
fn a_package_that_is_a_link_is_changed_only_when_it_is_named() {
    let (sandbox, link) = (with_zluda(), format!("{PACKAGES}/torch"));
    write_tree(&sandbox, "shared", &torch(&sandbox));
    files::link(&sandbox.path("shared/torch"), &sandbox.path(&link)).unwrap();
    let before = snapshot(&sandbox, "");
    sandbox.run(&["install", "env"]).exits(2).says("is a link to a folder outside");
    assert!(snapshot(&sandbox, "") == before);
    sandbox.run(&["install", &link]).succeeds();
    assert_eq!(problems(&doctor(&sandbox, &["env"])), [""; 0]);
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert!(snapshot(&sandbox, "") == before);
}

#[test]
fn nuitkas_and_cx_freezes_layouts_are_frozen_but_a_program_that_embeds_python_is_not() {
    let ort =
        [ONNXRUNTIME.clone(), tree(&[("onnxruntime/capi/cudart64_12.dll", &RUNTIME)])].concat();
    for (folder, files, layout) in
        [("app", &ort, "frozen"), ("app/lib", &ort, "frozen"), ("app", &*LLAMA, "program")]
    {
        let sandbox = with_zluda();
        write_tree(&sandbox, "app", &tree(&[("app.exe", &PROGRAM), ("python312.dll", &NVRTC)]));
        write_tree(&sandbox, folder, files);
        round_trip(&sandbox, "app", || {
            assert!(
                doctor(&sandbox, &["app"])["clients"][0]["layout"]
                    .as_str()
                    .unwrap()
                    .starts_with(layout)
            );
        });
    }
}

/// Our Python hook is the same on both systems, apart from the DLLs that it loads.
#[cfg(target_os = "linux")]
#[test]
fn python_starts_with_the_libraries_and_variables_and_needs_no_hip_path() {
    use crate::support::stand_ins::link_tree;
    use crate::support::{Outcome, run_in};
    let sandbox = Sandbox::new();
    link_tree(shimforge_testkit::linux_stack(), &sandbox.path("out"));
    run_in(&sandbox.path(""), "python3", &["-m", "venv", "--without-pip", "é 'env'"]);
    let packages =
        shimforge_model::python::Environment::at(&sandbox.path("é 'env'")).unwrap().packages;
    files::write(&packages.join("nvidia/it's \"é\"/libcublas.so.12"), "NVIDIA's").unwrap();
    sandbox.run(&["install", "é 'env'"]).succeeds();
    let code = "import ctypes, os; handle = ctypes.c_void_p()\n\
        print(ctypes.CDLL('libcublas.so.12').cublasCreate_v2(ctypes.byref(handle)), \
         os.environ['HIP_PATH'])";
    let mut python = std::process::Command::new(sandbox.path("é 'env'/bin/python"));
    let outcome = Outcome::of(python.args(["-B", "-c", code]).env_remove("HIP_PATH")).succeeds();
    assert_eq!(outcome.to_string(), format!("0 {}\n", sandbox.path("out/reference").display()));

    // pip must be able to replace the libraries, so it does not load them.
    let show = "import os; print('HIP_PATH' in os.environ)";
    for name in ["pip", "pipeline", "pip3"] {
        sandbox.write(&format!("tools/{name}.py"), show);
    }
    for (line, is_set) in [
        ("-m pip install x", false),
        ("-Bmpip", false),
        ("pip3.py", false),
        ("-m pipeline pip", true),
        ("pipeline.py -m pip", true),
    ] {
        let mut python = std::process::Command::new(sandbox.path("é 'env'/bin/python"));
        python.args(line.split(' ')).current_dir(sandbox.path("tools")).env_remove("HIP_PATH");
        assert_eq!(Outcome::of(&mut python).stdout == "True\n", is_set, "{line}");
    }

    sandbox.write("main.py", "import sys; print(sys.prefix, sys.argv[1])");
    sandbox.run(&["run", "--", "main.py", "word"]).succeeds().says("é 'env' word");
    run_in(&sandbox.path(""), "python3", &["-m", "venv", "--without-pip", "second"]);
    sandbox.run(&["run", "--", "main.py"]).exits(2).says("needs Python, and both");
}

/// A Windows machine may have a Python on its PATH.
#[cfg(not(windows))]
#[test]
fn a_script_with_no_python_for_it_says_so() {
    let sandbox = with_stack();
    sandbox.write("main.py", "");
    sandbox.run(&["run", "--", "main.py"]).exits(2).says("needs Python, and none was found");
}
