//! AMD's multi-arch wheels, in which each GPU's kernels come in a device wheel.

use std::path::PathBuf;

use serde_json::{Value, json};
use shimforge_base::files;

use crate::support::fixtures::{self, ROCM_7_2, Tree, sdk_config, tree, under, wheel, write_tree};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox};

const LIBRARIES: &str = "_rocm_sdk_libraries";
const PACKAGES: &str = "env/Lib/site-packages";
const HEADER: &str = "include/hip/hip_version.h";

/// The files of the core wheel and of the libraries wheel, which has no kernels.
fn host_files() -> [(&'static str, Tree); 2] {
    let (mut core, mut libraries) = ROCM_7_2.clone();
    core.retain(|(name, _)| name != HEADER);
    core.extend(tree(&[(HEADER, b"#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 15\n")]));
    libraries.retain(|(name, _)| name.ends_with(".dll"));
    [("_rocm_sdk_core", core), (LIBRARIES, libraries)]
}

fn kernels(gfx: &str) -> Tree {
    // RDNA 3.5's lie in a folder of their own.
    let folder =
        if gfx.starts_with("gfx115") { format!("library/{gfx}") } else { "library".into() };
    let names = [
        format!(".kpack/blas_lib_{gfx}.kpack"),
        format!("bin/rocblas/{folder}/TensileLibrary_lazy_{gfx}.dat"),
        format!("bin/rocblas/{folder}/Kernels.so-000-{gfx}.hsaco"),
    ];
    names.into_iter().map(|name| (name, gfx.into())).collect()
}

fn target(wheel: &str, name: &str) -> String {
    format!("{}{wheel}/{name}", "../".repeat(name.matches('/').count() + 1))
}

fn device_wheel(gfx: &str, lists_links: bool) -> Tree {
    let mut files = kernels(gfx);
    let link =
        |(name, _): &(String, _)| json!({ "relpath": name, "target": target(LIBRARIES, name) });
    let list = json!({ "version": "10.0.0", "links": Vec::from_iter(files.iter().map(link)) });
    files
        .extend(lists_links.then(|| (format!(".devel_links/{gfx}.json"), list.to_string().into())));
    files.push(("__init__.py".into(), Vec::new()));
    under(LIBRARIES, files)
}

fn devel_wheel() -> Tree {
    let links = host_files().into_iter().flat_map(|(wheel, files)| {
        files.into_iter().map(move |it| (format!("_rocm_sdk_devel/{}", it.0), target(wheel, &it.0)))
    });
    let own = tree(&[("_rocm_sdk_devel/lib/hip.lib", b"lib")]);
    tree(&[("rocm_sdk_devel/_devel.tar", &fixtures::tar(&own, &Vec::from_iter(links)))])
}

/// Pins the wheels as the SDK `test`.
pub(crate) fn serve(sandbox: &Sandbox, lists_links: bool) -> Server {
    let server = Server::start();
    let [core, libraries] = host_files().map(|(wheel, files)| under(wheel, files));
    let mut wheels = vec![
        ("core".into(), core),
        ("libraries".into(), libraries),
        ("devel".into(), devel_wheel()),
    ];
    // The tests of `port` compile our kernels for gfx1010 too, which the default list lacks.
    let devices = ["gfx1010", "gfx1031", "gfx1151", "gfx1200", "gfx1250"];
    wheels.extend(devices.map(|gfx| (format!("device_{gfx}"), device_wheel(gfx, lists_links))));
    let serve = |(name, files): &(String, Tree)| {
        let release = format!("rocm_sdk_{name}-10.0.0");
        server.serve(&format!("{release}-py3-none-win_amd64.whl"), &wheel(&release, files.clone()))
    };
    sandbox.write("my.toml", sdk_config("wheels", &Vec::from_iter(wheels.iter().map(serve))));
    server
}

/// Fetches an SDK, and checks that it has the kernels of exactly these targets.
#[track_caller]
fn serves(sandbox: &Sandbox, args: &[&str], targets: &[&str]) -> (Outcome, PathBuf) {
    let outcome = sandbox.run(&[&["fetch", "--zluda", "none", "--json"], args].concat()).succeeds();
    let sdk: Value = outcome.json()["sdk"].take();
    assert_eq!(sdk["rocblas_kernels"]["targets"], json!(targets), "{outcome}");
    let root = PathBuf::from(sdk["root"].as_str().unwrap());
    for (name, bytes) in targets.iter().flat_map(|gfx| kernels(gfx)) {
        assert_eq!(files::read(&root.join(name)).unwrap(), bytes);
    }
    (outcome, root)
}

#[test]
fn only_the_device_wheels_of_the_gfx_list_are_fetched_and_all_their_kernels_are_linked() {
    for lists_links in [true, false] {
        let sandbox = Sandbox::new();
        let server = serve(&sandbox, lists_links);
        let args = ["--config", "my.toml", "--sdk", "test", "--gfx", "1031,1032,1151"];
        let (outcome, root) = serves(&sandbox, &args, &["gfx1031", "gfx1151"]);
        assert_eq!(server.take_requests().len(), 5);
        assert!(root.join("lib/hip.lib").is_file());
        outcome.says("gfx1032: test (HIP 7.15.0) has no rocBLAS").says("device").never_says("6.4");
    }
}

#[test]
fn a_stack_keeps_its_device_wheels_through_clean() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, true);
    let flags = ["--config", "my.toml", "--sdk", "test", "--zluda", "none", "--gfx", "gfx1010"];
    sandbox.run(&[&["build"], &flags[..]].concat()).succeeds().never_says("warning");
    let manifest: Value = serde_json::from_slice(&sandbox.read("out/manifest.json")).unwrap();
    assert_eq!(manifest["inputs"]["sdk"]["pins"].as_array().unwrap().len(), 4);
    sandbox.run(&["clean", "--config", "my.toml"]).succeeds().never_says("Removing");
    server.take_requests();
    sandbox.run(&[&["build", "--offline"], &flags[..]].concat()).succeeds().never_says("Unpacking");
}

