//! Real clang, on stand-ins for Visual Studio's folders.

use shimforge_base::step::Steps;
use shimforge_build::preflight::Msvc;
use shimforge_deploy::hip_project::toolset;

use crate::support::Sandbox;
use crate::support::fixtures::LLVM;

/// The clash that MSVC 14.51 brought: `constexpr` makes a function a device function too.
const CLASHING: &str = "constexpr bool isgreater(double a, double b) { return a > b; }\n\
    __attribute__((device)) bool isgreater(double, double);\n";

fn install(sandbox: &Sandbox, version: &str, cmath: &str) -> Msvc {
    let folder = format!("vs/VC/Tools/MSVC/{version}");
    sandbox.write(&format!("{folder}/include/cmath"), cmath);
    sandbox.write(&format!("{folder}/include/algorithm"), "");
    let include = [format!("{folder}/include"), "Kits/10/Include/10.0.26100.0/um".to_owned()];
    let include = include.map(|folder| sandbox.path(folder).display().to_string()).join(";");
    Msvc::new(&sandbox.path(folder), vec![("INCLUDE".into(), include.into())])
}

#[test]
fn the_newest_toolset_that_compiles_hip_is_chosen_and_remembered() {
    let sandbox = Sandbox::new();
    let newest = install(&sandbox, "14.51.36231", CLASHING);
    let steps = Steps::under(&sandbox.path("cache"));
    let choose = |found: &Msvc| {
        let toolsets = found.choices();
        toolset::working(&toolsets, &LLVM.clang, None, &steps).map(|msvc| msvc.version.clone())
    };
    let error = shimforge_base::error::one_line(&choose(&newest).unwrap_err());
    assert!(error.contains("MSVC 14.51.36231: ") && error.contains("isgreater"), "{error}");

    let oldest = install(&sandbox, "14.9.1", "");
    install(&sandbox, "14.44.35207", "");
    for _ in 0..2 {
        assert_eq!(choose(&newest).unwrap(), "14.44.35207");
    }
    assert_eq!(steps.ran().len(), 1, "the second choice is the recorded one");
    assert_eq!(choose(&oldest).unwrap(), "14.9.1", "a developer prompt's own comes first");

    let toolsets = newest.choices();
    assert_eq!(toolset::named(&toolsets, "14.51").unwrap().version, "14.51.36231");
    assert!(toolset::named(&toolsets, "14.30").is_err());
}

#[test]
fn rc_comes_from_the_windows_sdk_whose_headers_are_used() {
    let sandbox = Sandbox::new();
    let msvc = install(&sandbox, "14.44.35207", "");
    sandbox.write("Kits/10/bin/10.0.22621.0/x64/rc.exe", "");
    assert_eq!(toolset::resource_compiler(&msvc), None);
    let rc = sandbox.write("Kits/10/bin/10.0.26100.0/x64/rc.exe", "");
    assert_eq!(toolset::resource_compiler(&msvc), Some(rc));
}
