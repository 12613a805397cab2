//! SpSV and SpSM: solve `op(A)·C = alpha · op(B)` with one triangle of a sparse A.
//!
//! cuSPARSE takes unsorted entries, divides by a zero on the diagonal, and takes a missing element
//! there as 1. rocSPARSE needs sorted entries, takes the zero as 1, and for the missing element
//! reads memory that it has not written. So the analysis writes `op(A)` into the application's
//! buffer as sorted CSR with a whole diagonal, on which the smallest subnormal number stands for
//! zero. rocSPARSE solves with that copy.

use shimforge_common::handle::Handle;
use shimforge_common::pointer::{DevicePtr, Out, RawPtr};
use shimforge_common::{exports, handle_kind, hip};
use shimforge_kernels::{Conversion, FindDiagonal, Indices, Permute, Scalar, Storage, Transform};
use shimforge_rocm::rocsparse::*;

use super::{Layout, MISMATCH, NO_OP, Op, ensure_buffer, ensure_scalars, ensure_uniform, narrow};
use crate::amd::{Object, UNREAD, bytes, run};
use crate::context::Library;
use crate::cuda::*;
use crate::descriptors::{
    ConstDnMat, ConstDnVec, ConstSpMat, Descriptor, DnMat, DnVec, NOT_LIVE, Shared, create, release,
};
use crate::operands::{DenseMatrix, DenseVector, SparseMatrix, address, column, shape_after};
use crate::session::Session;
use crate::status::{Error, HOST, Outcome, ROCSPARSE, Result, ensure_valid};
use crate::types::{check_algorithm, element, operation, precision};

const AS_IT_IS: rocsparse_operation = rocsparse_operation_none;
const FORCE: rocsparse_analysis_policy = rocsparse_analysis_policy_force;
const AUTO: rocsparse_solve_policy = rocsparse_solve_policy_auto;

/// The arrays in the application's buffer.
#[derive(Clone, Copy)]
struct Arrays {
    rows: DevicePtr,
    columns: DevicePtr,
    sources: DevicePtr,
    offsets: DevicePtr,
    values: DevicePtr,
    work: DevicePtr,
}

struct Analysis {
    /// The order, the number of right-hand sides and the precision that it is for.
    of: (i32, i32, usize),
    entries: i32,
    arrays: Arrays,
    properties: Object,
    info: Object,
}

handle_kind!(Shared<Option<Analysis>> as cusparseSpSVDescr_t, refusal: NOT_LIVE);

type Analysed<'call, Declared = cusparseSpSVDescr_t> =
    Handle<'call, Shared<Option<Analysis>>, Declared>;
type AnalysedForMatrix<'call> = Analysed<'call, cusparseSpSMDescr_t>;

struct System {
    a: SparseMatrix,
    op: Op,
    order: i32,
    /// The number of right-hand sides.
    count: i32,
    precision: usize,
}

impl System {
    fn new(
        op: Op,
        a: ConstSpMat,
        count: i64,
        compute: cudaDataType,
        algorithm: i32,
    ) -> Result<Self> {
        let a = a.get()?;
        operation(op, a.ty)?;
        check_algorithm(algorithm, CUSPARSE_SPSV_ALG2.0)?;
        ensure_valid(a.rows == a.columns, "the matrix is not square")?;
        ensure_uniform(compute, &[a.ty])?;
        a.ensure_single()?;
        narrow(a.entries.saturating_add(a.rows).saturating_add(1))?;
        Ok(Self {
            a,
            op,
            order: a.rows as i32,
            count: narrow(count)?,
            precision: precision(compute)?,
        })
    }

    fn is_empty(&self) -> bool {
        self.order == 0 || self.count == 0
    }

    /// The entries, and a spare one for each element of the diagonal.
    fn capacity(&self) -> i32 {
        self.a.entries as i32 + self.order
    }

