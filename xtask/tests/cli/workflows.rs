//! What the hosted workflows must agree with. `ci/lint-workflows.sh` checks their form.

use shimforge_build::preflight::RustRange;
use shimforge_testkit::checkout;

use crate::support::config;

fn workflow(name: &str) -> String {
    std::fs::read_to_string(checkout().join(".github/workflows").join(name)).unwrap()
}

#[test]
fn zluda_is_built_with_a_rust_that_every_pin_accepts() {
    let windows = workflow("windows.yml");
    let (_, job) = windows.split_once("with ZLUDA from source").unwrap();
    let rust = job.split_once("rustup default ").unwrap().1.lines().next().unwrap();
    for (name, version) in config().zluda.versions {
        let range = RustRange::new(&version.rust.unwrap(), version.rust_newest.as_deref());
        assert!(range.holds(rust), "{name} needs Rust {range}");
    }
}

#[test]
fn an_sdk_with_a_licence_is_built_only_once_that_is_accepted_and_cancels_no_other() {
    let config = config();
    let licensed = Vec::from_iter(config.sdk.iter().filter(|(_, sdk)| sdk.licence.is_some()));
    for text in ["windows.yml", "release.yml"].map(workflow) {
        let lists = Vec::from_iter(text.lines().filter_map(|it| it.trim().strip_prefix("sdk: ")));
        assert_eq!(lists.len(), text.matches("fail-fast: false").count());
        for list in lists {
            let gated = list.split_once("vars.ACCEPT_AMD_LICENCE == 'yes' &&");
            let otherwise = gated.and_then(|it| it.1.split_once("||")).map_or(list, |it| it.1);
            assert!(licensed.iter().all(|(name, _)| !otherwise.contains(*name)), "{list}");
        }
    }
}

#[test]
fn a_change_to_the_docs_alone_compiles_no_llvm() {
    assert_eq!(workflow("windows.yml").matches(r#"paths-ignore: ["**.md"]"#).count(), 2);
}
