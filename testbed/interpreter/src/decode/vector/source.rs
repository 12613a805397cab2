//! Vector sources. A plain register is read in place; anything else is first staged in a spare
//! register, so that each operation needs only one loop.

use super::dpp::Dpp;
use crate::decode::syntax::{Constant, Operand, Place};
use crate::decode::{Scalar, Statement};
use crate::fault::Result;
use crate::machine::waits::Span;
use crate::machine::wave::{LANES, Wave, expand};
use crate::number::{Type, widen_f16};

/// Which part of a register an operand means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Whole,
    Field {
        shift: u32,
        width: u32,
    },
    /// For a dot product: whether each element comes from the high half.
    Halves([bool; 2]),
    /// For mixed precision: an f16 that is used as an f32.
    Widened {
        high: bool,
    },
}

impl Part {
    pub(super) fn half(high: bool) -> Self {
        Self::Field { shift: if high { 16 } else { 0 }, width: 16 }
    }

    /// An SDWA selector.
    pub(super) fn parse(name: &str) -> Option<Self> {
        Some(match name.split_once('_') {
            None if name == "DWORD" => Self::Whole,
            Some(("WORD", index @ ("0" | "1"))) => Self::half(index == "1"),
            Some(("BYTE", index @ ("0" | "1" | "2" | "3"))) => {
                Self::Field { shift: 8 * index.parse::<u32>().ok()?, width: 8 }
            }
            _ => return None,
        })
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Self::Field { shift, width } => ((1 << width) - 1) << shift,
            Self::Widened { high } => Self::half(high).bits(),
            Self::Whole | Self::Halves(_) => u32::MAX,
        }
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Vector(usize),
    Uniform(Scalar),
    Mask(Scalar),
}

pub(super) struct Source {
    origin: Origin,
    wide: bool,
    part: Part,
    sign_extend: bool,
    /// Sign bits to clear and then to flip, in the word that holds them.
    clear: u32,
    pub flip: u32,
    pub dpp: Option<Box<Dpp>>,
}

impl Source {
    pub(super) fn new(
        s: &mut Statement<'_>,
        operand: Operand,
        ty: Type,
        part: Part,
    ) -> Result<Self> {
        let wide = ty.bits() == 64;
        let origin = match operand.place {
            place if ty == Type::Mask => Origin::Mask(s.use_scalar(place, ty)?),
            Place::Vector { first, count, .. } if count == ty.registers() => {
                let narrow = ty.bits() == 16 && part == Part::Whole;
                s.touch(Span::vector(first, count, if narrow { 0xffff } else { part.bits() }));
                Origin::Vector(first)
            }
            // What the upper half of such a constant holds differs by generation and encoding.
            Place::Constant(Constant::Float(_)) if ty == Type::Pair => {
                return Err(s.refuse("an inline float as a pair"));
            }
            place => {
                let stored = if matches!(part, Part::Widened { .. }) { Type::F16 } else { ty };
                Origin::Uniform(s.use_scalar(place, stored)?)
            }
        };
        let sign = |set: bool| u32::from(set) << (ty.bits().min(32) - 1);
        // A 16-bit operation ignores the upper half anyway.
        let part = if ty.bits() == 16 && part == Part::half(false) { Part::Whole } else { part };
        Ok(Self {
            origin,
            wide,
            part: if part == Part::Halves([false, true]) { Part::Whole } else { part },
            sign_extend: operand.sign_extend,
            clear: sign(operand.absolute),
            flip: sign(operand.negate),
            dpp: None,
        })
    }

    fn is_unmodified(&self) -> bool {
        self.part == Part::Whole && self.clear | self.flip == 0 && self.dpp.is_none()
    }

    /// The register, if it can be read in place.
    pub(super) fn direct(&self) -> Option<usize> {
        match self.origin {
            Origin::Vector(register) if self.is_unmodified() => Some(register),
            _ => None,
        }
    }

    /// Puts the value in register `slot`. Returns the lanes that may write their result.
    pub(super) fn stage(&self, wave: &mut Wave, slot: usize) -> u32 {
        match self.origin {
            Origin::Vector(register) => {
                wave.v[slot] = wave.v[register];
                if self.wide {
                    wave.v[slot + 1] = wave.v[register + 1];
                }
            }
            Origin::Uniform(scalar) => {
                let bits = scalar.get(wave);
                wave.v[slot] = [bits as u32; LANES];
                if self.wide {
                    wave.v[slot + 1] = [(bits >> 32) as u32; LANES];
                }
            }
            Origin::Mask(scalar) => {
                wave.v[slot] = expand((scalar.get(wave) >> wave.first_lane()) as u32)
            }
        }
        if self.is_unmodified() { u32::MAX } else { self.modify(wave, slot) }
    }

    fn modify(&self, wave: &mut Wave, slot: usize) -> u32 {
        let (exec, first_lane) = (wave.exec(), wave.first_lane());
        let lanes = &mut wave.v[slot + usize::from(self.wide)];
        let enabled = self.dpp.as_ref().map_or(u32::MAX, |dpp| dpp.apply(lanes, exec, first_lane));
        let shift_of = |high: bool| if high { 16 } else { 0 };
        match self.part {
            Part::Whole => {}
            Part::Field { shift, width } => {
                let (mask, top) = ((1 << width) - 1, u32::from(self.sign_extend) << (width - 1));
                lanes.iter_mut().for_each(|x| *x = (*x >> shift & mask ^ top).wrapping_sub(top));
            }
            Part::Halves(high) => {
                let [first, second] = high.map(shift_of);
                lanes.iter_mut().for_each(|x| *x = *x >> first & 0xffff | *x >> second << 16);
            }
            Part::Widened { high } => {
                let shift = shift_of(high);
                lanes.iter_mut().for_each(|x| *x = widen_f16((*x >> shift) as u16).to_bits());
            }
        }
        if self.clear | self.flip != 0 {
            lanes.iter_mut().for_each(|x| *x = *x & !self.clear ^ self.flip);
        }
        enabled
    }
}
