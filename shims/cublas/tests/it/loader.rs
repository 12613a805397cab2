//! SDKs with parts missing, broken or misplaced. Each fault removes one route and no more.

use std::fs;
use std::path::{Path, PathBuf};

use crate::stack::{Replay, Stack};

const SAMPLE: [&str; 6] = ["--only", "gemm/", "--only", "lt-matmul/", "--sample", "30"];

/// Replays a sample through a copy of each stack that `tamper` has changed.
fn tampered(gfx: &str, tamper: impl Fn(&Stack), check: impl Fn(&Replay)) {
    for stack in [Stack::native(), Stack::windows()] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let stack = stack.copied_to(folder.path());
        tamper(&stack);
        check(&stack.replay(gfx, &[("SHIMFORGE_LOG", "1")], &SAMPLE));
    }
}

fn takes(wanted: &'static str, not: &'static str) -> impl Fn(&Replay) {
    move |replay| {
        let routes = replay.assert_passed().routes_of("cublasLtMatmul");
        let has = |name| routes.iter().any(|route| route.starts_with(name));
        assert!(has(wanted) && !has(not), "{routes:?}");
    }
}

fn hipblaslt(stack: &Stack) -> PathBuf {
    stack.in_sdk("libhipblaslt.dll", "libhipblaslt.so.1")
}

fn rocblas(stack: &Stack) -> PathBuf {
    stack.in_sdk("rocblas.dll", "librocblas.so.5")
}

fn replace(file: &Path, bytes: &[u8]) {
    fs::remove_file(file).unwrap();
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_missing_or_broken_hipblaslt_leaves_rocblas() {
    tampered(
        "gfx1200",
        |stack| fs::remove_file(hipblaslt(stack)).unwrap(),
        takes("rocblas", "hipblaslt"),
    );
    tampered("gfx1100", |stack| replace(&hipblaslt(stack), b"junk"), takes("rocblas", "hipblaslt"));
}

#[test]
fn a_missing_or_broken_rocblas_leaves_the_others() {
    tampered(
        "gfx1200",
        |stack| fs::remove_file(rocblas(stack)).unwrap(),
        takes("hipblaslt", "rocblas"),
    );
    tampered("gfx1030", |stack| replace(&rocblas(stack), b"junk"), takes("own", "rocblas"));
}

#[test]
fn a_rocblas_without_its_kernel_folder_is_never_called() {
    let remove = |stack: &Stack| fs::remove_dir_all(stack.in_sdk("rocblas", "rocblas")).unwrap();
    tampered("gfx1030", remove, takes("own", "rocblas"));
    let empty = tempfile::tempdir().unwrap();
    let variables = [("ROCBLAS_TENSILE_LIBPATH", empty.path().to_str().unwrap())];
    takes("own", "rocblas")(&Stack::native().replay("gfx1030", &variables, &SAMPLE));
}

#[test]
fn the_variable_may_name_the_folder_above_and_an_index_alone_is_not_enough() {
    let (stack, above) = (Stack::native(), tempfile::tempdir().unwrap());
    let (own, variables) = (
        above.path().join("gfx1031"),
        [("ROCBLAS_TENSILE_LIBPATH", above.path().to_str().unwrap())],
    );
    fs::create_dir(&own).unwrap();
    for (name, wanted, not) in [
        ("TensileLibrary_lazy_gfx1031.dat", "own", "rocblas"),
        ("Kernels.so-000-gfx1031.hsaco", "rocblas", "own"),
    ] {
        fs::write(own.join(name), "").unwrap();
        takes(wanted, not)(&stack.replay("gfx1031", &variables, &SAMPLE));
    }
}

/// The imitation exits if its own `hipMemset` fails.
#[test]
fn hipblaslts_imports_are_redirected_on_both_systems() {
    for stack in [Stack::native(), Stack::windows()] {
        let fault = [("SHIMFORGE_REFERENCE_FAULT", "fail:hipMemset$")];
        takes("hipblaslt", "none")(&stack.replay("gfx1200", &fault, &SAMPLE));
    }
}

#[test]
fn a_hipblaslt_that_makes_no_handle_does_not_take_rocblas_with_it() {
    let fault = [("SHIMFORGE_REFERENCE_FAULT", "fail:hipblasLtCreate")];
    takes("rocblas", "hipblaslt")(&Stack::native().replay("gfx1200", &fault, &SAMPLE));
    takes("rocblas", "hipblaslt")(&Stack::native().replay("gfx1100", &fault, &SAMPLE));
}

#[test]
fn hipblaslt_is_found_under_either_name_and_past_a_forwarder() {
    let rename = |stack: &Stack| {
        if stack.windows {
            fs::copy(hipblaslt(stack), stack.shims.join("libhipblaslt.dll")).unwrap();
            fs::rename(hipblaslt(stack), stack.in_sdk("hipblaslt.dll", "")).unwrap();
        }
    };
    tampered("gfx1200", rename, takes("hipblaslt", "none"));
}

#[test]
fn a_rocblas_of_the_other_sdk_is_refused() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (stack, other) = (Stack::windows(), Stack::windows().copied_to(folder.path()));
    fs::rename(other.runtime(), other.in_sdk("amdhip64_6.dll", "")).unwrap();
    let variables = [("HIP_PATH", &*other.path(&other.sdk)), ("SHIMFORGE_LOG", "1")];
    let replay = stack.replay("gfx1030", &variables, &SAMPLE);
    takes("own", "rocblas")(&replay);
    assert!(replay.log.contains("is for HIP 6, but this process runs HIP 7"), "{}", replay.log);
}

#[test]
fn hip_path_may_have_quotes_and_a_trailing_backslash() {
    let stack = Stack::windows();
    let quoted = format!("\"{}\\\" ", stack.path(&stack.sdk));
    takes("hipblaslt", "none")(&stack.replay("gfx1200", &[("HIP_PATH", &quoted)], &SAMPLE));
}

#[test]
fn a_damaged_code_object_leaves_amds_routes() {
    let cut_short = |stack: &Stack| {
        let file = stack.shims.join("kernels/gfx1030.hsaco");
        replace(&file, &fs::read(&file).unwrap()[..4096]);
    };
    tampered("gfx1030", cut_short, |replay| {
        assert!(
            replay.summary.wrong.is_empty() && replay.summary.passed > 25,
            "{}",
            replay.summary
        );
        let refusal =
            replay.log.lines().find(|line| line.contains("cublasLtMatmul is not supported"));
        assert!(refusal.unwrap().contains("cut short"), "{}", replay.log);
    });
}