    fn layout(&self, session: &mut Session, buffer: DevicePtr) -> Result<(Arrays, usize)> {
        let (m, n, nnz, none) = (self.order, self.count, self.capacity(), UNREAD);
        let info = session.backend()?.no_analysis.address;
        let properties = &Object::properties(self.a.base)?;
        let sort = bytes(|size| {
            run!(session, rocsparse_coosort_buffer_size(m + 1, m, nnz, none, none, size))
        })?;
        let solve = bytes(|size| match n {
            1 => run!(session, [
                self.precision; rocsparse_scsrsv_buffer_size rocsparse_dcsrsv_buffer_size
                rocsparse_ccsrsv_buffer_size rocsparse_zcsrsv_buffer_size
            ](AS_IT_IS, m, nnz, properties, none, none, none, info, size)),
            // A column-major solution takes the larger buffer.
            _ => run!(session, [
                self.precision; rocsparse_scsrsm_buffer_size rocsparse_dcsrsm_buffer_size
                rocsparse_ccsrsm_buffer_size rocsparse_zcsrsm_buffer_size
            ](
                AS_IT_IS, AS_IT_IS, m, n, nnz, any_alpha(), properties, none, none, none, none, m,
                info, AUTO, size,
            )),
        })?;
        let (mut layout, nnz) = (Layout::over(buffer), nnz as u64);
        let [rows, columns, sources, offsets] =
            [nnz, nnz, nnz, m as u64 + 1].map(|it| layout.take(it * 4));
        let (values, work) =
            (layout.take(nnz * element(self.a.ty)?.size()), layout.take(sort.max(solve) as u64));
        Ok((Arrays { rows, columns, sources, offsets, values, work }, layout.bytes()))
    }

    fn buffer_size(&self, session: &mut Session) -> Result<usize> {
        session.pointer_mode = CUSPARSE_POINTER_MODE_HOST;
        if self.is_empty() { Ok(0) } else { Ok(self.layout(session, DevicePtr::NULL)?.1) }
    }

    /// Writes the sorted copy of `op(A)`, and gives its number of entries.
    fn copy(&self, session: &mut Session, arrays: Arrays) -> Result<i32> {
        let mut a = self.a.for_kernels()?;
        if self.op != NO_OP {
            a = a.transposed();
        }
        if self.op == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE {
            a.values = a.values.conjugated();
        }
        let (entries, order, all, one_based) =
            (a.entries, self.order as u64, self.capacity() as u64, a.one_based);
        let from = |array: DevicePtr, index: u64| Indices::new(address(array) + 4 * index, false);
        let [rows, columns, sources] =
            [arrays.rows, arrays.columns, arrays.sources].map(|it| from(it, 0));
        for (given, to, compressed) in
            [(a.rows, arrays.rows, Storage::Csr), (a.columns, arrays.columns, Storage::Csc)]
        {
            let (conversion, count) = match a.storage == compressed {
                true => (Conversion::Expand, order),
                false => (Conversion::Copy, entries),
            };
            session.reindex(conversion, one_based, (given, count), (from(to, 0), entries))?;
            session.reindex(
                Conversion::CountUp,
                one_based,
                (given, 0),
                (from(to, entries), order),
            )?;
        }
        // A spare entry that is not needed moves to a row past the last.
        let marks = from(arrays.rows, entries);
        session.launch(|it| {
            FindDiagonal { entries, one_based, rows, columns, marks, mark: order }.plan(it)
        })?;
        session.reindex(Conversion::CountUp, false, (sources, 0), (sources, all))?;
        run!(
            session,
            rocsparse_coosort_by_row(
                self.order + 1,
                self.order,
                self.capacity(),
                arrays.rows,
                arrays.columns,
                arrays.sources,
                arrays.work,
            )
        )?;
        session.reindex(
            Conversion::Compress,
            one_based,
            (rows, all),
            (from(arrays.offsets, 0), order + 1),
        )?;
        let (from, to) = ((a.values, entries), (column(arrays.values, self.a.ty)?, all));
        let places = Some([rows, columns]);
        session.launch(|it| Permute { sources, one_based: false, from, to, places }.plan(it))?;
        let mut end = [0_i32];
        // SAFETY: the offsets have one more element than the order.
        unsafe {
            hip::download(&mut end, arrays.offsets.offset(4 * order as i64), session.stream)
        }?;
        Ok(end[0] - i32::from(one_based))
    }

