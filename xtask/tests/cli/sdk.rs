//! Getting an SDK in each form, and reading what it is from its files.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use shimforge_base::files;
use shimforge_build::abi::Provided;
use shimforge_model::gfx::Gfx;
use shimforge_model::sdk::{KernelFolder, Sdk};

use crate::support::fixtures::{
    self, HIP_6_4, ROCM_7_2, Tree, sdk_config, tree, under, write_tree,
};
use crate::support::server::Server;
use crate::support::{Outcome, Sandbox};

fn fetch(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    sandbox.run(&[&["fetch", "--zluda", "none", "--json"], args].concat())
}

/// Checks that the fetched SDK has these files, and returns what the tool read from them.
#[track_caller]
fn holds(outcome: &Outcome, files: &Tree) -> Value {
    let root = PathBuf::from(outcome.json()["sdk_root"].as_str().unwrap());
    for (name, bytes) in files {
        assert!(files::read(&root.join(name)).unwrap() == *bytes, "{name} differs");
    }
    outcome.json()["sdk"].take()
}

fn rocm_7_2() -> Tree {
    [ROCM_7_2.0.clone(), ROCM_7_2.1.clone()].concat()
}

fn hipblas_abi(root: &Path) -> Option<u32> {
    let provided = Provided::read(&Sdk::inspect(root, "")).unwrap();
    provided.dlls.iter().find_map(|dll| dll.abi).map(u32::from)
}

#[test]
fn three_wheels_become_one_root_with_no_links_left() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let pins: Vec<_> =
        fixtures::wheels().iter().map(|(name, bytes)| server.serve(name, bytes)).collect();
    sandbox.write("my.toml", sdk_config("wheels", &pins));
    let outcome = fetch(&sandbox, &["--config", "my.toml", "--sdk", "test"]).succeeds();
    let sdk = holds(
        &outcome,
        &[rocm_7_2(), tree(&[("lib/cmake/hip/hip-config.cmake", b"# hip\n")])].concat(),
    );
    let root = Path::new(sdk["root"].as_str().unwrap());
    assert!(root.ends_with("_rocm_sdk_devel"));
    assert!(files::list(root).unwrap().iter().all(|(_, path)| !path.is_symlink()));
    assert_eq!(sdk["version"], "7.2.53211");
    assert_eq!(
        [&sdk["runtime"]["name"], &sdk["hipblas"]["name"], &sdk["hipblaslt"]["name"]],
        ["amdhip64_7.dll", "hipblas.dll", "libhipblaslt.dll"]
    );
    assert!(sdk["clang"].is_string() && sdk["bitcode"].is_string());
    assert_eq!(hipblas_abi(root), Some(3));
    outcome
        .says("gfx1030, gfx1031, gfx1032: the runtime")
        .says("--sdk hip-6.4")
        .says("gfx1103: test (HIP 7.2.53211) has no rocBLAS kernels");
}

#[test]
fn a_wheel_left_out_of_the_list_is_an_error_and_leaves_nothing() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let pins: Vec<_> =
        fixtures::wheels()[..2].iter().map(|(name, bytes)| server.serve(name, bytes)).collect();
    sandbox.write("my.toml", sdk_config("wheels", &pins));
    fetch(&sandbox, &["--config", "my.toml", "--sdk", "test"])
        .exits(1)
        .says("_rocm_sdk_libraries_custom")
        .says("missing");
    assert!(files::children(&sandbox.path("cache/unpacked")).is_empty());
}

