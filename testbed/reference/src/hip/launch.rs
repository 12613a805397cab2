//! Launches of kernels on the interpreter.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_interpreter::{Checks, FaultKind, Kernel, Launch};
use shimforge_rocm::hip::{self, *};

use super::device::{LDS_BYTES, MAX_BLOCK_THREADS, MAX_GRID, MAX_PROCESSOR_THREADS};
use super::module::Function;
use super::{event, objects};
use crate::error::{Fault, HipResult, require};
use crate::gpu::NARROW_GRID;
use crate::host::Ptr;
use crate::memory::Memory;
use crate::runtime::Runtime;

/// HIP's two ways to pass arguments: an array of pointers to them, or `extra`.
type Arguments = [Ptr<*mut c_void>; 2];

export! { hip -> hipError_t;
    fn hipModuleLaunchKernel(rt, function: hipFunction_t, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32, lds_bytes: u32, stream: hipStream_t,
        parameters: *mut *mut c_void, extra: *mut *mut c_void) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let function = find(rt, function)?;
        launch(rt, function, Shape { grid, block, lds_bytes }, stream, [parameters, extra])
    }

    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(rt, out: *mut i32,
        function: hipFunction_t, threads: i32, lds_bytes: usize) {
        let Function { module, name } = find(rt, function)?;
        let module = module.upgrade().ok_or(hipErrorInvalidHandle)?;
        let kernel = module.program.object().kernel(&name).ok_or(hipErrorNotFound)?;
        require(threads > 0, hipErrorInvalidValue)?;
        let threads = threads.unsigned_abs().next_multiple_of(kernel.wave_size);
        let lds_bytes = lds_bytes.saturating_add(kernel.lds_bytes as usize).max(1);
        let blocks = (MAX_PROCESSOR_THREADS / threads).min((LDS_BYTES as usize / lds_bytes) as u32);
        Ok(out.write(if threads > MAX_BLOCK_THREADS { 0 } else { blocks as i32 })?)
    }
}

/// The prototype is written by hand, because `hip_ext.h` declares it among templates that only a
/// HIP compiler can read.
#[allow(non_camel_case_types)]
mod extension {
    use super::*;

    #[rustfmt::skip]
    pub(super) type hipExtModuleLaunchKernel = unsafe extern "C" fn(
        hipFunction_t, u32, u32, u32, u32, u32, u32, usize, hipStream_t,
        *mut *mut c_void, *mut *mut c_void, hipEvent_t, hipEvent_t, u32,
    ) -> hipError_t;
}

export! { extension -> hipError_t;
    // This function's grid is in work-items, not in workgroups.
    fn hipExtModuleLaunchKernel(rt, function: hipFunction_t, items_x: u32, items_y: u32,
        items_z: u32, block_x: u32, block_y: u32, block_z: u32, lds_bytes: usize,
        stream: hipStream_t, parameters: *mut *mut c_void, extra: *mut *mut c_void,
        start: hipEvent_t, stop: hipEvent_t, _flags: u32) {
        let (items, block) = ([items_x, items_y, items_z], [block_x, block_y, block_z]);
        if (0..3).any(|axis| !items[axis].is_multiple_of(block[axis])) {
            report!("{items:?} work-items in blocks of {block:?} leave a part, which is not modelled");
            return Err(hipErrorNotSupported);
        }
        let grid = [0, 1, 2].map(|axis| items[axis] / block[axis].max(1));
        let record = |rt: &mut Runtime, event: Ptr<ihipEvent_t>| match event.is_null() {
            true => Ok(()),
            false => event::record(rt, event, stream.address()),
        };
        let function = find(rt, function)?;
        record(rt, start)?;
        launch(rt, function, Shape::new(grid, block, lds_bytes), stream, [parameters, extra])?;
        record(rt, stop)
    }
}

fn find(rt: &mut Runtime, function: Ptr<ihipModuleSymbol_t>) -> HipResult<Function> {
    rt.device()?;
    objects(rt).functions.get(function).cloned().ok_or(hipErrorInvalidHandle)
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    lds_bytes: u32,
}

impl Shape {
    pub(super) fn new(grid: [u32; 3], block: [u32; 3], lds_bytes: usize) -> Self {
        Self { grid, block, lds_bytes: lds_bytes.try_into().unwrap_or(u32::MAX) }
    }

    fn check(self, kernel: &Kernel, most: [u32; 3]) -> HipResult {
        let Self { grid, block, lds_bytes } = self;
        let threads = block.iter().fold(1u32, |product, &len| product.saturating_mul(len));
        // The dispatch packet counts work-items, in 32 bits for each axis.
        let fits = (0..3).all(|axis| {
            (1..=most[axis]).contains(&grid[axis]) && grid[axis].checked_mul(block[axis]).is_some()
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

/// Copies the arguments into their layout in the kernel.
fn arguments(
    kernel: &Kernel,
    checks: Checks,
    [parameters, extra]: Arguments,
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
    // HIP does not check this, and some of Tensile's kernels end in padding that it does not pass.
    if given < bytes.len() && checks == Checks::Strict {
        report!("{} takes {} bytes of arguments, not {given}", kernel.name, bytes.len());
        return Err(hipErrorInvalidValue);
    }
    let len = given.min(bytes.len());
    if len > 0 {
        bytes[..len].copy_from_slice(&extra.skip(1).follow()?.read_bytes(len)?);
    }
    Ok(bytes)
}

pub(super) fn launch(
    rt: &mut Runtime,
    Function { module, name }: Function,
    shape: Shape,
    stream: Ptr<ihipStream_t>,
    given: Arguments,
) -> HipResult {
    let stream = rt.stream(stream.address())?;
    require(stream.device == rt.device()?, hipErrorInvalidHandle)?;
    let loaded = module.upgrade().ok_or(hipErrorInvalidHandle)?;
    require(loaded.device == stream.device, hipErrorInvalidDevice)?;
    let kernel = loaded.program.object().kernel(&name).ok_or(hipErrorNotFound)?;
    // AMD's libraries rely on the GPU's real grid limits, which are larger than those that HIP
    // reports.
    let most = match (loaded.checks, rt.gpus[stream.device].has_narrow_grids()) {
        (Checks::Strict, _) => MAX_GRID,
        (Checks::Relaxed, true) => [MAX_GRID[0], NARROW_GRID, NARROW_GRID],
        (Checks::Relaxed, false) => [MAX_GRID[0]; 3],
    };
    shape.check(kernel, most)?;
    let arguments = arguments(kernel, loaded.checks, given)?;
    let [grid, block] = [shape.grid, shape.block].map(|[x, y, z]| format!("{x},{y},{z}"));
    let description = format!("{name} grid {grid} block {block}");
    // Queued work keeps its module alive, because rocFFT unloads one without waiting.
    let run = move |memory: &mut Memory| {
        let mut launch = Launch::new(shape.grid, shape.block, &arguments);
        (launch.dynamic_lds_bytes, launch.checks) = (shape.lds_bytes, loaded.checks);
        loaded.program.launch(&name, &launch, memory).map(drop).map_err(|fault| Fault {
            error: match fault.kind() {
                FaultKind::OutOfBounds => hipErrorIllegalAddress,
                _ => hipErrorLaunchFailure,
            },
            reason: fault.to_string(),
        })
    };
    rt.launch_as(&description, stream, Arc::new(run))
}
