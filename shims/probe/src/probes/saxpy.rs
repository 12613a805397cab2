//! `y = a·x + y`, from a shipped code object, from source through hiprtc, and from PTX.

use std::ffi::{CStr, CString};

use anyhow::{Context, Result, anyhow, bail};
use shimforge_kernels::{Axpy, Scalar, Target, Type, Vector};
use shimforge_probe::device::Device;
use shimforge_probe::library::{Library, Unsupported, by_mut, by_ref};
use shimforge_probe::protocol::{self, Report};

use super::numbers::{download, expect_close, sample, upload};
use super::{Probe, devices};
use crate::options::Options;

/// More than one block, and not a whole number of them.
const COUNT: usize = 700;
/// Values after `y`, which must stay as they are.
const MARGIN: usize = 100;
const BLOCK: usize = 256;
const A: f32 = -1.75;

/// The `HIP_LAUNCH_PARAM_*` markers.
const BUFFER_POINTER: i64 = 1;
const BUFFER_SIZE: i64 = 2;
const END: i64 = 3;

const PTX: &str = concat!(include_str!("saxpy.ptx"), "\0");
const SOURCE: &CStr = cr#"
extern "C" __global__ void saxpy(unsigned n, float a, const float *x, float *y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"#;

/// HIP and the CUDA driver have the same module calls under different names.
struct Api {
    load: &'static str,
    function: &'static str,
    launch: &'static str,
}

const HIP: Api = Api {
    load: "hipModuleLoadData",
    function: "hipModuleGetFunction",
    launch: "hipModuleLaunchKernel",
};
const CUDA: Api =
    Api { load: "cuModuleLoadData", function: "cuModuleGetFunction", launch: "cuLaunchKernel" };

pub(crate) fn parse_code_object(options: &mut Options) -> Result<Probe> {
    let (hip, kernels) = (options.path("--hip")?, options.path("--kernels")?);
    Ok(Box::new(move || {
        protocol::step("loading the runtime");
        let gfx = devices::describe(&Library::open(&hip)?, 0)?.gfx;
        let (device, file) = (Device::hip(&hip)?, kernels.join(format!("{gfx}.hsaco")));
        if !file.exists() {
            bail!(Unsupported(format!("the stack has no code object for {gfx}")));
        }
        let image = std::fs::read(&file).with_context(|| file.display().to_string())?;
        protocol::step("loading the code object");
        let module = HIP.load(&device, &image)?;
        check(&device, &|x, y| {
            let [x, y] = [x, y].map(|address| Vector::contiguous(address as u64, Type::F32));
            let axpy = Axpy { n: COUNT as u64, batch: 1, alpha: Scalar::real(A.into()), x, y };
            let plan = axpy.plan(&Target::new(&gfx)).map_err(|why| anyhow!("{why:?}"))?;
            plan.launches(None).try_for_each(|launch| {
                let size = size_of_val(&launch.args);
                let extra = [BUFFER_POINTER, by_ref(&launch.args), BUFFER_SIZE, by_ref(&size), END];
                let function = HIP.function(&device, module, launch.kernel.c_name())?;
                let shape = [launch.grid, launch.block];
                // SAFETY: the planner made these arguments for this kernel and these buffers.
                unsafe { HIP.launch(&device, function, shape, [0, by_ref(&extra)]) }
            })
        })?;
        Ok(Report::pass(format!("{gfx}.hsaco, {COUNT} values")))
    }))
}

pub(crate) fn parse_hiprtc(options: &mut Options) -> Result<Probe> {
    let (hip, hiprtc) = (options.path("--hip")?, options.path("--hiprtc")?);
    Ok(Box::new(move || {
        protocol::step("loading the runtime");
        let gfx = devices::describe(&Library::open(&hip)?, 0)?.gfx;
        let (device, hiprtc) = (Device::hip(&hip)?, Library::open(&hiprtc)?);
        protocol::compiling("hiprtcCompileProgram");
        run_plain_kernel(&device, &HIP, &compile(&hiprtc, &gfx)?)?;
        Ok(Report::pass(format!("compiled for {gfx}, {COUNT} values")))
    }))
}

pub(crate) fn parse_ptx(options: &mut Options) -> Result<Probe> {
    let cuda = options.path("--cuda")?;
    Ok(Box::new(move || {
        protocol::step("starting the driver");
        let device = Device::cuda(&cuda)?;
        protocol::compiling("cuModuleLoadData");
        run_plain_kernel(&device, &CUDA, PTX.as_bytes())?;
        Ok(Report::pass(format!("PTX kernel, {COUNT} values")))
    }))
}

/// Gives `launch` the addresses of x and y, and checks what it leaves in y.
fn check(device: &Device, launch: &dyn Fn(i64, i64) -> Result<()>) -> Result<()> {
    let (x, y) = (sample(COUNT + MARGIN, 1), sample(COUNT + MARGIN, 2));
    let term = |i: usize| if i < COUNT { A * x[i] } else { 0.0 };
    let want: Vec<f64> = y.iter().enumerate().map(|(i, y)| f64::from(term(i) + y)).collect();
    let (x, y) = (upload(device, &x)?, upload(device, &y)?);
    protocol::step("running the kernel");
    launch(x.address(), y.address())?;
    device.synchronize()?;
    expect_close("y", &download(&y)?, &want, 1e-6)
}

fn run_plain_kernel(device: &Device, api: &Api, image: &[u8]) -> Result<()> {
    let function = api.function(device, api.load(device, image)?, c"saxpy")?;
    check(device, &|x, y| {
        let count = COUNT as u32;
        let parameters = [by_ref(&count), by_ref(&A), by_ref(&x), by_ref(&y)];
        let shape = [[COUNT.div_ceil(BLOCK) as u32, 1, 1], [BLOCK as u32, 1, 1]];
        // SAFETY: those are the four parameters of `saxpy`, in both its forms.
        unsafe { api.launch(device, function, shape, [by_ref(&parameters), 0]) }
    })
}

fn compile(hiprtc: &Library, gfx: &str) -> Result<Vec<u8>> {
    let target = CString::new(format!("--offload-arch={gfx}"))?;
    let flags = [by_ref(target.as_c_str())];
    let mut program = 0_i64;
    let create = [by_mut(&mut program), by_ref(SOURCE), by_ref(c"saxpy.hip"), 0, 0, 0];
    // SAFETY: the calls follow hiprtc's prototypes, and each buffer has the size that it gave.
    unsafe {
        hiprtc.check("hiprtcCreateProgram", &create, &[])?;
        let fetch = |size_of, contents| {
            let mut size = 0_usize;
            hiprtc.check(size_of, &[program, by_mut(&mut size)], &[])?;
            let mut bytes = vec![0_u8; size + 1];
            hiprtc.check(contents, &[program, by_mut(&mut *bytes)], &[]).map(|()| bytes)
        };
        let status = hiprtc.call("hiprtcCompileProgram", &[program, 1, by_ref(&flags)])?;
        if status != 0 {
            let log = fetch("hiprtcGetProgramLogSize", "hiprtcGetProgramLog")?;
            let log = CStr::from_bytes_until_nul(&log)?.to_string_lossy();
            bail!("hiprtcCompileProgram returned {status}: {}", log.trim());
        }
        fetch("hiprtcGetCodeSize", "hiprtcGetCode")
    }
}

impl Api {
    fn load(&self, device: &Device, image: &[u8]) -> Result<i64> {
        let mut module = 0_i64;
        // SAFETY: the image is a whole code object, or text that ends in a NUL.
        unsafe { device.check(self.load, &[by_mut(&mut module), by_ref(image)]) }?;
        Ok(module)
    }

    fn function(&self, device: &Device, module: i64, name: &CStr) -> Result<i64> {
        let mut function = 0_i64;
        // SAFETY: the module came from `load`.
        unsafe { device.check(self.function, &[by_mut(&mut function), module, by_ref(name)]) }?;
        Ok(function)
    }

    /// Launches on the null stream.
    ///
    /// # Safety
    /// One of `arguments`, the parameter array or `extra`, must be right for the kernel.
    unsafe fn launch(
        &self,
        device: &Device,
        function: i64,
        grid_and_block: [[u32; 3]; 2],
        arguments: [i64; 2],
    ) -> Result<()> {
        let mut slots = vec![function];
        slots.extend(grid_and_block.as_flattened().iter().map(|&size| i64::from(size)));
        slots.extend([0, 0, arguments[0], arguments[1]]);
        // SAFETY: the caller vouches for the kernel's arguments.
        unsafe { device.check(self.launch, &slots) }
    }
}
