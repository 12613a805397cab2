//! Problems that both our kernels and cuBLAS solve, each into its own copy of the result.

use shimforge_kernels::Type::{C32, C64, F32, F64, I8, I32};
use shimforge_kernels::{
    Axpy, Dot, Epilogue, Gemm, Gemv, Matrix, Nrm2, Order, Plan, Pointwise, Reorder, Scal, Scalar,
    Side, Transform, Triangle, Triangular, Type, Unsupported,
};
use shimforge_probe::library::{by_mut, by_ref};

use crate::checks::Rig;
use crate::checks::tensor::{Layout, Tensor, epsilon, scale_type};
use crate::cuda::{Cublas, data_type};

pub(crate) struct Pair {
    pub name: String,
    pub plans: Vec<Plan>,
    pub peer: Box<dyn Fn(&Cublas)>,
    /// Ours, then cuBLAS's.
    pub results: [Tensor; 2],
    /// The difference allowed, beyond the rounding of each result.
    pub error: f64,
}

fn twins(rig: &mut Rig, element: Type, shape: [u64; 3], layout: Layout) -> [Tensor; 2] {
    let first = rig.random(element, shape, layout);
    [first.clone().upload(rig.gpu), first]
}

fn plans<const N: usize>(plans: [Result<Plan, Unsupported>; N]) -> Vec<Plan> {
    plans.map(|plan| plan.expect("the problem is supported")).to_vec()
}

/// A host scalar that outlives every call.
fn factor(element: Type, value: f64) -> i64 {
    let bits = match scale_type(element) {
        F64 | C64 => value.to_bits(),
        I32 => u64::from(value as i32 as u32),
        _ => u64::from((value as f32).to_bits()),
    };
    by_ref(Box::leak(Box::new([bits, 0])))
}

/// A cuBLAS call that takes the handle and then `arguments`, with its scalars on the host or not.
fn call(name: &'static str, on_device: bool, arguments: &[&[i64]]) -> Box<dyn Fn(&Cublas)> {
    let arguments = arguments.concat();
    Box::new(move |cublas| {
        // SAFETY: each caller lists its function's arguments, over buffers of the stated sizes.
        unsafe {
            cublas.call("cublasSetPointerMode_v2", &[cublas.handle, on_device.into()]);
            cublas.call(name, &[&[cublas.handle], &arguments[..]].concat());
        }
    })
}

fn address(tensor: &Tensor) -> i64 {
    tensor.address() as i64
}

pub(crate) fn gemm(
    rig: &mut Rig,
    (input, output): (Type, Type),
    [m, n, k, batch]: [u64; 4],
    transposes: [bool; 2],
    layout: Layout,
    beta: f64,
) -> Pair {
    let a = rig.random(input, [m, k, batch], layout.by_rows(transposes[0]));
    let b = rig.random(input, [k, n, batch], layout.by_rows(transposes[1]));
    let results = twins(rig, output, [m, n, batch], layout);
    let product = Gemm::new([m, n, k], a.matrix(), b.matrix(), results[0].matrix());
    let ours = Gemm { batch, beta: Scalar::real(beta), ..product };
    let operand =
        |x: &Tensor| [address(x), data_type(x.element), x.ld as i64, x.batch_stride as i64];
    let compute = match output {
        F64 | C64 => 70,
        I32 => 72,
        _ => 68,
    };
    let [t_a, t_b] = transposes.map(|t| if t { 'T' } else { 'N' });
    let largest = if input == I8 { 16384.0 } else { 1.0 }
        * if input == C32 || input == C64 { 4.0 } else { 1.0 };
    Pair {
        name: format!(
            "gemm {input:?}→{output:?} {t_a}{t_b} {m}×{n}×{k} ×{batch} {:?}",
            ours.path()
        ),
        plans: plans([ours.plan(&rig.target)]),
        peer: call(
            "cublasGemmStridedBatchedEx",
            false,
            &[
                &transposes.map(i64::from),
                &[m as i64, n as i64, k as i64, factor(output, 1.0)],
                &operand(&a),
                &operand(&b),
                &[factor(output, beta)],
                &operand(&results[1]),
                &[batch as i64, compute, -1],
            ],
        ),
        error: 16.0 * epsilon(scale_type(output)) * largest * k as f64,
        results,
    }
}

