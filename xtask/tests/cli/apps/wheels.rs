//! The real Windows wheels, in real Windows Python under Wine. Only ZLUDA is a stand-in.
//!
//! pip downloads about 5 GB, and micromamba gets Python from conda-forge.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use serde_json::Value;
use shimforge_base::digest::Sha256;
use shimforge_base::files;
use shimforge_binary::dll_vendor::Maker;
use shimforge_testkit::{checkout, windows_path};

use super::clients::{PACKAGES, doctor, expect_verdict, problems};
use super::started::{HOST, start};
use crate::support::pip::PIP;
use crate::support::stand_ins::{expect_finding, link_tree, on_path, replace, with_zluda};
use crate::support::{Outcome, Sandbox, program, run_in, snapshot};

/// Python 3.12's `platform` module calls a function that Wine 8 lacks.
const PYTHON: &str = "3.11";

/// pip would choose its dependencies for Linux.
const TORCH: &str = "--no-deps torch==2.7.1 typing-extensions";

fn kept(name: &str) -> PathBuf {
    checkout().join("target/python-tools/windows").join(name)
}

/// Makes a folder once, and keeps it for later runs.
fn once(folder: PathBuf, make: impl FnOnce(&str)) -> PathBuf {
    static ALONE: Mutex<()> = Mutex::new(());
    let (_alone, ready) = (ALONE.lock(), folder.with_extension("ready"));
    if !ready.exists() {
        files::remove(&folder).unwrap();
        make(folder.to_str().unwrap());
        files::write(&ready, "").unwrap();
    }
    folder
}

static WINDOWS_PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    once(kept("python"), |folder| {
        let line = format!(
            "create --yes --quiet --platform win-64 --channel conda-forge python={PYTHON} --prefix"
        );
        run_in(checkout(), "micromamba", &[Vec::from_iter(line.split(' ')), vec![folder]].concat());
        // It puts pip where a Python for Linux would look.
        files::remove(&Path::new(folder).join("lib")).unwrap();
    })
});

/// What pip installs for these requirements on Windows.
fn packages(requirements: &str) -> PathBuf {
    once(kept(&Sha256::of(requirements).short()), |folder| {
        let line = format!(
            "install --quiet --no-compile --platform win_amd64 --python-version {PYTHON} \
             --only-binary :all: {requirements} --target"
        );
        run_in(checkout(), &*PIP, &[Vec::from_iter(line.split(' ')), vec![folder]].concat());
    })
}

fn environment(requirements: &str) -> Sandbox {
    let sandbox = with_zluda();
    link_tree(&WINDOWS_PYTHON, &sandbox.path("env"));
    link_tree(&packages(requirements), &sandbox.path(PACKAGES));
    sandbox
}

/// A command for a Python or a frozen one. NumPy needs Microsoft's own C runtime, which they carry.
fn python(sandbox: &Sandbox, path: &str) -> Command {
    let mut command = program(&sandbox.path(path));
    command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b");
    // Intel's OpenMP, in torch, would ask Wine 8 for the NUMA nodes.
    command.env("KMP_AFFINITY", "disabled");
    command
        .current_dir(sandbox.path(""))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env_remove("HIP_PATH");
    command
}

/// Runs `client.py`, and checks that each library of ours in its process is the stack's. Returns
/// their names, and what it computed with them.
#[track_caller]
fn exercise(sandbox: &Sandbox, command: &mut Command) -> (Vec<String>, Value) {
    let outcome = Outcome::of(command).succeeds();
    let answer: Value = serde_json::from_str(outcome.stdout.lines().last().unwrap()).unwrap();
    let mut names = BTreeSet::new();
    for module in answer["modules"].as_array().unwrap() {
        let path = crate::support::printed_path(module);
        let name = path.file_name().unwrap().to_str().unwrap();
        let stacks = ["out/bin", "out/bin/wrappers"].map(|it| sandbox.path(it).join(name));
        if let Some(stacks) = stacks.iter().find(|it| it.exists()) {
            assert!(files::read(&path).unwrap() == files::read(stacks).unwrap(), "{module}");
            assert!(names.insert(name.replace(".dll", "")), "{name} is loaded twice");
        }
    }
    (Vec::from_iter(names), answer["results"].clone())
}

