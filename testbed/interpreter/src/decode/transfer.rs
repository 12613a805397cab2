//! How the bytes of a load or store map to vector registers, whichever memory they are in.

use super::Statement;
use super::syntax::Place;
use crate::fault::Result;
use crate::machine::waits::{Queue, Span};
use crate::machine::wave::{LANES, Wave, blend, blend_bits};

/// The bytes of every lane, packed in lane order.
pub(super) type Staging = [u8; 16 * LANES];

/// From the end of a mnemonic: `b128`, `dwordx4`, `ushort`, `d16_hi_i8`, `u16_d16`, ...
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub bytes: usize,
    signed: bool,
    /// Set for the forms that touch only the low (false) or high (true) half of a register.
    half: Option<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub format: Format,
    first: usize,
}

impl Format {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (mut size, mut half) = (None, None);
        for part in name.split('_') {
            match part {
                "d16" => half = Some(false),
                "hi" => half = Some(true),
                _ if size.is_none() => size = Some(part),
                _ => return None,
            }
        }
        let (bytes, signed) = match size? {
            "b8" | "u8" | "byte" | "ubyte" => (1, false),
            "i8" | "sbyte" => (1, true),
            "b16" | "u16" | "short" | "ushort" => (2, false),
            "i16" | "sshort" => (2, true),
            "b32" | "dword" => (4, false),
            "b64" | "dwordx2" => (8, false),
            "b96" | "dwordx3" => (12, false),
            "b128" | "dwordx4" => (16, false),
            "b256" | "dwordx8" => (32, false),
            "b512" | "dwordx16" => (64, false),
            _ => return None,
        };
        Some(Self { bytes, signed, half })
    }

    pub(super) fn registers(self) -> usize {
        self.bytes.div_ceil(4)
    }

    /// Extends a value of one or two bytes.
    fn widen(self, bytes: &[u8]) -> u32 {
        match (bytes, self.signed) {
            (&[byte], false) => byte.into(),
            (&[byte], true) => byte as i8 as u32,
            (_, false) => u16::from_le_bytes([bytes[0], bytes[1]]).into(),
            (_, true) => i16::from_le_bytes([bytes[0], bytes[1]]) as u32,
        }
    }

    /// Completes a scalar load.
    pub(super) fn to_scalars(self, bytes: &[u8], wave: &mut Wave, into: usize) {
        if self.bytes < 4 {
            wave.s[into] = self.widen(bytes);
        }
        for (register, &word) in wave.s[into..].iter_mut().zip(bytes.as_chunks().0) {
            *register = u32::from_le_bytes(word);
        }
        wave.issue(Queue::Scalar, Span::scalar(into, self.registers()), false);
    }

    fn shift(self) -> u32 {
        if self.half == Some(true) { 16 } else { 0 }
    }
}

impl Transfer {
    /// `place` must be `pieces` values of this format; the transfer is of the first.
    pub(super) fn new(
        s: &Statement<'_>,
        place: Place,
        format: Format,
        pieces: usize,
    ) -> Result<Self> {
        if format.bytes > 16 {
            return Err(s.unknown());
        }
        Ok(Self { format, first: s.as_vgprs(place, pieces * format.registers())? })
    }

    /// The same transfer for the registers that follow.
    pub(super) fn next(self) -> Self {
        Self { first: self.first + self.format.registers(), ..self }
    }

    pub(super) fn loaded_span(self) -> Span {
        let bits = self.format.half.map_or(u32::MAX, |_| 0xffff << self.format.shift());
        Span::vector(self.first, self.format.registers(), bits)
    }

    pub(super) fn stored_span(self) -> Span {
        let bits = if self.format.bytes < 4 { 0xffff << self.format.shift() } else { u32::MAX };
        Span::vector(self.first, self.format.registers(), bits)
    }

    pub(super) fn to_registers(self, staging: &Staging, wave: &mut Wave) {
        let (format, exec) = (self.format, wave.exec());
        let mut lanes = [0; LANES];
        if format.bytes < 4 {
            for (lane, bytes) in lanes.iter_mut().zip(staging.chunks_exact(format.bytes)) {
                *lane = format.widen(bytes) << format.shift();
            }
            let bits = format.half.map_or(u32::MAX, |_| 0xffff << format.shift());
            return blend_bits(&mut wave.v[self.first], &lanes, exec, bits);
        }
        let (words, registers) = (staging.as_chunks().0, format.registers().min(4));
        for register in 0..registers {
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = u32::from_le_bytes(words[lane * registers + register]);
            }
            blend(&mut wave.v[self.first + register], &lanes, exec);
        }
    }

    pub(super) fn to_staging(self, wave: &Wave, staging: &mut Staging) {
        let (lanes, shift) = (&wave.v[self.first], self.format.shift());
        match self.format.bytes {
            1 => staging.iter_mut().zip(lanes).for_each(|(to, lane)| *to = (lane >> shift) as u8),
            2 => {
                for (to, lane) in staging.as_chunks_mut().0.iter_mut().zip(lanes) {
                    *to = ((lane >> shift) as u16).to_le_bytes();
                }
            }
            _ => {
                let (words, registers) =
                    (staging.as_chunks_mut().0, self.format.registers().min(4));
                for register in 0..registers {
                    for (lane, value) in wave.v[self.first + register].iter().enumerate() {
                        words[lane * registers + register] = value.to_le_bytes();
                    }
                }
            }
        }
    }
}