#[test]
fn a_python_environment_serves_before_init_and_with_a_device_wheel_added_after_it() {
    let sandbox = Sandbox::new();
    for (wheel, files) in host_files() {
        write_tree(&sandbox, PACKAGES, &under(wheel, files));
    }
    write_tree(&sandbox, PACKAGES, &device_wheel("gfx1031", true));
    let root = |targets: &[&str]| serves(&sandbox, &["--sdk", "env"], targets).1;
    root(&["gfx1031"]);
    write_tree(&sandbox, PACKAGES, &devel_wheel());
    let joined = root(&["gfx1031"]);

    crate::support::stand_ins::link_tree(&joined, &sandbox.path(PACKAGES).join("_rocm_sdk_devel"));
    files::remove(&sandbox.path(PACKAGES).join("rocm_sdk_devel")).unwrap();
    assert!(root(&["gfx1031"]).starts_with(sandbox.path("env")));
    write_tree(&sandbox, PACKAGES, &device_wheel("gfx1200", true));
    let before = files::list(&sandbox.path("env")).unwrap();
    assert!(root(&["gfx1031", "gfx1200"]).join("lib/hip.lib").is_file());
    assert_eq!(files::list(&sandbox.path("env")).unwrap(), before);
}

#[test]
fn a_list_of_links_cannot_reach_outside_the_sdk() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, PACKAGES, &under("_rocm_sdk_core", ROCM_7_2.0.clone()));
    let fetch = |list: &str| {
        sandbox.write(&format!("{PACKAGES}/{LIBRARIES}/.devel_links/gfx1031.json"), list);
        sandbox.run(&["fetch", "--sdk", "env", "--zluda", "none"]).exits(1)
    };
    fetch(r#"{"links": [{"relpath": "x", "target": "../../../../my.toml"}]}"#).says("outside");
    fetch(r#"{"links": [{"relpath": "../../x", "target": "y"}]}"#).says("outside");
    fetch(r#"{"links": [{"#).says("gfx1031.json is damaged").says("device wheel again");
}
