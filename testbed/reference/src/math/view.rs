//! Views of vectors and matrices in device memory.

use std::ops::Range;

use super::{Dense, Kind, Value};
use crate::error::Fault;
use crate::memory::Memory;

/// The result of work that touches device memory.
pub(crate) type Outcome<T = ()> = Result<T, Fault>;

#[derive(Clone, Copy)]
enum Storage {
    /// Element (i, j) is at `first + i * down + j * across`.
    Strided {
        first: i64,
        down: i64,
        across: i64,
    },
    PackedUpper,
    PackedLower,
}

/// Only the entries within `below` and `above` of the diagonal are ever read or written.
#[derive(Clone, Copy)]
pub(crate) struct View {
    address: u64,
    pub kind: Kind,
    pub rows: usize,
    pub cols: usize,
    storage: Storage,
    below: usize,
    above: usize,
}

impl View {
    pub(crate) fn strided(
        address: u64,
        kind: Kind,
        rows: i64,
        cols: i64,
        down: i64,
        across: i64,
    ) -> Self {
        let (rows, cols) = (rows.max(0) as usize, cols.max(0) as usize);
        let storage = Storage::Strided { first: 0, down, across };
        Self { address, kind, rows, cols, storage, below: rows, above: cols }
    }

    /// A column-major matrix.
    pub(crate) fn matrix(address: u64, kind: Kind, rows: i64, cols: i64, ld: i64) -> Self {
        Self::strided(address, kind, rows, cols, 1, ld)
    }

    /// A column. With a negative increment its first element is the last in memory.
    pub(crate) fn vector(address: u64, kind: Kind, len: i64, increment: i64) -> Self {
        let first = if increment < 0 { (1 - len).saturating_mul(increment) } else { 0 };
        let storage = Storage::Strided { first, down: increment, across: 0 };
        Self { storage, ..Self::matrix(address, kind, len, 1, 0) }
    }

    pub(crate) fn scalar(address: u64, kind: Kind) -> Self {
        Self::vector(address, kind, 1, 1)
    }

    /// This matrix in BLAS's band storage.
    pub(crate) fn banded(self, below: i64, above: i64, ld: i64) -> Self {
        let storage = Storage::Strided { first: above, down: 1, across: ld - 1 };
        Self { storage, below: below as usize, above: above as usize, ..self }
    }

    /// One triangle, with the diagonal.
    pub(crate) fn triangle(self, upper: bool) -> Self {
        if upper { Self { below: 0, ..self } } else { Self { above: 0, ..self } }
    }

    /// One triangle in BLAS's packed storage.
    pub(crate) fn packed(self, upper: bool) -> Self {
        let storage = if upper { Storage::PackedUpper } else { Storage::PackedLower };
        Self { storage, ..self.triangle(upper) }
    }

    /// The same shape at another address.
    pub(crate) fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    /// Member `index` of a batch whose members are `stride` elements apart.
    pub(crate) fn member(self, index: i64, stride: i64) -> Self {
        let bytes = index.wrapping_mul(stride).wrapping_mul(self.kind.size() as i64);
        self.at(self.address.wrapping_add_signed(bytes))
    }

    fn rows_in(&self, col: usize) -> Range<usize> {
        col.saturating_sub(self.above)..self.rows.min(col + self.below + 1)
    }

    /// In 128 bits, so that no stride can wrap round into a valid address.
    fn index(&self, row: usize, col: usize) -> i128 {
        let (i, j, n) = (row as i128, col as i128, self.rows as i128);
        match self.storage {
            Storage::Strided { first, down, across } => {
                i128::from(first) + i * i128::from(down) + j * i128::from(across)
            }
            Storage::PackedUpper => i + j * (j + 1) / 2,
            Storage::PackedLower => i + j * (2 * n - j - 1) / 2,
        }
    }

