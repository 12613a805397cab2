//! The GEMM family.

use super::{ensure_ld, ensure_sizes};
use crate::backend::rocblas::Form;
use crate::cuda::{cublasGemmAlgo_t, cublasOperation_t};
use crate::gemm::problem::{Extras, Gemm, Layout, Problem, Scalars, precision, scale_type};
use crate::gemm::{goes_straight_to_rocblas, multiply_on_rocblas, run};
use crate::handle::State;
use crate::pointer::Ptr;
use crate::status::{Outcome, Result, Route, ensure_supported};
use crate::types::{ComputeType, DataType, Op, Operation, Type};

#[derive(Clone, Copy)]
struct Types {
    input: Type,
    output: Type,
    scale: Type,
}

impl Types {
    const fn all(ty: Type) -> Self {
        Self { input: ty, output: ty, scale: ty }
    }

    fn parse([a, b, c]: [DataType; 3], precision: Type) -> Result<Self> {
        ensure_supported(a == b, "A and B differ in type")?;
        let (input, output) = (Type::parse(a)?, Type::parse(c)?);
        Ok(Self { input, output, scale: scale_type(precision, input, output)? })
    }
}

#[derive(Clone, Copy)]
enum Batch {
    Strided([i64; 3], i64),
    Pointers(i64),
}

const SINGLE: Batch = Batch::Strided([0; 3], 1);

fn describe(
    handle: &State, Types { input, output, scale }: Types, [transa, transb]: [Op; 2],
    [m, n, k]: [i64; 3], [alpha, beta]: [Ptr; 2], [a, b, c]: [Ptr; 3], [lda, ldb, ldc]: [i64; 3],
    batch: Batch,
) -> Result<Gemm> {
    let (opa, opb) = (Operation::parse(transa)?, Operation::parse(transb)?);
    let (strides, batch, indirect) = match batch {
        Batch::Strided(strides, count) => (strides, count, false),
        Batch::Pointers(count) => ([0; 3], count, true),
    };
    ensure_sizes([m, n, k, batch])?;
    ensure_ld(lda, opa.apply(m, k).0)?;
    ensure_ld(ldb, opb.apply(k, n).0)?;
    ensure_ld(ldc, m)?;
    let result = Layout { ty: output, op: Operation::NONE, ld: ldc, stride: strides[2] };
    let problem = Problem {
        m, n, k, batch, scale, indirect,
        a: Layout { ty: input, op: opa, ld: lda, stride: strides[0] },
        b: Layout { ty: input, op: opb, ld: ldb, stride: strides[1] },
        c: result,
        d: result,
        scalars: if handle.device_scalars() { Scalars::Device } else { Scalars::Host },
    };
    Ok(Gemm { problem, alpha, beta, a, b, c, d: c })
}

fn multiply(
    handle: &State, types: Types, ops: [Op; 2], sizes: [i64; 3], scalars: [Ptr; 2],
    matrices: [Ptr; 3], lds: [i64; 3], batch: Batch,
) -> Outcome {
    let gemm = describe(handle, types, ops, sizes, scalars, matrices, lds, batch)?;
    // BLAS returns before it looks at C, and so does rocBLAS on the fast path.
    if gemm.c.is_null() && gemm.keeps_c() {
        return Ok(Route::Host);
    }
    let mut session = handle.session()?;
    let route = if goes_straight_to_rocblas(&mut session, &gemm) {
        multiply_on_rocblas(&mut session, &gemm)?
    } else {
        run(&mut session, gemm, &Extras::NONE, None)?
    };
    handle.enable_fast_path(&mut session);
    Ok(route)
}

pub fn plain(
    handle: &State, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64,
) -> Outcome {
    let (ops, lds) = ([transa, transb], [lda, ldb, ldc]);
    multiply(handle, Types::all(form.ty), ops, [m, n, k], [alpha, beta], [a, b, c], lds, SINGLE)
}

pub fn batched(
    handle: &State, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, b: Ptr, ldb: i64, beta: Ptr, c: Ptr, ldc: i64, count: i64,
) -> Outcome {
    let (ops, lds, batch) = ([transa, transb], [lda, ldb, ldc], Batch::Pointers(count));
    multiply(handle, Types::all(form.ty), ops, [m, n, k], [alpha, beta], [a, b, c], lds, batch)
}

pub fn strided(
    handle: &State, form: &Form, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, lda: i64, stride_a: i64, b: Ptr, ldb: i64, stride_b: i64,
    beta: Ptr, c: Ptr, ldc: i64, stride_c: i64, count: i64,
) -> Outcome {
    let (ops, lds) = ([transa, transb], [lda, ldb, ldc]);
    let batch = Batch::Strided([stride_a, stride_b, stride_c], count);
    multiply(handle, Types::all(form.ty), ops, [m, n, k], [alpha, beta], [a, b, c], lds, batch)
}

/// `SgemmEx` and `CgemmEx`, whose names give the type of alpha and beta.
pub fn mixed(
    handle: &State, scale: Type, transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64,
) -> Outcome {
    let types = Types::parse([a_type, b_type, c_type], scale.real())?;
    ensure_supported(types.scale == scale, "this function has no GEMM of these types")?;
    let (ops, lds) = ([transa, transb], [lda, ldb, ldc]);
    multiply(handle, types, ops, [m, n, k], [alpha, beta], [a, b, c], lds, SINGLE)
}

