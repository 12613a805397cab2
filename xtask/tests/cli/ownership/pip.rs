//! `install` and `uninstall` around pip itself.

use std::fs;

use shimforge_base::files;

use crate::install::{snapshot, write_stack};
use crate::support::fixtures::zip;
use crate::support::{Sandbox, pip, run_in};

#[test]
fn pip_upgrades_reinstalls_and_removes_torch_under_an_installation() {
    let sandbox = Sandbox::new();
    write_stack(&sandbox, &["a.dll", "b.dll", "c.dll", "kernels/gfx1200.hsaco"], "1");
    let wheels = [pip::torch("1", &["a.dll", "b.dll"]), pip::torch("2", &["a.dll", "c.dll"])];
    sandbox.write("torch-1-py3-none-any.whl", zip(&wheels[0]));
    sandbox.write("torch-2-py3-none-any.whl", zip(&wheels[1]));
    let here = sandbox.path("");
    run_in(&here, "python3", &["-m", "venv", "env"]);
    let run_pip = |line: &str| {
        let start = "-m pip --isolated --disable-pip-version-check";
        run_in(
            &here,
            sandbox.path("env/bin/python"),
            &Vec::from_iter(start.split(' ').chain(line.split(' '))),
        );
    };
    let pip_install = |version: u8| {
        run_pip(&format!(
            "install --no-index --no-compile --force-reinstall torch-{version}-py3-none-any.whl"
        ));
    };
    let (version, _) = files::children(&sandbox.path("env/lib")).remove(0);
    let packages = format!("env/lib/{version}/site-packages");
    let without_torch = files::children(&sandbox.path(&packages));
    let torch = |packages: &str| snapshot(&sandbox, &format!("{packages}/torch"));
    let is_whole = |wheel: usize| {
        pip::replace(&sandbox.path("twin"), Some(&wheels[wheel]));
        assert_eq!(torch(&packages), torch("twin"));
        let added = files::children(&sandbox.path(&packages)).len() - without_torch.len();
        assert_eq!(added, 2, "torch and its dist-info");
    };

    pip_install(1);
    // uv and conda link each file to a cache that other environments share.
    let shared = sandbox.path(&packages).join("torch/lib/a.dll");
    fs::hard_link(&shared, sandbox.path("cached.dll")).unwrap();
    let cached = sandbox.read("cached.dll");
    sandbox.run(&["install", "env"]).succeeds();
    assert_eq!(sandbox.read("cached.dll"), cached);
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert!(same_file::is_same_file(&shared, sandbox.path("cached.dll")).unwrap());

    // The imitation that the other tests use must leave what pip leaves.
    sandbox.run(&["install", "env"]).succeeds();
    run_in(&here, "cp", &["-a", &packages, "imitated"]);
    pip::replace(&sandbox.path("imitated"), Some(&wheels[1]));
    pip_install(2);
    assert_eq!(torch(&packages), torch("imitated"));
    sandbox.run(&["uninstall", "env"]).succeeds().never_says("warning");
    is_whole(1);

    sandbox.run(&["install", "env"]).succeeds();
    pip_install(2);
    sandbox.run(&["install", "env"]).succeeds().says("repaired");
    sandbox.run(&["uninstall", "env"]).succeeds();
    is_whole(1);

    sandbox.run(&["install", "env"]).succeeds();
    run_pip("uninstall --yes torch");
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert_eq!(files::children(&sandbox.path(&packages)), without_torch);
}
