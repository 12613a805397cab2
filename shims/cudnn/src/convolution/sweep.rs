//! Reduces the three directions to plain correlations.
//!
//! The data gradient is a correlation of dy with the mirrored filter. With a stride, the pixels of
//! dx fall into phases, each of which only some taps reach. Each phase is a sweep of its own, so
//! nothing is multiplied by the zeros between strides.

use super::{Direction, Epilogue, Problem};
use crate::prelude::*;

/// Tap t of pixel p reads `x` at `start + p·step + t·pitch`. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub pixels: i64,
    pub taps: i64,
    pub extent: i64,
    pub start: i64,
    pub step: i64,
    pub pitch: i64,
    pub x_stride: i64,
    pub y_stride: i64,
    pub w_stride: i64,
}

impl Axis {
    const UNIT: Self = Self {
        pixels: 1,
        taps: 1,
        extent: 1,
        start: 0,
        step: 1,
        pitch: 1,
        x_stride: 0,
        y_stride: 0,
        w_stride: 0,
    };

    /// Whether each pixel reads just the element in its own place.
    fn is_pointwise(&self) -> bool {
        (self.taps, self.start) == (1, 0)
            && (self.step == 1 || self.pixels == 1)
            && self.pixels == self.extent
    }

    /// The pixels of dx at `phase`, `phase + step` and so on, as a correlation over dy. Also gives
    /// the offsets of the first of them, and of the first tap.
    fn phase(&self, phase: i64) -> (Self, [i64; 2]) {
        let (common, inverse) = common_divisor_and_inverse(self.pitch, self.step);
        let period = self.step / common;
        // The taps that reach this phase are those that make the distance a multiple of the step.
        let distance = |tap: i64| phase - self.start - tap * self.pitch;
        let first = (distance(0) / common * inverse).rem_euclid(period);
        let is_reached = distance(0) % common == 0 && first < self.taps;
        let last = is_reached.then(|| first + (self.taps - 1 - first) / period * period);
        let axis = Self {
            pixels: (self.extent - phase - 1) / self.step + 1,
            taps: last.map_or(0, |last| last / period + 1),
            extent: self.pixels,
            start: last.map_or(0, |last| distance(last) / self.step),
            step: 1,
            pitch: self.pitch / common,
            x_stride: self.y_stride,
            y_stride: self.x_stride.wrapping_mul(self.step),
            w_stride: self.w_stride.wrapping_mul(-period),
        };
        (axis, [phase * self.x_stride, last.unwrap_or(0) * self.w_stride])
    }
}

/// The greatest common divisor, and a number whose product with `a` leaves that, modulo `b`.
fn common_divisor_and_inverse(a: i64, b: i64) -> (i64, i64) {
    let (mut current, mut next) = ((a, 1), (b, 0));
    while next.0 != 0 {
        let quotient = current.0 / next.0;
        (current, next) = (next, (current.0 - quotient * next.0, current.1 - quotient * next.1));
    }
    current
}

/// A tensor's address, and its strides in bytes other than those of the axes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub address: u64,
    pub group: i64,
    /// Between images or, in the filter, between the channels of `y`.
    pub outer: i64,
}

/// `y` as the correlation of `x` with `w`, or `w` as that of `x` with `y`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    pub computes_filter: bool,
    pub element: Type,
    pub images: i64,
    pub groups: i64,
    /// The channels of one group of `x`. It has one pixel, and a tap for each channel.
    pub inputs: Axis,
    /// The channels of one group of `y`, and their stride there.
    pub outputs: i64,
    pub y_channel: i64,
    /// The last dimension first.
    pub space: [Axis; 3],
    pub x: Operand,
    pub w: Operand,
    pub y: Operand,
    pub then: Epilogue,
}

impl Sweep {
    pub(super) fn size(&self) -> i64 {
        self.element.size() as i64
    }

    pub(super) fn pixels(&self) -> u64 {
        self.space.iter().fold(self.images, |count, axis| count * axis.pixels) as u64
    }

    /// The filter's elements for one channel of `y`.
    pub(super) fn taps(&self) -> u64 {
        self.space.iter().fold(self.inputs.taps, |count, axis| count * axis.taps) as u64
    }

    /// Drops the axes that do nothing, and joins those that the filter does not extend along, so
    /// that rows of pixels are as long as can be.
    fn simplified(mut self) -> Self {
        let mut kept = Vec::<Axis>::with_capacity(3);
        for axis in self.space.into_iter().filter(|it| !it.is_pointwise() || it.pixels > 1) {
            let continues = |inner: &&mut Axis| {
                let strides = [inner.x_stride, inner.y_stride].map(|it| it * inner.pixels);
                inner.is_pointwise()
                    && axis.is_pointwise()
                    && strides == [axis.x_stride, axis.y_stride]
                    && inner.pixels * axis.pixels < 1 << 30
            };
            match kept.last_mut().filter(continues) {
                Some(inner) => {
                    inner.pixels *= axis.pixels;
                    inner.extent = inner.pixels;
                }
                None => kept.push(axis),
            }
        }
        self.space = std::array::from_fn(|index| kept.get(index).copied().unwrap_or(Axis::UNIT));
        self
    }

