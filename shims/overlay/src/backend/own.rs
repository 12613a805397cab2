//! Our code object for a GPU, from the `kernels` folder beside this library.

use std::ffi::c_void;
use std::path::Path;
use std::ptr;

use shimforge_kernels::{Kernel, Launch};
use shimforge_rocm::module::own_folder;

use super::{call, hip};
use crate::pointer::Ptr;
use crate::status::Result;

/// The loaded functions, in the order of [`Kernel::ALL`]. The module is never unloaded.
pub struct Kernels([Ptr; Kernel::COUNT]);

impl Kernels {
    /// Loads onto the current device.
    pub fn load(gfx: &str) -> Result<Self, String> {
        let file = own_folder().unwrap_or_default().join("kernels").join(format!("{gfx}.hsaco"));
        Self::load_file(&file).map_err(|reason| {
            format!(
                "no kernels of ours in {} ({reason}); see `shimforge port {gfx}`",
                file.display()
            )
        })
    }

    fn load_file(file: &Path) -> Result<Self, String> {
        let image = std::fs::read(file).map_err(|error| error.to_string())?;
        if !is_whole_elf(&image) {
            return Err("the file is cut short, or is not a code object".into());
        }
        // HIP may read the image again when it first launches a function.
        let image = image.leak();
        let _relaxed = hip::relax_capture();
        let mut module = ptr::null_mut();
        // SAFETY: HIP takes the image's length from its header, which was checked above.
        unsafe { call!(Hip, hip::hipModuleLoadData(&mut module, image.as_ptr().cast())) }
            .map_err(|error| error.reason)?;
        let mut functions = [Ptr::NULL; Kernel::COUNT];
        for (slot, kernel) in functions.iter_mut().zip(Kernel::ALL) {
            let (mut function, name) = (ptr::null_mut(), kernel.c_name());
            // SAFETY: the module is loaded, the name is a C string, and the result goes to a local.
            unsafe { call!(Hip, hip::hipModuleGetFunction(&mut function, module, name.as_ptr())) }
                .map_err(|_| format!("it lacks {name:?}, so it is from another build"))?;
            *slot = Ptr(function.expose_provenance());
        }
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
