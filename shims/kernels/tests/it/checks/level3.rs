//! Triangular, symmetric and Hermitian matrices. The half that is not stored holds NaN.

use num_complex::Complex64;
use shimforge_kernels::Type::{C32, C64, F32, F64};
use shimforge_kernels::{
    Kernel, Matrix, RankUpdate, Scalar, Side, Symm, Triangle, Triangular, Type,
};

use super::Rig;
use super::tensor::{Layout, Tensor, epsilon, part};

const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// One of 16 test cases. Together they try each type with both values of each of four options.
#[derive(Clone, Copy)]
struct Turn(usize);

impl Turn {
    fn all() -> impl Iterator<Item = Self> {
        (0..16).map(Self)
    }

    fn flag(self, bit: usize) -> bool {
        self.0 >> bit & 1 == 1
    }

    fn element(self) -> Type {
        [F32, F64, C32, C64][(self.0 + self.0 / 4) % 4]
    }

    fn side(self) -> Side {
        if self.flag(0) { Side::Right } else { Side::Left }
    }

    fn triangle(self) -> Triangle {
        if self.flag(1) { Triangle::Upper } else { Triangle::Lower }
    }

    fn stores(self, i: u64, j: u64) -> bool {
        i == j || (i < j) == self.flag(1)
    }

    /// The shape of the other operand, when the square matrix has this order.
    fn beside(self, order: u64, sides: u64) -> [u64; 2] {
        if self.flag(0) { [sides, order] } else { [order, sides] }
    }

    fn number(self, re: f64, im: f64) -> Complex64 {
        Complex64::new(re, if part(self.element()).is_some() { im } else { 0.0 })
    }

    /// A square matrix with small entries in the stored triangle, and NaN outside it.
    fn square(
        self,
        rig: &mut Rig,
        [order, batch]: [u64; 2],
        diagonal: impl Fn(u64) -> Complex64,
    ) -> Tensor {
        let small = |seed: u64| (seed % 23) as f64 / 256.0 - 0.046875;
        let layout = Layout { indirect: batch > 1, ..Layout::SKEWED };
        let mut tensor = Tensor::new(self.element(), [order, order, batch], layout);
        tensor.fill(|[i, j, z]| match self.stores(i, j) {
            true if i == j => diagonal(i),
            true => Complex64::new(small(i * 31 + j * 17 + z), small(i * 7 + j * 13)),
            false => NAN,
        });
        tensor.upload(rig.gpu)
    }

    /// An element of A·X, or of X·A.
    fn product(self, a: impl Fn([u64; 3]) -> Complex64, x: &Tensor, at: [u64; 3]) -> Complex64 {
        let [i, j, z] = at;
        match self.side() {
            Side::Left => (0..x.shape[0]).map(|s| a([i, s, z]) * x.get([s, j, z])).sum(),
            Side::Right => (0..x.shape[1]).map(|s| x.get([i, s, z]) * a([s, j, z])).sum(),
        }
    }
}

fn conjugate_if(wanted: bool, x: Complex64) -> Complex64 {
    if wanted { x.conj() } else { x }
}

/// A problem, its B and alpha, and the elements of op(A).
fn triangular(
    rig: &mut Rig,
    turn: Turn,
) -> (Triangular, Tensor, Complex64, impl Fn([u64; 3]) -> Complex64 + use<>) {
    let (element, transpose, unit_diagonal) = (turn.element(), turn.flag(2), turn.flag(3));
    let conjugate = transpose && turn.flag(0) == turn.flag(3);
    let (order, sides, batch) = match turn.0 {
        // Four diagonal blocks, of a lower and of an upper triangle.
        0 | 7 => (391, 1, 1),
        _ => [(135, 5, 1), (7, 67, 1), (40, 9, 2)][turn.0 % 3],
    };
    let a = turn.square(rig, [order, batch], |i| match unit_diagonal {
        true => NAN,
        false => Complex64::new(1.5 + (i % 3) as f64, 2.0 - (i % 5) as f64),
    });
    let ([m, n], factor) = (turn.beside(order, sides), turn.number(0.5, -0.25));
    let b = rig.random(element, [m, n, batch], Layout { indirect: batch > 1, ..Layout::SKEWED });
    let problem = Triangular {
        m,
        n,
        batch,
        side: turn.side(),
        triangle: turn.triangle(),
        transpose,
        unit_diagonal,
        alpha: rig.scalar(factor, element, turn.flag(2)),
        a: if conjugate { a.matrix().conjugated() } else { a.matrix() },
        b: b.matrix(),
    };
    let op = move |[i, j, z]: [u64; 3]| {
        let (i, j) = if transpose { (j, i) } else { (i, j) };
        match turn.stores(i, j) {
            true if i == j && unit_diagonal => Complex64::ONE,
            true => conjugate_if(conjugate, a.get([i, j, z])),
            false => Complex64::ZERO,
        }
    };
    (problem, b, factor, op)
}

