//! The heuristic query and the GEMM.

use std::ffi::c_void;
use std::sync::Arc;

use shimforge_rocm::hip::*;
use shimforge_rocm::hipblaslt::{self, *};
use shimforge_rocm::kernel_name::CppString;

use super::descriptors::{Class, Descriptor, Layout, NO_TYPE, find, layout};
use super::kernels::{Activation, Epilogue, KERNEL_NAMES, Request};
use super::{Answer, claim_buffer, device_of, kind, launch_stream};
use crate::error::require;
use crate::host::Ptr;
use crate::math::{Dense, Kind, Op, Outcome, Value, View};
use crate::memory::Memory;
use crate::runtime::Runtime;

/// The workspace size of each algorithm that the heuristic returns, in order. As with AMD's split-K
/// kernels, if the caller allows a workspace, the first algorithm may need one.
const WORKSPACES: [usize; 3] = [4096, 0, 0];

type LayoutPtr = Ptr<hipblasLtMatrixLayoutOpaque_t>;

export! { hipblaslt -> hipblasStatus_t;
    fn hipblasLtMatmulAlgoGetHeuristic(rt, handle: hipblasLtHandle_t,
        matmul: hipblasLtMatmulDesc_t, a: hipblasLtMatrixLayout_t, b: hipblasLtMatrixLayout_t,
        c: hipblasLtMatrixLayout_t, d: hipblasLtMatrixLayout_t,
        preference: hipblasLtMatmulPreference_t, wanted: i32,
        results: *mut hipblasLtMatmulHeuristicResult_t, found: *mut i32) {
        let problem = Problem::read(rt, handle, matmul, [a, b, c, d])?;
        let preference = find(rt, Class::Preference, preference)
            .map_err(|_| HIPBLAS_STATUS_NOT_INITIALIZED)?;
        let limit = preference.get(HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES.0) as usize;
        heuristic(rt, &problem, limit, wanted, results, found)
    }

    fn hipblasLtMatmul(rt, handle: hipblasLtHandle_t, matmul: hipblasLtMatmulDesc_t,
        alpha: *const c_void, a: *const c_void, a_layout: hipblasLtMatrixLayout_t,
        b: *const c_void, b_layout: hipblasLtMatrixLayout_t, beta: *const c_void,
        c: *const c_void, c_layout: hipblasLtMatrixLayout_t, d: *mut c_void,
        d_layout: hipblasLtMatrixLayout_t, algo: *const hipblasLtMatmulAlgo_t,
        workspace: *mut c_void, workspace_len: usize, stream: hipStream_t) {
        let problem = Problem::read(rt, handle, matmul, [a_layout, b_layout, c_layout, d_layout])?;
        multiply(rt, problem, [alpha, beta], [a, b, c, d], algo, (workspace, workspace_len), stream)
    }
}

/// A copy of the descriptors, which the caller may change or destroy before the work runs.
struct Problem {
    handle: Ptr,
    device: usize,
    matmul: Descriptor,
    layouts: [Layout; 4],
}

impl Problem {
    fn read(
        rt: &mut Runtime,
        handle: Ptr,
        matmul: Ptr<hipblasLtMatmulDescOpaque_t>,
        [a, b, c, d]: [LayoutPtr; 4],
    ) -> Answer<Self> {
        Ok(Self {
            handle,
            device: device_of(rt, handle)?,
            matmul: find(rt, Class::Matmul, matmul)?.clone(),
            layouts: [layout(rt, a)?, layout(rt, b)?, layout(rt, c)?, layout(rt, d)?],
        })
    }

    fn get(&self, which: hipblasLtMatmulDescAttributes_t) -> i64 {
        self.matmul.get(which.0)
    }

    fn ops(&self) -> [Op; 2] {
        [HIPBLASLT_MATMUL_DESC_TRANSA, HIPBLASLT_MATMUL_DESC_TRANSB].map(|which| {
            if self.get(which) == i64::from(HIPBLAS_OP_N.0) { Op::None } else { Op::Transpose }
        })
    }

    /// m, n and k. Nothing checks that B and C agree with them, or that leading dimensions fit.
    fn shape(&self) -> [i64; 3] {
        let [a, _, _, d] = self.layouts;
        [d.rows, d.cols, self.ops()[0].shape(a.rows, a.cols).1]
    }

    fn epilogue(&self) -> Epilogue {
        Epilogue::new(hipblasLtEpilogue_t(self.get(HIPBLASLT_MATMUL_DESC_EPILOGUE) as i32))
    }

