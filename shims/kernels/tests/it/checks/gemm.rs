//! GEMM on each path.

use num_complex::Complex64;
use shimforge_kernels::Type::{BF16, C8, C32, C64, F16, F32, F64, I8, I32};
use shimforge_kernels::{Activation, Gemm, Matrix, Path, Scalar, Tiles, Type};

use super::tensor::{Layout, Tensor, epsilon, part, scale_type};
use super::{Rig, gelu};

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

// Input and output types that between them reach each of a path's kernels and formats.
const TILED: [(Type, Type); 4] = [(F32, F32), (F16, F16), (BF16, F32), (I8, I32)];
const THIN: [(Type, Type); 4] = [(F32, F32), (F16, F32), (BF16, BF16), (F64, F64)];
const GENERAL: [(Type, Type); 11] = [
    (F32, F32),
    (F16, F16),
    (F16, F32),
    (BF16, BF16),
    (BF16, F32),
    (I8, I32),
    (I8, F32),
    (F64, F64),
    (C32, C32),
    (C8, C32),
    (C64, C64),
];

#[derive(Clone, Copy, Debug)]
struct Case {
    path: Path,
    types: (Type, Type),
    shape: [u64; 3],
    batch: u64,
    /// The layouts of A, B and D.
    layouts: [Layout; 3],
    /// It must be exact in f16.
    alpha: f64,
    beta: f64,
    /// The type of scalars that lie on the device.
    device_scalars: Option<Type>,
    per_row_factors: bool,
    separate_c: bool,
    bias: bool,
    bias_type: Type,
    activation: Activation,
    conjugate: [bool; 2],
}

impl Case {
    fn new(path: Path, types: (Type, Type), shape: [u64; 3], layout: Layout, t: [bool; 2]) -> Self {
        let (alpha, beta) = if types.1 == I32 { (3.0, -2.0) } else { (0.75, -1.5) };
        Self {
            path,
            types,
            shape,
            batch: 1,
            layouts: [layout.by_rows(t[0]), layout.by_rows(t[1]), layout],
            alpha,
            beta,
            device_scalars: None,
            per_row_factors: false,
            separate_c: false,
            bias: false,
            bias_type: types.1,
            activation: Activation::None,
            conjugate: [false; 2],
        }
    }

    /// An operand that must be ignored is all NaN.
    fn check(&self, rig: &mut Rig) {
        let Self { types: (input, output), shape: [m, n, k], batch, layouts, .. } = *self;
        let scale = scale_type(output);
        let mut operand = |element, shape, layout, factor: f64| match factor {
            0.0 => rig.poisoned(element, shape, layout),
            _ => rig.random(element, shape, layout),
        };
        let a = operand(input, [m, k, batch], layouts[0], self.alpha);
        let b = operand(input, [k, n, batch], layouts[1], self.alpha);
        let c_layout = if self.separate_c { Layout::SKEWED } else { layouts[2] };
        let c = operand(output, [m, n, batch], c_layout, self.beta);
        let d = self.separate_c.then(|| rig.poisoned(output, [m, n, batch], layouts[2]));
        let d = d.as_ref().unwrap_or(&c);
        let bias = self.bias.then(|| rig.random(self.bias_type, [m, 1, batch], Layout::DENSE));

        let turn = Complex64::new(1.0, if part(output).is_some() { 0.5 } else { 0.0 });
        let row_weight = |row: u64| if self.per_row_factors { (row % 5) as f64 } else { 1.0 };
        let [alpha, beta] = [self.alpha, self.beta].map(|factor| {
            if self.per_row_factors {
                let value = |[row, ..]: [u64; 3]| factor * row_weight(row);
                return Scalar::PerRow(
                    rig.filled(scale, [m, 1, batch], Layout::DENSE, value).vector(),
                );
            }
            let element = self.device_scalars.unwrap_or(scale);
            rig.scalar(turn * factor, element, self.device_scalars.is_some())
        });
        let view = |matrix: Matrix, conjugate| if conjugate { matrix.conjugated() } else { matrix };
        let [a_view, b_view] =
            [view(a.matrix(), self.conjugate[0]), view(b.matrix(), self.conjugate[1])];
        let gemm = Gemm {
            batch,
            c: c.matrix(),
            alpha,
            beta,
            bias: bias.as_ref().map(Tensor::vector),
            activation: self.activation,
            ..Gemm::new(self.shape, a_view, b_view, d.matrix())
        };
        rig.run(gemm.plan_on(self.path, &rig.target));

        let rows = Lines::new(&a, false, self.conjugate[0]);
        let columns = Lines::new(&b, true, self.conjugate[1]);
        d.expect(rig.gpu, &format!("{self:?}"), |index @ [row, column, member]| {
            let mut terms = [Complex64::ZERO; 3];
            let weight = turn * row_weight(row);
            if self.alpha != 0.0 {
                terms[0] =
                    weight * self.alpha * rows.dot(member * m + row, &columns, member * n + column);
            }
            if self.beta != 0.0 {
                terms[1] = weight * self.beta * c.get(index);
            }
            if let Some(bias) = &bias {
                terms[2] = bias.get([row, 0, member]);
            }
            let sum = terms[0] + terms[1] + terms[2];
            let largest_product = if matches!(input, I8 | C8) { 16384.0 } else { 1.0 };
            let size = (weight * self.alpha).l1_norm() * largest_product * k as f64
                + terms[1].l1_norm()
                + terms[2].l1_norm();
            let want = match self.activation {
                Activation::None => sum,
                Activation::Relu => sum.re.max(0.0).into(),
                Activation::Gelu => gelu(sum.re).into(),
            };
            (want, 8.0 * epsilon(scale) * size)
        });
    }
}

