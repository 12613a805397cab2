//! Our kernels' route for the level 2 routines that take a band or one triangle of a matrix.

use shimforge_kernels::{
    Band, BandProduct, BandSolve, BandUpdate, Packing, Scalar, Structure, VectorCopy,
};
use shimforge_rocm::rocblas::{rocblas_diagonal, rocblas_diagonal_unit, rocblas_fill};

use super::factor_of;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Outcome, Result};
use crate::types::{Operation, Type, triangle};

/// A vector and its increment.
type Strided = (Ptr, i64);

/// A matrix whose arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    address: Ptr,
    ty: Type,
    band: Band,
    shape: [u64; 2],
}

impl Stored {
    pub(super) fn banded(
        ty: Type, shape: [i64; 2], [kl, ku]: [i64; 2], (a, lda): (Ptr, i64),
    ) -> Result<Self> {
        let band = Band::general(Operation::NONE.matrix(a, ty, lda)?, kl as u64, ku as u64);
        Ok(Self { address: a, ty, band, shape: shape.map(|size| size as u64) })
    }

    pub(super) fn triangle(
        ty: Type, uplo: rocblas_fill, n: i64, packing: Packing, (a, lda): (Ptr, i64),
    ) -> Result<Self> {
        let (matrix, n) = (Operation::NONE.matrix(a, ty, lda)?, n as u64);
        let band = Band::triangle(matrix, n, triangle(uplo), packing);
        Ok(Self { address: a, ty, band, shape: [n, n] })
    }

    pub(super) fn under(mut self, op: Operation) -> Self {
        if op.transposed {
            self.band = self.band.transposed();
            self.shape.reverse();
        }
        if op.conjugated {
            self.band = self.band.conjugated();
        }
        self
    }

    /// `y = alpha · A·x + beta · y`.
    pub(super) fn multiply(
        self, session: &mut Session, structure: Structure, [alpha, beta]: [Ptr; 2],
        (x, incx): Strided, (y, incy): Strided,
    ) -> Outcome {
        let Self { address, ty, band: a, shape: [rows, columns] } = self;
        let scalar = |scalar| ty.scalar(scalar, session.context.device_scalars);
        let (alpha, beta) = (factor_of(&[address, x], scalar(alpha)?)?, scalar(beta)?);
        ensure_non_null(&[y])?;
        let (x, y) = (ty.vector(x, incx)?, ty.vector(y, incy)?);
        let product = BandProduct { rows, columns, alpha, a, structure, x, beta, y };
        session.launch(&product.plan(&session.device.target)?)
    }

    /// Replaces x with `A·x`, or if `solves`, with the solution of `A·y = x`.
    pub(super) fn apply(
        self, session: &mut Session, solves: bool, diag: rocblas_diagonal, (x, incx): Strided,
    ) -> Outcome {
        let Self { address, ty, band: a, shape: [n, _] } = self;
        ensure_non_null(&[address, x])?;
        let (x, target) = (ty.vector(x, incx)?, &session.device.target);
        let unit_diagonal = diag == rocblas_diagonal_unit;
        if solves {
            return session.launch_all(BandSolve { n, a, unit_diagonal, x }.plans(target));
        }
        // Every row reads what other rows overwrite.
        let copy = ty.vector(session.reserve(ty.size().saturating_mul(n as i64))?, 1)?;
        let structure = if unit_diagonal { Structure::UnitDiagonal } else { Structure::Plain };
        let (alpha, beta) = (Scalar::ONE, Scalar::ZERO);
        let product = BandProduct { rows: n, columns: n, alpha, a, structure, x: copy, beta, y: x };
        session.launch(&VectorCopy { n, batch: 1, x, y: copy }.plan(target)?)?;
        session.launch(&product.plan(target)?)
    }

    /// The update of rank one, or with y of rank two.
    pub(super) fn update(
        self, session: &mut Session, hermitian: bool, alpha: Ptr, x: Strided, y: Option<Strided>,
    ) -> Outcome {
        let Self { address, ty, band: a, shape: [n, _] } = self;
        let scale = if hermitian && y.is_none() { ty.real() } else { ty };
        let alpha = scale.scalar(alpha, session.context.device_scalars)?;
        let alpha = factor_of(&[x.0, y.unwrap_or(x).0], alpha)?;
        ensure_non_null(&[address])?;
        let vector = |(at, increment)| ty.vector(at, increment);
        let (x, y) = (vector(x)?, y.map(vector).transpose()?);
        session.launch(&BandUpdate { n, hermitian, alpha, x, y, a }.plan(&session.device.target)?)
    }
}

/// What the stored triangle of a product stands for.
pub(super) fn mirrored(hermitian: bool) -> Structure {
    if hermitian { Structure::Hermitian } else { Structure::Symmetric }
}
