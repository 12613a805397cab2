//! GEMMs on hipBLASLt.
//!
//! Its API looks like cuBLASLt's, but it returns success for much that it does not do: it ignores
//! row-major order and unknown epilogues, takes device scalars for a vector and a host value, and
//! reads scalars in the accumulator type whatever the scale type is. So it gets only problems that
//! it is known to handle, and for which its heuristic offers an algorithm.

mod algorithms;

use shimforge_rocm::hipblaslt::*;
use shimforge_rocm::kernel_name::Tile;

use self::algorithms::ranked;
use super::problem::{Extras, Gemm, Layout, Problem, Scalars};
use super::rocblas::MAX_COLUMNS;
use crate::backend::hipblaslt::{self as backend, Algorithm, Descriptor};
use crate::batch::MAX_BATCH;
use crate::cuda::*;
use crate::pointer::Ptr;
use crate::session::Session;
use crate::settings;
use crate::status::{Error, Outcome, Result, Route};
use crate::types::Type;
use shimforge_common::scratch::Buffer;

/// The attributes that take [`Extras::scales`].
const SCALES: [hipblasLtMatmulDescAttributes_t; 5] = [
    HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_C_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER,
];

/// The scale modes of A and B, and the mode with a scale for each row and column. They are given
/// by number so that `check.cpp` passes on an SDK from before them, which refuses the attributes.
const SCALE_MODES: [hipblasLtMatmulDescAttributes_t; 2] =
    [hipblasLtMatmulDescAttributes_t(31), hipblasLtMatmulDescAttributes_t(32)];
const OUTER_VECTORS: i32 = 3;

pub(super) struct Plan {
    descriptor: Descriptor,
    layouts: [backend::Layout; 4],
    /// Needs no workspace, and so serves any stream.
    algorithm: Algorithm,
    /// A better one that does, such as split-K for the long k dimension of a weight gradient.
    with_workspace: Option<Algorithm>,
    /// What one workgroup computes in the better of the two, if hipBLASLt says.
    pub tile: Option<Tile>,
}

fn data_type(ty: Type) -> Option<hipDataType> {
    Some(match ty {
        Type::F16 => HIP_R_16F,
        Type::BF16 => HIP_R_16BF,
        Type::F32 => HIP_R_32F,
        Type::F64 => HIP_R_64F,
        Type::I8 => HIP_R_8I,
        Type::I32 => HIP_R_32I,
        Type::E4M3 => HIP_R_8F_E4M3,
        Type::E5M2 => HIP_R_8F_E5M2,
        Type::C32 | Type::C64 | Type::C8 => return None,
    })
}

/// Its ReLU writes values where cuBLASLt writes bits, and it has no gradients for Radeons.
fn epilogue(epilogue: cublasLtEpilogue_t) -> Option<hipblasLtEpilogue_t> {
    Some(match epilogue {
        CUBLASLT_EPILOGUE_DEFAULT => HIPBLASLT_EPILOGUE_DEFAULT,
        CUBLASLT_EPILOGUE_BIAS => HIPBLASLT_EPILOGUE_BIAS,
        CUBLASLT_EPILOGUE_RELU => HIPBLASLT_EPILOGUE_RELU,
        CUBLASLT_EPILOGUE_RELU_BIAS => HIPBLASLT_EPILOGUE_RELU_BIAS,
        CUBLASLT_EPILOGUE_GELU => HIPBLASLT_EPILOGUE_GELU,
        CUBLASLT_EPILOGUE_GELU_BIAS => HIPBLASLT_EPILOGUE_GELU_BIAS,
        CUBLASLT_EPILOGUE_GELU_AUX => HIPBLASLT_EPILOGUE_GELU_AUX,
        CUBLASLT_EPILOGUE_GELU_AUX_BIAS => HIPBLASLT_EPILOGUE_GELU_AUX_BIAS,
        _ => return None,
    })
}

