//! `install`, `uninstall` and `doctor` with a shim that wraps the application's own library.

use std::fs;

use shimforge_base::files;
use shimforge_model::catalogue::original_of;

use crate::install::{snapshot, write_stack};
use crate::support::fixtures::dll;
use crate::support::stand_ins::with_stack;
use crate::support::{Sandbox, pip};

pub(crate) const COPY: &str = "original-w.dll.wrapped";
const WHEEL: &str = "env/Lib/site-packages/nvidia/cu13/bin/x86_64";

pub(crate) fn small_stack() -> Sandbox {
    let sandbox = Sandbox::new();
    write_stack(&sandbox, &["a.dll", "wrappers/w.dll", "wrappers/unused.dll"], "1");
    sandbox
}

/// The names in a folder, and the contents of those that are files.
fn listing(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let line = |(name, path)| format!("{name}: {}", fs::read_to_string(path).unwrap_or_default());
    files::children(&sandbox.path(folder)).into_iter().map(line).collect()
}

#[test]
fn a_wrapper_goes_only_over_the_applications_library_and_keeps_it() {
    let sandbox = small_stack();
    sandbox.write("app/W.DLL", "theirs");
    let before = snapshot(&sandbox, "app");
    sandbox.run(&["install", "--check", "app"]).exits(1).says("by a wrapper that calls it");
    assert_eq!(snapshot(&sandbox, "app"), before);
    for version in ["1", "2"] {
        write_stack(&sandbox, &["wrappers/w.dll", "wrappers/unused.dll"], version);
        sandbox.run(&["install", "app"]).succeeds();
        let wrapper = format!("W.DLL: wrappers/w.dll {version}");
        let want = [".shimforge-install: ", &wrapper, "original-W.DLL.wrapped: theirs"];
        assert_eq!(listing(&sandbox, "app"), want);
        sandbox.run(&["install", "app"]).succeeds().says("up to date");
    }
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!(snapshot(&sandbox, "app"), before);
}

#[test]
fn after_pip_the_new_library_is_wrapped_or_the_wrapper_is_gone() {
    let old = pip::torch("1", &["w.dll"]);
    let (new, without) = (pip::torch("2", &["w.dll"]), pip::torch("3", &[]));
    for (next, again) in [(&new, true), (&new, false), (&without, true), (&without, false)] {
        let (sandbox, lib) = (small_stack(), "env/Lib/site-packages/torch/lib");
        let packages = |env: &str| sandbox.path(env).join("Lib/site-packages");
        pip::replace(&packages("env"), Some(&old));
        sandbox.run(&["install", "env"]).succeeds();
        ["env", "twin"].iter().for_each(|env| pip::replace(&packages(env), Some(next)));
        if again {
            sandbox.run(&["install", "env"]).succeeds();
            let read = |name| fs::read_to_string(sandbox.path(lib).join(name)).ok();
            let want = ["wrappers/w.dll 1", "# lib/w.dll of torch 2"];
            assert_eq!(["w.dll", COPY].map(read), want.map(|it| (next == &new).then(|| it.into())));
        }
        sandbox.run(&["uninstall", "env"]).succeeds().never_says("warning");
        assert_eq!(snapshot(&sandbox, "env"), snapshot(&sandbox, "twin"));
    }
}

#[test]
fn nvidias_wheels_beside_torch_get_only_wrappers_unless_they_were_named() {
    let sandbox = small_stack();
    pip::replace(&sandbox.path("env/Lib/site-packages"), Some(&pip::torch("1", &[])));
    sandbox.write(&format!("{WHEEL}/w.dll"), "theirs");
    sandbox.write("env/Lib/site-packages/nvidia/__init__.py", "");
    let before = snapshot(&sandbox, "env");
    let shown = "site-packages/nvidia/cu13/bin/x86_64/w.dll";
    sandbox.run(&["install", "--check", "env"]).exits(1).says(shown);
    sandbox.run(&["install", "env"]).succeeds().says(shown);
    let copy = format!("{COPY}: theirs");
    assert_eq!(
        listing(&sandbox, WHEEL),
        [".shimforge-install: ", &copy, "w.dll: wrappers/w.dll 1"]
    );
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert_eq!(snapshot(&sandbox, "env"), before);

    sandbox.run(&["install", WHEEL]).succeeds();
    let named = snapshot(&sandbox, WHEEL);
    assert!(named.contains_key("a.dll") && named.contains_key(COPY));
    for command in ["install", "uninstall"] {
        sandbox.run(&[command, "env"]).succeeds();
        assert_eq!(snapshot(&sandbox, WHEEL), named);
    }
}

