//! The default route for a GEMM, from what is known of the kernel that each would run.
//!
//! `shimforge survey` shows those kernels, and docs/overlay.md gives the evidence.

use shimforge_kernels::Unit;
use shimforge_rocm::kernel_name::{Tile, is_large};

use super::problem::{Extras, Gemm, Problem};
use super::{Choice, own};
use crate::device::Device;
use crate::session::Session;
use crate::status::Route;
use crate::types::Type;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    /// Tiny tiles without matrix instructions, measured at a tenth of a tuned kernel's speed.
    Tiny,
    /// A kernel that is not tuned for this GPU or type, such as rocBLAS's fallbacks.
    Generic,
    Tuned,
}

/// On Radeons hipBLASLt is tuned for the types that have matrix instructions, and rocBLAS for the
/// others. Our own kernels have not been measured on one, and so come last.
fn order(device: &Device, input: Type) -> [Route; 3] {
    match input {
        Type::F32 | Type::F64 if device.is_rdna() => [Route::Rocblas, Route::Hipblaslt, Route::Own],
        _ => Route::GEMM,
    }
}

pub(super) fn needs_tuned_kernel(problem: &Problem) -> bool {
    is_large([problem.m, problem.n, problem.k, problem.batch])
}

/// The first route that serves the GEMM, or for a large one the first with the best grade.
pub(super) fn best(
    session: &mut Session,
    gemm: &Gemm,
    extras: &Extras,
    without: Option<Route>,
) -> Option<Choice> {
    let mut best: Option<(Grade, Choice)> = None;
    let device = session.device;
    let is_graded = device.is_rdna() && needs_tuned_kernel(&gemm.problem);
    let routes = order(device, gemm.problem.a.ty).into_iter();
    for route in routes.filter(|&route| Some(route) != without) {
        let Some(choice) = Choice::of(route, 0, session, gemm, extras) else { continue };
        let grade = if is_graded { grade(&choice, device, gemm, extras) } else { Grade::Tuned };
        if grade == Grade::Tuned {
            return Some(choice);
        }
        if best.as_ref().is_none_or(|(so_far, _)| grade > *so_far) {
            best = Some((grade, choice));
        }
    }
    best.map(|(_, choice)| choice)
}

fn grade(choice: &Choice, device: &'static Device, gemm: &Gemm, extras: &Extras) -> Grade {
    let input = gemm.problem.a.ty;
    let tuned_if = |is_tuned| if is_tuned { Grade::Tuned } else { Grade::Generic };
    match choice {
        Choice::Hipblaslt(plan, _) => match plan.tile {
            Some(tile @ Tile { wmma: false, .. }) if tile.is_tiny() => Grade::Tiny,
            Some(tile) => {
                let has_wmma = input.own().is_ok_and(|ty| device.target.unit(ty) == Unit::Wmma);
                tuned_if(!tile.is_tiny() && (tile.wmma || !has_wmma))
            }
            // A hipBLASLt that does not name its kernels is taken to be like those that do.
            None if matches!(input, Type::F32 | Type::F64) => Grade::Tiny,
            None => Grade::Tuned,
        },
        Choice::Rocblas(method) => {
            tuned_if(rocblas_is_tuned(device, &gemm.problem, method.output(&gemm.problem)))
        }
        Choice::Own => tuned_if(own::is_tiled(gemm, extras)),
    }
}

/// rocBLAS cannot be asked which kernel it will run, but its files tell which types it was tuned
/// for.
fn rocblas_is_tuned(device: &'static Device, problem: &Problem, output: Type) -> bool {
    let types = match (problem.a.ty, output) {
        (Type::F16, Type::F16) => "HH_HPA",
        (Type::F16, _) => "HS_HPA",
        (Type::BF16, Type::BF16) => "BB_HPA",
        (Type::BF16, _) => "BS_HPA",
        (Type::I8, _) => "I8I_HPA",
        (Type::F64, _) => "DD",
        (Type::C32, _) => "CC",
        (Type::C64, _) => "ZZ",
        _ => "SS",
    };
    // The files do not show one gap: of RDNA3, only gfx1100 has tuned f32 kernels for pointer
    // arrays.
    let is_gap = types == "SS"
        && problem.indirect
        && device.gfx.starts_with("gfx11")
        && device.gfx != "gfx1100";
    !is_gap && device.rocblas_kernels().is_ok_and(|files| files.are_tuned_for(types))
}
