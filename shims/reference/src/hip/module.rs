//! Code objects, and launches of their kernels on the interpreter.

use std::ffi::{c_char, c_void};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use sha2::{Digest, Sha256};
use shimforge_isa::{CodeObject, FaultKind, Kernel, Launch, Program};
use shimforge_rocm::hip::{self, *};

use super::device::{LDS_BYTES, MAX_BLOCK_THREADS, MAX_GRID};
use crate::export::require;
use crate::gpu::variable;
use crate::host::Ptr;
use crate::os;
use crate::runtime::{Fault, HipResult, Memory, Runtime};

pub type Module = Arc<Loaded>;

pub struct Loaded {
    device: usize,
    program: Arc<Program>,
}

/// It dies with its module.
#[derive(Clone)]
pub struct Function {
    module: Weak<Loaded>,
    name: String,
}

export! { hip -> hipError_t;
    fn hipModuleLoad(rt, out: *mut hipModule_t, path: *const c_char) {
        load(rt, out, &fs::read(path.read_text()?).map_err(|_| hipErrorFileNotFound)?)
    }

    fn hipModuleLoadData(rt, out: *mut hipModule_t, image: *const c_void) {
        // The image comes without a length, so make sure of an ELF file before reading on.
        require(image.read_bytes(4)? == b"\x7fELF", hipErrorInvalidImage)?;
        let len = CodeObject::length_from_header(&image.cast().read()?);
        load(rt, out, &image.read_bytes(len.ok_or(hipErrorInvalidImage)?)?)
    }

    fn hipModuleUnload(rt, module: hipModule_t) {
        rt.hip.modules.remove(module).map(drop).ok_or(hipErrorInvalidHandle)
    }

    fn hipModuleGetFunction(rt, out: *mut hipFunction_t, module: hipModule_t,
        name: *const c_char) {
        let (out, name) = (out.required()?, name.read_text()?);
        let module = rt.hip.modules.get(module).ok_or(hipErrorInvalidHandle)?;
        require(module.program.object().kernel(&name).is_some(), hipErrorNotFound)?;
        let function = Function { module: Arc::downgrade(module), name };
        Ok(out.write_address(rt.hip.functions.add(function))?)
    }

    fn hipModuleLaunchKernel(rt, function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32, lds_bytes: u32, stream: hipStream_t,
        parameters: *mut *mut c_void, extra: *mut *mut c_void) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch(rt, function, Shape { grid, block, lds_bytes }, stream.address(), parameters, extra)
    }
}

fn load(rt: &mut Runtime, out: Ptr<hipModule_t>, bytes: &[u8]) -> HipResult {
    let (out, device) = (out.required()?, rt.device()?);
    let object = CodeObject::parse(bytes).map_err(|fault| {
        report!("{}: {fault}", rt.controls.call);
        hipErrorInvalidImage
    })?;
    let (built_for, gfx) = (object.target().name(), rt.gpus[device].gfx());
    if built_for != gfx {
        report!("a code object for {built_for} cannot load on {gfx}");
        return Err(hipErrorNoBinaryForGpu);
    }
    let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let program = match rt.hip.programs.iter().find(|(known, _)| *known == hash) {
        Some((_, program)) => Arc::clone(program),
        None => {
            let program = Arc::new(Program::new(object, listing(&hash)?));
            rt.hip.programs.push((hash, Arc::clone(&program)));
            program
        }
    };
    Ok(out.write_address(rt.hip.modules.add(Arc::new(Loaded { device, program })))?)
}

fn listing(hash: &str) -> HipResult<String> {
    let extra = variable("SHIMFORGE_REFERENCE_LISTINGS").map(PathBuf::from);
    let own = os::own_folder().and_then(|folder| Some(folder.parent()?.join("listings")));
    // The last one serves a copy of this library that was put beside a program.
    let sdk = variable("HIP_PATH").map(|root| PathBuf::from(root).join("listings"));
    let paths = [extra, own, sdk].into_iter().flatten();
    let paths: Vec<_> = paths.map(|folder| folder.join(format!("{hash}.s"))).collect();
    paths.iter().find_map(|path| fs::read_to_string(path).ok()).ok_or_else(|| {
        report!(
            "this code object has no listing; build again, or write its `llvm-objdump -d` to {}",
            paths.first().map_or(format!("{hash}.s"), |path| path.display().to_string())
        );
        hipErrorSharedObjectInitFailed
    })
}

