//! Our kernels' route for the batched solvers, whose arguments `lapack` has checked.

use shimforge_kernels::{Lu, Matrix, Order, Qr, Reorder};

use crate::batch::{Part, in_parts_of};
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::settings;
use crate::status::{Outcome, Result};
use crate::types::{Operation, Type};

pub(super) fn matrices(pointers: Ptr, ty: Type, ld: i64) -> Result<Matrix> {
    Ok(Operation::NONE.matrix(pointers, ty, ld)?.indirect())
}

/// The matrices A of a call.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub ty: Type,
    pub shape: [i64; 2],
    /// An array of pointers.
    pub a: Ptr,
    pub lda: i64,
    pub count: i64,
}

impl Batch {
    pub(super) fn getrf(self, session: &mut Session, pivots: Ptr, info: Ptr) -> Outcome {
        session.launch_all(self.lu(pivots)?.factor(info.address(), &session.device.target))
    }

    pub(super) fn getrs(
        self, session: &mut Session, op: Operation, pivots: Ptr, (b, ldb): (Ptr, i64), sides: i64,
    ) -> Outcome {
        ensure_non_null(&[self.a, b])?;
        let (lu, b) = (self.lu(pivots)?, matrices(b, self.ty, ldb)?);
        let lu = if op.conjugated { Lu { a: lu.a.conjugated(), ..lu } } else { lu };
        session.launch_all(lu.solve(op.transposed, b, sides as u64, &session.device.target))
    }

    pub(super) fn getri(
        self, session: &mut Session, pivots: Ptr, (c, ldc): (Ptr, i64), info: Ptr,
    ) -> Outcome {
        ensure_non_null(&[self.a, c, info])?;
        let c = matrices(c, self.ty, ldc)?;
        session.launch_all(self.lu(pivots)?.invert(c, info.address(), &session.device.target))
    }

    /// A must stay as it is, so its factors go to scratch memory.
    pub(super) fn matinv(self, session: &mut Session, (c, ldc): (Ptr, i64), info: Ptr) -> Outcome {
        let (Self { ty, shape: [n, _], .. }, target) = (self, &session.device.target);
        let bytes = [n * n * ty.size(), 4 * n];
        self.with_scratch(session, bytes, |session, batch, part, [copy, pivots]| {
            let (given, info) = (batch.lu(pivots)?, part.of(info, 4).address());
            let lu = Lu { a: Operation::NONE.matrix(copy, ty, n)?.strided(n * n), ..given };
            let (from, to) = ((given.a, Order::Strided), (lu.a, Order::Strided));
            let copy = Reorder { m: lu.n, n: lu.n, batch: lu.batch, from, to, triangle: None };
            let inverses = lu.invert(matrices(part.pointers(c), ty, ldc)?, info, target);
            session.launch(&copy.plan(target)?)?;
            session.launch_all(lu.factor(info, target).chain(inverses))
        })
    }

    pub(super) fn geqrf(self, session: &mut Session, tau: Ptr) -> Outcome {
        session.launch_all(self.qr(matrices(tau, self.ty, 0)?)?.factor(&session.device.target))
    }

    /// `ranks` may be null.
    pub(super) fn gels(
        self, session: &mut Session, (c, ldc): (Ptr, i64), sides: i64, ranks: Ptr,
    ) -> Outcome {
        let (Self { ty, shape: [_, n], .. }, target) = (self, &session.device.target);
        self.with_scratch(session, [n * ty.size(), 4], |session, batch, part, [tau, spare]| {
            let qr = batch.qr(Operation::NONE.matrix(tau, ty, n)?.strided(n))?;
            let ranks = if ranks.is_null() { spare } else { part.of(ranks, 4) }.address();
            let solve = qr.solve(matrices(part.pointers(c), ty, ldc)?, sides as u64, ranks, target);
            session.launch_all(qr.factor(target).chain(solve))
        })
    }

    /// Runs the batch in parts that fit the limit on scratch memory. Each part gets two arrays,
    /// with these `bytes` for each member.
    fn with_scratch(
        self, session: &mut Session, bytes: [i64; 2],
        mut run: impl FnMut(&mut Session, Self, Part, [Ptr; 2]) -> Outcome,
    ) -> Outcome {
        let each = bytes[0] + bytes[1];
        let most = (settings::get().workspace_bytes as i64 / each).clamp(1, self.count);
        let first = session.reserve(most * each)?;
        in_parts_of(most, self.count, |part| {
            let batch = Self { a: part.pointers(self.a), count: part.count, ..self };
            run(session, batch, part, [first, first.offset(most * bytes[0])])
        })
    }

    fn lu(self, pivots: Ptr) -> Result<Lu> {
        let a = matrices(self.a, self.ty, self.lda)?;
        Ok(Lu { n: self.shape[0] as u64, batch: self.count as u64, a, pivots: pivots.address() })
    }

    fn qr(self, tau: Matrix) -> Result<Qr> {
        let [m, n] = self.shape.map(|size| size as u64);
        Ok(Qr { m, n, batch: self.count as u64, a: matrices(self.a, self.ty, self.lda)?, tau })
    }
}