    /// The same tensors with `x` and `y` exchanged. The spatial axes are left to [`Axis::phase`].
    fn reversed(&self) -> Self {
        let (taps, x_stride, w_stride) = (self.outputs, self.y_channel, self.w.outer);
        Self {
            inputs: Axis { taps, extent: taps, x_stride, w_stride, ..Axis::UNIT },
            outputs: self.inputs.taps,
            y_channel: self.inputs.x_stride,
            w: Operand { outer: self.inputs.w_stride, ..self.w },
            x: self.y,
            y: self.x,
            ..*self
        }
    }

    fn data_gradient(self) -> impl Iterator<Item = Self> {
        let reversed = self.reversed();
        let counts = self.space.map(|axis| axis.step.min(axis.extent));
        let phases = (0..counts.iter().product()).map(move |mut number: i64| {
            let mut sweep = reversed;
            for ((to, from), count) in sweep.space.iter_mut().zip(self.space).zip(counts) {
                let (axis, [y, w]) = from.phase(number % count);
                (*to, number) = (axis, number / count);
                sweep.y.address = sweep.y.address.wrapping_add_signed(y);
                sweep.then.addend = sweep.then.addend.wrapping_add_signed(y);
                sweep.w.address = sweep.w.address.wrapping_add_signed(w);
            }
            sweep
        });
        // The phases that no tap reaches only get zeros, which are quicker to write everywhere.
        let fills = self.then.beta == 0.0 && phases.clone().any(|phase| phase.taps() == 0);
        let whole = |it: Axis| Axis { pixels: it.extent, taps: 0, y_stride: it.x_stride, ..it };
        let fill = fills.then_some(Self { space: self.space.map(whole), ..reversed });
        fill.into_iter().chain(phases.filter(move |phase| !fills || phase.taps() != 0))
    }
}

impl Problem {
    pub(super) fn sweeps(
        &self,
        addresses: [u64; 3],
        then: &Epilogue,
    ) -> impl Iterator<Item = Sweep> + use<> {
        let sweep = self.sweep(addresses, then);
        let phases = (self.direction == Direction::DataGradient).then(|| sweep.data_gradient());
        let alone = phases.is_none().then_some(sweep);
        alone.into_iter().chain(phases.into_iter().flatten()).map(Sweep::simplified)
    }

    fn sweep(&self, [x, mut w, y]: [u64; 3], then: &Epilogue) -> Sweep {
        // A dimension of size 1 may have any stride, which must not decide anything.
        let stride = |tensor: &Tensor, axis: usize| match tensor.sizes()[axis] {
            1 => 0,
            _ => tensor.strides()[axis] * self.element.size() as i64,
        };
        let (mut space, mut then) = ([Axis::UNIT; 3], *then);
        for (to, (index, window)) in space.iter_mut().zip(self.windows.iter().enumerate().rev()) {
            let [extent, taps, pixels] = [self.x, self.w, self.y].map(|it| it.sizes()[index + 2]);
            let [x_stride, mut w_stride, y_stride] =
                [self.x, self.w, self.y].map(|it| stride(&it, index + 2));
            if self.is_mirrored {
                let last = (taps - 1) * w_stride;
                (w, w_stride) = (w.wrapping_add_signed(last), -w_stride);
                if self.direction == Direction::FilterGradient {
                    then.addend = then.addend.wrapping_add_signed(last);
                }
            }
            let (start, step, pitch) = (-window.padding[0], window.stride, window.dilation);
            *to = Axis { pixels, taps, extent, start, step, pitch, x_stride, y_stride, w_stride };
        }
        let (taps, outputs) = (self.w.sizes()[1], self.w.sizes()[0] / self.groups);
        let [x_stride, w_stride, y_channel] = [self.x, self.w, self.y].map(|it| stride(&it, 1));
        let operand = |address, tensor: &Tensor, group| Operand {
            address,
            group: if self.groups == 1 { 0 } else { group },
            outer: stride(tensor, 0),
        };
        Sweep {
            computes_filter: self.direction == Direction::FilterGradient,
            element: self.element,
            images: self.x.sizes()[0],
            groups: self.groups,
            inputs: Axis { taps, extent: taps, x_stride, w_stride, ..Axis::UNIT },
            outputs,
            y_channel,
            space,
            x: operand(x, &self.x, taps * x_stride),
            w: operand(w, &self.w, outputs * stride(&self.w, 0)),
            y: operand(y, &self.y, outputs * y_channel),
            then,
        }
    }
}
