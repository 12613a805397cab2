//! Epilogues, transforms and changes of storage order.

use num_complex::Complex64;
use shimforge_kernels::Type::{BF16, C32, C64, F16, F32, F64, I8, I32};
use shimforge_kernels::{
    Epilogue, Mask, Order, Pointwise, Reorder, RowSums, Transform, Triangle, Type,
};

use super::tensor::{Layout, Tensor, epsilon, part, scale_type};
use super::{Rig, gelu};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    None,
    Relu,
    ReluAux,
    Gelu,
    GeluAux,
    ReluGradient,
    GeluGradient,
}

pub(crate) fn epilogues(rig: &mut Rig) {
    use Function::*;
    let whole = rig.target;
    for (turn, element) in [F32, F16, BF16, F64].into_iter().enumerate() {
        for function in [None, Relu, ReluAux, Gelu, GeluAux, ReluGradient, GeluGradient] {
            epilogue(rig, function, element, [45, 6, 2], Layout::ALIGNED, true);
            let layout = Layout::SKEWED.by_rows(turn % 2 == 0);
            epilogue(rig, function, element, [11, 9, 1], layout, turn < 2);
        }
        // In place, a thread takes up to four columns: here 4 or 3, then 3 or 2, then 2 or 1.
        for (function, n) in [(None, 59), (Relu, 37), (Gelu, 87)] {
            let layout = if function == Relu { Layout::SKEWED } else { Layout::ALIGNED };
            epilogue(rig, function, element, [34 + turn as u64, n, 1], layout, function != Gelu);
        }
    }
    // On so small a GPU, each thread visits several columns.
    rig.target = whole.with_compute_units(1);
    epilogue(rig, ReluAux, F32, [264, 251, 1], Layout::DENSE, true);
    rig.target = whole;
    // Blocks shorter than a column, and a batch in place.
    epilogue(rig, Relu, F32, [264, 259, 1], Layout::DENSE, true);
    epilogue(rig, Relu, F16, [21, 70, 3], Layout::ALIGNED, true);
}

/// `with_bias` adds a bias going forwards, and asks for its gradient going backwards. A batch
/// of two goes to another matrix, and the rest are done in place.
fn epilogue(
    rig: &mut Rig,
    function: Function,
    element: Type,
    shape: [u64; 3],
    layout: Layout,
    with_bias: bool,
) {
    let what = format!("{function:?} of {element:?} {shape:?} {layout:?}");
    let [m, n, batch] = shape;
    let backward = matches!(function, Function::ReluGradient | Function::GeluGradient);
    // Exact sums, with zeros among them, so that the mask has one right answer.
    let input = rig
        .filled(element, shape, layout, |[i, j, z]| ((i * 7 + j * 13 + z) % 41) as f64 / 4.0 - 5.0);
    let separate = (batch == 2).then(|| rig.poisoned(element, shape, Layout::DENSE));
    let d = separate.as_ref().unwrap_or(&input);
    let bias =
        rig.filled(element, [m, 1, batch], Layout::DENSE, |[i, _, z]| ((i + z) % 7) as f64 / 4.0);
    let aux = rig.random(element, shape, Layout::SKEWED);
    let bits = rig.random(I8, [m.div_ceil(8), n, batch], Layout::ALIGNED);
    let mask = Mask {
        address: bits.address(),
        ld: 8 * bits.ld as i64,
        batch_stride: 8 * bits.batch_stride as i64,
    };
    let plan = Epilogue {
        batch,
        input: input.matrix(),
        bias: (with_bias && !backward).then(|| bias.vector()),
        bias_gradient: (with_bias && backward).then(|| bias.vector()),
        function: match function {
            Function::None => Pointwise::None,
            Function::Relu => Pointwise::Relu { mask: None },
            Function::ReluAux => Pointwise::Relu { mask: Some(mask) },
            Function::Gelu => Pointwise::Gelu { aux: None },
            Function::GeluAux => Pointwise::Gelu { aux: Some(aux.matrix()) },
            Function::ReluGradient => Pointwise::ReluGradient { mask },
            Function::GeluGradient => Pointwise::GeluGradient { aux: aux.matrix() },
        },
        ..Epilogue::in_place(m, n, d.matrix())
    };
    rig.run(plan.plan(&rig.target));

    let x = |index @ [i, _, z]: [u64; 3]| {
        input.get(index).re + if with_bias && !backward { bias.get([i, 0, z]).re } else { 0.0 }
    };
    let bit =
        |bits: &Tensor, [i, j, z]: [u64; 3]| bits.get([i / 8, j, z]).re as i8 >> (i % 8) & 1 == 1;
    d.expect(rig.gpu, &what, |index| {
        let (x, error) = (x(index), 64.0 * epsilon(scale_type(element)));
        let (want, error) = match function {
            Function::None => (x, 0.0),
            Function::Relu | Function::ReluAux => (x.max(0.0), 0.0),
            Function::Gelu | Function::GeluAux => (gelu(x), error),
            Function::ReluGradient => (if bit(&bits, index) { x } else { 0.0 }, 0.0),
            Function::GeluGradient => {
                let at = aux.get(index).re;
                (x * (gelu(at + 1e-5) - gelu(at - 1e-5)) / 2e-5, error.max(1e-9))
            }
        };
        (want.into(), error)
    });
    aux.expect(rig.gpu, &what, |index| match function {
        Function::GeluAux => (x(index).into(), 0.0),
        _ => (aux.get(index), 0.0),
    });
    let new_bits = bits.fetch(rig.gpu, &what);
    bits.for_each_index(|[byte, j, z]| {
        for index in (0..8).map(|i| [8 * byte + i, j, z]) {
            let written = function == Function::ReluAux && index[0] < m;
            let want = if written { x(index) >= 0.0 } else { bit(&bits, index) };
            assert_eq!(bit(&new_bits, index), want, "{what}: mask bit {index:?}");
        }
    });
    if with_bias && backward {
        let result = d.fetch(rig.gpu, &what);
        expect_row_sums(rig, &result, &bias, &what);
    }
}