pub(crate) fn gemv(
    rig: &mut Rig,
    [rows, columns]: [u64; 2],
    transpose: bool,
    increment: i64,
) -> Pair {
    let a = rig.random(F32, [rows, columns, 1], Layout::DENSE.by_rows(transpose));
    let x = rig.random(F32, [columns, 1, 1], Layout::spaced(increment));
    let results = twins(rig, F32, [rows, 1, 1], Layout::spaced(increment));
    let (alpha, beta, y) = (Scalar::real(2.0), Scalar::real(0.5), results[0].vector());
    let ours = Gemv { rows, columns, batch: 1, alpha, a: a.matrix(), x: x.vector(), beta, y };
    let stored = if transpose { [columns, rows] } else { [rows, columns] };
    Pair {
        name: format!("gemv F32 {} {rows}×{columns}", if transpose { 'T' } else { 'N' }),
        plans: plans([ours.plan(&rig.target)]),
        peer: call(
            "cublasSgemv_v2",
            false,
            &[
                &[transpose.into(), stored[0] as i64, stored[1] as i64, factor(F32, 2.0)],
                &[address(&a), a.ld as i64, address(&x), increment],
                &[factor(F32, 0.5), address(&results[1]), increment],
            ],
        ),
        error: 8.0 * epsilon(F32) * columns as f64,
        results,
    }
}

/// Dot, nrm2, axpy and scal.
pub(crate) fn level1(rig: &mut Rig, n: u64) -> [Pair; 4] {
    let [x, y] = [(); 2].map(|()| rig.random(F32, [n, 1, 1], Layout::DENSE));
    let [dots, norms, sums, scaled] =
        [1, 1, n, n].map(|n| twins(rig, F32, [n, 1, 1], Layout::DENSE));
    let (batch, alpha, target) = (1, Scalar::real(-1.0), &rig.target);
    let (length, minus_one, x_view) = (n as i64, factor(F32, -1.0), x.vector());
    let pair = |name, plan, peer, results, error| Pair {
        name: format!("{name} F32 {n}"),
        plans: plans([plan]),
        peer,
        results,
        error,
    };
    let dot = Dot { n, batch, x: x_view, y: y.vector(), result: dots[0].vector() }.plan(target);
    let sdot = call(
        "cublasSdot_v2",
        true,
        &[&[length, address(&x), 1, address(&y), 1, address(&dots[1])]],
    );
    let nrm2 = Nrm2 { n, batch, x: x_view, result: norms[0].vector() }.plan(target);
    let snrm2 = call("cublasSnrm2_v2", true, &[&[length, address(&x), 1, address(&norms[1])]]);
    let axpy = Axpy { n, batch, alpha, x: x_view, y: sums[0].vector() }.plan(target);
    let saxpy = call(
        "cublasSaxpy_v2",
        false,
        &[&[length, minus_one, address(&x), 1, address(&sums[1]), 1]],
    );
    let scal = Scal { n, batch, alpha, x: scaled[0].vector() }.plan(target);
    let sscal = call("cublasSscal_v2", false, &[&[length, minus_one, address(&scaled[1]), 1]]);
    let error = 32.0 * epsilon(F32) * (n as f64).sqrt();
    [
        pair("dot", dot, sdot, dots, error),
        pair("nrm2", nrm2, snrm2, norms, error),
        pair("axpy", axpy, saxpy, sums, 0.0),
        pair("scal", scal, sscal, scaled, 0.0),
    ]
}

pub(crate) fn trsm(rig: &mut Rig, [m, n]: [u64; 2], [right, upper, transpose]: [bool; 3]) -> Pair {
    let order = if right { n } else { m };
    let entry = |[i, j, _]: [u64; 3]| {
        if i == j { 2.0 } else { (((i * 31 + j * 17) % 23) as f64 - 11.0) / (8 * order) as f64 }
    };
    let a = rig.filled(F32, [order, order, 1], Layout::ALIGNED, entry);
    let results = twins(rig, F32, [m, n, 1], Layout::ALIGNED);
    let side = if right { Side::Right } else { Side::Left };
    let triangle = if upper { Triangle::Upper } else { Triangle::Lower };
    let (alpha, b, unit_diagonal) = (Scalar::real(2.0), results[0].matrix(), false);
    let ours = Triangular {
        m,
        n,
        batch: 1,
        side,
        triangle,
        transpose,
        unit_diagonal,
        alpha,
        a: a.matrix(),
        b,
    };
    Pair {
        name: format!(
            "trsm F32 {side:?} {triangle:?} {} {m}×{n}",
            if transpose { 'T' } else { 'N' }
        ),
        plans: plans([ours.solve(&rig.target)]),
        peer: call(
            "cublasStrsm_v2",
            false,
            &[
                &[
                    right.into(),
                    upper.into(),
                    transpose.into(),
                    0,
                    m as i64,
                    n as i64,
                    factor(F32, 2.0),
                ],
                &[address(&a), a.ld as i64, address(&results[1]), results[1].ld as i64],
            ],
        ),
        error: 128.0 * epsilon(F32),
        results,
    }
}

