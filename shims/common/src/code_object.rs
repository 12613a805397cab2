//! Our own kernels, in a code object that is loaded when it is first needed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, OnceLock};

use shimforge_rocm::module::own_folder;

use crate::gpu::Gpu;
use crate::hip::capture;
use crate::pointer::{RawPtr, Stream};
use crate::status::{Error, ErrorKind, Result};
use crate::sync::lock;
use crate::{call, report};

/// The file `<folder>/<gfx>.hsaco` beside this library, for one GPU. Keep it in a
/// [`PerGpu`](crate::gpu::PerGpu). It is never unloaded.
///
/// A load fails with `NoMemory`, or else with `Unsupported` and a reason that names the file. The
/// GPU must be current. Each use tries again after a failure.
pub struct CodeObject {
    gpu: &'static Gpu,
    folder: PathBuf,
    module: OnceLock<RawPtr>,
    /// Each kernel's name, and its function once that is resolved.
    kernels: Vec<(&'static CStr, OnceLock<RawPtr>)>,
    /// The functions that were asked for by name.
    named: Mutex<BTreeMap<&'static CStr, RawPtr>>,
    /// The reason for the last failure. It is locked during a load.
    failure: Mutex<&'static str>,
}

/// Why a load failed: HIP's error, or something about the file.
enum Failure {
    Hip(Error),
    File(String),
}

impl CodeObject {
    /// Reads nothing yet. A kernel is known by its name or, more quickly, by its index in
    /// `kernels`.
    pub fn new(
        gpu: &'static Gpu,
        folder: impl Into<PathBuf>,
        kernels: impl IntoIterator<Item = &'static CStr>,
    ) -> Self {
        let kernels = kernels.into_iter().map(|name| (name, OnceLock::new())).collect();
        let (module, named, failure) = Default::default();
        Self { gpu, folder: folder.into(), module, kernels, named, failure }
    }

    /// Loads the file and resolves every kernel now, for a library that chooses its routes by
    /// whether that works.
    pub fn preload(&self) -> Result<()> {
        (0..self.kernels.len()).try_for_each(|kernel| self.function(kernel).map(drop))
    }

    /// The error of the last load that failed for another reason than memory.
    pub fn last_failure(&self) -> Error {
        Error::unsupported(*lock(&self.failure))
    }

    /// Enqueues a kernel that needs no dynamic shared memory.
    ///
    /// # Safety
    /// The kernel has one parameter, with the layout of `A`. The memory that it accesses through
    /// that stays valid until it has run.
    pub unsafe fn launch<A: Copy>(
        &self,
        kernel: usize,
        sizes: [[u32; 3]; 2],
        argument: A,
        stream: Stream,
    ) -> Result<()> {
        // SAFETY: the caller promised the same.
        unsafe { Self::enqueue(self.function(kernel)?, sizes, argument, stream) }
    }

    /// # Safety
    /// As for [`CodeObject::launch`].
    pub unsafe fn launch_by_name<A: Copy>(
        &self,
        name: &'static CStr,
        sizes: [[u32; 3]; 2],
        argument: A,
        stream: Stream,
    ) -> Result<()> {
        let function = match lock(&self.named).entry(name) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(self.resolve(name)?),
        };
        // SAFETY: the caller promised the same.
        unsafe { Self::enqueue(function, sizes, argument, stream) }
    }

    /// # Safety
    /// As for [`CodeObject::launch`].
    unsafe fn enqueue<A: Copy>(
        function: RawPtr,
        [[gx, gy, gz], [bx, by, bz]]: [[u32; 3]; 2],
        mut argument: A,
        stream: Stream,
    ) -> Result<()> {
        let function = function.raw();
        let mut parameters = [(&raw mut argument).cast::<c_void>()];
        let (stream, parameters, extra) = (stream.raw(), parameters.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller promised the parameter, which HIP copies before it returns.
        unsafe {
            call!(
                Hip,
                hip::hipModuleLaunchKernel(
                    function, gx, gy, gz, bx, by, bz, 0, stream, parameters, extra
                )
            )
        }
    }

    #[inline]
    fn function(&self, kernel: usize) -> Result<RawPtr> {
        let (name, function) = &self.kernels[kernel];
        match function.get() {
            Some(&function) => Ok(function),
            None => self.resolve(name).map(|found| *function.get_or_init(|| found)),
        }
    }

    #[cold]
    fn resolve(&self, name: &CStr) -> Result<RawPtr> {
        let (mut failure, _relaxed) = (lock(&self.failure), capture::relax());
        let cause = match self.module().and_then(|module| find(module, name)) {
            Ok(found) => return Ok(found),
            Err(Failure::Hip(error)) if error.kind == ErrorKind::NoMemory => return Err(error),
            Err(Failure::Hip(error)) => error.to_string(),
            Err(Failure::File(cause)) => cause,
        };
        let (file, Gpu { ordinal, gfx, .. }) = (self.file(), self.gpu);
        let shown = file.display();
        let reason = format!("no kernels of ours in {shown} ({cause}); see `shimforge port {gfx}`");
        if *failure != reason {
            report::note(&format!("device {ordinal} ({gfx}): {reason}"));
            *failure = reason.leak();
        }
        Err(Error::unsupported(*failure))
    }

    fn file(&self) -> PathBuf {
        own_folder().unwrap_or_default().join(&self.folder).join(format!("{}.hsaco", self.gpu.gfx))
    }

    fn module(&self) -> Result<RawPtr, Failure> {
        match self.module.get() {
            Some(&module) => Ok(module),
            None => load(&self.file()).map(|module| *self.module.get_or_init(|| module)),
        }
    }
}

fn load(file: &Path) -> Result<RawPtr, Failure> {
    let image = std::fs::read(file).map_err(|error| Failure::File(error.to_string()))?;
    if !is_whole_elf(&image) {
        return Err(Failure::File("the file is cut short, or is not a code object".into()));
    }
    let mut module = ptr::null_mut();
    // SAFETY: HIP takes the image's length from its header, which was checked above.
    unsafe { call!(Hip, hip::hipModuleLoadData(&mut module, image.as_ptr().cast())) }
        .map_err(Failure::Hip)?;
    // HIP may read the image again when it first launches a function.
    image.leak();
    Ok(RawPtr(module.expose_provenance()))
}

fn find(module: RawPtr, name: &CStr) -> Result<RawPtr, Failure> {
    let mut function = ptr::null_mut();
    // SAFETY: the module is loaded, the name is a C string, and the result goes to a local.
    let found = unsafe {
        call!(Hip, hip::hipModuleGetFunction(&mut function, module.raw(), name.as_ptr()))
    };
    match found {
        Ok(()) => Ok(RawPtr(function.expose_provenance())),
        Err(error) if error.kind == ErrorKind::NoMemory => Err(Failure::Hip(error)),
        Err(_) => Err(Failure::File(format!("it lacks {name:?}, so it is from another build"))),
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