/// As on NVIDIA's recent GPUs, the algorithm is left to the library whatever the caller asks.
pub fn plain_ex(
    handle: &State, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Outcome {
    let types = Types::parse([a_type, b_type, c_type], precision(compute)?)?;
    let (ops, lds) = ([transa, transb], [lda, ldb, ldc]);
    multiply(handle, types, ops, [m, n, k], [alpha, beta], [a, b, c], lds, SINGLE)
}

pub fn batched_ex(
    handle: &State, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, b: Ptr, b_type: DataType, ldb: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64,
    count: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Outcome {
    let types = Types::parse([a_type, b_type, c_type], precision(compute)?)?;
    let (ops, lds, batch) = ([transa, transb], [lda, ldb, ldc], Batch::Pointers(count));
    multiply(handle, types, ops, [m, n, k], [alpha, beta], [a, b, c], lds, batch)
}

pub fn strided_ex(
    handle: &State, (): (), transa: Op, transb: Op, m: i64, n: i64, k: i64,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: i64, stride_a: i64,
    b: Ptr, b_type: DataType, ldb: i64, stride_b: i64,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: i64, stride_c: i64,
    count: i64, compute: ComputeType, _: cublasGemmAlgo_t,
) -> Outcome {
    let types = Types::parse([a_type, b_type, c_type], precision(compute)?)?;
    let (ops, lds) = ([transa, transb], [lda, ldb, ldc]);
    let batch = Batch::Strided([stride_a, stride_b, stride_c], count);
    multiply(handle, types, ops, [m, n, k], [alpha, beta], [a, b, c], lds, batch)
}

/// All but `a`, `b` and `c` are host arrays with one element for each group, and `width` is the
/// bytes in one of their integers.
pub fn grouped(
    handle: &State, (ty, width): (Type, usize), transa: Ptr, transb: Ptr, m: Ptr, n: Ptr, k: Ptr,
    alpha: Ptr, a: Ptr, lda: Ptr, b: Ptr, ldb: Ptr, beta: Ptr, c: Ptr, ldc: Ptr,
    groups: i64, group_size: Ptr,
) -> Outcome {
    let integers = [m, n, k, lda, ldb, ldc, group_size];
    let (ops, scalars) = ([transa, transb], [alpha, beta]);
    run_groups(handle, Types::all(ty), ops, (integers, width), scalars, [a, b, c], groups)
}

pub fn grouped_ex(
    handle: &State, width: usize, transa: Ptr, transb: Ptr, m: Ptr, n: Ptr, k: Ptr,
    alpha: Ptr, a: Ptr, a_type: DataType, lda: Ptr, b: Ptr, b_type: DataType, ldb: Ptr,
    beta: Ptr, c: Ptr, c_type: DataType, ldc: Ptr,
    groups: i64, group_size: Ptr, compute: ComputeType,
) -> Outcome {
    let types = Types::parse([a_type, b_type, c_type], precision(compute)?)?;
    let integers = [m, n, k, lda, ldb, ldc, group_size];
    let (ops, scalars) = ([transa, transb], [alpha, beta]);
    run_groups(handle, types, ops, (integers, width), scalars, [a, b, c], groups)
}

fn run_groups(
    handle: &State, types: Types, [transa, transb]: [Ptr; 2], (integers, width): ([Ptr; 7], usize),
    scalars: [Ptr; 2], matrices: [Ptr; 3], groups: i64,
) -> Outcome {
    ensure_sizes([groups])?;
    ensure_supported(!handle.device_scalars(), "grouped GEMM takes its scalars from the host")?;
    let each_group = |act: &mut dyn FnMut(Gemm) -> Result<()>| -> Result<()> {
        let mut matrices = matrices;
        (0..groups as usize).try_for_each(|group| {
            let [m, n, k, lda, ldb, ldc, count] = integers.map(|array| match width {
                4 => array.read_host::<i32>(group).map(i64::from),
                _ => array.read_host(group),
            });
            let ops = [transa.read_host(group)?, transb.read_host(group)?].map(cublasOperation_t);
            let scalars = scalars.map(|array| array.offset(group as i64 * types.scale.size()));
            let (sizes, lds, count) = ([m?, n?, k?], [lda?, ldb?, ldc?], count?);
            let batch = Batch::Pointers(count);
            act(describe(handle, types, ops, sizes, scalars, matrices, lds, batch)?)?;
            matrices = matrices.map(|array| array.offset(count.wrapping_mul(8)));
            Ok(())
        })
    };
    // A bad group leaves the earlier ones undone too.
    each_group(&mut |_| Ok(()))?;
    let (mut session, mut route) = (handle.session()?, Route::Host);
    each_group(&mut |gemm| {
        let taken = run(&mut session, gemm, &Extras::NONE, None)?;
        route = if taken == Route::Host { route } else { taken };
        Ok(())
    })?;
    Ok(route)
}
