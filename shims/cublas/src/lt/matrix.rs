//! A matrix layout descriptor, read and checked.

use shimforge_kernels::{Order, Reorder};

use super::attributes::LAYOUT;
use crate::cuda::*;
use crate::gemm::problem::Layout;
use crate::pointer::{Ptr, ensure_non_null};
use crate::session::Session;
use crate::status::{Error, Result, ensure_supported, ensure_valid};
use crate::types::{Operation, Type};

#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub rows: i64,
    pub columns: i64,
    pub batch: i64,
    pub indirect: bool,
    /// For a tiled order, the column-major copy that stands in for the matrix.
    pub layout: Layout,
    /// A tiled order, and the matrix's own layout in it.
    tiles: Option<(Order, Layout)>,
}

impl Matrix {
    /// With `broadcast`, the leading dimension may be zero.
    pub(super) fn read(descriptor: Ptr, broadcast: bool) -> Result<Self> {
        let layout = LAYOUT.open(descriptor)?;
        let rows = layout.integer(CUBLASLT_MATRIX_LAYOUT_ROWS.0);
        let columns = layout.integer(CUBLASLT_MATRIX_LAYOUT_COLS.0);
        let ld = layout.integer(CUBLASLT_MATRIX_LAYOUT_LD.0);
        let batch = layout.integer(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT.0);
        let stride = layout.integer(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET.0);
        let plane = layout.integer(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET.0);
        let ty = Type::parse(cudaDataType(layout.word(CUBLASLT_MATRIX_LAYOUT_TYPE.0)))?;
        ensure_valid(rows >= 0 && columns >= 0 && batch >= 0, "a size is negative")?;
        ensure_supported(plane == 0, "no route reads planar complex matrices")?;
        let indirect = match cublasLtBatchMode_t(layout.word(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE.0)) {
            CUBLASLT_BATCH_MODE_STRIDED => false,
            CUBLASLT_BATCH_MODE_POINTER_ARRAY => true,
            CUBLASLT_BATCH_MODE_GROUPED => {
                return Err(Error::unsupported("no route reads a matrix's size from the device"));
            }
            _ => return Err(Error::invalid("there is no such batch mode")),
        };
        let tiled = |order, group: u64| {
            (Some(order), (rows as u64).next_multiple_of(group).saturating_mul(32))
        };
        let order = cublasLtOrder_t(layout.word(CUBLASLT_MATRIX_LAYOUT_ORDER.0));
        let (tiles, least_ld) = match order {
            CUBLASLT_ORDER_COL => (None, rows as u64),
            CUBLASLT_ORDER_ROW => (None, columns as u64),
            CUBLASLT_ORDER_COL32 => tiled(Order::Col32, 1),
            CUBLASLT_ORDER_COL4_4R2_8C => tiled(Order::Col4_4R2_8C, 8),
            CUBLASLT_ORDER_COL32_2R_4R4 => tiled(Order::Col32_2R4R4, 32),
            _ => return Err(Error::invalid("there is no such order")),
        };
        let fits = u64::try_from(ld).is_ok_and(|ld| ld >= least_ld || (broadcast && ld == 0));
        ensure_valid(fits, "a leading dimension is too small")?;
        ensure_supported(tiles.is_none() || !indirect, "tiled orders take no arrays of pointers")?;
        let op = Operation { transposed: order == CUBLASLT_ORDER_ROW, conjugated: false };
        // AMD's libraries refuse a leading dimension of zero even for an empty matrix.
        let own = Layout { ty, op, ld: if least_ld == 0 { ld.max(1) } else { ld }, stride };
        let layout = if tiles.is_some() { Layout::dense(ty, rows, columns) } else { own };
        Ok(Self { rows, columns, batch, indirect, layout, tiles: tiles.map(|order| (order, own)) })
    }

    /// The shape and layout under an operation.
    pub(super) fn under(&self, op: Operation) -> ((i64, i64), Layout) {
        let transposed = self.layout.op.transposed != op.transposed;
        let layout = Layout { op: Operation { transposed, ..op }, ..self.layout };
        (op.apply(self.rows, self.columns), layout)
    }

    /// Where the routes should write the matrix. A tiled one then needs [`Matrix::store`].
    pub(super) fn staging(&self, session: &mut Session, address: Ptr) -> Result<Ptr> {
        if self.tiles.is_none() || address.is_null() {
            return Ok(address);
        }
        session.reserve(self.layout.bytes(self.batch))
    }

    /// Where the routes can read the matrix.
    pub(super) fn load(&self, session: &mut Session, address: Ptr) -> Result<Ptr> {
        let staging = self.staging(session, address)?;
        if staging != address {
            self.reorder(session, address, staging, false)?;
        }
        Ok(staging)
    }

    pub(super) fn store(&self, session: &mut Session, staging: Ptr, address: Ptr) -> Result<()> {
        if staging == address { Ok(()) } else { self.reorder(session, address, staging, true) }
    }

    fn reorder(
        &self,
        session: &mut Session,
        address: Ptr,
        staging: Ptr,
        to_tiles: bool,
    ) -> Result<()> {
        let Some((order, own)) = self.tiles else { return Ok(()) };
        ensure_non_null(&[address])?;
        let tiled = (own.matrix(address, false)?, order);
        let plain = (self.layout.matrix(staging, false)?, Order::Strided);
        let (from, to) = if to_tiles { (plain, tiled) } else { (tiled, plain) };
        let [m, n, batch] = [self.rows, self.columns, self.batch].map(|size| size as u64);
        let plan =
            Reorder { m, n, batch, from, to, triangle: None }.plan(&session.device.target)?;
        session.launch(&plan).map(drop)
    }
}
