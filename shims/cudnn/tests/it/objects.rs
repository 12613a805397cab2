//! What the built code objects hold.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use shimforge_interpreter::{CodeObject, Math, Program};

use crate::stack::Stack;

fn load(path: &std::path::Path) -> Program {
    let bytes = std::fs::read(path).unwrap();
    let listing = Stack::native().sdk.join(format!("listings/{:x}.s", Sha256::digest(&bytes)));
    Program::new(CodeObject::parse(&bytes).unwrap(), std::fs::read_to_string(listing).unwrap())
}

/// For every target of the default build.
static BUILT: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let files = Stack::native().shims.join("kernels/cudnn").read_dir().unwrap();
    let mut built = Vec::from_iter(files.map(|entry| load(&entry.unwrap().path())));
    built.sort_by_key(|program| program.object().target().name().to_owned());
    assert!(!built.is_empty(), "the stack has no code objects");
    built
});

/// Those that the reference device's trace does not show.
pub(crate) fn not_launched(kernels: Vec<String>, trace: &str) -> Vec<String> {
    kernels.into_iter().filter(|name| !trace.contains(&format!("launch {name} "))).collect()
}

fn kernels(of_convolution: bool, count: usize) -> Vec<String> {
    let stems = ["convolve_", "filter_gradient_", "finish_slices_", "pack_filter_"];
    let is_wanted = |name: &String| stems.iter().any(|it| name.starts_with(it)) == of_convolution;
    let names = BUILT[0].object().kernels().iter().map(|kernel| kernel.name.clone());
    let names = Vec::from_iter(names.filter(is_wanted));
    assert_eq!(names.len(), count);
    names
}

pub(crate) fn convolution_kernels() -> Vec<String> {
    kernels(true, 43)
}

pub(crate) fn other_kernels() -> Vec<String> {
    kernels(false, 34)
}

#[test]
fn nothing_spills_or_uses_scratch() {
    for program in &*BUILT {
        for kernel in program.object().kernels() {
            let waste = [kernel.vgpr_spills, kernel.sgpr_spills, kernel.scratch_bytes];
            assert_eq!(waste, [0; 3], "{} {}", program.object().target(), kernel.name);
        }
    }
}

/// With `--nocapture`, this prints the table in docs/cudnn.md.
#[test]
fn the_inner_loops_multiply_about_as_densely_as_the_gemms() {
    for program in &*BUILT {
        let gfx = program.object().target().name();
        let gemms = load(&Stack::native().shims.join(format!("kernels/{gfx}.hsaco")));
        for kind in ["f32", "f16", "bf16"] {
            let gemm = gemms.profile(&format!("gemm_tiled_{kind}")).unwrap().inner_loop.unwrap();
            let mut row =
                format!("| {gfx} | {kind} | {:.0}% {} |", 100.0 * gemm.share(), gemm.math);
            for stem in ["convolve", "filter_gradient"] {
                for access in ["chunks", "planes"] {
                    let profile = program.profile(&format!("{stem}_{kind}_{access}")).unwrap();
                    let (waves, inner) =
                        (profile.occupancy.unwrap().waves, profile.inner_loop.unwrap());
                    row += &format!(" {:.0}%, {waves} |", 100.0 * inner.share());
                    assert_eq!(inner.math, gemm.math, "{row}");
                    // A matrix instruction does the work of 128 FMAs, so addresses weigh more.
                    let least = match (inner.math, stem) {
                        (Math::Wmma, "convolve") => 0.7,
                        (Math::Wmma, _) => 0.25,
                        (_, "convolve") => 0.9,
                        _ => 0.7,
                    };
                    assert!(inner.share() >= least * gemm.share() && waves >= 4, "{row}");
                }
            }
            println!("{row}");
        }
    }
}