fn is_expressible(problem: &Problem, extras: &Extras) -> bool {
    let (fusion, sum) = (&extras.fusion, problem.a.ty.accumulator());
    let layouts = [problem.a, problem.b, problem.c, problem.d];
    let fits = |size: i64| (1..=i32::MAX.into()).contains(&size);
    let scalars = match problem.scalars {
        Scalars::Host => problem.scale.accumulator() == sum,
        Scalars::AlphaVector => [problem.scale, sum] == [Type::F32; 2] && fusion.alpha_stride == 0,
        Scalars::Device | Scalars::DeviceVectors => false,
    };
    scalars
        && !problem.indirect
        && [problem.m, problem.n, problem.k, problem.batch].into_iter().all(fits)
        && problem.n <= MAX_COLUMNS
        && problem.batch <= MAX_BATCH
        && layouts.iter().all(|layout| fits(layout.ld) && layout.stride >= 0)
        && !problem.c.op.transposed
        && !problem.d.op.transposed
        && problem.c.ty == problem.d.ty
        && problem.c.ld >= problem.m
        && fusion.bias_stride == 0
        && (!fusion.epilogue.uses_aux() || fusion.aux.ty == problem.d.ty)
}

fn layout(layout: Layout, rows: i64, columns: i64, batch: i64) -> Option<backend::Layout> {
    let shape = layout.op.apply(rows, columns);
    let made = backend::Layout::new(data_type(layout.ty)?, shape, layout.ld).ok()?;
    if batch > 1 {
        made.set(HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch as i32).ok()?;
        made.set(HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.stride).ok()?;
    }
    Some(made)
}

