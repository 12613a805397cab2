//! Programs that are started as usual after `install`, with no variable set.

use std::sync::LazyLock;

use shimforge_testkit::windows_path;

use super::clients::{LLAMA, NVRTC, cublas, doctor, expect_verdict, problems};
use crate::install::snapshot;
use crate::support::fixtures::write_tree;
use crate::support::stand_ins::{compile, link_tree, with_zluda};
use crate::support::{Outcome, Sandbox, program};

const SOURCE: &str = include_str!("program.c");
pub(super) static HOST: LazyLock<Vec<u8>> = LazyLock::new(|| compile(SOURCE, &[]));
static LINKED: LazyLock<Vec<u8>> = LazyLock::new(|| compile(SOURCE, &["-DLINKED"]));

pub(super) fn start(sandbox: &Sandbox, line: &[&str], env: &[(&str, &str)]) -> Outcome {
    let mut command = program(&sandbox.path(line[0]));
    command.args(&line[1..]).current_dir(sandbox.path("")).env_remove("HIP_PATH");
    Outcome::of(command.envs(env.iter().copied()))
}

#[test]
fn a_program_with_the_runtime_in_it_gets_what_run_gives_wherever_it_is_moved() {
    let sandbox = with_zluda();
    sandbox.write("app/app.exe", &*LINKED);
    sandbox.write("app/nvrtc64_120_0.dll", &*NVRTC);
    let before = snapshot(&sandbox, "app");
    sandbox.write("copied/app.exe", &*LINKED);
    sandbox.write("copied/nvcuda.dll", sandbox.read("out/bin/nvcuda.dll"));
    start(&sandbox, &["copied/app.exe"], &[]).says("driver=[none]");

    let gpus = ("SHIMFORGE_REFERENCE_GFX", "gfx1036,gfx1200");
    sandbox
        .run_with(&[gpus], &["install", "app", "--gpu", "gfx1200"])
        .succeeds()
        .says("loads shimforge-start.dll");
    sandbox.run_with(&[gpus], &["install", "app", "--gpu", "gfx1200", "--check"]).succeeds();
    std::fs::rename(sandbox.path("app"), sandbox.path("mövéd app")).unwrap();
    let (app, sdk) = (["mövéd app/app.exe"], windows_path(&sandbox.path("out/reference")));
    let stale = [gpus, ("ROCBLAS_TENSILE_LIBPATH", "gone"), ("HIP_PATH", &format!("{sdk}\\bin"))];
    for env in [&stale[..1], &stale] {
        let outcome = start(&sandbox, &app, env).says("driver=[found]").says("create=[0]");
        let outcome = outcome.says(&format!("HIP_PATH=[{sdk}]")).says("HIP_VISIBLE_DEVICES=[1]");
        outcome.says("ZLUDA_CC=[8.6]").says("ROCBLAS_TENSILE_LIBPATH=[]");
    }

    // What the user chooses afterwards stands.
    link_tree(&sandbox.path("out/reference"), &sandbox.path("other"));
    let other = windows_path(&sandbox.path("other"));
    let own = [("HIP_PATH", &*other), ("CUDA_VISIBLE_DEVICES", "0"), ("ZLUDA_CC", "7.5")];
    let outcome = start(&sandbox, &app, &own).says(&format!("amdhip64_7=[{other}"));
    outcome.says("HIP_VISIBLE_DEVICES=[]").says("ZLUDA_CC=[7.5]").says("create=[0]");
    sandbox
        .run(&["run", "--", app[0]])
        .succeeds()
        .says("HIP_VISIBLE_DEVICES=[]")
        .says("create=[0]");

    sandbox.run(&["uninstall", "mövéd app"]).succeeds();
    assert!(snapshot(&sandbox, "mövéd app") == before);
}

#[test]
fn a_plug_in_gets_the_driver_through_its_runtime_and_stays_as_it_is() {
    for folder in ["app", "app/lib/cuda_v12"] {
        let sandbox = with_zluda();
        sandbox.write("app/host.exe", &*HOST);
        write_tree(&sandbox, folder, &[LLAMA[1..].to_vec(), cublas(&sandbox)].concat());
        let (before, plug_in) = (snapshot(&sandbox, "app"), format!("{folder}/ggml-cuda.dll"));
        let line = ["app/host.exe", &plug_in, "cudart64_12", "cublas64_12"];
        start(&sandbox, &line, &[]).exits(3);
        expect_verdict(&doctor(&sandbox, &["app/host.exe"]), "cannot-run");

        sandbox.run(&["install", "app/host.exe"]).succeeds().says("nothing known stops it");
        start(&sandbox, &line, &[]).says("driver=[found]").says("create=[0]");
        assert!(sandbox.read(&plug_in) == LLAMA[1].1 && sandbox.read("app/host.exe") == *HOST);
        assert_eq!(problems(&doctor(&sandbox, &["app"])), [""; 0]);
        sandbox.run(&["uninstall", "app"]).succeeds();
        assert!(snapshot(&sandbox, "app") == before);
    }
}

#[test]
fn a_program_that_cannot_be_changed_is_left_alone_and_still_finds_the_sdk() {
    let (sandbox, packed) = (with_zluda(), [&LINKED[..], b"its own archive"].concat());
    sandbox.write("app/app.exe", &packed);
    sandbox.run(&["install", "app"]).succeeds().says("it has data appended").says("shimforge run");
    assert!(sandbox.read("app/app.exe") == packed);
    start(&sandbox, &["app/app.exe"], &[]).says("driver=[none]").says("create=[0]");
    assert_eq!(problems(&doctor(&sandbox, &["app"])), ["only-under-run"]);
}

#[test]
fn an_updated_program_is_changed_again_and_its_new_version_is_what_returns() {
    let sandbox = with_zluda();
    sandbox.write("app/app.exe", &*LINKED);
    sandbox.run(&["install", "app"]).succeeds();
    let newer = [&LINKED[..], &[0; 8]].concat();
    sandbox.write("app/app.exe", &newer);
    assert_eq!(problems(&doctor(&sandbox, &["app"])), ["not-installed"]);
    sandbox.run(&["install", "app"]).succeeds().says("repaired");
    start(&sandbox, &["app/app.exe"], &[]).says("driver=[found]");
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert!(sandbox.read("app/app.exe") == newer);
}
