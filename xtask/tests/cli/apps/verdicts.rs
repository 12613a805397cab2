//! The verdicts of `doctor APP`.

use super::clients::*;
use crate::support::fixtures::{dll, tree, write_tree};
use crate::support::stand_ins::{PROGRAM, expect_finding, on_path, with_zluda};
use crate::support::{Outcome, Sandbox};

fn installed(packages: &[&crate::support::fixtures::Tree]) -> Sandbox {
    let sandbox = with_zluda();
    packages.iter().for_each(|files| write_tree(&sandbox, PACKAGES, files));
    write_tree(&sandbox, PACKAGES, &wheels(&sandbox));
    sandbox.run(&["install", "env"]).succeeds();
    sandbox
}

#[test]
fn a_client_without_ptx_cannot_run_and_the_output_ends_with_that() {
    let sandbox = installed(&[&onnxruntime(1, 3)]);
    let report = doctor(&sandbox, &["env"]);
    expect_finding(&report, "no-ptx", "fault", &["3 of ONNX Runtime's 4", "onnxruntime-gpu==1.26"]);
    assert_eq!(report["clients"][0]["kernels"][0]["ptx_for"], serde_json::json!([86]));
    let printed = sandbox.run(&["doctor", "env"]).exits(1).stdout;
    let last = Vec::from_iter(printed.lines().rev().take(3));
    assert!(
        last[2].ends_with("it cannot run.")
            && last[1].contains("no PTX")
            && last[0].contains("Way out"),
        "{printed}"
    );

    let report = doctor(&installed(&[&onnxruntime(3, 1)]), &["env"]);
    expect_finding(&report, "no-ptx", "warning", &["1 of ONNX Runtime's 4"]);
    expect_verdict(&report, "lacks-features");
}

#[test]
fn an_extension_costs_only_itself_and_only_its_build_for_this_cuda_counts() {
    let build =
        |name, runtime, kernels: &[u8]| client(name, &[(runtime, "cudaMalloc")], "", kernels);
    let extensions = tree(&[
        ("flash/flash.pyd", &build("flash.pyd", "cudart64_12.dll", &kernels(0, 2))),
        ("bits/bits12.dll", &build("bits12.dll", "cudart64_12.dll", &kernels(1, 0))),
        ("bits/bits11.dll", &build("bits11.dll", "cudart64_110.dll", &kernels(0, 5))),
        ("bits/bits_rocm.dll", &dll("bits_rocm.dll", &["f"], &[("amdhip64_7.dll", "hipInit")])),
        ("av/avcodec.dll", &client("avcodec.dll", &[], "nvcuda.dll cuLinkCreate", &[])),
    ]);
    let report = doctor(&installed(&[&ONNXRUNTIME, &extensions]), &["env"]);
    assert_eq!(problems(&report), ["no-ptx"]);
    assert_eq!(report["verdict"]["features"], serde_json::json!(["flash, which has no PTX"]));
}

#[test]
fn comfyui_is_told_the_flag_that_it_needs() {
    let sandbox = installed(&[&ONNXRUNTIME]);
    sandbox.write("env/ComfyUI/cuda_malloc.py", "");
    sandbox
        .run(&["doctor", "env"])
        .succeeds()
        .says("- ComfyUI's default allocator, so start ComfyUI with --disable-cuda-malloc");
}

#[test]
fn only_what_loads_is_judged() {
    let report = doctor(&installed(&[&CTRANSLATE2, &ONNXRUNTIME]), &["env"]);
    expect_verdict(&report, "nothing-known-stops-it");
    assert_eq!(problems(&report), [""; 0]);
    let text = report["findings"].to_string();
    assert!(
        text.contains("all 3 functions used from cublas64_12")
            && text.contains("all 1 functions used from cudnn64_9"),
        "{text}"
    );

    let sandbox = with_zluda();
    write_tree(&sandbox, PACKAGES, &wheels(&sandbox));
    let report = doctor(&sandbox, &["env"]);
    assert_eq!(problems(&report), [""; 0]);
    expect_verdict(&report, "no-client");
}

