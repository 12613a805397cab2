//! Warnings about an SDK that does not suit the gfx list, given before the build starts.

use shimforge_rocm::kernel_folder::WINDOWS_PATH_LIMIT;

use super::{KernelFolder, Sdk};
use crate::gfx::Gfx;
use crate::layout::Platform;

/// None of these stops a build.
pub fn warnings(sdk: &Sdk, targets: &[Gfx]) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut about = |wrong: &dyn Fn(Gfx) -> bool, text: &str| {
        let affected: Vec<Gfx> = targets.iter().copied().filter(|&gfx| wrong(gfx)).collect();
        if !affected.is_empty() {
            warnings.push(format!(
                "{}: {}",
                Gfx::join(&affected),
                text.replace("SDK", &sdk.title())
            ));
        }
    };
    let major = sdk.hip_major().filter(|_| sdk.target == Platform::Windows);
    let lacks = |gfx: Gfx| !sdk.rocblas_kernels.serves(gfx);
    let unseen =
        |gfx: Gfx| major >= Some(7) && gfx.is_rdna2() && lacks(gfx) && !sdk.is_multi_arch();
    let too_new =
        |gfx: Gfx| major.is_some_and(|major| major < 7) && gfx.name().starts_with("gfx115");
    about(
        &unseen,
        "the runtime of SDK is reported not to find RDNA2 cards; for those, use --sdk rocm-10.0 or \
         --sdk hip-6.4",
    );
    about(&too_new, "SDK is reported not to work on RDNA 3.5; for those, use --sdk rocm-7.2");
    let mut own = "SDK has no rocBLAS kernels for this, so the overlay will use its own".to_owned();
    if sdk.is_multi_arch() {
        own += "; to have AMD's, add its rocm_sdk_device wheel, and list it in --gfx";
    }
    about(&|gfx| !unseen(gfx) && !too_new(gfx) && lacks(gfx), &own);
    warnings.extend(path_too_long(sdk));
    warnings
}

fn path_too_long(sdk: &Sdk) -> Option<String> {
    let folders = [&sdk.rocblas_kernels, &sdk.hipblaslt_kernels].into_iter();
    let longest = folders.max_by_key(|folder| folder.longest_path())?;
    longest.too_long("the SDK", "--cache").filter(|_| sdk.target == Platform::Windows)
}

impl KernelFolder {
    fn longest_path(&self) -> usize {
        let path = self.path.join(&self.longest);
        if self.longest.is_empty() { 0 } else { path.to_string_lossy().encode_utf16().count() }
    }

    /// A warning, if a kernel's path is over Windows' length limit. `flag` is the one that moves
    /// the folder.
    pub fn too_long(&self, owner: &str, flag: &str) -> Option<String> {
        let length = self.longest_path();
        (length > WINDOWS_PATH_LIMIT).then(|| {
            format!(
                "{owner}'s longest kernel path has {length} characters, and at Windows' limit of \
                 260 the first GEMM crashes; make its folder {} characters shorter, with {flag} or \
                 by moving it",
                length - WINDOWS_PATH_LIMIT
            )
        })
    }
}
