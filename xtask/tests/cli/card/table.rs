//! The page of tested cards.

use serde_json::{Value, json};
use shimforge_base::error;
use shimforge_bench::card::table;
use shimforge_testkit::checkout;

use crate::support::Sandbox;

#[test]
fn the_generated_page_of_tested_cards_is_current() {
    let page = table::page(&checkout().join(table::FOLDER)).unwrap();
    expect_test::expect_file![checkout().join("docs/cards.md")].assert_eq(&page);
}

/// An invented report, in version 1 of the format.
fn report(name: &str) -> Value {
    let row = |name, ours: f64, ratio: f64| json!({ "name": name, "default": "own", "ours": ours, "ratio": ratio, "routes": {} });
    json!({
        "schema_version": 1, "test_device": null, "passed": true,
        "card": { "name": name, "gfx": "gfx1031", "integrated": false, "memory_mib": 12272 },
        "versions": {
            "shimforge": "0.1.0", "stack": "0.1.0", "system": "Windows build 26100",
            "driver": "Adrenalin 26.2.2", "sdk": "rocm-10.0", "hip": "7.15.0",
            "zluda": "v7 (release)", "rocblas_pack": false,
        },
        "smoke": { "passed": true, "results": [] },
        "benchmarks": [{
            "group": "gemm", "peer": "rocBLAS", "goal": 0.9, "left_out": [], "faults": [],
            "results": [row("f32 a", 9.0, 0.5), row("f32 b", 3.0, 2.0), row("f16 a", 20.0, 8.0)],
        }],
    })
}

fn page_of(name: &str, bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let sandbox = Sandbox::new();
    sandbox.write(name, bytes);
    table::page(&sandbox.path("")).map_err(|why| error::one_line(&why))
}

#[test]
fn a_report_gives_the_same_row_however_it_was_saved() {
    let text = format!("{:#}\n", report("AMD Radeon RX 6700 XT"));
    let page = page_of("a.json", &text).unwrap();
    let row = "| AMD Radeon RX 6700 XT | gfx1031 | passed | Windows build 26100 | Adrenalin 26.2.2 | \
        rocm-10.0 | v7 (release) | 0.1.0 | 9.0 | 20.0 | gemm 2.00 | \
        [a.json](../manifests/reports/a.json) |\n";
    assert!(page.contains(row) && !page.contains("No card"), "{page}");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(saved.encode_utf16().flat_map(unit));
    for bytes in [saved.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        assert_eq!(page_of("a.json", bytes).unwrap(), page);
    }
}

#[test]
fn a_contributors_text_stays_text() {
    let name = "a|b\n# <img src=x> [c](d) `e` *f* &amp; $g$ www.h.org\u{202e}";
    let page = page_of("my [card] (1).JSON", report(name).to_string()).unwrap();
    let cell =
        r"| a\|b \# \<img src\=x\> \[c\](d) \`e\` \*f\* \&amp\; \$g\$ www\.h.org  | gfx1031 |";
    let link = r"[my \[card\] (1).JSON](../manifests/reports/my%20%5Bcard%5D%20%281%29.JSON)";
    assert!(page.contains(cell) && page.contains(link), "{page}");
}

#[test]
fn failures_show_and_a_test_device_is_no_card() {
    let changed = |pointer, value| {
        let mut report = report("RX 6700");
        *report.pointer_mut(pointer).unwrap() = value;
        page_of("a.json", report.to_string()).unwrap()
    };
    assert!(changed("/smoke/passed", json!(false)).contains("| smoke FAILED |"));
    assert!(changed("/benchmarks/0/faults", json!(["x"])).contains("| a benchmark FAILED |"));
    for page in [
        changed("/test_device", json!("it is one")),
        changed("/card/name", json!("shimforge test device on NVIDIA H100")),
        changed("/card/name", json!("shimforge reference device (gfx1031)")),
    ] {
        assert!(page.contains("No card has been tested") && !page.contains('|'), "{page}");
    }
}

#[test]
fn a_file_that_is_no_report_is_named() {
    let text = report("RX 6700").to_string();
    for (name, bytes, cause) in [
        ("cut.json", &text[..99], "is damaged"),
        ("new.json", r#"{ "schema_version": 2 }"#, "format version 2"),
        ("a.json.txt", &text, "is not a .json file"),
    ] {
        let error = page_of(name, bytes).unwrap_err();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
