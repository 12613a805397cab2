//! The gradients of the weights, from what the other two passes left in the reserve space.

use shimforge_kernels::{Gemm, Matrix, Scalar};

use super::network::Weights;
use super::problem::{Problem, Table};
use crate::prelude::*;

impl Problem {
    pub(super) fn weight_gradient_pieces(&self) -> [u64; 2] {
        let column = self.rows * self.net.element.size();
        [column, column * self.net.inputs * u64::from(self.x.has_padding())]
    }

    /// Adds them to `dw`.
    pub(super) fn weight_gradients(
        &self,
        call: &mut Call,
        [x, dw, reserve]: [u64; 3],
    ) -> Result<()> {
        let (net, element) = (&self.net, self.net.element);
        let (common, [ones, clean_x]) = self.take(call, self.weight_gradient_pieces())?;
        // A bias is a weight whose input is always one.
        let ones = Table { address: ones, element, width: 1 };
        self.copy_rows(call, &common, [Table { address: 0, ..ones }, ones], 1.0)?;
        let mut input = Table { address: x, element, width: net.inputs };
        // The padding's gradients are zero, but x's padding may hold NaN.
        if self.x.has_padding() {
            let clean = Table { address: clean_x, ..input };
            self.copy_rows(call, &common, [input, clean], 0.0)?;
            input = clean;
        }
        let add = |weights: Weights, slopes: Matrix, inputs: Matrix| {
            if weights.columns == 0 {
                return Ok(());
            }
            let sizes = [weights.rows, weights.columns, self.rows];
            let gemm = Gemm::new(sizes, slopes.transposed(), inputs, self.matrix(dw, weights));
            self.multiply(call, &common, Gemm { beta: Scalar::ONE, ..gemm })
        };
        for layer in 0..net.layers {
            let saved = self.saved(reserve, layer);
            for direction in 0..net.directions {
                let part = |rows, width| self.table(rows, width, element).from(direction * width);
                let weights = net.weights(layer, direction);
                let slopes = part(saved.slopes, net.gate_width());
                add(weights.input, slopes, input.from(0))?;
                add(weights.biases[0], slopes, ones.from(0))?;
                let previous = part(saved.previous, net.outputs);
                for (whole, inputs) in
                    [(weights.recurrent, previous), (weights.biases[1], ones.from(0))]
                {
                    if net.cell == CUDNN_GRU {
                        let rows = 2 * net.hidden;
                        add(Weights { rows, ..whole }, slopes, inputs)?;
                        let offset = whole.offset + rows * whole.columns;
                        let third = Weights { offset, rows: net.hidden, ..whole };
                        add(third, part(saved.inner_slopes, net.hidden), inputs)?;
                    } else {
                        add(whole, slopes, inputs)?;
                    }
                }
                let slopes = part(saved.inner_slopes, net.outputs);
                add(weights.projection, slopes, part(saved.unprojected, net.hidden))?;
            }
            input = self.table(saved.output, net.outputs, element);
        }
        Ok(())
    }
}