#[test]
fn either_copy_of_the_original_replaces_the_other() {
    let [copy, backups] = [COPY, ".shimforge-install/backups"].map(|it| format!("app/{it}"));
    for (lost, again) in [(&copy, true), (&copy, false), (&backups, true), (&backups, false)] {
        let sandbox = small_stack();
        sandbox.write("app/w.dll", "theirs");
        sandbox.run(&["install", "app"]).succeeds();
        let installed = snapshot(&sandbox, "app");
        files::remove(&sandbox.path(lost)).unwrap();
        if again {
            sandbox.run(&["install", "app"]).succeeds();
            assert_eq!(snapshot(&sandbox, "app"), installed);
        }
        sandbox.run(&["uninstall", "app"]).succeeds();
        assert_eq!(listing(&sandbox, "app"), ["w.dll: theirs"]);
    }
    let sandbox = small_stack();
    sandbox.write("app/w.dll", "theirs");
    sandbox.run(&["install", "app"]).succeeds();
    [copy, backups].iter().for_each(|lost| files::remove(&sandbox.path(lost)).unwrap());
    sandbox.run(&["install", "app"]).exits(1).says("is missing or damaged").says("reinstall");
}

#[test]
fn uninstall_removes_the_copy_only_when_nothing_needs_it() {
    let installed = || {
        let sandbox = small_stack();
        sandbox.write("app/w.dll", "theirs");
        sandbox.run(&["install", "app"]).succeeds();
        files::remove(&sandbox.path("app/w.dll")).unwrap();
        sandbox
    };
    let sandbox = installed();
    files::remove(&sandbox.path("app/.shimforge-install/backups")).unwrap();
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!(listing(&sandbox, "app"), ["w.dll: theirs"]);

    let sandbox = installed();
    sandbox.write("app/w.dll", "another build's wrapper");
    sandbox.run(&["uninstall", "app"]).exits(1).says("a kept file may load it");
    assert_eq!(sandbox.read(&format!("app/{COPY}")), b"theirs");
}

#[test]
fn doctor_tells_unwrapped_from_wrapped_and_a_stray_wrapper_is_never_wrapped() {
    let (sandbox, name) = (with_stack(), "nvrtc64_120_0.dll");
    assert!(!sandbox.path("out/bin").join(name).exists());
    let library = format!("app/{name}");
    sandbox.write(&library, dll(name, &["nvrtcVersion", "nvrtcOfTheFuture"], &[]));
    sandbox.write("app/plugin.dll", dll("plugin.dll", &["f"], &[(name, "nvrtcVersion")]));
    let kinds = |code| {
        let report = sandbox.run(&["doctor", "--json", "app/plugin.dll"]).exits(code).json();
        let kinds = report["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str());
        Vec::from_iter(kinds.flatten().filter(|kind| *kind != "unsigned").map(str::to_owned))
    };
    assert_eq!(kinds(0), ["unwrapped-nvrtc"]);
    sandbox.run(&["install", "app"]).succeeds().says("lacks nvrtcOfTheFuture;");
    assert_eq!(kinds(0), [""; 0]);
    assert!(
        !sandbox.path("app/nvrtc64_130_0.dll").exists() && !sandbox.path("app/wrappers").exists()
    );

    files::remove(&sandbox.path("app/.shimforge-install")).unwrap();
    let stray = snapshot(&sandbox, "app");
    sandbox.run(&["install", "app"]).exits(1).says("is a wrapper that `install` did not put there");
    assert!(snapshot(&sandbox, "app") == stray);
    files::remove(&sandbox.path("app").join(original_of(name))).unwrap();
    assert_eq!(kinds(1), ["wrapper-without-original"]);
}
