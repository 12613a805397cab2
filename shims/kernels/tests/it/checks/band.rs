//! Level 2 in every packing. Whatever the packing does not use holds NaN.

use num_complex::Complex64;
use shimforge_kernels::Packing::{Banded, Full, Packed};
use shimforge_kernels::Triangle::{Lower, Upper};
use shimforge_kernels::Type::{C32, C64, F32, F64};
use shimforge_kernels::{
    Band, BandProduct, BandSolve, BandUpdate, Dgmm, Matrix, Packing, Scalar, Side, Structure,
    Triangle, Type, Vector,
};

use super::Rig;
use super::tensor::{Layout, Tensor, epsilon, part};

const TYPES: [Type; 4] = [F32, F64, C32, C64];

/// A matrix as BLAS stores it.
struct Stored {
    tensor: Tensor,
    band: Band,
    shape: [u64; 2],
    packing: Packing,
    /// The diagonals below and above the main one.
    reach: [u64; 2],
}

impl Stored {
    /// With no `triangle`, it is a general band.
    fn new(
        rig: &mut Rig,
        element: Type,
        (shape @ [m, n], reach): ([u64; 2], [u64; 2]),
        (triangle, packing): (Option<Triangle>, Packing),
        diagonal: f64,
    ) -> Self {
        let size = match packing {
            Full => [m, n, 1],
            Banded(_) => [reach[0] + reach[1] + 1, n, 1],
            Packed => [n * (n + 1) / 2, 1, 1],
        };
        let noise = rig.random(element, size, Layout::DENSE);
        let band = Band::general(noise.matrix(), 0, 0);
        let mut stored = Self { tensor: noise, band, shape, packing, reach };
        let mut values = vec![Complex64::new(f64::NAN, f64::NAN); (size[0] * size[1]) as usize];
        for (i, j) in (0..m * n).map(|index| (index % m, index / m)) {
            if let Some(at) = stored.place(i, j) {
                let extra = if i == j { diagonal } else { 0.0 };
                values[(at[0] + at[1] * size[0]) as usize] = stored.tensor.get(at) + extra;
            }
        }
        let mut tensor = Tensor::new(element, size, Layout::SKEWED);
        tensor.fill(|[i, j, _]| values[(i + j * size[0]) as usize]);
        stored.tensor = tensor.upload(rig.gpu);
        stored.band = match triangle {
            Some(triangle) => Band::triangle(stored.tensor.matrix(), n, triangle, packing),
            None => Band::general(stored.tensor.matrix(), reach[0], reach[1]),
        };
        stored
    }

    fn triangle(rig: &mut Rig, element: Type, case: Case, diagonal: f64) -> Self {
        let (n, triangle, packing) = case;
        let k = if let Banded(k) = packing { k } else { n };
        let reach = if triangle == Lower { [k, 0] } else { [0, k] };
        Self::new(rig, element, ([n, n], reach), (Some(triangle), packing), diagonal)
    }

    fn place(&self, i: u64, j: u64) -> Option<[u64; 3]> {
        let [below, above] = self.reach;
        (i <= j + below && j <= i + above).then(|| match self.packing {
            Full => [i, j, 0],
            Banded(_) => [above + i - j, j, 0],
            Packed if below == 0 => [i + j * (j + 1) / 2, 0, 0],
            Packed => [i + j * (2 * self.shape[1] - j - 1) / 2, 0, 0],
        })
    }

    /// An element of the matrix that this stands for, or of its conjugate transpose.
    fn get(&self, structure: Structure, adjoint: bool, i: u64, j: u64) -> Complex64 {
        if adjoint {
            return self.get(structure, false, j, i).conj();
        }
        let stored = |i, j| Some(self.tensor.get(self.place(i, j)?));
        let own = stored(i, j);
        match structure {
            Structure::UnitDiagonal if i == j => Some(Complex64::ONE),
            Structure::Hermitian if i == j => own.map(|x| x.re.into()),
            Structure::Hermitian => own.or_else(|| Some(stored(j, i)?.conj())),
            Structure::Symmetric => own.or_else(|| stored(j, i)),
            _ => own,
        }
        .unwrap_or_default()
    }

    fn band(&self, adjoint: bool) -> Band {
        if adjoint { self.band.transposed().conjugated() } else { self.band }
    }
}

type Case = (u64, Triangle, Packing);