    fn analyse<Declared>(
        &self,
        session: &mut Session,
        buffer: DevicePtr,
        into: Analysed<Declared>,
    ) -> Outcome {
        into.change(|it| *it = None)?;
        if self.is_empty() {
            return Ok(HOST);
        }
        self.a.ensure_arrays()?;
        session.pointer_mode = CUSPARSE_POINTER_MODE_HOST;
        let (arrays, _) = self.layout(session, buffer)?;
        ensure_buffer(buffer)?;
        let (m, n, entries) = (self.order, self.count, self.copy(session, arrays)?);
        let (properties, info) = (Object::properties(self.a.base)?, Object::info()?);
        let is_lower = (self.a.fill == CUSPARSE_FILL_MODE_LOWER) == (self.op == NO_OP);
        let fill = if is_lower { CUSPARSE_FILL_MODE_LOWER } else { CUSPARSE_FILL_MODE_UPPER };
        properties.set_triangle(fill, self.a.diagonal)?;
        let Arrays { columns, offsets, values, work, .. } = arrays;
        match n {
            1 => run!(session, [
                self.precision; rocsparse_scsrsv_analysis rocsparse_dcsrsv_analysis
                rocsparse_ccsrsv_analysis rocsparse_zcsrsv_analysis
            ](
                AS_IT_IS, m, entries, &properties, values, offsets, columns, &info, FORCE, AUTO,
                work,
            )),
            _ => run!(session, [
                self.precision; rocsparse_scsrsm_analysis rocsparse_dcsrsm_analysis
                rocsparse_ccsrsm_analysis rocsparse_zcsrsm_analysis
            ](
                AS_IT_IS, AS_IT_IS, m, n, entries, any_alpha(), &properties, values, offsets,
                columns,
                UNREAD, m, &info, FORCE, AUTO, work,
            )),
        }?;
        let analysis = Analysis { of: (m, n, self.precision), entries, arrays, properties, info };
        into.change(|it| *it = Some(analysis)).map(|()| ROCSPARSE)
    }

    fn solve(
        &self,
        session: &mut Session,
        alpha: RawPtr,
        (op_b, b, c): (Op, DenseMatrix, DenseMatrix),
        analysis: Option<&Analysis>,
    ) -> Outcome {
        let (m, n) = (self.order, self.count);
        ensure_scalars(&[alpha])?;
        ensure_valid(
            [shape_after(op_b, b.shape()), c.shape()] == [[m, n].map(i64::from); 2],
            MISMATCH,
        )?;
        ensure_uniform(self.a.ty, &[b.ty, c.ty])?;
        if self.is_empty() {
            return Ok(HOST);
        }
        b.ensure_array()?;
        c.ensure_array()?;
        let analysis = analysis.filter(|it| it.of == (m, n, self.precision));
        let Analysis { entries, arrays, properties, info, .. } =
            analysis.ok_or(Error::invalid("the descriptor has no analysis of this system"))?;
        let (Arrays { columns, offsets, values, work, .. }, entries) = (*arrays, *entries);
        if n > 1 {
            assign(session, op_b, b, c)?;
            let op_c = if c.order == CUSPARSE_ORDER_COL {
                AS_IT_IS
            } else {
                rocsparse_operation_transpose
            };
            return run!(session, [
                self.precision; rocsparse_scsrsm_solve rocsparse_dcsrsm_solve
                rocsparse_ccsrsm_solve rocsparse_zcsrsm_solve
            ](
                AS_IT_IS, op_c, m, n, entries, alpha, properties, values, offsets, columns,
                c.values, narrow(c.ld)?, info, AUTO, work,
            ))
            .map(|()| ROCSPARSE);
        }
        // `csrsv` takes contiguous vectors, which may be the same.
        let is_packed = |it: &DenseMatrix| it.order == CUSPARSE_ORDER_COL || it.ld == 1;
        let y = if is_packed(&c) {
            c.values
        } else {
            session.scratch(m as u64, element(c.ty)?.size())?
        };
        let packed = DenseVector { values: y, ..c.into() }.as_column();
        let x = if op_b == NO_OP && is_packed(&b) {
            b.values
        } else {
            assign(session, op_b, b, packed).map(|()| y)?
        };
        run!(session, [
            self.precision; rocsparse_scsrsv_solve rocsparse_dcsrsv_solve
            rocsparse_ccsrsv_solve rocsparse_zcsrsv_solve
        ](
            AS_IT_IS, m, entries, alpha, properties, values, offsets, columns, info, x, y, AUTO,
            work,
        ))?;
        if is_packed(&c) {
            Ok(ROCSPARSE)
        } else {
            assign(session, NO_OP, packed, c).map(|()| ROCSPARSE)
        }
    }
}