/// Installs, runs `client.py` for this client, and uninstalls. Returns the report in between.
#[track_caller]
fn install_and_run(sandbox: &Sandbox, client: &str, libraries: &[&str], results: Value) -> Value {
    let before = snapshot(&sandbox.path("env"));
    expect_verdict(&doctor(sandbox, &["env"]), "cannot-run");
    sandbox.run(&["install", "env"]).succeeds().says("Checked that Python in env starts with");
    sandbox.write("client.py", include_str!("client.py"));
    let found = exercise(sandbox, python(sandbox, "env/python.exe").args(["client.py", client]));
    assert_eq!(
        (Vec::from_iter(found.0.iter().map(String::as_str)), found.1),
        (libraries.to_vec(), results)
    );
    let report = doctor(sandbox, &["env"]);
    agrees_with_cuobjdump(sandbox, &report);
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert!(snapshot(&sandbox.path("env")) == before);
    report
}

/// cuobjdump lists each PTX entry, and a fat binary has at most one for each target.
fn agrees_with_cuobjdump(sandbox: &Sandbox, report: &Value) {
    let tool = files::list(&packages("nvidia-cuda-cuobjdump==13.5.76")).unwrap().into_iter();
    let tool = tool.map(|(_, path)| path).find(|path| path.ends_with("cuobjdump.exe")).unwrap();
    let clients = report["clients"].as_array().unwrap().iter();
    let files = Vec::from_iter(clients.flat_map(|client| client["kernels"].as_array().unwrap()));
    assert!(!files.is_empty());
    for file in files {
        let path = windows_path(Path::new(file["path"].as_str().unwrap()));
        let listed =
            Outcome::of(program(&tool).args(["--list-ptx", &path]).current_dir(sandbox.path("")))
                .succeeds();
        let lines =
            Vec::from_iter(listed.stdout.lines().filter(|line| line.starts_with("PTX file")));
        let target = |line: &&str| {
            line.rsplit_once(".sm_").unwrap().1.trim().trim_end_matches(".ptx").parse().unwrap()
        };
        let targets: Vec<u64> = lines.iter().map(target).collect();
        let most =
            targets.iter().map(|it| targets.iter().filter(|other| *other == it).count()).max();
        assert_eq!(file["with_ptx"], most.unwrap(), "{path}\n{listed}");
        assert_eq!(file["ptx_for"], serde_json::json!(BTreeSet::from_iter(targets)));
    }
}

fn counts(report: &Value) -> [&Value; 2] {
    ["with_ptx", "fat_binaries"].map(|count| &report["clients"][0]["kernels"][0][count])
}