fn descriptor(problem: &Problem, extras: &Extras) -> Option<Descriptor> {
    let (fusion, sum) = (&extras.fusion, problem.a.ty.accumulator());
    let (epilogue, scale) = (epilogue(fusion.epilogue.kind())?, data_type(sum)?);
    let bias_type = data_type(fusion.bias_type)?;
    let compute = match sum {
        Type::F64 => HIPBLAS_COMPUTE_64F,
        Type::I32 => HIPBLAS_COMPUTE_32I,
        _ => HIPBLAS_COMPUTE_32F,
    };
    let describe = || -> Result<Descriptor> {
        let made = Descriptor::new(compute, scale)?;
        let operation = |of: Layout| if of.op.transposed { HIPBLAS_OP_T } else { HIPBLAS_OP_N };
        made.set(HIPBLASLT_MATMUL_DESC_TRANSA, operation(problem.a))?;
        made.set(HIPBLASLT_MATMUL_DESC_TRANSB, operation(problem.b))?;
        made.set(HIPBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
        if fusion.epilogue.adds_bias() {
            made.set(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, bias_type)?;
        }
        if fusion.epilogue.uses_aux() {
            made.set(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, fusion.aux.ld)?;
            made.set(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, fusion.aux.stride)?;
        }
        if problem.scalars == Scalars::AlphaVector {
            let mode = HIPBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
            made.set(HIPBLASLT_MATMUL_DESC_POINTER_MODE, mode)?;
        }
        if fusion.outer_scales {
            SCALE_MODES.iter().try_for_each(|&mode| made.set(mode, OUTER_VECTORS))?;
        }
        set_pointers(&made, extras)?;
        Ok(made)
    };
    describe().ok()
}

/// These change from call to call.
fn set_pointers(descriptor: &Descriptor, extras: &Extras) -> Result<()> {
    if extras.fusion.epilogue.adds_bias() {
        descriptor.set(HIPBLASLT_MATMUL_DESC_BIAS_POINTER, extras.bias)?;
    }
    if extras.fusion.epilogue.uses_aux() {
        descriptor.set(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, extras.aux)?;
    }
    let mut given = SCALES.into_iter().zip(extras.scales).filter(|(_, scale)| !scale.is_null());
    given.try_for_each(|(attribute, scale)| descriptor.set(attribute, scale))
}

/// The most workspace that an algorithm may need. A call's own limit is rounded down, so that like
/// calls share a plan. A tuning table's ranks are among the algorithms that fit our own workspace.
pub(super) fn workspace_limit(session: &Session) -> usize {
    let settings = settings::get();
    match session.workspace_limit.checked_ilog2() {
        Some(bits) if settings.tuning_table.is_none() => 1 << bits,
        _ => settings.workspace_bytes,
    }
}

impl Plan {
    /// The algorithm of this rank among those that are safe for these sizes.
    pub(super) fn new(
        session: &mut Session,
        problem: &Problem,
        extras: &Extras,
        rank: usize,
    ) -> Option<Self> {
        let (limit, ordinal) = (workspace_limit(session), session.device.ordinal);
        let library =
            session.backends().hipblaslt.as_ref().filter(|_| is_expressible(problem, extras))?;
        let Problem { m, n, k, batch, a, b, c, d, .. } = *problem;
        let descriptor = descriptor(problem, extras)?;
        let layouts = [
            layout(a, m, k, batch)?,
            layout(b, k, n, batch)?,
            layout(c, m, n, batch)?,
            layout(d, m, n, batch)?,
        ];
        let within = |limit| {
            let offered = |count| library.algorithms(&descriptor, &layouts, limit, count).ok();
            let sizes = [m, n, k].map(i64::unsigned_abs);
            ranked(rank, sizes, offered, |it| library.tile(ordinal, it))
        };
        let best = within(limit);
        let with_workspace = best.filter(|best| best.workspaceSize > 0);
        // The best of all is also the best without a workspace, if it needs none.
        let algorithm =
            best.filter(|best| rank == 0 && best.workspaceSize == 0).or_else(|| within(0))?;
        let tile = library.tile(ordinal, &with_workspace.unwrap_or(algorithm));
        Some(Self { descriptor, layouts, algorithm, with_workspace, tile })
    }

    /// The better algorithm and its workspace, if this call can have them.
    fn better(&self, session: &mut Session) -> Option<(&Algorithm, Buffer)> {
        let (better, stream) = (self.with_workspace.as_ref()?, session.context.stream);
        session.backends().hipblaslt.as_ref().filter(|library| library.allows_workspace(stream))?;
        Some((better, session.scratch(better.workspaceSize).ok()?))
    }

    pub(super) fn run(&self, session: &mut Session, gemm: &Gemm, extras: &Extras) -> Outcome {
        let Problem { scale, scalars, .. } = gemm.problem;
        let host_alpha = if scalars == Scalars::Host { scale.read(gemm.alpha)? } else { [0.0; 2] };
        let on_host =
            [host_alpha, scale.read(gemm.beta)?].map(|value| scale.accumulator().encode(value));
        // SAFETY: `on_host` outlives the matmul below, which reads it before it returns.
        let [alpha, beta] = on_host.each_ref().map(|scalar| unsafe { Ptr::of(scalar) });
        let alpha = if scalars == Scalars::Host { alpha } else { gemm.alpha };
        let (stream, better) = (session.context.stream, self.better(session));
        let library = session.backends().hipblaslt.as_ref();
        let library = library.ok_or(Error::unsupported("there is no hipBLASLt handle"))?;
        set_pointers(&self.descriptor, extras)?;
        let (scalars, matrices) = ([alpha, beta], [gemm.a, gemm.b, gemm.c, gemm.d]);
        let Self { descriptor, layouts, .. } = self;
        let handle = library.lock(stream, better.is_some());
        let (algorithm, workspace) =
            better.filter(|_| handle.has_counters).unwrap_or((&self.algorithm, Buffer::default()));
        handle.matmul(descriptor, layouts, algorithm, scalars, matrices, workspace)?;
        Ok(Route::Hipblaslt)
    }
}