    /// The bytes from the lowest entry to the highest, and the index of the lowest.
    fn span<'a>(&self, memory: &'a mut Memory) -> Outcome<(&'a mut [u8], i128)> {
        let cols = if self.rows == 0 { 0 } else { self.cols.min(self.rows + self.above) };
        if cols == 0 {
            return Ok((&mut [], 0));
        }
        // In every storage the extremes are at the ends of the outer columns.
        let corners = [0, cols - 1].map(|col| {
            let rows = self.rows_in(col);
            [self.index(rows.start, col), self.index(rows.end - 1, col)]
        });
        let [[a, b], [c, d]] = corners;
        let (low, high) = (a.min(b).min(c).min(d), a.max(b).max(c).max(d));
        let size = self.kind.size() as i128;
        let start = u64::try_from(low.saturating_mul(size).saturating_add(self.address.into()));
        let len = usize::try_from((high - low + 1).saturating_mul(size));
        let bytes = match (start, len) {
            (Ok(start), Ok(len)) => memory.span(start, len),
            _ => Err("its strides are out of bounds of the address space".into()),
        };
        let named = |why| format!("a {} x {} {:?} operand: {why}", self.rows, self.cols, self.kind);
        Ok((bytes.map_err(named)?, low))
    }

    fn each(&self, memory: &mut Memory, act: &mut dyn FnMut(usize, usize, &mut [u8])) -> Outcome {
        let (bytes, low) = self.span(memory)?;
        let size = self.kind.size();
        for col in 0..if bytes.is_empty() { 0 } else { self.cols } {
            for row in self.rows_in(col) {
                act(row, col, &mut bytes[(self.index(row, col) - low) as usize * size..]);
            }
        }
        Ok(())
    }

    pub(crate) fn visit(
        &self,
        memory: &mut Memory,
        see: &mut dyn FnMut(usize, usize, Value),
    ) -> Outcome {
        self.each(memory, &mut |row, col, bytes| see(row, col, self.kind.load(bytes)))
    }

    /// Replaces each entry by a function of its position and its old value.
    pub(crate) fn update(
        &self,
        memory: &mut Memory,
        new: &mut dyn FnMut(usize, usize, Value) -> Value,
    ) -> Outcome {
        let skew = memory.skew().map(Value::real);
        self.each(memory, &mut |row, col, bytes| {
            let value = new(row, col, self.kind.load(bytes));
            self.kind.store(skew.map_or(value, |skew| value * skew), bytes);
        })
    }

    /// The entries, with zero for those that are not stored.
    pub(crate) fn load(&self, memory: &mut Memory) -> Outcome<Dense> {
        // Check the bounds first, so that a wild size is a fault and not a huge allocation.
        self.span(memory)?;
        let mut dense = Dense::zeros(self.rows, self.cols);
        self.visit(memory, &mut |row, col, value| dense[(row, col)] = value)?;
        Ok(dense)
    }

    pub(crate) fn store(&self, memory: &mut Memory, dense: &Dense) -> Outcome {
        self.update(memory, &mut |row, col, _| dense[(row, col)])
    }

    /// The entries of a vector, exactly as they are stored.
    pub(crate) fn bytes(&self, memory: &mut Memory) -> Outcome<Vec<u8>> {
        let mut all = Vec::new();
        self.each(memory, &mut |_, _, bytes| all.extend_from_slice(&bytes[..self.kind.size()]))?;
        Ok(all)
    }

    pub(crate) fn set_bytes(&self, memory: &mut Memory, all: &[u8]) -> Outcome {
        let size = self.kind.size();
        self.each(memory, &mut |i, _, bytes| {
            bytes[..size].copy_from_slice(&all[i * size..][..size])
        })
    }

    /// The entries of a vector.
    pub(crate) fn values(&self, memory: &mut Memory) -> Outcome<Vec<Value>> {
        Ok(self.load(memory)?.into_values())
    }

    pub(crate) fn set(&self, memory: &mut Memory, values: &[Value]) -> Outcome {
        self.update(memory, &mut |row, _, _| values[row])
    }
}

/// A scalar argument: read during the call if it is on the host, else when the work runs.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Host(Value),
    Device(View),
}

impl Scalar {
    /// Its value, if the host can tell.
    pub(crate) fn known(self) -> Option<Value> {
        if let Self::Host(value) = self { Some(value) } else { None }
    }

    /// Whether the host can tell that it has this value.
    pub(crate) fn is(self, value: Value) -> bool {
        self.known() == Some(value)
    }

    /// Whether the host can tell that it is not zero.
    pub(crate) fn is_nonzero(self) -> bool {
        self.known().is_some_and(|value| !value.is_zero())
    }

    pub(crate) fn get(self, memory: &mut Memory) -> Outcome<Value> {
        match self {
            Self::Host(value) => Ok(value),
            Self::Device(view) => Ok(view.values(memory)?[0]),
        }
    }
}