/// The rows of A or the columns of B, unpacked so that the model is quick even unoptimised.
struct Lines {
    length: usize,
    re: Vec<f64>,
    im: Option<Vec<f64>>,
}

impl Lines {
    fn new(tensor: &Tensor, columns: bool, conjugate: bool) -> Self {
        let [rows, width, batch] = tensor.shape;
        let (count, length) = if columns { (width, rows) } else { (rows, width) };
        let mut re = vec![0.0; (rows * width * batch) as usize];
        let mut im = re.clone();
        tensor.for_each_index(|index @ [row, column, member]| {
            let (line, step) = if columns { (column, row) } else { (row, column) };
            let at = ((member * count + line) * length + step) as usize;
            let value = tensor.get(index);
            (re[at], im[at]) = (value.re, if conjugate { -value.im } else { value.im });
        });
        Self { length: length as usize, re, im: part(tensor.element).map(|_| im) }
    }

    fn dot(&self, line: u64, other: &Self, other_line: u64) -> Complex64 {
        let dot = |x: &[f64], y: &[f64]| {
            let x = &x[line as usize * self.length..];
            let y = &y[other_line as usize * self.length..];
            let (mut sum, mut step) = (0.0, 0);
            while step < self.length {
                sum += x[step] * y[step];
                step += 1;
            }
            sum
        };
        let re = dot(&self.re, &other.re);
        let (Some(im), Some(other_im)) = (&self.im, &other.im) else { return re.into() };
        Complex64::new(re - dot(im, other_im), dot(&self.re, other_im) + dot(im, &other.re))
    }
}

pub(crate) fn general(rig: &mut Rig) {
    for types in GENERAL {
        for (turn, t) in TRANSPOSES.into_iter().enumerate() {
            let shape = [[37, 35, 19], [1, 3, 1], [33, 5, 16], [6, 41, 34]][turn];
            let layout = Layout { indirect: turn == 2, ..Layout::SKEWED };
            let case = Case::new(Path::General, types, shape, layout, t);
            let device_scalars = (turn % 2 == 1).then_some(scale_type(types.1));
            Case { batch: 1 + turn as u64 / 2, device_scalars, conjugate: t, ..case }.check(rig);
        }
    }
    let half = Case::new(Path::General, (F16, F16), [9, 7, 5], Layout::spaced(3), [true, false]);
    Case { device_scalars: Some(F16), ..half }.check(rig);
}

/// Runs a check with wide tiles, and again with narrow ones.
pub(crate) fn in_both_widths(rig: &mut Rig, check: fn(&mut Rig)) {
    let free = rig.target;
    for columns in [Tiles::WIDE, Tiles::NARROW] {
        rig.target = free.with_tile_columns(columns);
        check(rig);
    }
    rig.target = free;
}