#[test]
fn a_provider_that_is_empty_or_overwritten_by_the_cpu_build_cannot_run() {
    let (sandbox, capi) = (installed(&[&ONNXRUNTIME]), format!("{PACKAGES}/onnxruntime/capi"));
    let report = |name: &str| {
        sandbox.write(
            &format!("{capi}/build_and_package_info.py"),
            format!("package_name = '{name}'\r\n"),
        );
        doctor(&sandbox, &["env"])
    };
    expect_finding(
        &report("onnxruntime"),
        "not-a-cuda-build",
        "fault",
        &["pip uninstall onnxruntime"],
    );
    expect_verdict(&report("onnxruntime-gpu"), "nothing-known-stops-it");
    sandbox.write(&format!("{capi}/onnxruntime_providers_cuda.dll"), "");
    expect_finding(&report("onnxruntime-gpu"), "unusable-library", "fault", &["it is empty"]);
}

#[test]
fn a_client_without_ptx_beside_a_torch_with_it_costs_only_itself() {
    let sandbox = with_zluda();
    write_tree(
        &sandbox,
        "app/venv/Lib/site-packages",
        &[torch(&sandbox), onnxruntime(0, 2)].concat(),
    );
    sandbox
        .run(&["install", "app"])
        .succeeds()
        .says("will not work")
        .says("venv, which has no PTX");
}

#[test]
fn cupy_is_judged_by_the_functions_that_it_calls_through_its_bindings() {
    let nvrtc = tree(&[("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", &NVRTC)]);
    let report = doctor(&installed(&[&CUPY, &nvrtc]), &["env"]);
    expect_verdict(&report, "lacks-features");
    let features = report["verdict"]["features"].to_string();
    assert!(
        features.contains("cupy.random")
            && features.contains("sparse solvers")
            && !features.contains("Xt"),
        "{features}"
    );
}

#[test]
fn functions_are_judged_for_the_gpu_and_the_sdk() {
    let sandbox = with_zluda();
    write_sdk(&sandbox, "sdk");
    let imports = [
        ("cublas64_12.dll", "cublasSgemm_v2"),
        ("cusolver64_11.dll", "cusolverDnSgeqrf cusolverDnSpotrf"),
    ];
    sandbox.write("app/a.dll", dll("a.dll", &["f"], &imports));
    sandbox.run(&["install", "app"]).succeeds();
    let on = |gfx| doctor(&sandbox, &["app/a.dll", "--sdk", "sdk", "--gfx", gfx]);
    expect_verdict(&on("gfx1100"), "nothing-known-stops-it");
    let texts = [
        "1 of the 2 functions used from cusolver64_11.dll, on gfx1030 with",
        "cusolverDnSgeqrf",
        "--sdk",
    ];
    expect_finding(&on("gfx1030"), "unimplemented", "warning", &texts);
    expect_finding(&on("gfx1034"), "no-kernels", "fault", &["port gfx1034"]);
    std::fs::remove_file(sandbox.path("sdk/bin/rocsolver.dll")).unwrap();
    expect_verdict(&on("gfx1100"), "lacks-features");
}