/// Creates a cuBLASLt descriptor and sets `attributes`, each a number, a value and its size.
fn describe(cublas: &Cublas, kind: &str, arguments: &[i64], attributes: &[[i64; 3]]) -> i64 {
    let mut descriptor = 0_i64;
    // SAFETY: every `Create` takes a place for the handle and then integers, and no attribute is
    // wider than the i64 that holds it.
    unsafe {
        cublas.call(
            &format!("cublasLt{kind}Create"),
            &[&[by_mut(&mut descriptor)], arguments].concat(),
        );
        for [attribute, value, size] in attributes {
            let arguments = [descriptor, *attribute, by_ref(value), *size];
            cublas.call(&format!("cublasLt{kind}SetAttribute"), &arguments);
        }
    }
    descriptor
}

fn lt_layout(cublas: &Cublas, element: Type, [m, n, ld]: [u64; 3], order: i64) -> i64 {
    let arguments = [data_type(element), m as i64, n as i64, ld as i64];
    describe(cublas, "MatrixLayout", &arguments, &[[1, order, 4]])
}

/// A plain GEMM and then our pass, against cuBLASLt's `GELU_BIAS` or `RELU_BIAS`.
pub(crate) fn epilogue(rig: &mut Rig, cublas: &Cublas, [m, n, k]: [u64; 3], gelu: bool) -> Pair {
    let [a, b, bias] =
        [[m, k, 1], [k, n, 1], [m, 1, 1]].map(|shape| rig.random(F32, shape, Layout::ALIGNED));
    let results = twins(rig, F32, [m, n, 1], Layout::ALIGNED);
    let d = results[0].matrix();
    let function =
        if gelu { Pointwise::Gelu { aux: None } } else { Pointwise::Relu { mask: None } };
    let pass = Epilogue { bias: Some(bias.vector()), function, ..Epilogue::in_place(m, n, d) };
    let attributes = [[7, if gelu { 36 } else { 6 }, 4], [8, address(&bias), 8]];
    let operand =
        |x: &Tensor| [address(x), lt_layout(cublas, F32, [x.shape[0], x.shape[1], x.ld], 0)];
    Pair {
        name: format!("gemm, bias, {} F32 {m}×{n}×{k}", if gelu { "GELU" } else { "ReLU" }),
        plans: plans([
            Gemm::new([m, n, k], a.matrix(), b.matrix(), d).plan(&rig.target),
            pass.plan(&rig.target),
        ]),
        peer: call(
            "cublasLtMatmul",
            false,
            &[
                &[describe(cublas, "MatmulDesc", &[68, 0], &attributes), factor(F32, 1.0)],
                &operand(&a),
                &operand(&b),
                &[factor(F32, 0.0)],
                &operand(&results[1]),
                &operand(&results[1]),
                &[0; 4],
            ],
        ),
        // cuBLASLt's GELU uses the hardware's approximate tanh.
        error: if gelu { 1e-3 } else { 16.0 * epsilon(F32) * k as f64 },
        results,
    }
}

/// Column-major int8 to a tiled order, or f32 to row-major.
pub(crate) fn reorder(rig: &mut Rig, cublas: &Cublas, [m, n]: [u64; 2], order: Order) -> Pair {
    let (element, lt_order, ld, lines) = match order {
        Order::Col32 => (I8, 2, 32 * m, n.div_ceil(32)),
        Order::Col4_4R2_8C => (I8, 3, 32 * m.next_multiple_of(8), n.div_ceil(32)),
        Order::Col32_2R4R4 => (I8, 4, 32 * m.next_multiple_of(32), n.div_ceil(32)),
        Order::Strided | Order::Packed => (F32, 1, n, m),
    };
    let a = rig.random(element, [m, n, 1], Layout::DENSE);
    // cuBLASLt may write zeros to the padding, which we leave alone.
    let results = [(); 2].map(|()| rig.filled(element, [ld, lines, 1], Layout::DENSE, |_| 0.0));
    let d = Matrix::column_major(results[0].address(), element, ld as i64);
    let plan = if element == F32 {
        let (alpha, beta, d) = (Scalar::ONE, Scalar::ZERO, d.transposed());
        Transform { m, n, batch: 1, alpha, a: a.matrix(), beta, b: None, d }.plan(&rig.target)
    } else {
        let from = (a.matrix(), Order::Strided);
        Reorder { m, n, batch: 1, from, to: (d, order), triangle: None }.plan(&rig.target)
    };
    Pair {
        name: format!("transform {element:?} to {order:?} {m}×{n}"),
        plans: plans([plan]),
        peer: call(
            "cublasLtMatrixTransform",
            false,
            &[
                &[describe(cublas, "MatrixTransformDesc", &[0], &[]), factor(F32, 1.0)],
                &[address(&a), lt_layout(cublas, element, [m, n, m], 0), factor(F32, 0.0), 0, 0],
                &[address(&results[1]), lt_layout(cublas, element, [m, n, ld], lt_order), 0],
            ],
        ),
        error: 0.0,
        results,
    }
}