pub(crate) fn tiled(rig: &mut Rig) {
    // Several tiles, ragged in both directions, with three whole steps of k and part of a fourth.
    for types in TILED {
        for t in TRANSPOSES {
            let k = 3 * 32 / types.0.size() + 3;
            Case::new(Path::Tiled, types, [141, 134, k], Layout::ALIGNED, t).check(rig);
        }
    }
    for (turn, types) in TILED.into_iter().enumerate() {
        let step = 32 / types.0.size();
        let case = |shape, layout, t: usize| {
            Case::new(Path::Tiled, types, shape, layout, TRANSPOSES[t % 4])
        };
        case([131, 21, 2 * step + 1], Layout::SKEWED, turn).check(rig);
        case([19, 130, step + 2], Layout::spaced(2), turn + 1).check(rig);
        case([128, 32, 2 * step], Layout::DENSE, turn + 2).check(rig);
        // The last chunk of the last column would pass the end of the allocation.
        case([35, 19, 2 * step], Layout::ALIGNED, 2).check(rig);
        let layout = Layout { indirect: turn % 2 == 0, ..Layout::ALIGNED };
        let mut batched = Case { batch: 2, ..case([70, 9, step + 5], layout, turn + 3) };
        batched.layouts[2].row_major = true;
        batched.check(rig);
    }
}

/// Eight columns of tiles are taken across, and a ninth down.
pub(crate) fn bands(rig: &mut Rig) {
    let whole = rig.target;
    rig.target = whole.with_tile_columns(Tiles::NARROW);
    let case = Case::new(Path::Tiled, (F32, F32), [132, 513, 1], Layout::DENSE, [false; 2]);
    Case { beta: 0.0, ..case }.check(rig);
    rig.target = whole;
}

/// On two processors, a fifth tile would take a round to itself.
pub(crate) fn leftover_tiles(rig: &mut Rig) {
    let whole = rig.target;
    rig.target = whole.with_compute_units(4).with_tile_columns(Tiles::WIDE);
    let case = Case::new(Path::Tiled, (F16, F16), [520, 2, 1024], Layout::ALIGNED, [true, false]);
    Case { bias: true, separate_c: true, ..case }.check(rig);
    assert_eq!(rig.last.len(), 3, "the whole rounds, the slices of the rest, and their merge");
    rig.target = whole;
}

pub(crate) fn thin(rig: &mut Rig) {
    for types in THIN {
        for (turn, t) in TRANSPOSES.into_iter().enumerate() {
            let case = |shape, layout| Case::new(Path::Thin, types, shape, layout, t);
            case([70, 1 + 2 * turn as u64, 301], Layout::ALIGNED).check(rig);
            let layout = Layout { indirect: t[0], ..Layout::SKEWED };
            Case { batch: 2, ..case([2, 19, 70], layout) }.check(rig);
        }
    }
    for (types, layout) in [((I8, I32), Layout::ALIGNED), ((I8, F32), Layout::SKEWED)] {
        Case::new(Path::Thin, types, [21, 5, 550], layout, [true, false]).check(rig);
    }
}

/// One small problem for each path, with A's rows contiguous so that int8 has a thin kernel.
fn on_each_path(types: (Type, Type), k: u64) -> [Case; 3] {
    [(Path::General, [34, 9, k]), (Path::Tiled, [130, 10, k]), (Path::Thin, [5, 22, k])]
        .map(|(path, shape)| Case::new(path, types, shape, Layout::ALIGNED, [true, false]))
}