const TRIANGLES: [Case; 6] = [
    (37, Lower, Full),
    (18, Upper, Packed),
    (270, Lower, Banded(2)),
    (19, Upper, Full),
    (35, Lower, Packed),
    (41, Upper, Banded(9)),
];

/// A number that the type holds exactly.
fn number(element: Type, re: f64, im: f64) -> Complex64 {
    Complex64::new(re, if part(element).is_some() { im } else { 0.0 })
}

fn check_product(rig: &mut Rig, a: &Stored, structure: Structure, adjoint: bool, turn: usize) {
    let element = a.tensor.element;
    let [rows, columns] = if adjoint { [a.shape[1], a.shape[0]] } else { a.shape };
    let x = rig.random(element, [columns, 1, 1], Layout::spaced([1, -2, 3][turn % 3]));
    let y = rig.random(element, [rows, 1, 1], Layout::spaced([-1, 2][turn % 2]));
    let factors = [number(element, 1.5, -0.5), number(element, -0.25, 2.0)];
    let [alpha, beta] = factors.map(|value| rig.scalar(value, element, turn % 3 == 1));
    let (band, x_view, y_view) = (a.band(adjoint), x.vector(), y.vector());
    let product =
        BandProduct { rows, columns, alpha, a: band, structure, x: x_view, beta, y: y_view };
    rig.run(product.plan(&rig.target));
    y.expect(rig.gpu, &format!("{structure:?} {element:?} {:?}", a.packing), |at @ [i, ..]| {
        let terms = (0..columns).map(|j| a.get(structure, adjoint, i, j) * x.get([j, 0, 0]));
        let size = 2.0 + terms.clone().map(Complex64::norm).sum::<f64>();
        let sum = factors[0] * terms.sum::<Complex64>() + factors[1] * y.get(at);
        (sum, 16.0 * epsilon(element) * size)
    });
}

pub(crate) fn products(rig: &mut Rig) {
    use Structure::*;
    for (turn, case) in TRIANGLES.into_iter().enumerate() {
        for (step, structure) in [Plain, UnitDiagonal, Symmetric, Hermitian].into_iter().enumerate()
        {
            let a = Stored::triangle(rig, TYPES[(turn + step) % 4], case, 0.0);
            check_product(rig, &a, structure, step < 2 && (turn / 2 + step) % 2 == 0, turn + step);
        }
    }
    let bands = [([45, 20], [3, 7]), ([2, 300], [1, 290]), ([9, 33], [12, 0]), ([70, 5], [0, 0])];
    for (turn, (element, band)) in TYPES.into_iter().zip(bands).enumerate() {
        let a = Stored::new(rig, element, band, (None, Banded(0)), 0.0);
        [false, true].into_iter().for_each(|adjoint| check_product(rig, &a, Plain, adjoint, turn));
    }

    // A zero alpha reads neither A nor x, and a zero beta does not read y.
    let (y, zero) =
        (rig.poisoned(F32, [3, 1, 1], Layout::DENSE), rig.scalar(0.0.into(), F32, true));
    let (a, x) = (Band::general(Matrix::column_major(0, F32, 3), 1, 1), Vector::contiguous(0, F32));
    let (alpha, beta, structure) = (zero, zero, Plain);
    let product = BandProduct { rows: 3, columns: 3, alpha, a, structure, x, beta, y: y.vector() };
    rig.run(product.plan(&rig.target));
    y.expect(rig.gpu, "zero factors", |_| (Complex64::ZERO, 0.0));
}

/// The first cases have several blocks.
pub(crate) fn solves(rig: &mut Rig) {
    let long =
        [(261, Lower, Packed), (259, Upper, Packed), (258, Upper, Full), (530, Upper, Banded(3))];
    // With their turns, these take a packed triangle each way, and a band wider than a block.
    let longer = [
        (520, Lower, Packed),
        (520, Upper, Packed),
        (600, Lower, Banded(270)),
        (520, Upper, Packed),
        (520, Lower, Packed),
    ];
    let longer = longer.into_iter().take(if rig.is_thorough { longer.len() } else { 0 });
    for (turn, case @ (n, ..)) in long.into_iter().chain(TRIANGLES).chain(longer).enumerate() {
        let (element, adjoint, unit_diagonal) =
            (TYPES[turn % 4], turn % 3 == 1, turn % 4 == 1 && n < 40);
        let structure = if unit_diagonal { Structure::UnitDiagonal } else { Structure::Plain };
        let a = Stored::triangle(rig, element, case, if unit_diagonal { f64::NAN } else { 12.0 });
        let b = rig.random(element, [n, 1, 1], Layout::spaced([1, -2][turn % 2]));
        let (solve, target) =
            (BandSolve { n, a: a.band(adjoint), unit_diagonal, x: b.vector() }, rig.target);
        solve.plans(&target).for_each(|plan| rig.run(plan));
        let x = b.fetch(rig.gpu, "the solution");
        b.for_each_index(|at @ [i, ..]| {
            let terms = (0..n).map(|j| a.get(structure, adjoint, i, j) * x.get([j, 0, 0]));
            let bound = 32.0 * epsilon(element) * terms.clone().map(Complex64::norm).sum::<f64>();
            let error = terms.sum::<Complex64>() - b.get(at);
            assert!(error.norm() <= bound, "{element:?} {case:?}, row {i}: {error}");
        });
    }
}

