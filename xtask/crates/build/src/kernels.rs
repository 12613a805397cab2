//! Compiles our GPU kernels to code objects. Each gfx target gets one for `shims/kernels/hip`, and
//! one for each shim that declares `kernels`.

use std::path::Path;

use anyhow::Result;
use duct::cmd;
use shimforge_base::digest::Sha256;
use shimforge_base::error::{Advise, usage};
use shimforge_base::step::{Artifact, Key, Steps};
use shimforge_base::{files, parallel, process};
use shimforge_model::catalogue::{Catalogue, Shim};
use shimforge_model::gfx::Gfx;
use shimforge_model::layout::Platform;
use shimforge_model::manifest::Origin;
use shimforge_model::source::Source;

use crate::preflight::Llvm;
use crate::stage::Item;

/// The kernels that the shims share. A shim's own kernels may include the headers here.
const SHARED: &str = "shims/kernels/hip";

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

/// One code object.
#[derive(Clone, Debug)]
pub struct Kernels {
    pub gfx: Gfx,
    /// The shim that it belongs to, or None for the shared kernels.
    pub shim: Option<&'static Shim>,
    /// `<gfx>.hsaco`
    pub object: Artifact,
    /// Its disassembly, which the reference device executes. Named `<hash of the object>.s`.
    pub listing: Artifact,
}

impl Kernels {
    /// Where the two files go in a stack. The code object is the first.
    pub fn items(&self, target: Platform) -> [Item; 2] {
        let mut folder = format!("{}/kernels", target.folder());
        folder.extend(self.shim.map(|shim| format!("/{}", shim.name)));
        [
            Item::shipped(&folder, self.object.clone(), Origin::built("kernels")),
            Item::unlisted("reference/listings", self.listing.clone()),
        ]
    }
}

/// What one code object is compiled from, on any target.
struct Unit {
    shim: Option<&'static Shim>,
    /// From the root of the sources.
    file: String,
    /// The digest of the file's folder.
    digest: Sha256,
}

impl Unit {
    fn new(source: &Source, shim: Option<&'static Shim>, file: String) -> Result<Self> {
        let path = source.root.join(&file);
        let Some(folder) = path.parent().filter(|_| path.is_file()) else {
            let hint = "`kernels` in shim.toml is the path of a HIP file, from the shim's folder";
            return Err(usage(format!("there are no kernels to compile in {file}"), hint));
        };
        Ok(Self { shim, file, digest: Sha256::of_files(&files::list(folder)?)? })
    }
}

/// Builds every code object of these targets. The shared ones come first.
pub fn build(
    source: &Source,
    catalogue: &'static Catalogue,
    llvm: &Llvm,
    steps: &Steps,
    targets: &[Gfx],
) -> Result<Vec<Kernels>> {
    let mut units = vec![Unit::new(source, None, format!("{SHARED}/kernels.hip"))?];
    for shim in &catalogue.shims {
        let Some(declared) = &shim.kernels else { continue };
        units.push(Unit::new(source, Some(shim), shim.path(declared, shim.newest()))?);
    }
    let jobs = units.iter().flat_map(|unit| targets.iter().map(move |&gfx| (unit, gfx)));
    parallel::try_map(&Vec::from_iter(jobs), |&(Unit { shim, file, digest }, gfx)| {
        let key = match shim {
            None => Key::new(format!("kernels for {gfx}")),
            Some(shim) => Key::new(format!("kernels of {} for {gfx}", shim.name))
                .input("file", file)
                .input("shared source", units[0].digest),
        };
        let key = key
            .input("clang", &llvm.clang_version)
            .input("lld", &llvm.lld_version)
            .input("flags", FLAGS.join(" "))
            .input("source", digest);
        let name = format!("{gfx}.hsaco");
        let output = steps.run(&key, |dir| {
            let object = dir.join(&name);
            compile(llvm, &source.root, file, gfx, &object)?;
            let disassemble = cmd!(&llvm.objdump, "-d", &name).dir(dir);
            let listing = dir.join(format!("{}.s", Sha256::of_file(&object)?));
            files::write(&listing, process::output("llvm-objdump", &disassemble)?)
        })?;
        let object = output.file(&name)?.clone();
        let listing = output.file(&format!("{}.s", object.sha256))?.clone();
        Ok(Kernels { gfx, shim: *shim, object, listing })
    })
}

/// Compiles one freestanding HIP file to a code object. clang runs in `root` and gets only relative
/// paths of sources, so that the folder's path cannot end up in the output.
pub fn compile(llvm: &Llvm, root: &Path, file: &str, gfx: Gfx, object: &Path) -> Result<()> {
    let arch = format!("--offload-arch={gfx}");
    let args = FLAGS.into_iter().chain([&arch, "-I", SHARED, file, "-o"]).map(Path::new);
    let clang = cmd(&llvm.clang, args.chain([object])).dir(root);
    process::output(&format!("compiling the kernels for {gfx}"), &clang).map(drop).hint(
        format_args!(
            "the compiler is {}; if it does not know {gfx}, name a newer one in SHIMFORGE_CLANG",
            llvm.clang_version
        ),
    )
}
