//! Cuts a batch of result matrices into blocks, and gives the sub-problem that computes one block.

use crate::{Epilogue, Gemm, Mask, Matrix, Pointwise, Scalar, Transform, Vector};

/// Blocks start at multiples of this, which keeps tiles full and a ReLU mask's bytes whole.
const STEP: u64 = 128;

/// Some rows and columns of some members of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub row: u64,
    pub column: u64,
    pub member: u64,
    pub m: u64,
    pub n: u64,
    pub batch: u64,
}

/// The blocks that cover a batch of m × n results once.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    whole: [u64; 3],
    step: [u64; 3],
}

impl Tiling {
    /// No block has more than `elements` elements, or 128 × 128 if that is more. A member of the
    /// batch stays whole if it fits. Otherwise blocks are as square as possible, which reads A and
    /// B least often.
    pub fn new([m, n, batch]: [u64; 3], elements: u64) -> Self {
        let capacity = elements.max(STEP * STEP);
        let beside = |other: u64| capacity / other / STEP * STEP;
        let (rows, columns, side) = (m.max(1), n.max(1), capacity.isqrt() / STEP * STEP);
        let step = match capacity / rows.saturating_mul(columns) {
            0 if columns <= side => [beside(columns).min(rows), columns, 1],
            0 => [side.min(rows), beside(side.min(rows)).min(columns), 1],
            members => [rows, columns, members.min(batch.max(1))],
        };
        Self { whole: [m, n, batch], step }
    }

    /// The elements in the largest block.
    pub fn elements(&self) -> u64 {
        self.step.iter().product()
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        let pieces = move |axis: usize| {
            let (whole, step) = (self.whole[axis], self.step[axis]);
            (0..whole.div_ceil(step))
                .map(move |index| (index * step, step.min(whole - index * step)))
        };
        pieces(2).flat_map(move |(member, batch)| {
            pieces(1).flat_map(move |(column, n)| {
                pieces(0).map(move |(row, m)| Block { row, column, member, m, n, batch })
            })
        })
    }
}

impl Block {
    fn of(self, matrix: Matrix) -> Matrix {
        matrix.starting_at_member(self.member).at(self.row, self.column)
    }

    /// This block's part of a vector that has one element for each of `rows` rows.
    fn of_vector(self, Vector(vector): Vector, rows: u64) -> Vector {
        // A vector's address is its lowest, which under a negative increment is its last element's.
        let backwards = vector.view.row_stride < 0;
        let row = if backwards { (self.row + self.m).wrapping_sub(rows) } else { self.row };
        Vector(Self { row, ..self }.of(vector))
    }

    /// This block's part of alpha and beta, either of which may have one value for each of `rows`
    /// rows.
    fn of_factors(self, factors: [Scalar; 2], rows: u64) -> [Scalar; 2] {
        factors.map(|factor| match factor {
            Scalar::PerRow(vector) => Scalar::PerRow(self.of_vector(vector, rows)),
            uniform => uniform,
        })
    }

    fn of_mask(self, mask: Mask) -> Mask {
        let bits = (self.row as i64)
            .wrapping_add(mask.ld.wrapping_mul(self.column as i64))
            .wrapping_add(mask.batch_stride.wrapping_mul(self.member as i64));
        Mask { address: mask.address.wrapping_add_signed(bits / 8), ..mask }
    }
}

impl Gemm {
    #[must_use]
    pub fn part(&self, block: Block) -> Self {
        let Block { m, n, batch, .. } = block;
        let [alpha, beta] = block.of_factors([self.alpha, self.beta], self.m);
        let (a, b) =
            (Block { column: 0, ..block }.of(self.a), Block { row: 0, ..block }.of(self.b));
        let (c, d) = (block.of(self.c), block.of(self.d));
        let bias = self.bias.map(|bias| block.of_vector(bias, self.m));
        Self { m, n, batch, a, b, c, d, alpha, beta, bias, ..*self }
    }
}

impl Transform {
    #[must_use]
    pub fn part(&self, block: Block) -> Self {
        let [alpha, beta] = block.of_factors([self.alpha, self.beta], self.m);
        let (a, b, d) = (block.of(self.a), self.b.map(|b| block.of(b)), block.of(self.d));
        Self { m: block.m, n: block.n, batch: block.batch, alpha, a, beta, b, d }
    }
}

impl Epilogue {
    /// The part for one block. It has no bias gradient, since that needs whole rows.
    #[must_use]
    pub fn part(&self, block: Block) -> Self {
        use Pointwise::{Gelu, GeluGradient, Relu, ReluGradient};
        Self {
            m: block.m,
            n: block.n,
            batch: block.batch,
            input: block.of(self.input),
            d: block.of(self.d),
            bias: self.bias.map(|bias| block.of_vector(bias, self.m)),
            function: match self.function {
                Pointwise::None => Pointwise::None,
                Relu { mask } => Relu { mask: mask.map(|mask| block.of_mask(mask)) },
                Gelu { aux } => Gelu { aux: aux.map(|aux| block.of(aux)) },
                ReluGradient { mask } => ReluGradient { mask: block.of_mask(mask) },
                GeluGradient { aux } => GeluGradient { aux: block.of(aux) },
            },
            bias_gradient: None,
        }
    }
}
