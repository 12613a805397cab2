//! `bench gemm`, `bench conv`, `tune` and `report` on the reference device, and the tested cards.

mod bench;
mod report;
mod table;
mod tune;

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

const FAULT: &str = "SHIMFORGE_REFERENCE_FAULT";
const GFX: &str = "SHIMFORGE_REFERENCE_GFX";

/// A sandbox with the Linux stack, less the reference device's listings, which are large.
fn with_stack() -> Sandbox {
    let (sandbox, stack) = (Sandbox::new(), shimforge_testkit::linux_stack());
    let files = shimforge_base::files::list_except(stack, |name| name == "listings").unwrap();
    for (name, path) in files {
        shimforge_base::files::copy(&path, &sandbox.path("out").join(name)).unwrap();
    }
    let listings = "reference/listings";
    std::os::unix::fs::symlink(stack.join(listings), sandbox.path("out").join(listings)).unwrap();
    sandbox
}

/// The tool on the reference device. `line` has spaces between its words.
fn run(sandbox: &Sandbox, env: &[(&str, &str)], line: &str) -> Outcome {
    let mut words = Vec::from_iter(line.split(' '));
    words.splice(1..1, ["--device", "reference"]);
    sandbox.run_with(env, &words)
}

#[track_caller]
fn list<'a>(document: &'a Value, key: &str) -> &'a [Value] {
    let list = document[key].as_array().filter(|list| !list.is_empty());
    list.unwrap_or_else(|| panic!("no {key} in {document:#}"))
}
