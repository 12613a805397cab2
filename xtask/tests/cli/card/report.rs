//! `report`.

use serde_json::json;
use shimforge_base::files;
use shimforge_bench::card::{Report, table};

use super::{list, run, with_stack};
use crate::support::Outcome;

const NAME: &str = "report-shimforge-reference-device-gfx1200-gfx1200";

#[test]
fn one_file_has_the_versions_the_smoke_test_and_the_benchmarks_and_counts_as_no_card() {
    let sandbox = with_stack();
    sandbox.write(&format!("{NAME}.json"), "mine");
    let printed = run(&sandbox, &[], "report --types f16 --json").succeeds().says("no card").json();
    let written = sandbox.read(&format!("{NAME}-2.json"));
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&written).unwrap(), printed);
    assert_eq!(sandbox.read(&format!("{NAME}.json")), b"mine");
    run(&sandbox, &[], &format!("report {NAME}.json")).exits(2).says("is not a report");

    assert_eq!((&printed["schema_version"], &printed["passed"]), (&json!(1), &json!(true)));
    let versions = &printed["versions"];
    assert_eq!(versions["shimforge"], env!("CARGO_PKG_VERSION"));
    assert_eq!((&versions["sdk"], &versions["zluda"]), (&json!("HIP 7.2.0"), &json!(null)));
    let has_passed = |name| {
        let mut rows = list(&printed["smoke"], "results").iter();
        rows.any(|row| row["name"] == name && row["outcome"] == "pass")
    };
    assert!(["manifest", "GEMM", "Convolutions"].into_iter().all(has_passed));
    let groups = list(&printed, "benchmarks").iter().map(|it| list(it, "results").len());
    assert_eq!(Vec::from_iter(groups), [15, 18]);

    sandbox.write("reports/a.json", written);
    assert!(table::page(&sandbox.path("reports")).unwrap().contains("No card has been tested"));
}

#[test]
fn a_failing_report_is_written_and_has_nothing_personal_even_in_its_errors() {
    let (sandbox, uuid) = (with_stack(), "3f2b8c1e-9a47-4d05-b6e3-7c1d0e5a9f42");
    let stack = sandbox.path("Zoë Quist/tax return");
    files::create_parent(&stack).unwrap();
    files::rename(&sandbox.path("out"), &stack).unwrap();
    files::write(&stack.join("lib/holiday-plans.txt"), "").unwrap();
    let manifest = String::from_utf8(files::read(&stack.join("manifest.json")).unwrap()).unwrap();
    let pin = json!({ "url": "https://acme.example/z.zip", "sha256": "c".repeat(64) });
    let zluda = format!("\"zluda\": {}", json!({ "kind": "release", "pin": pin }));
    files::write(&stack.join("manifest.json"), manifest.replace("\"zluda\": null", &zluda))
        .unwrap();

    // A library that ends the probe with these words, which the tool then quotes.
    let source = sandbox.write(
        "words.c",
        format!(
            "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
             __attribute__((constructor)) static void start(int count, char **words) {{\n\
             if (count > 1 && strstr(getenv(\"ENDS\"), words[1])) {{\n\
             fprintf(stderr, \"no licence for ZQuist on rig-nine, GPU {uuid}, in %s or /srv/acme \
             corp/x\\n\", words[0]); abort(); }} }}"
        ),
    );
    let preload = sandbox.path("words.so");
    let compile = ["-shared", "-fPIC", source.to_str().unwrap(), "-o", preload.to_str().unwrap()];
    crate::support::run_in(&sandbox.path(""), "cc", &compile);
    let mut command = sandbox.tool(&["report", "r.json", "--device", "reference", "--out"]);
    command.arg(&stack).env("LD_PRELOAD", preload).env("ENDS", "bench replay");
    let shown = Outcome::of(command.envs([("USER", "zquist"), ("COMPUTERNAME", "RIG-NINE")]));
    shown.exits(1).says("ZQuist on rig-nine").says(uuid).says("holiday");

    let text = String::from_utf8(sandbox.read("r.json")).unwrap();
    let folder = sandbox.path("").file_name().unwrap().to_string_lossy().to_lowercase();
    for secret in ["zoë", "quist", "tax ", "rig-nine", "3f2b8c1e", "acme", "holiday", &folder] {
        assert!(!text.to_lowercase().contains(secret), "{secret} in {text}");
    }
    let report = Report::read(&sandbox.path("r.json")).unwrap();
    let quoted =
        "no licence for <user> on <user>, GPU <id>, in <stack>/lib/shimforge-probe or <path>";
    assert!(!report.passed && report.benchmarks[0].faults[0].ends_with(quoted), "{text}");
    assert!(report.smoke.results.iter().any(|row| row.detail.ends_with(quoted)), "{text}");
    assert_eq!(report.versions.zluda.unwrap(), "cccccccccccc (release)");

    Outcome::of(command.env("ENDS", "bench")).exits(1);
    let report = Report::read(&sandbox.path("r.json")).unwrap();
    assert!(report.smoke.passed && !report.passed, "a benchmark alone fails it");
}

#[test]
fn a_place_that_cannot_be_written_is_refused_before_the_work() {
    let sandbox = with_stack();
    sandbox.write("file", "");
    run(&sandbox, &[], "report file/r.json").exits(1).says("can write to").never_says("Smoke");
}