/// Sets `to = op(from)`. The two may be different views of one array, as in a solve in place.
fn assign(session: &mut Session, op: Op, from: DenseMatrix, to: DenseMatrix) -> Result<()> {
    let (a, d) = (from.for_kernels(op)?, to.for_kernels(NO_OP)?);
    let (m, n, alpha, beta) = (to.rows as u64, to.columns as u64, Scalar::ONE, Scalar::ZERO);
    if a == d {
        return Ok(());
    }
    if from.values == to.values {
        let values = session.scratch(m * n, element(to.ty)?.size())?;
        let spare = DenseMatrix { values, order: CUSPARSE_ORDER_COL, ld: to.rows, ..to };
        assign(session, op, from, spare)?;
        return assign(session, NO_OP, spare, to);
    }
    session.launch(|it| Transform { m, n, batch: 1, alpha, a, beta, b: None, d }.plan(it))
}

/// For the stages that take an alpha and have no use for it.
fn any_alpha() -> RawPtr {
    RawPtr::of(&[0_f64; 2])
}

/// Defines a solver's exports. `$sides` is B's operation, B and C, which only the solve needs.
macro_rules! stages {
    (
        $create:ident $destroy:ident $size:ident $analyse:ident $solve:ident: $state:ty,
        ($($name:ident: $ty:ty),* $(,)?) => $system:expr, $alpha:ident, $sides:expr
    ) => {
        exports! {
            via "host"
            $create(made: Out<$state>) => create(made, None);
            $destroy(state: $state) => release(state);
        }
        exports! {
            via "rocsparse"
            $size(handle: Library, $($name: $ty,)* state: $state, size: Out<usize>) => {
                let (context, _, system) = (handle.state()?, state.state()?, $system);
                ensure_valid(!size.is_null(), "a pointer is null")?;
                size.write(system.buffer_size(&mut context.session()?)?).map(|()| ROCSPARSE)
            };
            $analyse(handle: Library, $($name: $ty,)* state: $state, buffer: DevicePtr) =>
                $system.analyse(&mut handle.state()?.session()?, buffer, state);
            $solve(handle: Library, $($name: $ty,)* state: $state) => {
                let (system, sides, session) = ($system, $sides, &mut handle.state()?.session()?);
                state.with(|it| system.solve(session, $alpha, sides, it.as_ref()))
            };
        }
    };
}

stages! {
    cusparseSpSV_createDescr cusparseSpSV_destroyDescr
    cusparseSpSV_bufferSize cusparseSpSV_analysis cusparseSpSV_solve: Analysed,
    (
        op: Op, alpha: RawPtr, a: ConstSpMat, x: ConstDnVec, y: DnVec,
        compute: cudaDataType, algorithm: cusparseSpSVAlg_t,
    ) => ensure_scalars(&[alpha]).and_then(|()| System::new(op, a, 1, compute, algorithm.0))?,
    alpha, (NO_OP, x.get()?.as_column(), y.get()?.as_column())
}

stages! {
    cusparseSpSM_createDescr cusparseSpSM_destroyDescr
    cusparseSpSM_bufferSize cusparseSpSM_analysis cusparseSpSM_solve: AnalysedForMatrix,
    (
        op_a: Op, op_b: Op, alpha: RawPtr, a: ConstSpMat, b: ConstDnMat, c: DnMat,
        compute: cudaDataType, algorithm: cusparseSpSMAlg_t,
    ) => {
        let b = b.get()?;
        ensure_scalars(&[alpha])?;
        operation(op_b, b.ty)?;
        System::new(op_a, a, shape_after(op_b, b.shape())[1], compute, algorithm.0)?
    },
    alpha, (op_b, b.get()?, c.get()?)
}