#[test]
fn the_drivers_functions_are_judged_for_this_zluda_and_gpu() {
    let sandbox = with_zluda();
    let imports = [("cudart64_12.dll", "cudaMalloc cudaMallocManaged cudaStreamQuery")];
    let words = "nvcuda.dll cuLinkCreate_v2 cuMemAlloc cuDoubleComplex";
    write_tree(
        &sandbox,
        "app",
        &tree(&[
            ("a.dll", &client("a.dll", &imports, words, &kernels(1, 0))),
            ("cudart64_12.dll", &RUNTIME),
        ]),
    );
    sandbox.run(&["install", "app"]).succeeds();
    let report = doctor(&sandbox, &["app"]);
    let features =
        ["linking kernels at run time (cuLinkCreate_v2)", "managed memory (cudaMallocManaged)"];
    assert_eq!(report["verdict"]["features"], serde_json::json!(features));

    write_tree(&sandbox, "6.4", &crate::support::fixtures::HIP_6_4);
    let report = doctor(&sandbox, &["app", "--sdk", "6.4", "--gfx", "gfx906"]);
    expect_finding(&report, "unimplemented", "warning", &["ZLUDA 6", "cudaStreamQuery"]);
    expect_finding(&report, "unsupported-gpu", "fault", &["gfx906"]);
}

#[test]
fn each_client_finds_its_libraries_where_its_own_loader_does() {
    let sandbox = with_zluda();
    let ort = [
        ONNXRUNTIME.clone(),
        tree(&[("onnxruntime/capi/cudnn64_9.dll", &sandbox.read("out/bin/cudnn64_9.dll"))]),
    ]
    .concat();
    let blas = ["cublas64_12.dll", "cublasLt64_12.dll"]
        .map(|it| (it.to_owned(), sandbox.read(&format!("out/bin/{it}"))));
    let libraries = [blas.to_vec(), tree(&[("cudart64_12.dll", &RUNTIME)])].concat();
    for (client, place, is_found) in [
        (&ort, "on path", true),
        (&ort, "env/Lib/site-packages/nvidia/cu12/bin/x86_64", true),
        (&ort, "env/Lib/site-packages/torch/lib", true),
        (&ort, "toolkit/bin", false),
        (&*CTRANSLATE2, "toolkit/bin/x64", true),
        (&*CTRANSLATE2, "on path", true),
        (&*CTRANSLATE2, "env/Lib/site-packages/nvidia/cublas/bin", false),
    ] {
        write_tree(&sandbox, PACKAGES, client);
        write_tree(&sandbox, place, &libraries);
        let mut command = sandbox.tool(&["doctor", "--json", "env"]);
        on_path(command.env("CUDA_PATH", sandbox.path("toolkit")), &sandbox.path("on path"));
        let report = checked(Outcome::of(&mut command));
        assert_eq!(
            !problems(&report).contains(&"missing-library"),
            is_found,
            "{place}: {:#}",
            report["findings"]
        );
        ["env", place]
            .iter()
            .for_each(|it| shimforge_base::files::remove(&sandbox.path(it)).unwrap());
    }
}

#[test]
fn a_plug_in_finds_the_dlls_beside_its_program_and_on_path() {
    let sandbox = with_zluda();
    sandbox.write("app/app.exe", &*PROGRAM);
    sandbox.write("app/core.dll", dll("core.dll", &["f"], &[]));
    sandbox.write("on path/far.dll", dll("far.dll", &["f"], &[]));
    sandbox
        .write("app/plugins/a.dll", dll("a.dll", &["f"], &[("core.dll", "f"), ("far.dll", "f")]));
    let mut command = sandbox.tool(&["doctor", "--json", "app"]);
    let report = checked(Outcome::of(on_path(&mut command, &sandbox.path("on path"))));
    assert_eq!(problems(&report), [""; 0]);
}

#[test]
fn a_library_that_is_loaded_by_name_is_checked_like_an_import() {
    let sandbox =
        installed(&[&CUPY, &tree(&[("nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll", &NVRTC)])]);
    sandbox.write(&format!("{PACKAGES}/nvidia/nvjitlink/bin/nvJitLink_120_0.dll"), &*NVRTC);
    let needy = dll("curand64_10.dll", &["f"], &[("gone.dll", "f")]);
    sandbox.write(&format!("{PACKAGES}/nvidia/curand/bin/curand64_10.dll"), needy);
    let report = doctor(&sandbox, &["env"]);
    expect_finding(&report, "missing-library", "fault", &["curand64_10.dll -> gone.dll"]);
}
