//! `smoke` runs ZLUDA's layers on the reference device.

use shimforge_binary::pe::Image;
use shimforge_build::shims::forwarder::import_library;

use crate::smoke::{expect, smoke, write_saxpy};
use crate::support::Sandbox;
use crate::support::fixtures::LLVM;
use crate::support::stand_ins::{compile, replace, with_zluda};

const DRIVER: &str = include_str!("support/stand_ins/driver.c");

fn passes(sandbox: &Sandbox) {
    // ZLUDA flushes the subnormals of f16 and f64, and keeps those of f32.
    write_saxpy(sandbox, "-fdenormal-fp-math=preserve-sign -Xclang -fdenormal-fp-math-f32=ieee");
    let report = smoke(sandbox, &[("STAND_IN_CODE", "k.hsaco")], &["--only", "cuda,cublas"], 0);
    expect(&report, "PTX kernel", "pass", "");
    expect(&report, "GEMM on ZLUDA's memory", "pass", "recorded cases");
}

#[test]
fn a_windows_driver_with_all_of_zludas_imports_runs() {
    let sandbox = with_zluda();
    let runtime = Image::read(&sandbox.path("out/reference/bin/amdhip64_7.dll")).unwrap();
    let names = Vec::from_iter(runtime.exports.iter().filter_map(|export| export.name.as_deref()));
    let imports = import_library(&LLVM, &sandbox.path(""), "amdhip64_7.dll", &names).unwrap();
    let imports = sandbox.path(imports);
    replace(
        &sandbox,
        "out/bin/nvcuda.dll",
        compile(DRIVER, &["-shared", imports.to_str().unwrap()]),
    );
    passes(&sandbox);
}

#[test]
#[cfg(target_os = "linux")]
fn a_linux_driver_with_all_of_zludas_imports_runs() {
    use crate::support::run_in;
    use crate::support::stand_ins::link_tree;

    let sandbox = Sandbox::new();
    link_tree(shimforge_testkit::linux_stack(), &sandbox.path("out"));
    sandbox.write("driver.c", DRIVER);
    let runtime = "out/reference/lib/libamdhip64.so.7";
    let line = [
        "driver.c",
        runtime,
        "-shared",
        "-fPIC",
        "-Wl,-z,now,-z,defs",
        "-o",
        "out/lib/libcuda.so.1",
    ];
    run_in(&sandbox.path(""), &LLVM.clang, &line);
    passes(&sandbox);
}