pub(crate) fn updates(rig: &mut Rig) {
    let cases = TRIANGLES.into_iter().filter(|case| !matches!(case.2, Banded(_)));
    for (turn, case @ (n, ..)) in cases.flat_map(|case| [case; 3]).enumerate() {
        let (element, hermitian, has_y) =
            (TYPES[turn % 4], turn % 3 != 0, turn / 4 % 2 == turn % 2);
        let a = Stored::triangle(rig, element, case, 0.0);
        let [x, y] = [-2, 1].map(|step| rig.random(element, [n, 1, 1], Layout::spaced(step)));
        let scale = part(element).filter(|_| hermitian && !has_y).unwrap_or(element);
        let factor = number(scale, -1.5, 0.25);
        let alpha = rig.scalar(factor, scale, turn % 5 < 3);
        let y_view = has_y.then(|| y.vector());
        let update = BandUpdate { n, hermitian, alpha, x: x.vector(), y: y_view, a: a.band };
        rig.run(update.plan(&rig.target));

        let flip = |z: Complex64| if hermitian { z.conj() } else { z };
        let second = if has_y { &y } else { &x };
        let term = |i, j| factor * x.get([i, 0, 0]) * flip(second.get([j, 0, 0]));
        let (after, mut written) = (a.tensor.fetch(rig.gpu, "an update"), 0);
        for (i, j) in (0..n * n).map(|index| (index % n, index / n)) {
            let Some(at) = a.place(i, j) else { continue };
            let mut want = a.tensor.get(at) + term(i, j) + flip(term(j, i)) * f64::from(has_y);
            want.im *= f64::from(!hermitian || i != j);
            let got = after.get(at);
            assert!((got - want).norm() <= 32.0 * epsilon(element), "{case:?} {i},{j}: {got}");
            written += 1;
        }
        after.for_each_index(|at| written -= i64::from(!after.get(at).is_nan()));
        assert_eq!(written, 0, "{case:?}: the other triangle was written");
    }
    let (a, x) = (Stored::triangle(rig, C32, (2, Lower, Packed), 0.0), Vector::contiguous(0, C32));
    let update = BandUpdate { n: 2, hermitian: true, alpha: Scalar::ZERO, x, y: None, a: a.band };
    rig.run(update.plan(&rig.target));
    a.tensor.expect(rig.gpu, "a zero alpha", |at| (a.tensor.get(at), 0.0));
}

pub(crate) fn diagonal_products(rig: &mut Rig) {
    let cases = [
        ([260, 2], Side::Left, -2),
        ([3, 70], Side::Right, -1),
        ([33, 9], Side::Left, 1),
        ([5, 6], Side::Right, 3),
    ];
    for (element, ([m, n], side, step)) in TYPES.into_iter().zip(cases) {
        let a = rig.random(element, [m, n, 1], Layout::SKEWED);
        let length = if side == Side::Left { m } else { n };
        let x = rig.random(element, [length, 1, 1], Layout::spaced(step));
        let c = if step < 0 { rig.poisoned(element, a.shape, Layout::ALIGNED) } else { a.clone() };
        let dgmm = Dgmm { m, n, side, a: a.matrix(), x: x.vector(), c: c.matrix() };
        rig.run(dgmm.plan(&rig.target));
        c.expect(rig.gpu, "dgmm", |at @ [i, j, _]| {
            let factor = x.get([if side == Side::Left { i } else { j }, 0, 0]);
            (a.get(at) * factor, 4.0 * epsilon(element))
        });
    }
}