fn gemm() -> Value {
    serde_json::json!([23.0, 34.0, 31.0, 46.0])
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn faster_whisper() {
    let sandbox = environment("faster-whisper==1.2.1 ctranslate2==4.9.5");
    let libraries = ["cublas64_12", "cublasLt64_12", "cudnn64_9", "nvcuda"];
    let report = install_and_run(
        &sandbox,
        "faster-whisper",
        &libraries,
        serde_json::json!({ "gemm": gemm() }),
    );
    expect_verdict(&report, "nothing-known-stops-it");
    assert_eq!(counts(&report), [40, 40]);
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn onnxruntime_1_26() {
    let sandbox = environment("onnxruntime-gpu==1.26.0");
    let report = doctor(&sandbox, &["env"]);
    assert!(
        report["verdict"]["reasons"][0]["way_out"]
            .as_str()
            .unwrap()
            .contains("pip install nvidia-cuda-runtime-cu12")
    );
    link_tree(&packages("nvidia-cuda-runtime-cu12==12.9.79"), &sandbox.path(PACKAGES));
    let libraries = ["cublas64_12", "cublasLt64_12", "cudnn64_9", "cufft64_11", "nvcuda"];
    let results = serde_json::json!({ "gemm": gemm(), "relu": [0.0, 2.0, 0.0, 4.0] });
    let report = install_and_run(&sandbox, "onnxruntime", &libraries, results);
    expect_verdict(&report, "lacks-features");
    assert_eq!(
        (problems(&report), counts(&report)),
        (vec!["unimplemented"], [&230.into(), &230.into()])
    );
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn onnxruntime_1_32_with_nvidias_libraries() {
    let sandbox = environment("onnxruntime-gpu[cuda,cudnn]==1.32.0");
    let libraries =
        ["cublas64_13", "cublasLt64_13", "cudnn64_9", "cufft64_12", "nvcuda", "nvrtc64_130_0"];
    let results = serde_json::json!({ "gemm": gemm(), "relu": [0.0, 2.0, 0.0, 4.0] });
    let report = install_and_run(&sandbox, "onnxruntime", &libraries, results);
    expect_finding(&report, "no-ptx", "fault", &["290 of ONNX Runtime's 329", "1.26"]);
    assert_eq!(problems(&report), ["no-ptx"]);
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn cupy_with_nvidias_libraries() {
    let wheels = ["cublas", "cuda-nvrtc", "cuda-runtime", "cufft", "curand"]
        .map(|it| format!("nvidia-{it}-cu12"));
    let sandbox = environment(&format!("cupy-cuda12x==14.3.0 {}", wheels.join(" ")));
    let libraries = [
        "cublas64_12",
        "cublasLt64_12",
        "cufft64_11",
        "cusolver64_11",
        "cusparse64_12",
        "nvcuda",
        "nvrtc64_120_0",
    ];
    let results = serde_json::json!({ "gemm": gemm(), "cubin is PTX": true });
    let report = install_and_run(&sandbox, "cupy", &libraries, results);
    expect_verdict(&report, "lacks-features");
    assert_eq!(problems(&report), ["unimplemented"; 2]);
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn cupy_in_a_virtual_environment_with_the_wheels_that_doctor_asks_for() {
    let sandbox = with_zluda();
    link_tree(&WINDOWS_PYTHON, &sandbox.path("base"));
    Outcome::of(python(&sandbox, "base/python.exe").args(["-m", "venv", "--without-pip", "env"]))
        .succeeds();
    link_tree(&packages("cupy-cuda12x==14.3.0 nvidia-cuda-runtime-cu12"), &sandbox.path(PACKAGES));
    let findings = doctor(&sandbox, &["env"])["findings"].to_string();
    let asked = findings.split("`pip install ").skip(1).map(|rest| rest.split('`').next().unwrap());
    for wheel in BTreeSet::from_iter(asked) {
        link_tree(&packages(&format!("--no-deps {wheel}")), &sandbox.path(PACKAGES));
    }
    sandbox.run(&["install", "env"]).succeeds().says("Checked that Python in env starts with");
    assert_eq!(problems(&doctor(&sandbox, &["env"])), ["unimplemented"; 2]);
    sandbox.write("client.py", include_str!("client.py"));
    let (_, results) =
        exercise(&sandbox, python(&sandbox, "env/Scripts/python.exe").args(["client.py", "cupy"]));
    assert_eq!(results, serde_json::json!({ "gemm": gemm(), "cubin is PTX": true }));
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn a_cpu_build_of_torch_is_refused() {
    let sandbox = environment(TORCH);
    sandbox.run(&["install", "env"]).exits(2).says("torch 2.7.1+cpu is a CPU build");
    assert_eq!(problems(&doctor(&sandbox, &["env"])), ["not-a-cuda-build"]);
}

#[test]
#[ignore = "long: cargo xtask test --full"]
fn an_application_that_pyinstaller_froze() {
    let sandbox = environment(
        "pyinstaller pefile pywin32-ctypes onnxruntime-gpu==1.26.0 \
         nvidia-cuda-runtime-cu12==12.9.79",
    );
    sandbox.write("client.py", include_str!("client.py"));
    let runtime = format!("{PACKAGES}/nvidia/cuda_runtime/bin/cudart64_12.dll;.");
    let freeze = |kind: &str, folder: &str| {
        let line = [
            "-m",
            "PyInstaller",
            kind,
            "--distpath",
            folder,
            "--add-binary",
            &runtime,
            "client.py",
        ];
        // As in an activated conda environment.
        let mut command = python(&sandbox, "env/python.exe");
        Outcome::of(on_path(command.args(line), &sandbox.path("env/Library/bin"))).succeeds();
    };
    freeze("--onedir", "folder");
    expect_verdict(&doctor(&sandbox, &["folder/client"]), "cannot-run");
    sandbox.run(&["install", "folder/client"]).succeeds().says("these features will not work");
    assert_eq!(Maker::of(&sandbox.path("folder/client/_internal/cudart64_12.dll")), Maker::Nvidia);
    sandbox.write("folder/client/ucrtbase.dll", sandbox.read("env/ucrtbase.dll"));
    let (names, results) =
        exercise(&sandbox, python(&sandbox, "folder/client/client.exe").arg("onnxruntime"));
    assert!(names.contains(&"nvcuda".into()) && results["gemm"] == gemm(), "{names:?} {results}");

    freeze("--onefile", "file");
    sandbox.run(&["install", "file"]).exits(2).says("packed inside it");
}

/// GPT4All's wheel has llama.cpp's CUDA code as a DLL. This also shows that NVIDIA's runtime looks
/// for the driver as the stand-in `runtime.c` does.
#[test]
#[ignore = "long: cargo xtask test --full"]
fn llama_cpp_as_a_programs_plug_in() {
    let sandbox = with_zluda();
    let packages = packages("--no-deps gpt4all==2.8.2 nvidia-cuda-runtime-cu11==11.8.89");
    for folder in ["gpt4all/llmodel_DO_NOT_MODIFY/build", "nvidia/cuda_runtime/bin"] {
        link_tree(&packages.join(folder), &sandbox.path("app"));
    }
    sandbox.write("app/host.exe", &*HOST);
    sandbox.write("app/nvcuda.dll", sandbox.read("out/bin/nvcuda.dll"));
    let line = |dll| ["app/host.exe", dll, "cudart64_110", "cublas64_11"];
    start(&sandbox, &line("app/cudart64_110.dll"), &[]).says("driver=[none]");
    sandbox.run(&["install", "app"]).succeeds().says("these features will not work");
    start(&sandbox, &line("app/llamamodel-mainline-cuda.dll"), &[])
        .says("driver=[found]")
        .says("create=[0]");
    agrees_with_cuobjdump(&sandbox, &doctor(&sandbox, &["app"]));
}

/// PyTorch's CUDA builds for Windows are not on PyPI. This is its CPU build with NVIDIA's libraries
/// for CUDA 11 in `torch/lib`, all of which its loader then loads.
#[test]
#[ignore = "long: cargo xtask test --full"]
fn torchs_loader_with_nvidias_libraries() {
    let sandbox = environment(TORCH);
    let wheels =
        ["cublas", "cuda-nvrtc", "cuda-runtime", "cufft", "curand", "cusolver", "cusparse"];
    let wheels = wheels.map(|it| format!("nvidia-{it}-cu11")).join(" ");
    let (nvidia, torch) =
        (packages(&format!("{wheels} nvidia-cudnn-cu11==9.1.0.70")), format!("{PACKAGES}/torch"));
    for (_, wheel) in
        files::children(&nvidia.join("nvidia")).iter().filter(|(name, _)| !name.starts_with('_'))
    {
        link_tree(&wheel.join("bin"), &sandbox.path(&torch).join("lib"));
    }
    let version = String::from_utf8(sandbox.read(&format!("{torch}/version.py"))).unwrap();
    replace(
        &sandbox,
        &format!("{torch}/version.py"),
        version.replace("cuda: Optional[str] = None", "cuda = '11.8'"),
    );
    expect_verdict(&doctor(&sandbox, &["env"]), "cannot-run");
    sandbox.run(&["install", "env"]).succeeds().says("Checked that Python in env starts with");
    // The runtime's wheel has a 32-bit DLL, which torch's own wheel leaves out.
    expect_finding(&doctor(&sandbox, &["env"]), "unusable-library", "fault", &["cudart32_110.dll"]);
    files::remove(&sandbox.path(&torch).join("lib/cudart32_110.dll")).unwrap();
    assert_eq!(problems(&doctor(&sandbox, &["env"])), [""; 0]);
    sandbox.write("client.py", include_str!("client.py"));
    let (names, results) =
        exercise(&sandbox, python(&sandbox, "env/python.exe").args(["client.py", "torch"]));
    assert!(
        names.contains(&"cusolver64_11".into()) && names.contains(&"nvrtc64_112_0".into()),
        "{names:?}"
    );
    assert_eq!(results, serde_json::json!({ "gemm": gemm(), "efficient attention": false }));
}