fn expect_row_sums(rig: &mut Rig, input: &Tensor, output: &Tensor, what: &str) {
    output.expect(rig.gpu, what, |[i, _, z]| {
        let row = || (0..input.shape[1]).map(|j| input.get([i, j, z]));
        let size: f64 = row().map(|x| x.re.abs()).sum();
        (row().sum(), 4.0 * epsilon(scale_type(input.element)) * size)
    });
}

pub(crate) fn row_sums(rig: &mut Rig) {
    for types in [(F32, F32), (F16, F32), (BF16, BF16), (F64, F64)] {
        for row_major in [false, true] {
            for shape @ [rows, columns, batch] in [[18, 77, 2], [5, 600, 1], [1, 3, 1], [3, 0, 1]] {
                let input = rig.random(types.0, shape, Layout::ALIGNED.by_rows(row_major));
                let output = rig.poisoned(types.1, [rows, 1, batch], Layout::DENSE);
                let sums = RowSums {
                    rows,
                    columns,
                    batch,
                    input: input.matrix(),
                    output: output.vector(),
                };
                rig.run(sums.plan(&rig.target));
                expect_row_sums(rig, &input, &output, &format!("{sums:?}"));
            }
        }
    }
}

pub(crate) fn transforms(rig: &mut Rig) {
    let same = [F32, F16, BF16, F64, C32, C64, I32, I8].map(|element| (element, element));
    for (input, output) in same.into_iter().chain([(F16, F32), (F32, BF16), (I32, I8), (I8, F16)]) {
        for turn in 0..4 {
            let shape @ [m, n, batch] = [[37, 10, 1], [9, 35, 2], [4, 3, 1], [13, 1, 2]][turn];
            let a = rig.random(input, shape, Layout::ALIGNED.by_rows(turn % 2 == 1));
            let b = rig.random(input, shape, Layout::SKEWED.by_rows(turn == 0));
            let d = rig.poisoned(output, shape, Layout::ALIGNED.by_rows(turn >= 2));
            let alpha = match (input, output) {
                (I32, I8) => Complex64::new(1.0 / 524_288.0, 0.0),
                _ => Complex64::new(-2.0, if part(input).is_some() { 0.25 } else { 0.0 }),
            };
            let beta = if turn == 3 { Complex64::ZERO } else { alpha * 1.5 };
            let scale = scale_type(output);
            let transform = Transform {
                m,
                n,
                batch,
                alpha: rig.scalar(alpha, scale, turn == 1),
                a: a.matrix().conjugated(),
                beta: rig.scalar(beta, scale, turn == 1),
                b: (turn != 3).then(|| b.matrix()),
                d: d.matrix(),
            };
            rig.run(transform.plan(&rig.target));
            d.expect(rig.gpu, &format!("{transform:?}"), |index| {
                let terms = [alpha * a.get(index).conj(), beta * b.get(index)];
                let size = terms[0].l1_norm() + terms[1].l1_norm();
                (terms[0] + terms[1], 4.0 * epsilon(scale) * size)
            });
        }
    }
}

