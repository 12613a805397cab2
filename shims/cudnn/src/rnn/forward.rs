//! The forward pass.

use shimforge_kernels::Gemm;

use super::args::RNN_FORWARD;
use super::args::{STAGE_CELL, STAGE_OUTPUT, Step};
use super::panels::Panels;
use super::problem::{Problem, Saved, States, Table};
use crate::prelude::*;

pub(super) struct Forward {
    pub weights: u64,
    pub x: u64,
    pub y: u64,
    pub h: States,
    pub c: States,
    /// For y's padding.
    pub fill: f64,
    /// Only training has one.
    pub reserve: Option<u64>,
}

impl Problem {
    /// The recurrent product, and the projection's.
    fn forward_panels(&self) -> [Panels; 2] {
        let net = &self.net;
        let projected = net.hidden * u64::from(net.projects());
        [[net.gates, net.hidden, net.outputs], [1, net.outputs, projected]]
            .map(|shape| Panels::new(self.target, net, self.x.batch(), shape))
    }

    pub(super) fn forward_pieces(&self, training: bool) -> [u64; 8] {
        let (net, [recurrent, projection]) = (&self.net, self.forward_panels());
        let inference = u64::from(!training);
        [
            recurrent.weight_bytes(),
            projection.weight_bytes(),
            recurrent.operand_bytes(),
            recurrent.operand_bytes(),
            projection.operand_bytes(),
            self.state_bytes(net.hidden),
            inference * self.bytes(net.gate_width(), net.wide()),
            // A layer has read all of its input before it writes, so one buffer serves them all.
            inference * u64::from(net.layers > 1) * self.bytes(net.outputs, net.element),
        ]
    }

    pub(super) fn forward(&self, call: &mut Call, pass: &Forward) -> Result<()> {
        let (net, times) = (&self.net, self.x.times());
        let (common, pieces) = self.take(call, self.forward_pieces(pass.reserve.is_some()))?;
        let [recurrent_weights, projection_weights, mut h, mut next_h, inner, c, gates, output] =
            pieces;
        let [recurrent, projection] = self.forward_panels();
        if let Some(reserve) = pass.reserve.filter(|_| net.layers > 1) {
            net.dropout.draw(call, self.key(reserve))?;
        }
        let mut input = Table { address: pass.x, element: net.element, width: net.inputs };
        for layer in 0..net.layers {
            let is_top = layer + 1 == net.layers;
            let saved = match pass.reserve {
                Some(reserve) => self.saved(reserve, layer),
                None => Saved { gates, output, ..Saved::default() },
            };
            let gates = self.table(saved.gates, net.gate_width(), net.wide());
            if layer == 0 && net.skips_input {
                self.copy_rows(call, &common, [input, gates], 0.0)?;
            } else {
                for direction in 0..net.directions {
                    let weights = self.matrix(pass.weights, net.weights(layer, direction).input);
                    let sizes = [self.rows, net.gate_width(), input.width];
                    let to = gates.from(direction * net.gate_width());
                    let gemm = Gemm::new(sizes, input.from(0), weights.transposed(), to);
                    self.multiply(call, &common, gemm)?;
                }
            }

            let weights = net.weights(layer, 0);
            let pack = |panels: Panels, weights, to| {
                panels.pack_weights(call, (net, layer), (pass.weights, weights), false, to)
            };
            pack(recurrent, weights.recurrent, recurrent_weights)?;
            if net.projects() {
                pack(projection, weights.projection, projection_weights)?;
            }
            let initial = self.layer_state(pass.h.initial, layer, net.outputs);
            recurrent.pack_state(call, initial, net.element, h)?;
            let mut step = Step {
                biases: weights.biases.map(|bias| bias.address(pass.weights, net.element)),
                bias_stride: net.bias_stride(),
                saved: saved.previous,
                y: if is_top { pass.y } else { saved.output },
                y_element: net.element as u32,
                // The weights' gradients multiply an inner layer's padding by zero.
                y_fill: if is_top { pass.fill } else { 0.0 },
                stages: STAGE_CELL | STAGE_OUTPUT,
                training: pass.reserve.is_some().into(),
                ..self.step(&common, &saved, pass.fill)
            };
            for number in 0..times.len() {
                let (needed, last) = (step.seek(&times, number), number + 1 == times.len());
                (step.previous, step.next) = (h, next_h);
                step.h = self.carry((pass.h, layer, net.outputs), 0, [false, last]);
                step.c = self.carry((pass.c, layer, net.hidden), c, [number == 0, last]);
                let launch = |panels: Panels, operands, step| {
                    panels.launch(call, RNN_FORWARD, operands, needed, step)
                };
                if net.projects() {
                    let cell =
                        Step { stages: STAGE_CELL, next: inner, saved: saved.unprojected, ..step };
                    launch(recurrent, [recurrent_weights, h], cell)?;
                    let output = Step { stages: STAGE_OUTPUT, ..step };
                    launch(projection, [projection_weights, inner], output)?;
                } else {
                    launch(recurrent, [recurrent_weights, h], step)?;
                }
                (h, next_h) = (next_h, h);
            }

            input = self.table(saved.output, net.outputs, net.element);
            if let Some(reserve) = pass.reserve.filter(|_| !is_top) {
                self.drop_out(call, reserve, layer, input)?;
            }
        }
        Ok(())
    }
}
