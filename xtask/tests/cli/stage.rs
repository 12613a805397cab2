//! Staging is all or nothing.

use shimforge_base::step::Artifact;
use shimforge_build::stage::{Item, Stage};
use shimforge_model::layout::{Platform, Stack};
use shimforge_model::manifest::{Manifest, Origin};

use crate::support::{Sandbox, snapshot};

struct Scene {
    sandbox: Sandbox,
    stack: Stack,
    manifest: Manifest,
}

impl Scene {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let stack = Stack { root: sandbox.path("out"), target: Platform::Windows };
        Self {
            sandbox,
            stack,
            manifest: Manifest::read(&shimforge_testkit::windows_stack().join("manifest.json"))
                .unwrap(),
        }
    }

    fn items(&self, names: &[&str], text: &str) -> Vec<Item> {
        let item = |name: &&str| {
            let file =
                Artifact::of_file(*name, &self.sandbox.write(&format!("{text}/{name}"), text))
                    .unwrap();
            Item::shipped("bin", file, Origin::built("test"))
        };
        names.iter().map(item).collect()
    }

    fn replace(&mut self, names: &[&str], text: &str) -> anyhow::Result<usize> {
        let items = self.items(names, text);
        Stage::open(&self.stack)?.replace(&mut self.manifest, &items, None)
    }
}

#[test]
fn a_file_that_cannot_be_replaced_undoes_the_others() {
    let mut scene = Scene::new();
    scene.replace(&["a.dll", "old.dll", "z.dll"], "one").unwrap();
    // On Windows, a program holds the last DLL open. Elsewhere, a file is where a folder must go.
    #[cfg(windows)]
    let _held =
        std::os::windows::fs::OpenOptionsExt::share_mode(std::fs::File::options().read(true), 1)
            .open(scene.sandbox.path("out/bin/z.dll"))
            .unwrap();
    #[cfg(not(windows))]
    scene.sandbox.write("out/bin/zz", "mine");
    let before = snapshot(&scene.stack.root);
    let error = scene.replace(&["a.dll", "z.dll", "zz/new.dll"], "two").unwrap_err();
    let advice = if cfg!(windows) { "close that program" } else { "close it" };
    assert!(format!("{error:#}").contains(advice), "{error:#}");
    assert_eq!(snapshot(&scene.stack.root), before);
}

#[test]
fn what_a_command_added_outlives_rebuilds_until_it_is_undone() {
    let mut scene = Scene::new();
    scene.replace(&["a.dll"], "one").unwrap();
    let bridge = scene.items(&["bridge.dll"], "added");
    Stage::open(&scene.stack).unwrap().amend("abi", &bridge).unwrap();
    scene.replace(&["a.dll"], "two").unwrap();
    assert_eq!(scene.manifest.file("bin/bridge.dll").unwrap().added_by.as_deref(), Some("abi"));
    assert!(scene.manifest.check(&scene.stack.root).unwrap().is_empty());

    Stage::open(&scene.stack).unwrap().amend("abi", &[]).unwrap();
    let manifest = Manifest::read(&scene.stack.manifest()).unwrap();
    assert!(manifest.files.len() == 1 && manifest.check(&scene.stack.root).unwrap().is_empty());
}

#[test]
fn a_source_that_changed_since_it_was_hashed_is_refused() {
    let mut scene = Scene::new();
    let items = scene.items(&["a.dll"], "one");
    scene.sandbox.write("one/a.dll", "swapped");
    assert!(Stage::open(&scene.stack).unwrap().replace(&mut scene.manifest, &items, None).is_err());
    assert_eq!(snapshot(&scene.stack.root), []);
}

#[test]
fn two_files_for_one_path_are_refused_whatever_their_case() {
    let mut scene = Scene::new();
    scene.replace(&["a.dll"], "old").unwrap();
    let before = snapshot(&scene.stack.root);
    for twin in ["b.dll", "B.DLL"] {
        let mut items =
            [scene.items(&["a.dll", "b.dll"], "ours"), scene.items(&[twin], "theirs")].concat();
        items[2].origin = Some(Origin::built("zluda"));
        let refused = Stage::open(&scene.stack).unwrap().replace(&mut scene.manifest, &items, None);
        assert_eq!(
            shimforge_base::error::one_line(&refused.unwrap_err()),
            format!(
                "two files claim bin/{twin}: one built by the step `test`, and one built by the step `zluda`"
            )
        );
        assert_eq!(snapshot(&scene.stack.root), before);
    }
}