pub(crate) fn fused_results(rig: &mut Rig) {
    for types in [(F32, F32), (F16, F16), (BF16, BF16)] {
        for case in on_each_path(types, 17) {
            Case { bias: true, activation: Activation::Relu, batch: 2, ..case }.check(rig);
            let mut case =
                Case { bias: true, activation: Activation::Gelu, separate_c: true, ..case };
            case.layouts[2].row_major = true;
            case.check(rig);
        }
    }
    // A tile whose row count is a multiple of 4 takes the fast store path. Of 142 rows, the first
    // tile does and the second does not.
    let activations = [Activation::None, Activation::Relu, Activation::Gelu];
    for (turn, types) in [(F32, F32), (F16, F16), (BF16, BF16), (F16, F32)].into_iter().enumerate()
    {
        for (index, shape) in [[140, 131, 9], [142, 70, 9], [36, 5, 9]].into_iter().enumerate() {
            let case = Case::new(Path::Tiled, types, shape, Layout::ALIGNED, [true, false]);
            let (activation, batch) = (activations[(turn + index) % 3], 1 + index as u64 / 2);
            Case { beta: 0.0, bias: index != 1, activation, batch, ..case }.check(rig);
        }
        let case = Case::new(Path::Tiled, types, [36, 21, 9], Layout::ALIGNED, [true, false]);
        Case { bias: true, separate_c: true, ..case }.check(rig);
    }
    // A tile takes the general store path if its bias goes along its rows, or is of another type
    // than D.
    let half = Case::new(Path::Tiled, (F16, F16), [36, 8, 9], Layout::ALIGNED, [true, false]);
    let mut half = Case { beta: 0.0, bias: true, ..half };
    Case { bias_type: F32, ..half }.check(rig);
    half.layouts[2].row_major = true;
    half.check(rig);
    let double = Case::new(Path::General, (F64, F64), [9, 7, 30], Layout::DENSE, [false; 2]);
    Case { bias: true, activation: Activation::Gelu, ..double }.check(rig);
    // Scaled so that most results are in range, and some saturate.
    for case in on_each_path((I8, I8), 40) {
        Case { alpha: 1.0 / 1024.0, beta: 0.125, per_row_factors: true, ..case }.check(rig);
    }
}

pub(crate) fn ignored_operands(rig: &mut Rig) {
    for device_scalars in [None, Some(F32)] {
        for case in on_each_path((F16, F32), 20) {
            Case { beta: 0.0, device_scalars, ..case }.check(rig);
            Case { alpha: 0.0, device_scalars, ..case }.check(rig);
        }
    }
    // A and B are null, and k is long enough for split-K.
    for Case { path, types, shape: shape @ [m, n, _], .. } in on_each_path((F16, F32), 530) {
        let (null, alpha) =
            (Matrix::column_major(0, types.0, 1), rig.scalar(Complex64::ZERO, F32, true));
        let d = rig.random(F32, [m, n, 1], Layout::DENSE);
        let product = Gemm::new(shape, null, null, d.matrix());
        rig.run(Gemm { alpha, beta: Scalar::real(2.0), ..product }.plan_on(path, &rig.target));
        d.expect(rig.gpu, "null operands", |at| (2.0 * d.get(at), 0.0));
    }
    for case in on_each_path((F32, F32), 0) {
        case.check(rig);
        Case { beta: 0.0, bias: true, ..case }.check(rig);
    }
}

pub(crate) fn sliced_sums(rig: &mut Rig) {
    let general =
        |types| Case::new(Path::General, types, [5, 3, 600], Layout::SKEWED, [false, true]);
    let mut cases = [(F64, F64), (C32, C32), (C64, C64), (I8, F32)].map(general).to_vec();
    cases.extend(on_each_path((I8, I32), 530));
    cases.extend(on_each_path((F16, F16), 530).map(|case| Case {
        bias: true,
        activation: Activation::Relu,
        device_scalars: Some(F32),
        ..case
    }));
    for case in &cases {
        case.check(rig);
        assert_eq!(rig.last.len(), 2, "{case:?} was not sliced");
    }
    // More slices than are merged at once.
    Case::new(Path::General, (F32, F32), [5, 3, 2900], Layout::DENSE, [false; 2]).check(rig);
    assert_eq!(rig.last.len(), 2);
    rig.use_scratch = false;
    cases[0].check(rig);
    assert_eq!(rig.last.len(), 1);
    rig.use_scratch = true;
}

pub(crate) fn divided_grids(rig: &mut Rig) {
    let whole = rig.target;
    rig.target = whole.with_grid_limit([1, 1, 2]).with_tile_columns(Tiles::WIDE);
    let shapes =
        [(Path::General, [33, 34, 3]), (Path::Tiled, [129, 130, 1]), (Path::Thin, [65, 5, 3])];
    for (path, shape) in shapes {
        Case { batch: 3, ..Case::new(path, (F32, F32), shape, Layout::DENSE, [false; 2]) }
            .check(rig);
        assert_eq!(rig.last.len(), 8, "{path:?}");
    }
    Case::new(Path::General, (F32, F32), [3, 3, 800], Layout::DENSE, [false; 2]).check(rig);
    assert_eq!(rig.last.len(), 3, "three slices in two launches, and their merge");
    rig.target = whole;
}
