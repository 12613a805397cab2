//! An NVIDIA GPU with a cubin of the kernels, and cuBLAS beside it.

use std::ffi::CString;
use std::path::Path;

use shimforge_kernels::{Kernel, Launch, Target, Type};
use shimforge_probe::device::{Device, Memory};
use shimforge_probe::library::{Library, by_mut, by_ref};

use crate::checks::{Gpu, bytes_of};

const MULTIPROCESSOR_COUNT: i64 = 16;
/// What the overlay allows a GEMM by default.
pub(crate) const SCRATCH_BYTES: u64 = 16 << 20;

/// Frees what was uploaded when it is dropped.
pub(crate) struct Cuda<'a> {
    device: &'a Device,
    functions: Vec<i64>,
    allocations: Vec<Memory<'a>>,
}

impl<'a> Cuda<'a> {
    pub(crate) fn load(device: &'a Device, cubin: &str) -> Self {
        let path = CString::new(cubin).expect("a path has no NUL");
        let mut module = 0_i64;
        // SAFETY: the arguments are a handle's worth of space and a C string.
        unsafe { device.check("cuModuleLoad", &[by_mut(&mut module), by_ref(&*path)]) }
            .unwrap_or_else(|error| panic!("{cubin} does not load: {error}"));
        let find = |kernel: &Kernel| {
            let mut function = 0_i64;
            let arguments = [by_mut(&mut function), module, by_ref(kernel.c_name())];
            // SAFETY: as above, with the module that was just loaded.
            unsafe { device.check("cuModuleGetFunction", &arguments) }
                .unwrap_or_else(|error| panic!("the cubin lacks {kernel:?}: {error}"));
            function
        };
        Self { device, functions: Kernel::ALL.iter().map(find).collect(), allocations: Vec::new() }
    }

    pub(crate) fn target(&self) -> Target {
        let mut count = 0_u32;
        let arguments = [by_mut(&mut count), MULTIPROCESSOR_COUNT, 0];
        // SAFETY: the attribute is an int.
        unsafe { self.device.check("cuDeviceGetAttribute", &arguments) }.expect("device 0 answers");
        // A multiprocessor has the lanes of two compute units.
        Target::new("").with_compute_units(2 * count).with_scratch_limit(SCRATCH_BYTES)
    }
}

impl Gpu for Cuda<'_> {
    fn upload(&mut self, bytes: Vec<u8>) -> u64 {
        let memory = self.device.allocate(bytes.len()).expect("the GPU has room");
        memory.write(&bytes).expect("the upload succeeds");
        let address = memory.address() as u64;
        self.allocations.push(memory);
        address
    }

    fn download(&mut self, address: u64) -> Vec<u8> {
        let memory = self.allocations.iter().rfind(|memory| memory.address() == address as i64);
        memory.expect("the address was uploaded").read().expect("no kernel faulted")
    }

    fn launch(&mut self, launch: &Launch) {
        let parameters = [by_ref(bytes_of(&launch.args))];
        let mut arguments = vec![self.functions[launch.kernel as usize]];
        arguments.extend(launch.grid.iter().chain(&launch.block).map(|&size| i64::from(size)));
        arguments.extend([0, 0, by_ref(&parameters), 0]);
        // SAFETY: the kernel takes one parameter, which the driver copies before it returns.
        unsafe { self.device.check("cuLaunchKernel", &arguments) }
            .unwrap_or_else(|error| panic!("{:?} did not launch: {error}", launch.kernel));
    }
}

/// cuBLAS and cuBLASLt with one handle, in their default modes: f32 is not rounded to TF32.
pub(crate) struct Cublas {
    blas: Library,
    lt: Library,
    pub handle: i64,
}

impl Cublas {
    pub(crate) fn open() -> Self {
        let open = |name| Library::open(Path::new(name)).expect("cuBLAS 13 is on the library path");
        let mut cublas =
            Self { lt: open("libcublasLt.so.13"), blas: open("libcublas.so.13"), handle: 0 };
        let mut handle = 0_i64;
        // SAFETY: the argument is a handle's worth of space.
        unsafe { cublas.call("cublasCreate_v2", &[by_mut(&mut handle)]) };
        cublas.handle = handle;
        cublas
    }

    /// # Safety
    /// `arguments` must be valid for the function.
    pub(crate) unsafe fn call(&self, name: &str, arguments: &[i64]) {
        let library = if name.starts_with("cublasLt") { &self.lt } else { &self.blas };
        // SAFETY: the caller vouches for the arguments.
        unsafe { library.check(name, arguments, &[]) }.expect("cuBLAS takes the call");
    }
}

/// The `cudaDataType`.
pub(crate) fn data_type(element: Type) -> i64 {
    match element {
        Type::F32 => 0,
        Type::F64 => 1,
        Type::F16 => 2,
        Type::I8 => 3,
        Type::C32 => 4,
        Type::C64 => 5,
        Type::C8 => 7,
        Type::I32 => 10,
        Type::BF16 => 14,
    }
}
