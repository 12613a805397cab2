//! The check of our bindings against an SDK's headers.

use shimforge_base::error::one_line;
use shimforge_base::step::Steps;
use shimforge_build::abi::bindings::{COMMITTED, check};
use shimforge_model::sdk::Sdk;

use crate::support::Sandbox;
use crate::support::fixtures::LLVM;

const SECTIONS: &str = "
#if __has_include(<hip/hip_runtime_api.h>)
#include <hip/hip_runtime_api.h>
CHECK(hipSuccess == 0);
#endif
#if __has_include(<rocblas/rocblas.h>)
#include <rocblas/rocblas.h>
CHECK(rocblas_fill_upper == 121);
CHECK(offsetof(rocblas_pair, y) == 4);
PROTOTYPE(rocblas_scal, int(int32_t, float const*));
#endif
";

const AGREEING: &str = "enum { rocblas_fill_upper = 121 };
struct rocblas_pair { float x, y; };
int rocblas_scal(int n, const float *alpha);
";

/// The notes or the error, and whether the step had to run.
fn outcome(sandbox: &Sandbox) -> (Result<String, String>, bool) {
    let prelude = COMMITTED.split("#if __has_include").next().unwrap();
    let (sdk, steps) =
        (Sdk::inspect(&sandbox.path("sdk"), ""), Steps::under(&sandbox.path("work")));
    let notes = check(&[prelude, SECTIONS].concat(), &sdk, &LLVM, &steps);
    (notes.map(|notes| notes.join("\n")).map_err(|error| one_line(&error)), !steps.ran().is_empty())
}

#[test]
fn a_difference_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();
    sandbox.write("sdk/include/hip/hip_runtime_api.h", "enum { hipSuccess };");
    sandbox.write("sdk/include/rocblas/rocblas.h", AGREEING);
    assert_eq!(outcome(&sandbox), (Ok(String::new()), true));
    assert_eq!(outcome(&sandbox), (Ok(String::new()), false));

    // Another library's broken header must not hide it.
    sandbox.write("sdk/include/hip/hip_runtime_api.h", "#include <absent.h>");
    for (from, to, named) in [
        ("121", "1", "rocblas_fill_upper == 121"),
        ("float x", "double x", "offsetof(rocblas_pair, y) == 4"),
        ("int n", "long long n", "rocblas_scal"),
    ] {
        sandbox.write("sdk/include/rocblas/rocblas.h", AGREEING.replace(from, to));
        let error = outcome(&sandbox).0.unwrap_err();
        assert!(error.ends_with(&format!("rocblas/rocblas.h: {named}")), "{error}");
    }
}

#[test]
fn headers_that_are_absent_partial_or_broken_give_a_note() {
    let sandbox = Sandbox::new();
    let note = || outcome(&sandbox).0.unwrap();
    assert!(note().contains("has no headers"));
    for (header, expected) in [
        (AGREEING, "the SDK has no hip/hip_runtime_api.h"),
        ("", "lacks what we declare as offsetof(rocblas_pair, y) == 4; rocblas_fill_upper"),
        (&AGREEING.replace("rocblas_scal", "other"), "lacks what we declare as rocblas_scal"),
        ("#include <windows_only.h>", "does not compile here: 'windows_only.h' file not found"),
        ("not a header", "does not compile here"),
    ] {
        sandbox.write("sdk/include/rocblas/rocblas.h", header);
        assert!(note().contains(expected), "{}", note());
    }
}
