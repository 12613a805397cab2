//! `bench`, `tune` and `report` on the Windows libraries. `card` has the rest, on Linux.

use serde_json::json;
use shimforge_base::files;
use shimforge_rocm::tuned;

use crate::support::stand_ins::with_stack;

#[test]
fn the_dlls_are_tuned_and_a_report_shows_their_winner() {
    let sandbox = with_stack();
    let run = |env: &[(&str, &str)], line: &str| {
        let words = line.split(' ').chain(["--device", "reference", "--json"]);
        sandbox.run_with(env, &Vec::from_iter(words)).succeeds().json()
    };
    assert_eq!(run(&[], "tune --types f16")["timed"], 15);
    run(&[], "tune --remove");

    // Trials go to a file with the name of this card's winners.
    let folder = shimforge_testkit::windows_path(&sandbox.path("tuned"));
    run(&[(tuned::TRIALS, &folder)], "smoke --only cublas");
    let (_, file) = files::list(&sandbox.path("tuned/cublas")).unwrap().remove(0);
    let winner = "8x8x8x1 F32,N,8,0 F32,N,8,0 F32,N,8,0 F32,N,8,0 F32,Host 1,F32 32MiB = own 0 1 ns, \
                  default rocblas 2 ns";
    files::write(&file, format!("\u{feff}shimforge-winners 1\r\n{winner}\r\n")).unwrap();

    let report = run(&[], "report r.json --types f32");
    let rows = report["benchmarks"][0]["results"].as_array().unwrap().iter();
    let won = rows.filter(|row| row["tuned_route"] != row["default"]).map(|row| &row["name"]);
    assert_eq!(Vec::from_iter(won), [&json!("f32 small square NN 8x8x8")]);
    let text = String::from_utf8(sandbox.read("r.json")).unwrap();
    assert!(report["test_device"].is_string() && !text.contains('\\'), "{text}");
}
