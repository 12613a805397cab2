//! GEMMs in which A or the result is symmetric or Hermitian, and has one triangle stored.
//!
//! Their kernel is built on the general GEMM's. A large f32 problem is cut into panels, so that
//! most of it runs on the faster tiled kernel. Only the panels' diagonal blocks need the symmetric
//! one.

use crate::refusal::{ensure_sizes, ensure_supported};
use crate::stage::Stage;
use crate::{Args, Gemm, Kernel, Matrix, Scalar, Side, Target, Triangle, Type, Unsupported};

const KERNELS: [Kernel; 4] =
    [Kernel::SymmetricF32, Kernel::SymmetricF64, Kernel::SymmetricC32, Kernel::SymmetricC64];

/// `symm` and `hemm`: `C = alpha · A·B + beta · C`, or with `B·A`, where B and C are m × n.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Symm {
    pub m: u64,
    pub n: u64,
    pub side: Side,
    pub triangle: Triangle,
    /// The imaginary parts of A's diagonal are then taken as zero.
    pub hermitian: bool,
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub beta: Scalar,
    pub c: Matrix,
}

impl Symm {
    pub(crate) fn panels(&self) -> Result<Panels, Unsupported> {
        let Self { m, n, hermitian, alpha, a, b, beta, c, .. } = *self;
        // B·A is (Aᵀ·Bᵀ)ᵀ, and Aᵀ is A, or for a Hermitian matrix its conjugate.
        let (right, upper) = (self.side == Side::Right, self.triangle == Triangle::Upper);
        let a = if upper { a.transposed() } else { a };
        let a = if hermitian && upper != right { a.conjugated() } else { a };
        let product = match right {
            true => Gemm::new([n, m, n], a, b.transposed(), c.transposed()),
            false => Gemm::new([m, n, m], a, b, c),
        };
        Panels::new(Gemm { alpha, beta, ..product }, Shape::Mirrored, hermitian)
    }
}

/// One triangle of the n × n `C = alpha · A·Bᵀ + beta · C`, where A and B are n × k. This is
/// `syrkx`, or `syrk` when B is A.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RankUpdate {
    pub n: u64,
    pub k: u64,
    pub triangle: Triangle,
    /// The Hermitian forms: each transpose also conjugates, C's diagonal is real, and scalars on
    /// the device may be real.
    pub hermitian: bool,
    /// Adds the transpose of `alpha · A·Bᵀ` as well, as `syr2k` and `her2k` do.
    pub with_transpose: bool,
    pub alpha: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub beta: Scalar,
    pub c: Matrix,
}

