//! One decoded vector operation: stage the sources, compute, and write under the EXEC mask.

use super::op::{Kernel, Op, Slots};
use super::source::{Part, Source};
use crate::decode::Action;
use crate::float::{self, Denormals};
use crate::machine::wave::{Lanes, VGPRS, Wave, blend, blend_bits, compress, join};
use crate::number::Type;

/// What a write to part of a register does to the rest of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Kept,
    Zeroed,
    /// Zeros below the part, and copies of its sign above.
    SignExtended,
}

#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub register: usize,
    pub ty: Type,
    pub part: Part,
    pub rest: Rest,
    /// Limits a float result to [0, 1].
    pub clamp: bool,
}

pub(super) struct Unit {
    kernel: Kernel,
    slots: Slots,
    staged: Vec<(Source, usize)>,
    destination: Option<Destination>,
    /// The scalar register that takes the flags.
    flags: Option<usize>,
    /// The types of the sources, if the wave's [`Denormals`] apply.
    flushable: Option<Vec<Type>>,
}

impl Unit {
    pub(super) fn new(
        op: Op,
        sources: Vec<Source>,
        destination: Option<Destination>,
        flags: Option<usize>,
    ) -> Self {
        let (mut slots, mut staged) = ([0; 4], Vec::new());
        for (index, source) in sources.into_iter().enumerate() {
            slots[index] = source.direct().unwrap_or(VGPRS + 2 * index);
            if slots[index] >= VGPRS {
                staged.push((source, slots[index]));
            }
        }
        let has_floats = op.sources.iter().chain(&op.result).any(|ty| ty.is_float());
        let flushable = (op.obeys_mode && has_floats).then_some(op.sources);
        Self { kernel: op.kernel, slots, staged, destination, flags, flushable }
    }

    pub(super) fn into_action(self) -> Action {
        Action::compute(move |wave| {
            let lanes = self.compute(wave, 0);
            self.write(wave, 0, lanes);
        })
    }

    /// Runs two operations as one instruction. Both read their sources before either writes.
    pub(super) fn beside(self, other: Self) -> Action {
        Action::compute(move |wave| {
            let lanes = (self.compute(wave, 0), other.compute(wave, 1));
            self.write(wave, 0, lanes.0);
            other.write(wave, 1, lanes.1);
        })
    }

    /// Returns the lanes to write.
    #[inline(always)]
    fn compute(&self, wave: &mut Wave, half: usize) -> u32 {
        let mut lanes = wave.exec();
        for (source, slot) in &self.staged {
            lanes &= source.stage(wave, *slot);
        }
        match &self.flushable {
            Some(types) if wave.denormals != Denormals::KEPT => {
                self.compute_flushing(wave, half, types);
            }
            _ => (self.kernel)(&wave.v, &self.slots, &mut wave.results[half]),
        }
        lanes
    }

    /// Works on copies of the sources, since flushing must leave the registers as they are.
    #[inline(never)]
    fn compute_flushing(&self, wave: &mut Wave, half: usize, types: &[Type]) {
        let (denormals, mut slots) = (wave.denormals, self.slots);
        for (index, (slot, &ty)) in slots.iter_mut().zip(types).enumerate() {
            let (mut low, mut high) = (wave.v[*slot], wave.v[*slot + 1]);
            map_lanes(&mut low, &mut high, |bits| denormals.input(ty, bits));
            *slot = VGPRS + 2 * index;
            (wave.v[*slot], wave.v[*slot + 1]) = (low, high);
        }
        let results = &mut wave.results[half];
        (self.kernel)(&wave.v, &slots, results);
        if let Some(Destination { ty, .. }) = self.destination {
            map_lanes(&mut results.low, &mut results.high, |bits| denormals.output(ty, bits));
        }
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, half: usize, lanes: u32) {
        if let Some(to) = &self.destination {
            if to.clamp {
                to.saturate(wave, half);
            }
            if to.part == Part::Whole {
                blend(&mut wave.v[to.register], &wave.results[half].low, lanes);
                if to.ty.bits() == 64 {
                    blend(&mut wave.v[to.register + 1], &wave.results[half].high, lanes);
                }
            } else {
                to.write_part(wave, half, lanes);
            }
        }
        if let Some(register) = self.flags {
            wave.set_mask(register, compress(&wave.results[half].flag) & lanes);
        }
    }
}

impl Destination {
    #[inline(never)]
    fn saturate(&self, wave: &mut Wave, half: usize) {
        let results = &mut wave.results[half];
        map_lanes(&mut results.low, &mut results.high, |bits| float::saturate(self.ty, bits));
    }

    #[inline(never)]
    fn write_part(&self, wave: &mut Wave, half: usize, lanes: u32) {
        let bits = self.part.bits();
        let (shift, mask) = (bits.trailing_zeros(), bits >> bits.trailing_zeros());
        let top = if self.rest == Rest::SignExtended { mask ^ mask >> 1 } else { 0 };
        let values = &mut wave.results[half].low;
        values.iter_mut().for_each(|x| *x = (*x & mask ^ top).wrapping_sub(top) << shift);
        let written = if self.rest == Rest::Kept { bits } else { u32::MAX };
        blend_bits(&mut wave.v[self.register], values, lanes, written);
    }
}

fn map_lanes(low: &mut Lanes, high: &mut Lanes, function: impl Fn(u64) -> u64) {
    for (low, high) in low.iter_mut().zip(high) {
        let bits = function(join(*low, *high));
        (*low, *high) = (bits as u32, (bits >> 32) as u32);
    }
}
