//! Our code object for a GPU, from the `kernels` folder beside this library.

use std::ffi::c_void;
use std::path::Path;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use shimforge_kernels::{Kernel, Launch};
use shimforge_rocm::module::own_folder;

use super::{call, capture};
use crate::cuda::CUBLAS_STATUS_ALLOC_FAILED;
use crate::pointer::Ptr;
use crate::report::{self, lock};
use crate::status::{Error, Result};

/// One device's kernels, or why the last try to load them failed.
#[derive(Default)]
pub struct LazyKernels {
    loaded: OnceLock<Kernels>,
    failure: Mutex<&'static str>,
}

impl LazyKernels {
    /// Loads onto the current device, unless that has succeeded before.
    pub fn load(&self, ordinal: i32, gfx: &str) -> Result<()> {
        let mut failure = lock(&self.failure);
        if self.loaded.get().is_some() {
            return Ok(());
        }
        let file = own_folder().unwrap_or_default().join("kernels").join(format!("{gfx}.hsaco"));
        let cause = match Kernels::load(&file) {
            Ok(kernels) => {
                self.loaded.get_or_init(|| kernels);
                return Ok(());
            }
            Err(Failure::Hip(error)) if error.status == CUBLAS_STATUS_ALLOC_FAILED => {
                return Err(error);
            }
            Err(Failure::Hip(error)) => error.reason.into(),
            Err(Failure::File(cause)) => cause,
        };
        let shown = file.display();
        let reason = format!("no kernels of ours in {shown} ({cause}); see `shimforge port {gfx}`");
        if *failure != reason {
            report::note(&format!("device {ordinal} ({gfx}): {reason}"));
            *failure = reason.leak();
        }
        Ok(())
    }

    pub fn get(&self) -> Result<&Kernels> {
        self.loaded.get().ok_or_else(|| Error::unsupported(*lock(&self.failure)))
    }
}

enum Failure {
    File(String),
    Hip(Error),
}

/// The loaded functions, in the order of [`Kernel::ALL`]. The module is never unloaded.
pub struct Kernels([Ptr; Kernel::COUNT]);

impl Kernels {
    fn load(file: &Path) -> Result<Self, Failure> {
        let image = std::fs::read(file).map_err(|error| Failure::File(error.to_string()))?;
        if !is_whole_elf(&image) {
            return Err(Failure::File("the file is cut short, or is not a code object".into()));
        }
        let (mut module, _relaxed) = (ptr::null_mut(), capture::relax());
        // SAFETY: HIP takes the image's length from its header, which was checked above.
        unsafe { call!(Hip, hip::hipModuleLoadData(&mut module, image.as_ptr().cast())) }
            .map_err(Failure::Hip)?;
        let mut functions = [Ptr::NULL; Kernel::COUNT];
        for (slot, kernel) in functions.iter_mut().zip(Kernel::ALL) {
            let (mut function, name) = (ptr::null_mut(), kernel.c_name());
            // SAFETY: the module is loaded, the name is a C string, and the result goes to a local.
            let found = unsafe {
                call!(Hip, hip::hipModuleGetFunction(&mut function, module, name.as_ptr()))
                    .inspect_err(|_| _ = call!(Hip, hip::hipModuleUnload(module)))
            };
            found.map_err(|error| match error.status {
                CUBLAS_STATUS_ALLOC_FAILED => Failure::Hip(error),
                _ => Failure::File(format!("it lacks {name:?}, so it is from another build")),
            })?;
            *slot = Ptr(function.expose_provenance());
        }
        // HIP may read the image again when it first launches a function.
        image.leak();
        Ok(Self(functions))
    }

    pub fn launch(&self, launch: &Launch, stream: Ptr) -> Result<()> {
        let mut arguments = launch.args;
        let mut parameters = [(&raw mut arguments).cast::<c_void>()];
        let (function, [gx, gy, gz], [bx, by, bz]) =
            (self.0[launch.kernel as usize].raw(), launch.grid, launch.block);
        let (stream, parameters, extra) = (stream.raw(), parameters.as_mut_ptr(), ptr::null_mut());
        // SAFETY: every kernel takes one `Args`, which HIP copies before it returns.
        unsafe {
            call!(
                Hip,
                hip::hipModuleLaunchKernel(
                    function, gx, gy, gz, bx, by, bz, 0, stream, parameters, extra
                )
            )
        }
    }
}

/// Whether the section headers, which end a code object, are all there.
fn is_whole_elf(image: &[u8]) -> bool {
    let Some(header) = image.first_chunk::<64>().filter(|header| header.starts_with(b"\x7fELF"))
    else {
        return false;
    };
    let field = |at: usize, bytes: usize| {
        header[at..at + bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    field(0x28, 8).saturating_add(field(0x3a, 2) * field(0x3c, 2)) <= image.len() as u64
}
