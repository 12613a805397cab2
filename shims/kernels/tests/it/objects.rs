//! What the built code objects hold.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use shimforge_interpreter::{CodeObject, Math, Program};
use shimforge_kernels::{Args, Kernel, Target, Type, Unit};

pub(crate) struct Built {
    pub gfx: String,
    pub program: Program,
}

/// Every target of the default build.
pub(crate) static BUILT: LazyLock<Vec<Built>> = LazyLock::new(|| {
    let stack = shimforge_testkit::linux_stack();
    let load = |path: std::path::PathBuf| {
        let bytes = std::fs::read(path).unwrap();
        let listing = stack.join(format!("reference/listings/{:x}.s", Sha256::digest(&bytes)));
        let listing = std::fs::read_to_string(listing).unwrap();
        let object = CodeObject::parse(&bytes).unwrap();
        let gfx = object.target().name().to_owned();
        Built { gfx, program: Program::new(object, listing) }
    };
    // A folder there holds the code objects of one shim.
    let paths = stack.join("lib/kernels").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut built: Vec<_> = paths.filter(|path| path.is_file()).map(load).collect();
    built.sort_by(|a, b| a.gfx.cmp(&b.gfx));
    assert!(!built.is_empty(), "the stack has no code objects");
    built
});

#[test]
fn every_target_has_the_kernels_that_the_planner_launches() {
    for Built { gfx, program } in &*BUILT {
        assert_eq!(program.object().kernels().len(), Kernel::COUNT, "{gfx}");
        for kernel in Kernel::ALL {
            let found = program.object().kernel(kernel.name());
            let found = found.unwrap_or_else(|| panic!("{gfx} lacks {kernel:?}"));
            assert_eq!(found.max_workgroup_size, kernel.threads(), "{gfx} {kernel:?}");
            assert_eq!(found.args.len(), 1, "{gfx} {kernel:?} takes hidden arguments");
            assert_eq!(found.explicit_bytes(), size_of::<Args>(), "{gfx} {kernel:?}");
        }
    }
}

#[test]
fn nothing_spills_or_uses_scratch() {
    for Built { gfx, program } in &*BUILT {
        for kernel in program.object().kernels() {
            let waste = [kernel.vgpr_spills, kernel.sgpr_spills, kernel.scratch_bytes];
            assert_eq!(
                waste, [0; 3],
                "{gfx} {}: vector spills, scalar spills, scratch",
                kernel.name
            );
        }
    }
}

/// With `--nocapture`, this prints the table in docs/kernels.md.
#[test]
fn tiled_kernels_keep_their_unit_occupancy_and_density() {
    for Built { gfx, program } in &*BUILT {
        let mut row = format!("| {gfx} |");
        let inputs = [Type::F32, Type::F16, Type::BF16, Type::I8];
        for (kernel, input) in Kernel::TILED.into_iter().zip(inputs) {
            let profile = program.profile(kernel.name()).unwrap();
            let (waves, inner) = (profile.occupancy.unwrap().waves, profile.inner_loop.unwrap());
            let (registers, percent) = (profile.kernel.vgprs, 100.0 * inner.share());
            row += &format!(" {registers}, {waves}, {percent:.0}% {} |", inner.math);

            // One matrix instruction does the work of 128 FMAs, so a small share is expected.
            let (math, least_percent) = match Target::new(gfx).unit(input) {
                Unit::Fma if input == Type::F32 => (Math::Fma, 80.0),
                Unit::Fma => (Math::Fma, 50.0),
                Unit::PackedDot => (Math::Dot, 80.0),
                Unit::Wmma => (Math::Wmma, 11.0),
            };
            assert_eq!(inner.math, math, "{row}");
            // A turn of the vector core is 32 multiplications, which may issue in pairs.
            if math == Math::Dot || input == Type::F32 {
                assert!(inner.read_lead >= Some(16), "{row} waits after {:?}", inner.read_lead);
            }
            assert!(percent >= least_percent, "{row}");
            assert!(waves >= if input == Type::F32 { 5 } else { 4 }, "{row}");
        }
        println!("{row}");
    }
}