    /// The leading dimension and batch stride of the auxiliary output.
    fn aux_strides(&self) -> (i64, i64) {
        let ld = self.get(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
        let stride = self.get(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE);
        let [m, n, _] = self.shape();
        (if ld > 0 { ld } else { m }, if stride > 0 { stride } else { ld.saturating_mul(n) })
    }

    fn is_valid(&self) -> bool {
        let ([m, n, k], (aux_ld, aux_stride)) = (self.shape(), self.aux_strides());
        let batch = self.layouts[0].batch;
        let has_aux = self.get(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) != 0
            && aux_ld >= m
            && aux_stride >= m.saturating_mul(n);
        m.min(n).min(k) >= 0
            && batch > 0
            && self.layouts.iter().all(|layout| layout.batch == batch && layout.stride >= 0)
            && (!self.epilogue().aux || has_aux)
    }

    /// `None` if hipBLASLt has no kernel.
    fn request(&self, rt: &Runtime) -> Option<Request> {
        let [a, b, c, d] = self.layouts.map(|layout| kind(layout.datatype));
        let (a, b, output) = (a?, b?, d.filter(|_| c == d)?);
        let or_default = |which, default| match self.get(which) {
            NO_TYPE => Some(default),
            datatype => kind(datatype),
        };
        let default_bias = match output {
            Kind::F32 if a.is_fp8() => Kind::Bf16,
            Kind::E4m3 | Kind::E5m2 => Kind::F16,
            other => other,
        };
        let modes = [HIPBLASLT_MATMUL_DESC_A_SCALE_MODE, HIPBLASLT_MATMUL_DESC_B_SCALE_MODE];
        let vector_scales = match modes.map(|m| hipblasLtMatmulMatrixScale_t(self.get(m) as i32)) {
            [
                HIPBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F,
                HIPBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F,
            ] => false,
            modes if modes == [HIPBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F; 2] => true,
            _ => return None,
        };
        let request = Request {
            ops: self.ops(),
            a,
            b,
            output,
            compute: self.matmul.compute,
            epilogue: self.epilogue(),
            bias: or_default(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, default_bias)?,
            aux: or_default(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, output)?,
            // Every mode but the host's means a device vector for alpha, and a host beta.
            alpha_vector: self.get(HIPBLASLT_MATMUL_DESC_POINTER_MODE) != 0,
            scaled: SCALES.iter().any(|&scale| self.get(scale) != 0),
            vector_scales,
        };
        // The order of a matrix is otherwise ignored: row-major data is read as column-major.
        let swizzled = self.layouts.iter().any(|layout| layout.order.0 > HIPBLASLT_ORDER_ROW.0);
        let [m, n, _] = self.shape();
        let available = request.has_kernel(&rt.gpus[self.device])
            && !rt.controls.faults.no_algorithms
            && !swizzled
            && self.get(HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER) == 0
            && m.min(n) > 0;
        available.then_some(request)
    }
}

const SCALES: [hipblasLtMatmulDescAttributes_t; 4] = [
    HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_C_SCALE_POINTER,
    HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER,
];

fn heuristic(
    rt: &Runtime,
    problem: &Problem,
    workspace_limit: usize,
    wanted: i32,
    results: Ptr<hipblasLtMatmulHeuristicResult_t>,
    found: Ptr<i32>,
) -> Answer {
    require(wanted > 0 && !results.is_null(), HIPBLAS_STATUS_INVALID_VALUE)?;
    found.write(0)?;
    let gpu = &rt.gpus[problem.device];
    if !gpu.has_hipblaslt() {
        report!("rocblaslt error: Cannot read TensileLibrary_lazy_{}.dat", gpu.gfx());
        return Err(HIPBLAS_STATUS_INVALID_VALUE);
    }
    let is_complex =
        |layout: &Layout| [HIP_C_32F, HIP_C_64F].contains(&hipDataType(layout.datatype as i32));
    require(!problem.layouts.iter().any(is_complex), HIPBLAS_STATUS_INTERNAL_ERROR)?;
    let Some(request) = problem.request(rt).filter(|_| problem.is_valid()) else { return Ok(()) };
    let fits = |&(_, workspace): &(u8, usize)| workspace <= workspace_limit;
    let mut offered = Vec::from_iter((0u8..).zip(WORKSPACES).filter(fits));
    // Past the tuned algorithms, AMD's order differs between processes.
    if std::process::id().is_multiple_of(2) {
        offered[1..].reverse();
    }
    for (place, (index, workspaceSize)) in offered.into_iter().take(wanted as usize).enumerate() {
        let mut data = [index; 16];
        data[1] = request.kernel();
        data[8..].copy_from_slice(&request.family(gpu).to_le_bytes());
        results.skip(place).write(hipblasLtMatmulHeuristicResult_t {
            algo: hipblasLtMatmulAlgo_t { data, max_workspace_bytes: workspace_limit },
            workspaceSize,
            state: HIPBLAS_STATUS_SUCCESS,
            wavesCount: 1.0,
            reserved: [0; 4],
        })?;
        found.write(place as i32 + 1)?;
    }
    Ok(())
}

/// `hipblaslt_ext::getKernelNameFromAlgo`. The caller never frees the text.
///
/// # Safety
/// `algo` points to an algorithm.
#[unsafe(no_mangle)]
unsafe extern "C" fn hipblasLtKernelName(
    _: hipblasLtHandle_t,
    algo: *const hipblasLtMatmulAlgo_t,
) -> CppString {
    // SAFETY: promised by the caller.
    let kernel = unsafe { Ptr::new(algo) }.read().map_or(0, |algo| usize::from(algo.data[1]));
    let name = KERNEL_NAMES[kernel % KERNEL_NAMES.len()];
    let (length, capacity) = (name.len(), name.len());
    CppString { text: name.as_ptr(), length, capacity, rest_of_short_text: 0 }
}

/// The workspace that an algorithm needs, provided that it can run this request at all.
fn workspace_of(algo: Ptr<hipblasLtMatmulAlgo_t>, family: u64) -> Answer<usize> {
    let Ok(algo) = algo.read() else { return Ok(0) };
    let workspace = WORKSPACES.get(usize::from(algo.data[0]));
    workspace.copied().filter(|_| algo.data[8..] == family.to_le_bytes()).ok_or_else(|| {
        report!("hipblasLtMatmul: the algorithm was not chosen for these types and transposes");
        HIPBLAS_STATUS_INTERNAL_ERROR
    })
}

fn multiply(
    rt: &mut Runtime,
    problem: Problem,
    [alpha, beta]: [Ptr; 2],
    matrices @ [a, b, c, d]: [Ptr; 4],
    algo: Ptr<hipblasLtMatmulAlgo_t>,
    (workspace, workspace_len): (Ptr, usize),
    stream: Ptr<ihipStream_t>,
) -> Answer {
    let valid = |condition| require(condition, HIPBLAS_STATUS_INVALID_VALUE);
    valid(workspace_len == 0 || !workspace.is_null())?;
    valid(problem.is_valid())?;
    valid(rt.gpus[problem.device].has_hipblaslt())?;
    let [m, _, k] = problem.shape();
    if m == 0 {
        return Ok(());
    }
    valid(![beta, c, d].iter().any(|pointer| pointer.is_null()) && (k == 0 || !alpha.is_null()))?;
    valid(!problem.epilogue().bias || problem.get(HIPBLASLT_MATMUL_DESC_BIAS_POINTER) != 0)?;
    let same_type = problem.layouts[2].datatype == problem.layouts[3].datatype;
    require(same_type, HIPBLAS_STATUS_INVALID_ENUM)?;
    let request = problem.request(rt).ok_or(HIPBLAS_STATUS_INTERNAL_ERROR)?;

    let scale = request.accumulator();
    let read = |scalar: Ptr| scalar.read_bytes(scale.size()).map(|bytes| scale.load(&bytes));
    let alpha_value = match k {
        0 => Value::ZERO,
        _ if request.alpha_vector => Value::ONE,
        _ => read(alpha)?,
    };
    valid(alpha_value.is_zero() || !(a.is_null() || b.is_null()))?;
    let scratch = workspace_of(algo, request.family(&rt.gpus[problem.device]))?;
    valid(scratch <= workspace_len)?;
    let stream = launch_stream(rt, problem.device, stream)?;
    if scratch > 0 {
        claim_buffer(rt, problem.handle, stream)?;
    }
    let job = Job {
        n: rt.gpus[problem.device].columns_reached(problem.shape()[1]),
        problem,
        request,
        matrices: matrices.map(Ptr::address),
        alpha: alpha_value,
        alpha_vector: if request.alpha_vector { alpha.address() } else { 0 },
        beta: read(beta)?,
    };
    let run = move |memory: &mut Memory| {
        (0..job.problem.layouts[0].batch).try_for_each(|index| job.run(memory, index))
    };
    let queued = rt.launch_in((workspace.address(), scratch), stream, Arc::new(run));
    queued.map_err(|_| HIPBLAS_STATUS_INTERNAL_ERROR)
}

struct Job {
    n: i64,
    problem: Problem,
    request: Request,
    matrices: [u64; 4],
    alpha: Value,
    alpha_vector: u64,
    beta: Value,
}

impl Job {
    fn run(&self, memory: &mut Memory, index: i64) -> Outcome {
        let Self { problem, request, .. } = self;
        let ([m, _, k], n) = (problem.shape(), self.n);
        let matrix = |which: usize, kind, (rows, cols)| {
            let Layout { ld, stride, .. } = problem.layouts[which];
            View::matrix(self.matrices[which], kind, rows, cols, ld).member(index, stride)
        };
        let d = matrix(3, request.output, (m, n));
        let old = if self.beta.is_zero() { d } else { matrix(2, request.output, (m, n)) };
        let old = old.load(memory)?;
        let product = if self.alpha.is_zero() {
            Dense::zeros(old.rows, old.cols)
        } else {
            let [op_a, op_b] = request.ops;
            let a = matrix(0, request.a, op_a.shape(m, k)).load(memory)?.apply(op_a);
            a.times(&matrix(1, request.b, op_b.shape(k, n)).load(memory)?.apply(op_b))
        };

        let mut vector = |address: u64, kind, len: i64, step, absent| match address {
            0 => Ok(vec![absent; len as usize]),
            _ => View::vector(address, kind, len, step).values(memory),
        };
        let [scale_a, scale_b, scale_c, scale_d] = SCALES.map(|scale| problem.get(scale) as u64);
        let step = request.vector_scales.into();
        let scale_a = vector(scale_a, Kind::F32, m, step, Value::ONE)?;
        let scale_b = vector(scale_b, Kind::F32, n, step, Value::ONE)?;
        let beta = self.beta * vector(scale_c, Kind::F32, 1, 0, Value::ONE)?[0];
        let scale_d = vector(scale_d, Kind::F32, 1, 0, Value::ONE)?[0];
        let alphas = vector(self.alpha_vector, request.accumulator(), m, 1, Value::ONE)?;
        let bias = problem.get(HIPBLASLT_MATMUL_DESC_BIAS_POINTER) as u64;
        let bias = if request.epilogue.bias { bias } else { 0 };
        let bias = vector(bias, request.bias, m, 1, Value::ZERO)?;

        let linear = Dense::from_fn(old.rows, old.cols, &|row, col| {
            let alpha = self.alpha * alphas[row] * scale_a[row] * scale_b[col];
            let at = (row, col);
            request.accumulator().combine(alpha, product[at], beta, old[at]) + bias[row]
        });
        if request.epilogue.aux {
            let address = problem.get(HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) as u64;
            let (ld, stride) = problem.aux_strides();
            let aux = View::matrix(address, request.aux, m, n, ld).member(index, stride);
            aux.store(memory, &linear)?;
        }
        // To round the auxiliary output to bf16, AMD's kernel adds half a unit in the last place to
        // its register. It then applies the activation to that changed value.
        let after_aux = |x: f64| match (request.epilogue.aux, request.aux, (x as f32).to_bits()) {
            (true, Kind::Bf16, bits) if !x.is_nan() => {
                f32::from_bits(bits + 0x7fff + (bits >> 16 & 1)).into()
            }
            _ => x,
        };
        d.update(memory, &mut |row, col, _| {
            scale_d * Value::real(self.activate(after_aux(linear[(row, col)].re)))
        })
    }

    fn activate(&self, x: f64) -> f64 {
        let argument = |which| f64::from(f32::from_bits(self.problem.get(which) as u32));
        match self.request.epilogue.activation {
            Activation::None | Activation::Unavailable => x,
            Activation::Relu => x.max(0.0),
            Activation::Gelu => {
                let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x * x * x);
                // AMD's kernel multiplies by 0.5 last, after the rest has been rounded to f32.
                0.5 * f64::from((x * (1.0 + inner.tanh())) as f32)
            }
            Activation::Swish => x / (1.0 + (-x).exp()),
            Activation::Clamp => x
                .min(argument(HIPBLASLT_MATMUL_DESC_EPILOGUE_ACT_ARG1_EXT))
                .max(argument(HIPBLASLT_MATMUL_DESC_EPILOGUE_ACT_ARG0_EXT)),
        }
    }
}