#[derive(Clone, Copy)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    lds_bytes: u32,
}

impl Shape {
    fn check(self, kernel: &Kernel) -> HipResult {
        let Self { grid, block, lds_bytes } = self;
        let threads = block.iter().fold(1u32, |product, &len| product.saturating_mul(len));
        // The dispatch packet counts work-items, in 32 bits for each axis.
        let fits = (0..3).all(|axis| {
            (1..=MAX_GRID[axis]).contains(&grid[axis])
                && grid[axis].checked_mul(block[axis]).is_some()
        });
        let lds_fits = lds_bytes.saturating_add(kernel.lds_bytes) <= LDS_BYTES;
        let error = if !fits || !lds_fits || !(1..=MAX_BLOCK_THREADS).contains(&threads) {
            hipErrorInvalidValue
        } else if threads > kernel.max_workgroup_size {
            hipErrorLaunchFailure
        } else {
            return Ok(());
        };
        report!(
            "{} cannot launch with grid {grid:?}, block {block:?} and {lds_bytes} bytes of LDS",
            kernel.name
        );
        Err(error)
    }
}

/// Copies the arguments, in either of HIP's two forms, into their layout in the kernel.
fn arguments(
    kernel: &Kernel,
    parameters: Ptr<*mut c_void>,
    extra: Ptr<*mut c_void>,
) -> HipResult<Vec<u8>> {
    let mut bytes = vec![0; kernel.explicit_bytes()];
    if extra.is_null() {
        for (index, argument) in kernel.explicit_args().enumerate() {
            let value = parameters.required()?.skip(index).follow()?;
            let value = value.read_bytes(argument.size as usize)?;
            bytes[argument.offset as usize..][..value.len()].copy_from_slice(&value);
        }
        return Ok(bytes);
    }
    require(parameters.is_null(), hipErrorInvalidValue)?;
    // BUFFER_POINTER, BUFFER_SIZE and END, in this order and no other.
    for (index, tag) in [(0, 1), (2, 2), (4, 3)] {
        require(extra.skip(index).follow()?.address() == tag, hipErrorInvalidValue)?;
    }
    let given: usize = extra.skip(3).follow()?.cast().read()?;
    if given < bytes.len() {
        report!("{} takes {} bytes of arguments, not {given}", kernel.name, bytes.len());
        return Err(hipErrorInvalidValue);
    }
    if !bytes.is_empty() {
        bytes = extra.skip(1).follow()?.read_bytes(bytes.len())?;
    }
    Ok(bytes)
}

fn launch(
    rt: &mut Runtime,
    function: Ptr<ihipModuleSymbol_t>,
    shape: Shape,
    stream: u64,
    parameters: Ptr<*mut c_void>,
    extra: Ptr<*mut c_void>,
) -> HipResult {
    let stream = rt.stream(stream)?;
    require(stream.device == rt.device()?, hipErrorInvalidHandle)?;
    let Function { module, name } =
        rt.hip.functions.get(function).cloned().ok_or(hipErrorInvalidHandle)?;
    let loaded = module.upgrade().ok_or(hipErrorInvalidHandle)?;
    require(loaded.device == stream.device, hipErrorInvalidDevice)?;
    let kernel = loaded.program.object().kernel(&name).ok_or(hipErrorNotFound)?;
    shape.check(kernel)?;
    let arguments = arguments(kernel, parameters, extra)?;
    let run = move |memory: &mut Memory| {
        let loaded =
            module.upgrade().ok_or_else(|| format!("the module of {name} was unloaded"))?;
        let mut launch = Launch::new(shape.grid, shape.block, &arguments);
        launch.dynamic_lds_bytes = shape.lds_bytes;
        loaded.program.launch(&name, &launch, memory).map(drop).map_err(|fault| Fault {
            error: match fault.kind() {
                FaultKind::OutOfBounds => hipErrorIllegalAddress,
                _ => hipErrorLaunchFailure,
            },
            reason: fault.to_string(),
        })
    };
    rt.launch(stream, Arc::new(run))
}
