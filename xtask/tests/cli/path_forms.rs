//! Paths as people give them, in each place that takes one.

use crate::support::fixtures::{self, HIP_6_4, sdk_config, write_tree};
use crate::support::stand_ins::link_tree;
use crate::support::{Sandbox, printed_path, snapshot};

/// Spaces, other scripts, and what a shell would interpret.
const HOME: &str = "my földer 二 & $x;'%y%";

/// Plain; with the quotes that `set` leaves; with a trailing backslash; and as `"…\"` arrives.
const FORMS: [(&str, &str); 4] = [("", ""), ("\"", "\""), ("", "\\"), ("", "\"")];

#[test]
fn every_flag_and_variable_takes_every_form() {
    for (before, after) in FORMS {
        let sandbox = Sandbox::new();
        let inside = |name: &str| format!("{HOME}/{name}");
        let given = |name: &str| format!("{before}{}{after}", inside(name));
        let exists = |name: &str| sandbox.path(inside(name)).exists();
        let (name, wheel) = &fixtures::wheels()[0];
        let pin = fixtures::pin(&format!("https://example.invalid/{name}"), wheel);
        sandbox.write(&inside("my.toml"), sdk_config("wheels", &[pin]));
        sandbox.write(&inside(&format!("mirror/{name}")), wheel);
        write_tree(&sandbox, &inside("sdk"), &HIP_6_4);
        link_tree(shimforge_testkit::windows_stack(), &sandbox.path(inside("stack")));
        sandbox.write(&inside("app/cublas64_12.dll"), "theirs");
        let [config, mirror, cache, sdk, stack, app] =
            ["my.toml", "mirror", "cache", "sdk", "stack", "app"].map(given);

        let fetch = ["fetch", "--offline", "--zluda", "none", "--json", "--sdk"];
        let pinned = [&fetch[..], &["test", "--config", &config, "--mirror", &mirror]].concat();
        sandbox.run(&[&pinned[..], &["--cache", &cache]].concat()).succeeds();
        sandbox.run_with(&[("SHIMFORGE_CACHE", &given("other"))], &pinned).succeeds();
        assert!(exists("cache/unpacked") && exists("other/unpacked"));
        let by_flag = sandbox.run(&[&fetch[..], &[&sdk]].concat()).succeeds();
        let by_variable =
            sandbox.run_with(&[("HIP_PATH", &sdk)], &[&fetch[..], &["auto"]].concat());
        for outcome in [by_flag, by_variable.succeeds()] {
            let root = printed_path(&outcome.json()["sdk_root"]);
            assert!(root.ends_with(inside("sdk")), "{outcome}");
        }

        sandbox.run(&["keygen", &given("my.key"), "--no-password"]).succeeds();
        assert!(exists("my.key") && exists("my.pub"));
        sandbox.run(&["verify", &stack, "--against", &given("stack/manifest.json")]).succeeds();
        sandbox.run(&["verify", &given("stack/SHA256SUMS"), "--root", &stack]).succeeds();
        let original = snapshot(&sandbox.path(inside("app")));
        sandbox.run(&["install", &app, "--out", &stack]).succeeds();
        assert!(exists("app/cublasLt64_12.dll"));
        sandbox.run(&["doctor", &given("app/cublas64_12.dll"), "--dll-dir", &sdk]).succeeds();
        sandbox.run(&["uninstall", &app]).succeeds();
        assert_eq!(snapshot(&sandbox.path(inside("app"))), original);

        let made = shimforge_base::files::children(&sandbox.path(""));
        assert_eq!(Vec::from_iter(made.into_iter().map(|(name, _)| name)), [HOME]);
    }
}
