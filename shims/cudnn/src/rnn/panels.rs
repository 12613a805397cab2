//! The operands of a time step's product, and the shape of its tiles.
//!
//! Both operands are cut into panels, of which a block multiplies one pair. A panel is stored with
//! k outermost and in the type of the sums, so the block reads it from start to end with no checks.
//! The weights are packed once for each layer. The batch's panels are written by the previous step.

use shimforge_kernels::Target;

use super::args::RNN_PACK;
use super::args::{Pack, Product, Step};
use super::network::{Network, Weights};
use crate::kernel::{Kernel, for_type};
use crate::prelude::*;

/// The product of `gates * units` rows of weights and a batch, over `depth`.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub product: Product,
    gates: u64,
    /// The rows in a panel of weights.
    rows: u64,
    wide: Type,
}

impl Panels {
    pub(super) fn new(
        target: &Target,
        net: &Network,
        batch: u64,
        [gates, units, depth]: [u64; 3],
    ) -> Self {
        // This depends on the batch alone, so that any product can read what another wrote.
        let column_shift = batch.div_ceil(8).next_power_of_two().ilog2().min(2);
        let column_panels = batch.div_ceil(8 << column_shift);
        let rows = |shift: u32| (32 / net.wide().size()) << shift;
        let row_panels = |shift| units.div_ceil(rows(shift) / gates);
        // Taller tiles read less memory, so the tallest that nearly fills the GPU is taken.
        let blocks = |shift| row_panels(shift) * column_panels * net.directions;
        let fills = |shift: &u32| 4 * blocks(*shift) >= 3 * target.compute_units();
        let least = u32::from(column_shift == 0);
        let row_shift = (least..=3).rev().find(fills).unwrap_or(least);
        let product = Product {
            by_row_panels: Divisor::new(row_panels(row_shift)),
            by_column_panels: Divisor::new(column_panels),
            column_panels: column_panels as u32,
            directions: net.directions as u32,
            units: units as u32,
            batch: batch as u32,
            depth: depth as u32,
            panel_units: (rows(row_shift) / gates) as u32,
            row_shift,
            column_shift,
            ..Product::default()
        };
        Self { product, gates, rows: rows(row_shift), wide: net.wide() }
    }

    fn bytes(&self, panels: Divisor, width: u64) -> u64 {
        let Product { directions, depth, .. } = self.product;
        u64::from(directions) * panels.value * width * u64::from(depth) * self.wide.size()
    }

    pub(super) fn weight_bytes(&self) -> u64 {
        self.bytes(self.product.by_row_panels, self.rows)
    }

    pub(super) fn operand_bytes(&self) -> u64 {
        self.bytes(self.product.by_column_panels, 8 << self.product.column_shift)
    }

    fn pack(&self, call: &Call, pack: Pack) -> Result<()> {
        let (Product { directions, .. }, depth) = (self.product, u64::from(self.product.depth));
        let depth_quads = Divisor::new(depth.div_ceil(4));
        let pack = Pack { depth, depth_quads, directions, width_shift: pack.width.ilog2(), ..pack };
        let threads = u64::from(directions * pack.width) * pack.panels.value * depth_quads.value;
        call.launch_threads(for_type(RNN_PACK, self.wide), threads, pack)
    }

    /// Packs a layer's `weights`, or their transposes, into `to`.
    pub(super) fn pack_weights(
        &self,
        call: &Call,
        (net, layer): (&Network, u64),
        (space, weights): (u64, Weights),
        transposed: bool,
        to: u64,
    ) -> Result<()> {
        let (row_stride, depth_stride) =
            if transposed { (1, weights.columns) } else { (weights.columns, 1) };
        let pack = Pack {
            from: weights.address(space, net.element),
            to,
            direction_stride: net.matrix_stride(layer),
            row_stride,
            depth_stride,
            panels: self.product.by_row_panels,
            gates: self.gates as u32,
            units: self.product.units,
            panel_units: self.product.panel_units,
            width: self.rows as u32,
            element: net.element as u32,
            ..Pack::default()
        };
        self.pack(call, pack)
    }

    /// Packs a layer's initial state, which may be null.
    pub(super) fn pack_state(&self, call: &Call, from: u64, element: Type, to: u64) -> Result<()> {
        let Product { batch, depth, by_column_panels, column_shift, .. } = self.product;
        let pack = Pack {
            from,
            to,
            direction_stride: u64::from(batch) * u64::from(depth),
            row_stride: depth.into(),
            depth_stride: 1,
            panels: by_column_panels,
            gates: 1,
            units: batch,
            panel_units: 8 << column_shift,
            width: 8 << column_shift,
            element: element as u32,
            ..Pack::default()
        };
        self.pack(call, pack)
    }

    /// Multiplies the panels at these addresses for the sequences that need it, and runs `step`.
    pub(super) fn launch(
        &self,
        call: &Call,
        kernels: [Kernel<Step>; 2],
        [weights, operand]: [u64; 2],
        needed: [u32; 2],
        step: Step,
    ) -> Result<()> {
        let product = Product { weights, operand, needed, ..self.product };
        let tiles = product.by_row_panels.value * product.by_column_panels.value;
        let blocks = tiles * u64::from(product.directions);
        call.launch(for_type(kernels, self.wide), blocks, Step { product, ..step })
    }
}