impl RankUpdate {
    pub(crate) fn panels(&self, batch: u64) -> Result<Panels, Unsupported> {
        let Self { n, k, hermitian, with_transpose, alpha, a, b, beta, c, .. } = *self;
        let b = if hermitian { b.conjugated() } else { b };
        let product = match self.triangle {
            Triangle::Lower => Gemm::new([n, n, k], a, b.transposed(), c),
            Triangle::Upper => Gemm::new([n, n, k], b, a.transposed(), c.transposed()),
        };
        let shape = Shape::Lower { with_transpose };
        Panels::new(Gemm { alpha, beta, batch, ..product }, shape, hermitian)
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Only A's lower triangle is stored.
    Mirrored,
    /// Only the result's lower triangle is stored.
    Lower { with_transpose: bool },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels {
    product: Gemm,
    shape: Shape,
    hermitian: bool,
    kernel: Kernel,
    width: u64,
}

impl Panels {
    fn new(product: Gemm, shape: Shape, hermitian: bool) -> Result<Self, Unsupported> {
        let Gemm { m, n, k, a, b, d, alpha, beta, .. } = product;
        ensure_sizes(&[m, n, k])?;
        let kernel = Kernel::for_type(KERNELS, d.element)?;
        ensure_supported(
            a.element == b.element
                && (a.element == d.element || (a.element, d.element) == (Type::C8, Type::C32)),
            "the matrices differ in type",
        )?;
        let fits = |scalar| match scalar {
            Scalar::Host { .. } => true,
            Scalar::Device { element, .. } => [d.element, d.element.part()].contains(&element),
            Scalar::PerRow(_) => false,
        };
        ensure_supported(fits(alpha) && fits(beta), "alpha or beta has the wrong type")?;
        // With a zero k or alpha, panels gain nothing, and their GEMMs would rewrite elements that
        // BLAS leaves alone.
        let in_panels = d.element == Type::F32 && alpha != Scalar::ZERO && k > 0;
        let width = if in_panels { (m / 8).next_multiple_of(128).max(256) } else { m.max(1) };
        Ok(Self { product, shape, hermitian, kernel, width })
    }

    pub(crate) fn stage(&self, index: u64, target: &Target) -> Option<Stage> {
        let Gemm { m, n, k, a, b, d, .. } = self.product;
        let parts = match self.shape {
            Shape::Mirrored => 3,
            Shape::Lower { with_transpose } => 2 << u64::from(with_transpose),
        };
        let (start, part) = (index / parts * self.width, index % parts);
        let width = self.width.min(m.checked_sub(start).filter(|&left| left > 0)?);
        let end = start + width;
        let piece = |[m, n, k]: [u64; 3], a, b, d, beta| Gemm {
            alpha: self.product.alpha,
            batch: self.product.batch,
            beta,
            ..Gemm::new([m, n, k], a, b, d)
        };
        let (piece, flags) = match self.shape {
            // A panel of A's rows has three parts: its diagonal block, the part to the left of
            // that, and the transpose of the part below it.
            Shape::Mirrored => {
                let (a, first, terms) = match part {
                    0 => (a.at(start, start), start, width),
                    1 => (a.at(start, 0), 0, start),
                    _ => (a.at(end, start).transposed(), end, m - end),
                };
                let rows = if terms == 0 { 0 } else { width };
                let beta = if part == 0 { self.product.beta } else { Scalar::ONE };
                let piece = piece([rows, n, terms], a, b.at(first, 0), d.at(start, 0), beta);
                (piece, (part == 0).then_some(Args::MIRRORED))
            }
            // A panel of the result's columns has two parts: its diagonal block, and the part below
            // that. `with_transpose` repeats both for the transposed term.
            Shape::Lower { .. } => {
                let (on_diagonal, is_transpose) = (part.is_multiple_of(2), part >= 2);
                let (a, b, beta) = match is_transpose {
                    true => (self.image(b), self.image(a), Scalar::ONE),
                    false => (a, b, self.product.beta),
                };
                let (first, rows) = if on_diagonal { (start, width) } else { (end, m - end) };
                let (a, b, d) = (a.at(first, 0), b.at(0, start), d.at(first, start));
                let conjugate =
                    if is_transpose && self.hermitian { Args::CONJUGATE_ALPHA } else { 0 };
                let flags = on_diagonal.then_some(Args::LOWER_ONLY | conjugate);
                (piece([rows, width, k], a, b, d, beta), flags)
            }
        };
        match flags {
            Some(flags) => Some(self.diagonal(&piece, flags)),
            None => piece.unsplit_stage(target),
        }
    }

    fn image(&self, matrix: Matrix) -> Matrix {
        if self.hermitian { matrix.transposed().conjugated() } else { matrix.transposed() }
    }

    fn diagonal(&self, piece: &Gemm, flags: u32) -> Stage {
        let Gemm { m, n, k, a, b, d, alpha, beta, .. } = *piece;
        let flags = flags | if self.hermitian { Args::HERMITIAN } else { 0 };
        let mut args = Args { flags, a: a.view, b: b.view, d: d.view, ..Args::sized([m, n, k]) };
        args.set_factors(&alpha, &beta, d.element);
        Stage::new(self.kernel, [m.div_ceil(32), n.div_ceil(32), piece.batch], args)
    }
}