/// The same problem with a zero alpha, and NaN for B.
fn annulled(rig: &mut Rig, turn: Turn, problem: Triangular) -> (Triangular, Tensor) {
    let b = rig.poisoned(turn.element(), [problem.m, problem.n, problem.batch], Layout::SKEWED);
    let alpha = rig.scalar(Complex64::ZERO, turn.element(), turn.flag(0));
    (Triangular { alpha, b: b.matrix(), ..problem }, b)
}

pub(crate) fn solves(rig: &mut Rig) {
    for turn in Turn::all() {
        let (problem, b, alpha, op) = triangular(rig, turn);
        rig.run(problem.solve(&rig.target));
        let what = format!("solving {problem:?}");
        let x = b.fetch(rig.gpu, &what);
        b.for_each_index(|at| {
            let residual = (turn.product(&op, &x, at) - alpha * b.get(at)).norm();
            assert!(residual <= 32.0 * epsilon(b.element), "{what}: {at:?} is off by {residual}");
        });
        if turn.0 < 4 {
            let (problem, b) = annulled(rig, turn, problem);
            let a = Matrix::column_major(0, turn.element(), 1);
            rig.run(Triangular { a, ..problem }.solve(&rig.target));
            b.expect(rig.gpu, "trsm with a zero alpha", |_| (Complex64::ZERO, 0.0));
        }
    }
    // The square of each divisor overflows, and so does its product with what it divides. Of the
    // last, the reciprocal does.
    let tiny = f64::from(f32::from_bits(4096));
    for (dividend, divisor) in [
        ([2e38, 2e38], [1e30, 1e30]),
        ([1e38, 0.0], [3e38, -3e38]),
        ([3.0 * tiny, -tiny], [tiny, 0.0]),
    ] {
        let [x, by] = [dividend, divisor].map(|[re, im]| Complex64::new(re, im));
        let (problem, b) = single(rig, by, x);
        rig.run(problem.solve(&rig.target));
        b.expect(rig.gpu, "an extreme divisor", |_| (x / by, 8.0 * epsilon(C32) * (x / by).norm()));
    }
}

/// A complex problem of one element, with an alpha of one.
fn single(rig: &mut Rig, a: Complex64, b: Complex64) -> (Triangular, Tensor) {
    let turn = Turn(2);
    let [a, b] = [a, b].map(|x| turn.square(rig, [1, 1], |_| x));
    let (alpha, rest) = (Scalar::ONE, triangular(rig, turn).0);
    (Triangular { m: 1, n: 1, batch: 1, alpha, a: a.matrix(), b: b.matrix(), ..rest }, b)
}

pub(crate) fn triangular_products(rig: &mut Rig) {
    let infinite = Complex64::new(f64::INFINITY, 2.0);
    let (problem, b) = single(rig, NAN, infinite);
    rig.run(Triangular { unit_diagonal: true, ..problem }.multiply(b.matrix(), &rig.target));
    assert_eq!(b.fetch(rig.gpu, "the identity").get([0; 3]), infinite);

    for turn in Turn::all() {
        let (problem, b, alpha, op) = triangular(rig, turn);
        let in_place = turn.flag(1) == turn.flag(2);
        let c = if in_place { b.clone() } else { rig.poisoned(b.element, b.shape, Layout::DENSE) };
        rig.run(problem.multiply(c.matrix(), &rig.target));
        let what = format!("multiplying {problem:?}");
        c.expect(rig.gpu, &what, |at| {
            (alpha * turn.product(&op, &b, at), 64.0 * epsilon(b.element))
        });
        if !in_place {
            b.expect(rig.gpu, &what, |at| (b.get(at), 0.0));
        }
        if turn.0 < 4 {
            let (problem, b) = annulled(rig, turn, problem);
            rig.run(problem.multiply(b.matrix(), &rig.target));
            b.expect(rig.gpu, "trmm with a zero alpha", |_| (Complex64::ZERO, 0.0));
        }
    }
}

