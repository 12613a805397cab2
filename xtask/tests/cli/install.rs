//! `install` and `uninstall`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;
use shimforge_base::digest::Sha256;
use shimforge_model::manifest::Manifest;
use shimforge_testkit::{full, windows_stack};

use crate::support::stand_ins::{LIBRARY, PROGRAM, as_nvidias, entry, hold, with_zluda};
use crate::support::{Sandbox, pip, tool_is_for_windows};

const JOURNAL: &str = "app/.shimforge-install/journal.json";

/// Every file and folder, with the files' contents.
pub(crate) fn snapshot(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Option<Vec<u8>>> {
    let root = sandbox.path(folder);
    let entries = walkdir::WalkDir::new(&root).min_depth(1).into_iter().map(Result::unwrap);
    let name =
        |path: &std::path::Path| shimforge_base::paths::portable(path.strip_prefix(&root).unwrap());
    entries.map(|entry| (name(entry.path()), fs::read(entry.path()).ok())).collect()
}

/// Makes `out` a stack of small files, each holding its name and `version`.
pub(crate) fn write_stack(sandbox: &Sandbox, names: &[impl AsRef<str>], version: &str) {
    let mut manifest = Manifest::read(&windows_stack().join("manifest.json")).unwrap();
    manifest.files.clear();
    for name in names.iter().map(AsRef::as_ref) {
        let bytes = format!("{name} {version}");
        sandbox.write(&format!("out/bin/{name}"), &bytes);
        manifest.files.push(entry(name, bytes.as_bytes()));
    }
    sandbox.write("out/manifest.json", manifest.render().unwrap().0);
}

fn small() -> Sandbox {
    let sandbox = Sandbox::new();
    write_stack(&sandbox, &["a.dll", "b.dll", "kernels/gfx1200.hsaco"], "1");
    sandbox.write("app/A.DLL", "theirs");
    sandbox.write("app/notes.txt", "mine");
    sandbox
}

#[test]
fn a_torch_update_is_identified_and_repaired() {
    let sandbox = with_zluda();
    let (lib, ours) =
        ("my env/Lib/site-packages/torch/lib", sandbox.read("out/bin/cublas64_12.dll"));
    let (cublas, first) = (format!("{lib}/cublas64_12.dll"), as_nvidias(ours.clone()));
    sandbox.write(&cublas, &first);
    sandbox.run(&["install", "my env"]).succeeds().says("NVIDIA's library");
    assert!(sandbox.read(&cublas) == ours);
    let installed = snapshot(&sandbox, lib);
    assert!(
        installed.contains_key("kernels/gfx1200.hsaco") && installed.contains_key("nvcuda.dll")
    );
    assert!(!installed.keys().any(|name| name.ends_with(".exe")));
    sandbox.run(&["install", "my env"]).succeeds().says("up to date");
    assert!(snapshot(&sandbox, lib) == installed);

    let second = [&first[..], b"newer"].concat();
    sandbox.write(&cublas, &second);
    sandbox.run(&["doctor", "my env"]).exits(1).says("only some of cuBLAS's DLLs are shimforge's");
    sandbox.run(&["install", "--check", "my env"]).exits(1).says("to NVIDIA's library");
    assert!(sandbox.read(&cublas) == second);
    sandbox.run(&["install", "my env"]).succeeds().says("repaired");
    sandbox.run(&["doctor", "my env"]).succeeds();

    sandbox.run(&["uninstall", "my env"]).succeeds().says("from before an update");
    let files = |folder| Vec::from_iter(snapshot(&sandbox, folder).into_values().flatten());
    assert!(sandbox.read(&cublas) == second && files(lib) == [&second[..]]);
    assert!(files("my env") == [first, second]);
}

#[test]
fn after_pip_the_package_is_left_as_pip_made_it() {
    let (old, names) = (pip::torch("1", &["a.dll", "b.dll"]), ["a.dll", "b.dll", "c.dll", "k/x"]);
    // It changes one DLL, drops one, and adds one that we had added.
    let new = pip::torch("2", &["a.dll", "c.dll"]);
    for (next, again) in
        [(Some(&new), false), (Some(&new), true), (Some(&old), false), (None, false)]
    {
        let sandbox = Sandbox::new();
        write_stack(&sandbox, &names, "1");
        for env in ["env", "twin"] {
            let packages = sandbox.path(env).join("Lib/site-packages");
            pip::replace(&packages, Some(&old));
            if env == "env" {
                sandbox.run(&["install", env]).succeeds();
            }
            pip::replace(&packages, next);
        }
        if next.is_none() {
            sandbox.run(&["install", "env"]).exits(2).says("uses CUDA");
        } else if again {
            sandbox.run(&["install", "env"]).succeeds();
        }
        for _ in 0..2 {
            sandbox.run(&["uninstall", "env"]).succeeds().never_says("warning");
            assert_eq!(snapshot(&sandbox, "env"), snapshot(&sandbox, "twin"));
        }
    }
}

#[test]
fn an_original_returns_only_to_the_version_that_it_came_from() {
    for is_updated in [false, true] {
        let sandbox = small();
        sandbox.write("app/app.exe", "1");
        sandbox.run(&["install", "app"]).succeeds();
        fs::remove_file(sandbox.path("app/A.DLL")).unwrap();
        if is_updated {
            sandbox.write("app/app.exe", "version 2");
        }
        let backup =
            format!("app/.shimforge-install/backups/{}/A.DLL", Sha256::of("theirs").short());
        sandbox.run(&["uninstall", "app"]).succeeds();
        assert_eq!(sandbox.path("app/A.DLL").exists(), !is_updated);
        assert_eq!(sandbox.read(if is_updated { &backup } else { "app/A.DLL" }), b"theirs");
    }
}

#[test]
fn a_journal_of_version_1_is_undone_and_its_backups_stay_out_of_a_newer_torch() {
    for upgrades in [false, true] {
        let sandbox = Sandbox::new();
        let (old, new) = (pip::torch("1", &["a.dll", "b.dll"]), pip::torch("2", &["a.dll"]));
        let [packages, twin] = ["env", "twin"].map(|env| format!("{env}/Lib/site-packages"));
        pip::replace(&sandbox.path(&packages), Some(&old));
        let mut entries = serde_json::Map::new();
        for name in ["a.dll", "b.dll"] {
            let (lib, ours) = (format!("{packages}/torch/lib"), format!("our {name}"));
            let theirs = sandbox.read(&format!("{lib}/{name}"));
            let original = Sha256::of(&theirs);
            sandbox.write(
                &format!("{lib}/.shimforge-install/backups/{}/{name}", original.short()),
                theirs,
            );
            sandbox.write(&format!("{lib}/{name}"), &ours);
            entries
                .insert(name.into(), json!({ "original": original, "ours": [Sha256::of(ours)] }));
        }
        let journal =
            json!({ "schema_version": 1, "settled": true, "files": entries, "folders": [] });
        sandbox.write(
            &format!("{packages}/torch/lib/.shimforge-install/journal.json"),
            journal.to_string(),
        );
        if upgrades {
            pip::replace(&sandbox.path(&packages), Some(&new));
        } else {
            let edited = format!("{packages}/torch/lib/a.dll");
            sandbox.write(&edited, "edited");
            sandbox.run(&["uninstall", "env"]).exits(1).says("changed since it was installed");
            fs::remove_file(sandbox.path(&edited)).unwrap();
        }
        sandbox.run(&["uninstall", "env"]).succeeds();
        pip::replace(&sandbox.path(&twin), Some(if upgrades { &new } else { &old }));
        assert_eq!(
            snapshot(&sandbox, &format!("{packages}/torch")),
            snapshot(&sandbox, &format!("{twin}/torch"))
        );
    }
}

#[test]
fn torch_gets_no_dll_that_would_stop_its_import() {
    let sandbox = Sandbox::new();
    let names = ["cublas64_12.dll", "libhipblas.dll", "rocblas.dll", "zluda_redirect.dll"];
    write_stack(&sandbox, &names, "1");
    sandbox.write("torch/lib/c10.dll", "");
    sandbox.write("app/app.exe", "");
    for (given, folder, count) in [("torch", "torch/lib", 1), ("app/app.exe", "app", 3)] {
        sandbox.run(&["install", given]).succeeds();
        let there = |name: &&str| sandbox.path(folder).join(name).exists();
        assert_eq!(Vec::from_iter(names.into_iter().filter(there)), names[..count]);
    }
}

#[test]
fn uninstall_restores_everything_across_updates() {
    let sandbox = small();
    sandbox.write("app/b.dll", "b.dll 1");
    let modified = || sandbox.path("app/A.DLL").metadata().unwrap().modified().unwrap();
    let (before, time) = (snapshot(&sandbox, "app"), modified());
    sandbox.run(&["install", "app"]).succeeds();
    assert_eq!(sandbox.read("app/A.DLL"), b"a.dll 1");
    write_stack(&sandbox, &["a.dll", "b.dll", "kernels/gfx1100.hsaco"], "2");
    sandbox.run(&["install", "app"]).succeeds().says("updated");
    assert_eq!(sandbox.read("app/b.dll"), b"b.dll 2");
    assert!(!sandbox.path("app/kernels/gfx1200.hsaco").exists());

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!((snapshot(&sandbox, "app"), modified()), (before, time));
    sandbox.run(&["uninstall", "app"]).succeeds().says("nothing is installed");
}

#[test]
fn uninstall_never_overwrites_a_changed_file() {
    let sandbox = small();
    sandbox.run(&["install", "app"]).succeeds();
    sandbox.write("app/A.DLL", "edited");
    sandbox.write("app/b.dll", "edited too");
    sandbox.write("app/kernels/mine.hsaco", "mine");
    sandbox.run(&["uninstall", "app"]).exits(1).says("changed since it was installed");
    assert_eq!(
        [sandbox.read("app/A.DLL"), sandbox.read("app/b.dll")],
        [&b"edited"[..], b"edited too"]
    );
    assert_eq!(Vec::from_iter(snapshot(&sandbox, "app/kernels").into_keys()), ["mine.hsaco"]);

    fs::remove_file(sandbox.path("app/A.DLL")).unwrap();
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!(sandbox.read("app/A.DLL"), b"theirs");
}

#[test]
fn the_original_returns_once_an_edited_file_is_renamed_or_quarantined() {
    for (given, folder) in [("app", "app"), ("env", "env/Lib/site-packages/torch/lib")] {
        let sandbox = small();
        // The second is a torch with no RECORD.
        let file = |name: &str| format!("{folder}/{name}");
        sandbox.write(&file("A.DLL"), "theirs");
        sandbox.write(&file("c10.dll"), "stays");
        for renamed in ["A.DLL.bak", "a-mine.dll"] {
            sandbox.run(&["install", given]).succeeds();
            sandbox.write(&file("A.DLL"), "edited");
            sandbox.run(&["uninstall", given]).exits(1).says("move each away");
            fs::rename(sandbox.path(file("A.DLL")), sandbox.path(file(renamed))).unwrap();
            sandbox.run(&["uninstall", given]).succeeds();
            assert_eq!(sandbox.read(&file("A.DLL")), b"theirs", "{given} {renamed}");
        }
        sandbox.run(&["install", given]).succeeds();
        fs::remove_file(sandbox.path(file("A.DLL"))).unwrap();
        sandbox.run(&["install", given]).succeeds();
        sandbox.run(&["uninstall", given]).succeeds();
        assert_eq!(sandbox.read(&file("A.DLL")), b"theirs", "{given}");
    }
}

#[test]
fn our_file_copied_in_by_hand_does_not_become_torchs_own() {
    let (sandbox, packages) = (Sandbox::new(), "env/Lib/site-packages");
    pip::replace(&sandbox.path(packages), Some(&pip::torch("1", &["a.dll"])));
    let before = snapshot(&sandbox, "env");
    write_stack(&sandbox, &["a.dll"], "1");
    sandbox.run(&["install", "env"]).succeeds();
    write_stack(&sandbox, &["a.dll"], "2");
    sandbox.write(&format!("{packages}/torch/lib/a.dll"), sandbox.read("out/bin/a.dll"));
    sandbox.run(&["install", "env"]).succeeds();
    sandbox.run(&["uninstall", "env"]).succeeds();
    assert_eq!(snapshot(&sandbox, "env"), before);
}

#[test]
fn a_damaged_backup_or_journal_changes_nothing() {
    let sandbox = small();
    sandbox.run(&["install", "app"]).succeeds();
    let journal = String::from_utf8(sandbox.read(JOURNAL)).unwrap();
    for (text, cause) in [
        (journal[..40].to_owned(), "is damaged"),
        (journal.replace("\"schema_version\": 2", "\"schema_version\": 3"), "format version 3"),
        (journal.replace("b.dll", "../out/bin/b.dll"), "outside its folder"),
    ] {
        sandbox.write(JOURNAL, text);
        let before = snapshot(&sandbox, "");
        sandbox.run(&["uninstall", "app"]).exits(1).says(cause).says("backups");
        assert_eq!(snapshot(&sandbox, ""), before);
    }
    sandbox.write(JOURNAL, journal);
    sandbox.write(
        &format!("app/.shimforge-install/backups/{}/A.DLL", Sha256::of("theirs").short()),
        "cut",
    );
    sandbox.run(&["uninstall", "app"]).exits(1).says("missing or damaged");
    assert_eq!(sandbox.read("app/A.DLL"), b"a.dll 1");
}

#[test]
fn a_bad_place_or_stack_is_refused_before_any_change() {
    let sandbox = small();
    sandbox.write("venv/Lib/site-packages/six.py", "");
    sandbox.write("app/kernels", "a file");
    let before = snapshot(&sandbox, "");
    sandbox.run(&["install", "nowhere"]).exits(2).says("does not exist");
    sandbox.run(&["install", "venv"]).exits(2).says("uses CUDA");
    sandbox.run(&["install", "out/bin"]).exits(2).says("part of the stack");
    sandbox.run(&["install", "app"]).exits(1).says("where the stack needs a folder");
    assert_eq!(snapshot(&sandbox, ""), before);
    sandbox.write("out/bin/b.dll", "tampered");
    sandbox.run(&["install", "app"]).exits(1).says("bin/b.dll has changed");
}

#[test]
fn a_loaded_dll_is_not_pulled_from_under_its_program() {
    let sandbox = small();
    let (app, held) =
        (sandbox.write("app/app.exe", &*PROGRAM), sandbox.write("app/b.dll", &*LIBRARY));
    let before = snapshot(&sandbox, "app");
    let mut holder = hold(&app, &held);
    // Elsewhere nothing is locked, and the program keeps the file that it has mapped.
    if tool_is_for_windows() {
        sandbox
            .run(&["install", "app"])
            .exits(1)
            .says("b.dll is in use")
            .says("close that program");
        assert!(snapshot(&sandbox, "app") == before);
    } else {
        sandbox.run(&["install", "app"]).succeeds();
    }
    assert!(holder.wait().unwrap().success());
    sandbox.run(&["install", "app"]).succeeds();
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert!(snapshot(&sandbox, "app") == before);
}

/// The run under Wine leaves this out by its name, since Wine's own files would not fit either.
#[cfg(unix)]
#[test]
fn a_full_disk_stops_the_native_tool_before_the_first_change() {
    let sandbox = small();
    let names = ["a.dll", "b.dll", "kernels/gfx1200.hsaco"];
    let under = |blocks, command| {
        crate::support::with_limit("-f", blocks, &sandbox.tool(&[command, "app"]))
    };
    let original = snapshot(&sandbox, "app");
    // First only the journal is too large, and then the files, for an installation and an update.
    for (version, blocks) in [("1".to_owned(), 1), ("2".repeat(9000), 8), ("3".to_owned(), 1)] {
        write_stack(&sandbox, &names, &version);
        let before = snapshot(&sandbox, "app");
        under(blocks, "install").exits(1).says("the disk is full");
        assert_eq!(snapshot(&sandbox, "app"), before);
        sandbox.run(&["install", "app"]).succeeds();
    }
    under(0, "uninstall").exits(1).says("the disk is full");
    sandbox.run(&["uninstall", "app"]).succeeds();
    assert_eq!(snapshot(&sandbox, "app"), original);
}

#[test]
fn killed_at_any_moment_it_loses_nothing() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..40).map(|n| format!("{}{n}.dll", ["", "kernels/"][n % 2])).collect();
    write_stack(&sandbox, &names, "1");
    let theirs: Vec<_> =
        names.iter().step_by(4).map(|name| (name, format!("their {name}"))).collect();
    theirs.iter().for_each(|(name, text)| drop(sandbox.write(&format!("app/{name}"), text)));
    let original = snapshot(&sandbox, "app");
    let started = Instant::now();
    sandbox.run(&["install", "app"]).succeeds();
    let (whole_run, installed) = (started.elapsed(), snapshot(&sandbox, "app"));
    let (mut is_installed, mut midway) = (true, 0);

    for moment in 0..if full() { 200 } else { 12 } {
        let random = Sha256::of(format!("kill {moment}")).0;
        let mut child = sandbox.tool(&[if is_installed { "uninstall" } else { "install" }, "app"]);
        let mut child = child.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // The renames take a sliver of the run, so most kills wait for the journal to announce them.
        let aimed = !random[0].is_multiple_of(3);
        let unsettled = || {
            fs::read_to_string(sandbox.path(JOURNAL))
                .is_ok_and(|text| text.contains("\"settled\": false"))
        };
        while aimed && !unsettled() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
        let span = if aimed { whole_run / 40 } else { whole_run };
        std::thread::sleep(span * random[1].into() / 255);
        child.kill().unwrap();
        child.wait().unwrap();
        midway += u32::from(unsettled());

        let contents: Vec<_> = snapshot(&sandbox, "app").into_values().flatten().collect();
        for (name, text) in &theirs {
            assert!(contents.contains(&text.clone().into_bytes()), "moment {moment} lost {name}");
        }
        is_installed = random[2].is_multiple_of(2);
        sandbox.run(&[if is_installed { "install" } else { "uninstall" }, "app"]).succeeds();
        assert_eq!(
            &snapshot(&sandbox, "app"),
            if is_installed { &installed } else { &original },
            "moment {moment}"
        );
    }
    println!("{midway} kills fell among the renames");
}

#[test]
fn zludas_32_bit_files_stay_in_the_stack() {
    let sandbox = with_zluda();
    sandbox.run(&["install", "my app"]).succeeds();
    assert!(sandbox.path("my app/nvapi64.dll").exists() && !sandbox.path("my app/32").exists());

    sandbox.write(
        "game/game.dll",
        crate::support::fixtures::dll("game.dll", &["f"], &[("nvapi64.dll", "cuInit")]),
    );
    sandbox.run(&["doctor", "game/game.dll", "--out", "absent"]).says("build a stack with ZLUDA");
}