#[test]
fn a_python_environment_serves_in_each_state_and_is_left_unchanged() {
    let sandbox = Sandbox::new();
    let packages = "env/Lib/site-packages";
    write_tree(&sandbox, packages, &under("_rocm_sdk_core", ROCM_7_2.0.clone()));
    write_tree(&sandbox, packages, &under("_rocm_sdk_libraries_custom", ROCM_7_2.1.clone()));
    let root = |has: &Tree| {
        let before = files::list(&sandbox.path("env")).unwrap();
        let sdk = holds(&fetch(&sandbox, &["--sdk", "env"]).succeeds(), has);
        assert_eq!(files::list(&sandbox.path("env")).unwrap(), before);
        PathBuf::from(sdk["root"].as_str().unwrap())
    };
    assert!(root(&rocm_7_2()).starts_with(sandbox.path("cache")));
    sandbox.write(&format!("{packages}/rocm_sdk_devel/_devel.tar"), fixtures::devel_tar());
    root(&[rocm_7_2(), tree(&[("lib/cmake/hip/hip-config.cmake", b"# hip\n")])].concat());
    // `rocm-sdk init` was stopped, early and then late. It deletes the archive last.
    let whole = [rocm_7_2(), tree(&[("lib/cmake/hip/hip-config.cmake", b"# hip\n")])].concat();
    for done in [&ROCM_7_2.0, &rocm_7_2()] {
        write_tree(&sandbox, packages, &under("_rocm_sdk_devel", done.clone()));
        assert!(root(&whole).starts_with(sandbox.path("cache")));
    }
    write_tree(&sandbox, packages, &under("_rocm_sdk_devel", whole.clone()));
    files::remove(&sandbox.path(packages).join("rocm_sdk_devel/_devel.tar")).unwrap();
    assert!(root(&whole).starts_with(sandbox.path("env")));
}

#[test]
fn an_sdk_from_before_hip_6_is_too_old() {
    let sandbox = Sandbox::new();
    sandbox.copy_stack(shimforge_testkit::windows_stack());
    let dll = |name| fixtures::dll(name, &["hipblasCreate"], &[]);
    let libraries =
        [("bin/amdhip64.dll", dll("amdhip64.dll")), ("bin/hipblas.dll", dll("hipblas.dll"))];
    libraries.iter().for_each(|(name, bytes)| drop(sandbox.write(&format!("5.7/{name}"), bytes)));
    sandbox.write("5.7/bin/.hipVersion", "HIP_VERSION_MAJOR=5\nHIP_VERSION_MINOR=7\n");
    for command in [&["fetch"][..], &["build"], &["env"], &["doctor"], &["run", "cmd"]] {
        let line = [&["--sdk", "5.7", "--zluda", "none"], command].concat();
        sandbox
            .run(&line)
            .exits(1)
            .says("HIP 5.7.0")
            .says("too old")
            .says("hip-6.4")
            .never_says("again");
    }
}

#[test]
fn an_sdk_that_cannot_fit_on_the_disk_is_refused_before_any_download() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let pin = server.serve("core.whl", b"x").replace("size = 1", "size = 900_000_000_000_000");
    sandbox.write("my.toml", sdk_config("wheels", &[pin]));
    for command in ["fetch", "build"] {
        let line = [command, "--config", "my.toml", "--sdk", "test", "--zluda", "none"];
        sandbox
            .run(&line)
            .exits(1)
            .says("not enough disk space")
            .says("2700000.0 GB")
            .says("--cache");
    }
    assert_eq!(server.take_requests(), []);
}

#[test]
fn an_sdk_is_what_its_files_say_whatever_its_folder_is_called() {
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "ROCm/7.2", &HIP_6_4);
    write_tree(&sandbox, "TheRock/build/dist/rocm", &rocm_7_2());
    let outcome = fetch(&sandbox, &["--sdk", "\"ROCm/7.2\\\"", "--gfx", "1030,1151"]).succeeds();
    assert_eq!(holds(&outcome, &HIP_6_4)["version"], "6.4.50101");
    outcome
        .says("gfx1151: HIP 6.4.50101 is reported not to work")
        .says("--sdk rocm-7.2")
        .never_says("gfx1030:");
    assert_eq!(hipblas_abi(&sandbox.path("ROCm/7.2")), Some(2));
    holds(&fetch(&sandbox, &["--sdk", "TheRock"]).succeeds(), &rocm_7_2());
    fetch(&sandbox, &["--sdk", "ROCm"]).exits(2).says("is not a HIP SDK");
}

