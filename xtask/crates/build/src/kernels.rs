//! Compiles our GPU kernels in `shims/kernels/hip` to one code object for each gfx target.

use std::path::Path;

use anyhow::Result;
use duct::cmd;
use shimforge_base::digest::Sha256;
use shimforge_base::error::Advise;
use shimforge_base::step::{Artifact, Key, Steps};
use shimforge_base::{files, parallel, process};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Origin;
use shimforge_model::source::Source;

use crate::preflight::Llvm;
use crate::stage::Item;

const FOLDER: &str = "shims/kernels/hip";

/// With these flags no SDK is needed, and the output is the same on every host. Windows' HIP
/// runtime wants code object version 5.
const FLAGS: [&str; 10] = [
    "-x",
    "hip",
    "--offload-device-only",
    "--no-gpu-bundle-output",
    "-nogpuinc",
    "-nogpulib",
    "-O3",
    "-std=c++17",
    "-fuse-cuid=none",
    "-mcode-object-version=5",
];

#[derive(Clone, Debug)]
pub struct Kernels {
    pub gfx: Gfx,
    /// `<gfx>.hsaco`
    pub object: Artifact,
    /// Its disassembly, which the reference device executes. Named `<hash of the object>.s`.
    pub listing: Artifact,
}

impl Kernels {
    /// Where the two files go in a stack.
    pub fn items(&self, target: Platform) -> [Item; 2] {
        let folder = format!("{}/kernels", target.folder());
        [
            Item::shipped(&folder, self.object.clone(), Origin::built("kernels")),
            Item::unlisted("reference/listings", self.listing.clone()),
        ]
    }
}

pub fn build(source: &Source, llvm: &Llvm, steps: &Steps, targets: &[Gfx]) -> Result<Vec<Kernels>> {
    let folder = source.root.join(FOLDER);
    let digest = Sha256::of_files(&files::list(&folder)?)?;
    parallel::try_map(targets, |&gfx| {
        let key = Key::new(format!("kernels for {gfx}"))
            .input("clang", &llvm.clang_version)
            .input("lld", &llvm.lld_version)
            .input("flags", FLAGS.join(" "))
            .input("source", digest);
        let name = format!("{gfx}.hsaco");
        let output = steps.run(&key, |dir| {
            let object = dir.join(&name);
            compile(llvm, &folder.join("kernels.hip"), gfx, &object)?;
            let disassemble = cmd!(&llvm.objdump, "-d", &name).dir(dir);
            let listing = dir.join(format!("{}.s", Sha256::of_file(&object)?));
            files::write(&listing, process::output("llvm-objdump", &disassemble)?)
        })?;
        let object = output.file(&name)?.clone();
        Ok(Kernels { gfx, listing: output.file(&format!("{}.s", object.sha256))?.clone(), object })
    })
}

/// Compiles one freestanding HIP file to a code object.
pub fn compile(llvm: &Llvm, file: &Path, gfx: Gfx, object: &Path) -> Result<()> {
    let arch = format!("--offload-arch={gfx}");
    let args = FLAGS.iter().map(Path::new).chain([Path::new(&arch), Path::new("-o"), object]);
    // clang gets the bare file name, so that the folder's path cannot end up in the output.
    let name = Path::new(file.file_name().unwrap_or_default());
    let clang = cmd(&llvm.clang, args.chain([name])).dir(file.parent().unwrap_or(Path::new(".")));
    process::output(&format!("compiling the kernels for {gfx}"), &clang).map(drop).hint(
        format_args!(
            "the compiler is {}; if it does not know {gfx}, name a newer one in SHIMFORGE_CLANG",
            llvm.clang_version
        ),
    )
}