pub(crate) fn symmetric_products(rig: &mut Rig) {
    for turn in Turn::all() {
        let (element, hermitian) = (turn.element(), turn.flag(3));
        // Order 519 makes three panels, so the second has blocks on both sides of its diagonal.
        let (order, sides) =
            if turn.0 == 7 { (519, 2) } else { [(37, 5), (3, 34)][turn.0 % 3 % 2] };
        let a = turn.square(rig, [order, 1], |i| {
            Complex64::new(i as f64 / 512.0, if hermitian { f64::NAN } else { 0.5 })
        });
        let [m, n] = turn.beside(order, sides);
        let (alpha, beta) = match turn.0 % 5 {
            0 => (turn.number(0.5, 2.0), Complex64::ZERO),
            1 => (Complex64::ZERO, turn.number(-1.0, 0.5)),
            _ => (turn.number(-1.5, 0.25), turn.number(0.5, 1.0)),
        };
        let [b, c] = [alpha, beta].map(|factor| match factor == Complex64::ZERO {
            true => rig.poisoned(element, [m, n, 1], Layout::SKEWED),
            false => rig.random(element, [m, n, 1], Layout::SKEWED),
        });
        let problem = Symm {
            m,
            n,
            side: turn.side(),
            triangle: turn.triangle(),
            hermitian,
            alpha: rig.scalar(alpha, element, turn.flag(2)),
            a: a.matrix(),
            b: b.matrix(),
            beta: rig.scalar(beta, element, turn.flag(2)),
            c: c.matrix(),
        };
        rig.run(problem.plan(&rig.target));
        assert_eq!(rig.last.len(), if order > 512 { 7 } else { 1 });
        let whole = |[i, j, z]: [u64; 3]| match turn.stores(i, j) {
            true if i == j && hermitian => a.get([i, j, z]).re.into(),
            true => a.get([i, j, z]),
            false => conjugate_if(hermitian, a.get([j, i, z])),
        };
        c.expect(rig.gpu, &format!("{problem:?}"), |at| {
            let sum = scaled(alpha, turn.product(whole, &b, at)) + scaled(beta, c.get(at));
            (sum, 64.0 * epsilon(element))
        });
    }
}

/// A zero factor ignores NaN.
fn scaled(factor: Complex64, x: Complex64) -> Complex64 {
    if factor == Complex64::ZERO { factor } else { factor * x }
}

pub(crate) fn rank_updates(rig: &mut Rig) {
    for turn in Turn::all() {
        let (element, hermitian, with_transpose) = (turn.element(), turn.flag(3), turn.flag(0));
        let (n, k) = if turn.0 == 7 { (259, 2) } else { [(37, 19), (3, 40), (33, 0)][turn.0 % 3] };
        let by_rows = Layout::SKEWED.by_rows(turn.0 % 5 < 2);
        let [a, b] = [(); 2].map(|()| rig.random(element, [n, k, 1], by_rows));
        let imaginary = if hermitian { f64::NAN } else { 0.5 };
        let c = turn.square(rig, [n, 1], |i| Complex64::new(i as f64 / 64.0, imaginary));
        let (alpha, beta) =
            (turn.number(-1.5, 0.25), turn.number(0.5, if hermitian { 0.0 } else { 2.0 }));
        let beta_type = part(element).filter(|_| hermitian).unwrap_or(element);
        let problem = RankUpdate {
            n,
            k,
            triangle: turn.triangle(),
            hermitian,
            with_transpose,
            alpha: rig.scalar(alpha, element, turn.flag(2)),
            a: a.matrix(),
            b: b.matrix(),
            beta: rig.scalar(beta, beta_type, turn.flag(2)),
            c: c.matrix(),
        };
        let what = format!("{problem:?}");

        let (zero, one) = (rig.scalar(Complex64::ZERO, element, turn.flag(2)), Scalar::ONE);
        rig.run(RankUpdate { alpha: zero, beta: one, ..problem }.plan(&rig.target));
        let kept = c.fetch(rig.gpu, &what).get([0; 3]).im.is_nan();
        assert_eq!(kept, c.get([0; 3]).im.is_nan(), "{what}: doing nothing changed the diagonal");

        rig.run(problem.plan(&rig.target));
        assert_eq!(rig.last.contains(&Kernel::GemmGeneralF32), n > 256);
        let term = |i, j| {
            let products =
                (0..k).map(|s| a.get([i, s, 0]) * conjugate_if(hermitian, b.get([j, s, 0])));
            alpha * products.sum::<Complex64>()
        };
        let result = c.fetch(rig.gpu, &what);
        c.for_each_index(|at @ [i, j, _]| {
            let got = result.get(at);
            if !turn.stores(i, j) {
                return assert!(got.re.is_nan(), "{what}: {at:?} is outside the triangle");
            }
            let real = |x: Complex64| if hermitian && i == j { x.re.into() } else { x };
            let second = conjugate_if(hermitian, term(j, i)) * f64::from(u8::from(with_transpose));
            let want = real(term(i, j) + second) + beta * real(c.get(at));
            let close = (got - want).norm() <= 256.0 * epsilon(element) && real(got) == got;
            assert!(close, "{what}: {at:?} is {got}, expected {want}");
        });
    }
}