#[test]
fn auto_follows_one_order_and_says_why() {
    let sandbox = Sandbox::new();
    let installed = |version: &str| sandbox.path(format!("pf/AMD/ROCm/{version}"));
    for (major, minor) in [(5, 7), (6, 4), (7, 2), (7, 14)] {
        let version =
            format!("HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=1\n");
        write_tree(
            &sandbox,
            &format!("pf/AMD/ROCm/{major}.{minor}"),
            &tree(&[("bin/.hipVersion", version.as_bytes()), ("bin/rocblas.dll", b"")]),
        );
    }
    let auto = |variables: &[(&str, PathBuf)]| {
        let mut tool = sandbox.tool(&["fetch", "--sdk", "auto", "--zluda", "none"]);
        tool.env("ProgramFiles", sandbox.path("pf")).env("PATH", "");
        Outcome::of(tool.envs(variables.iter().cloned())).succeeds()
    };
    auto(&[]).says("HIP 7.14.1").says("newest that is installed");
    let named = ("HIP_PATH", PathBuf::from(format!("{}\\", installed("6.4").display())));
    auto(std::slice::from_ref(&named))
        .says("HIP 6.4.1")
        .says("HIP_PATH names it")
        .never_says("PATH leads");
    auto(&[named, ("PATH", installed("5.7").join("bin"))])
        .says("HIP 6.4.1")
        .says("PATH leads to another SDK");
}

#[test]
fn kernel_folders_are_read_in_each_form() {
    let served = |names: &[&str]| {
        let sandbox = Sandbox::new();
        names.iter().for_each(|name| drop(sandbox.write(name, "")));
        json!(
            KernelFolder::read(&sandbox.path(""))
                .targets
                .into_iter()
                .map(Gfx::name)
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        served(&[
            "TensileLibrary_lazy_gfx1100.dat.zlib",
            "TensileLibrary_Type_SS_gfx1100.co",
            "TensileLibrary_gfx906.dat",
            "Kernels.so-000-gfx906-xnack-.hsaco",
        ]),
        json!(["gfx906", "gfx1100"])
    );
    let copied = ["TensileLibrary_lazy_gfx1102.dat", "TensileLibrary_lazy_gfx1103.dat"];
    assert_eq!(served(&[copied[0], copied[1], "Kernels.so-000-gfx1102.hsaco"]), json!(["gfx1102"]));
    for unread in ["TensileLibrary_lazy_gfx1030.yaml", "TensileLibrary_lazy_gfx1030-xnack-.dat"] {
        assert_eq!(served(&[unread, "Kernels.so-000-gfx1030.hsaco"]), json!([]), "{unread}");
    }
    assert_eq!(
        served(&[
            "TensileLibrary_Type_SS_fallback.dat",
            "TensileLibrary_Type_SS_gfx1031.dat",
            "Kernels.so-000-gfx1031.hsaco"
        ]),
        json!([])
    );
    assert_eq!(served(&["TensileLibrary.dat", "Kernels.so-000-gfx1031.hsaco"]), json!(["gfx1031"]));
    assert_eq!(
        served(&[
            "gfx1200/TensileLibrary_lazy_gfx1200.dat",
            "gfx1200/Kernels.so-000-gfx1200.hsaco",
            "TensileLibrary_lazy_gfx1201.dat",
            "Kernels.so-000-gfx1201.hsaco",
            "gfx1201/other"
        ]),
        json!(["gfx1200"])
    );
}

#[test]
fn a_kernel_path_past_the_limit_says_how_much_to_lose() {
    let sandbox = Sandbox::new();
    let kernel = format!("bin/rocblas/library/{}.co", "k".repeat(111));
    let room = 259 - sandbox.path(&kernel).to_string_lossy().len() - 1;
    for (length, too_long) in [(room, false), (room + 7, true)] {
        let folder = "d".repeat(length);
        write_tree(&sandbox, &folder, &tree(&[(&kernel, b""), ("bin/rocblas.dll", b"")]));
        let outcome = fetch(&sandbox, &["--sdk", &folder]).succeeds();
        assert_eq!(outcome.stderr.contains("shorter"), too_long);
        assert_eq!(outcome.stderr.contains(" 7 characters shorter"), too_long);
    }
}
