//! The gradients of the input and of the initial states.

use shimforge_kernels::{Gemm, Scalar};

use super::args::RNN_BACKWARD;
use super::args::{STAGE_CELL, STAGE_OUTPUT, Step};
use super::panels::Panels;
use super::problem::{Common, Problem, States, Table};
use crate::prelude::*;

pub(super) struct Backward {
    pub weights: u64,
    pub dy: u64,
    pub dx: u64,
    /// This pass starts from dhy and dcy, and ends with dhx and dcx.
    pub dh: States,
    pub dc: States,
    /// For dx's padding.
    pub fill: f64,
    pub reserve: u64,
}

impl Problem {
    /// The products with the transposes of the recurrent weights, and of the projection.
    fn backward_panels(&self) -> [Panels; 2] {
        let net = &self.net;
        let projected = net.outputs * u64::from(net.projects());
        [[1, net.outputs, net.gate_width()], [1, net.hidden, projected]]
            .map(|shape| Panels::new(self.target, net, self.x.batch(), shape))
    }

    pub(super) fn backward_pieces(&self) -> [u64; 8] {
        let (net, [recurrent, projection]) = (&self.net, self.backward_panels());
        [
            recurrent.weight_bytes(),
            projection.weight_bytes(),
            recurrent.operand_bytes(),
            recurrent.operand_bytes(),
            projection.operand_bytes(),
            self.state_bytes(net.outputs),
            self.state_bytes(net.hidden),
            self.rows * net.inputs.max(net.input_width(net.layers - 1)) * net.wide().size(),
        ]
    }

    pub(super) fn backward(&self, call: &mut Call, pass: &Backward) -> Result<()> {
        let (net, times) = (&self.net, self.x.times());
        let (common, pieces) = self.take(call, self.backward_pieces())?;
        let [recurrent_weights, projection_weights, mut slopes, mut next, inner, dh, dc, sums] =
            pieces;
        let [recurrent, projection] = self.backward_panels();
        let mut dy = self.table(pass.dy, net.outputs, net.element);
        for layer in (0..net.layers).rev() {
            let (saved, weights) = (self.saved(pass.reserve, layer), net.weights(layer, 0));
            let pack = |panels: Panels, weights, to| {
                panels.pack_weights(call, (net, layer), (pass.weights, weights), true, to)
            };
            pack(recurrent, weights.recurrent, recurrent_weights)?;
            if net.projects() {
                pack(projection, weights.projection, projection_weights)?;
            }
            let launch = |panels: Panels, operands, needed, step| {
                panels.launch(call, RNN_BACKWARD, operands, needed, step)
            };
            let mut step = Step {
                saved: saved.inner_slopes,
                previous: saved.previous,
                y: dy.address,
                y_element: dy.element as u32,
                stages: STAGE_CELL | STAGE_OUTPUT,
                ..self.step(&common, &saved, pass.fill)
            };
            // The sequences that have gradients from the step before.
            let mut earlier = [0; 2];
            for number in (0..times.len()).rev() {
                let (needed, first) = (step.seek(&times, number), number + 1 == times.len());
                step.next = next;
                step.h = self.carry((pass.dh, layer, net.outputs), dh, [first, false]);
                step.c = self.carry((pass.dc, layer, net.hidden), dc, [first, number == 0]);
                if net.projects() {
                    let output = Step { stages: STAGE_OUTPUT, next: inner, ..step };
                    launch(recurrent, [recurrent_weights, slopes], earlier, output)?;
                    let cell = Step { stages: STAGE_CELL, saved: 0, ..step };
                    launch(projection, [projection_weights, inner], needed, cell)?;
                } else {
                    launch(recurrent, [recurrent_weights, slopes], earlier, step)?;
                }
                (slopes, next, earlier) = (next, slopes, needed);
            }
            if pass.dh.last != 0 {
                // At a time that no sequence has, the gradient only passes through.
                let h = self.carry((pass.dh, layer, net.outputs), dh, [false, true]);
                let step = Step { stages: STAGE_OUTPUT, time: [u32::MAX; 2], next: 0, h, ..step };
                launch(recurrent, [recurrent_weights, slopes], earlier, step)?;
            }

            dy = Table { address: sums, element: net.wide(), width: net.input_width(layer) };
            self.input_gradient(call, &common, pass, layer, dy)?;
            if layer > 0 {
                self.drop_out(call, pass.reserve, layer - 1, dy)?;
            }
        }
        Ok(())
    }

    /// Adds up the directions in `sums`. The first layer's result goes to dx.
    fn input_gradient(
        &self,
        call: &Call,
        common: &Common,
        pass: &Backward,
        layer: u64,
        sums: Table,
    ) -> Result<()> {
        let (net, is_first) = (&self.net, layer == 0);
        let slopes = self.saved(pass.reserve, layer).slopes;
        let slopes = self.table(slopes, net.gate_width(), net.element);
        let dx = Table { address: pass.dx, element: net.element, width: net.inputs };
        if is_first && net.skips_input {
            return self.copy_rows(call, common, [slopes, dx], pass.fill);
        }
        let fills = is_first && self.x.has_padding();
        for direction in 0..net.directions {
            let ends = is_first && !fills && direction + 1 == net.directions;
            let gemm = Gemm::new(
                [self.rows, sums.width, net.gate_width()],
                slopes.from(direction * net.gate_width()),
                self.matrix(pass.weights, net.weights(layer, direction).input),
                if ends { dx } else { sums }.from(0),
            );
            let beta = if direction == 0 { Scalar::ZERO } else { Scalar::ONE };
            self.multiply(call, common, Gemm { c: sums.from(0), beta, ..gemm })?;
        }
        if fills { self.copy_rows(call, common, [sums, dx], pass.fill) } else { Ok(()) }
    }
}