pub(crate) fn packed_triangles(rig: &mut Rig) {
    let n = 19;
    for (element, triangle) in [(F32, Triangle::Lower), (C64, Triangle::Upper)] {
        let inside = |i, j| if triangle == Triangle::Lower { i >= j } else { i <= j };
        let order: Vec<_> =
            (0..n * n).map(|at| [at % n, at / n, 0]).filter(|&[i, j, _]| inside(i, j)).collect();
        let full = rig.random(element, [n, n, 1], Layout::SKEWED);
        let packed = rig.poisoned(element, [order.len() as u64, 1, 1], Layout::DENSE);
        let (from, to) = ((full.matrix(), Order::Strided), (packed.matrix(), Order::Packed));
        let packing = Reorder { m: n, n, batch: 1, from, to, triangle: Some(triangle) };
        rig.run(packing.plan(&rig.target));
        packed.expect(rig.gpu, "packing", |[at, ..]| (full.get(order[at as usize]), 0.0));

        let other = rig.random(element, [n, n, 1], Layout::DENSE);
        let unpacking = Reorder { from: to, to: (other.matrix(), Order::Strided), ..packing };
        rig.run(unpacking.plan(&rig.target));
        other.expect(rig.gpu, "unpacking", |index @ [i, j, _]| {
            (if inside(i, j) { &full } else { &other }.get(index), 0.0)
        });
    }
}

pub(crate) fn tiled_orders(rig: &mut Rig) {
    let [m, n] = [43, 37];
    for order in [Order::Col32, Order::Col4_4R2_8C, Order::Col32_2R4R4] {
        let place = |i: u64, j: u64| match order {
            Order::Col32 => i * 32 + j,
            // Tiles of 8 rows, even rows first, in groups of 4 columns.
            Order::Col4_4R2_8C => i / 8 * 256 + i % 2 * 128 + j / 4 * 16 + i % 8 / 2 * 4 + j % 4,
            _ => i / 32 * 1024 + ((i % 8 / 2 * 4 + i % 32 / 8) * 2 + i % 2) * 32 + j,
        };
        let plain = rig.random(I32, [m, n, 1], Layout::SKEWED);
        let tiled = rig.poisoned(I32, [32 * 64, 2, 1], Layout::DENSE);
        let back = rig.poisoned(I32, [m, n, 1], Layout::DENSE.by_rows(true));
        let (from, to) = ((plain.matrix(), Order::Strided), (tiled.matrix(), order));
        let tiling = Reorder { m, n, batch: 1, from, to, triangle: None };
        rig.run(tiling.plan(&rig.target));
        let stored = tiled.fetch(rig.gpu, "tiling");
        plain.for_each_index(|index @ [i, j, _]| {
            let got = stored.get([place(i, j % 32), j / 32, 0]);
            assert_eq!(got, plain.get(index), "{order:?}: {index:?}");
        });
        let untiling = Reorder { from: to, to: (back.matrix(), Order::Strided), ..tiling };
        rig.run(untiling.plan(&rig.target));
        back.expect(rig.gpu, "untiling", |index| (plain.get(index), 0.0));
    }
}
