//! Wave matrix multiply-accumulate: D = A × B + C, all 16 × 16.
//!
//! A lane holds row `lane % 16` of A, and that column of B, C and D. RDNA3 gives it all 16 values
//! of k, repeated in both half-waves, and every other row of D. RDNA4 gives each half-wave half
//! of k and eight adjacent rows of D. Which k sits where does not matter, as long as A and B agree.

use multiversion::multiversion;

use crate::Generation;
use crate::decode::syntax::Place;
use crate::decode::{Action, Statement};
use crate::fault::{Result, fault};
use crate::float::fp8::Format;
use crate::machine::wave::{Lanes, Wave};
use crate::number::{Type, narrow_bf16, narrow_f16, widen_bf16, widen_f16};

const N: usize = 16;
/// Bytes are exact in f32, and so is the sum of 16 of their products.
type Matrix = [[f32; N]; N];

#[derive(Clone, Copy, PartialEq)]
enum Element {
    F16,
    Bf16,
    Fp8(Format),
    F32,
    I32,
    Byte { signed: bool },
}

#[derive(Clone, Copy)]
enum Addend {
    Registers(usize),
    Constant(u32),
}

struct Wmma {
    rdna4: bool,
    /// A and B, with their first registers.
    factors: [(Element, usize); 2],
    factor_registers: usize,
    addend: Addend,
    result: Element,
    into: usize,
    /// RDNA3 keeps a 16-bit result in the half of each register that `op_sel` names.
    high: bool,
    saturates: bool,
}

pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let fp8 = |name| Format::parse(name).map(Element::Fp8);
    let (result, [factor, second]) = match name.split_once("_16x16x16_") {
        Some(("f32", "f16")) => (Element::F32, [Element::F16; 2]),
        Some(("f32", "bf16")) => (Element::F32, [Element::Bf16; 2]),
        Some(("f16", "f16")) => (Element::F16, [Element::F16; 2]),
        Some(("bf16", "bf16")) => (Element::Bf16, [Element::Bf16; 2]),
        Some(("i32", "iu8")) => (Element::I32, [Element::Byte { signed: false }; 2]),
        Some(("f32", pair)) => match pair.split_once('_').map(|(a, b)| (fp8(a), fp8(b))) {
            Some((Some(a), Some(b))) => (Element::F32, [a, b]),
            _ => return Err(s.unknown()),
        },
        _ => return Err(s.unknown()),
    };
    if s.wave64 {
        return Err(s.refuse("a wave of 64"));
    }
    let rdna4 = s.generation == Generation::Rdna4;
    let (integer, narrow) = (result == Element::I32, result.bits() == 16);
    let signed = if integer { s.switches("neg_lo", false)? } else { [false; 4] };
    let element = |index: usize| {
        if integer { Element::Byte { signed: signed[index] } } else { [factor, second][index] }
    };
    let factor_registers = factor.bits() / if rdna4 { 4 } else { 2 };
    let result_registers = if narrow && rdna4 { 4 } else { 8 };
    let into = s.vgprs(result_registers)?;
    let factors =
        [(element(0), s.vgprs(factor_registers)?), (element(1), s.vgprs(factor_registers)?)];
    let addend = match s.place()? {
        Place::Constant(constant) if !narrow || constant.bits(Type::F32) == 0 => {
            Addend::Constant(constant.bits(Type::F32) as u32)
        }
        place => Addend::Registers(s.use_vgprs(place, result_registers)?),
    };
    let high = narrow && !rdna4 && s.switches("op_sel", false)?[2];
    let saturates = integer && s.flag("clamp");
    let wmma = Wmma { rdna4, factors, factor_registers, addend, result, into, high, saturates };
    Ok(Action::run(move |wave, _| {
        wmma.check(wave)?;
        execute(&wmma, wave);
        Ok(())
    }))
}

impl Element {
    fn bits(self) -> usize {
        match self {
            Self::Byte { .. } | Self::Fp8(_) => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::F32 | Self::I32 => 32,
        }
    }

    /// Reads the low bits of 16 words, each shifted right first.
    #[inline(always)]
    fn read(self, words: &[u32; N], shift: usize, into: &mut [f32; N]) {
        let pairs = into.iter_mut().zip(words);
        match self {
            Self::F16 => pairs.for_each(|(x, word)| *x = widen_f16((word >> shift) as u16)),
            Self::Bf16 => pairs.for_each(|(x, word)| *x = widen_bf16((word >> shift) as u16)),
            Self::Fp8(format) => {
                pairs.for_each(|(x, word)| *x = format.widen((word >> shift) as u8))
            }
            Self::Byte { signed: true } => {
                pairs.for_each(|(x, w)| *x = ((w >> shift) as i8).into())
            }
            Self::Byte { .. } => pairs.for_each(|(x, word)| *x = ((word >> shift) as u8).into()),
            Self::F32 | Self::I32 => pairs.for_each(|(x, &word)| *x = f32::from_bits(word)),
        }
    }
}

#[inline(always)]
fn half_wave(lanes: &Lanes, half: usize) -> &[u32; N] {
    &lanes.as_chunks().0[half]
}

impl Wmma {
    fn check(&self, wave: &Wave) -> Result<()> {
        if wave.exec() != u32::MAX {
            let exec = wave.exec();
            return Err(fault!(WmmaLayout, "WMMA needs all 32 lanes, but EXEC is {exec:#010x}"));
        }
        if self.rdna4 {
            return Ok(());
        }
        for (name, (_, first)) in ["A", "B"].into_iter().zip(self.factors) {
            for register in first..first + self.factor_registers {
                let lanes = &wave.v[register];
                if half_wave(lanes, 0) != half_wave(lanes, 1) {
                    return Err(fault!(
                        WmmaLayout,
                        "RDNA3's WMMA needs lanes 16 to 31 to repeat lanes 0 to 15, \
                         but they differ in v{register}, which holds part of {name}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The register (counted from the first), half-wave and bit offset of a row of C or D.
    #[inline(always)]
    fn locate(&self, row: usize) -> (usize, usize, usize) {
        match (self.rdna4, self.result.bits()) {
            (true, 16) => (row % 8 / 2, row / 8, 16 * (row % 2)),
            (true, _) => (row % 8, row / 8, 0),
            (false, _) => (row / 2, row % 2, 16 * usize::from(self.high)),
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn execute(wmma: &Wmma, wave: &mut Wave) {
    // Both indexed by k first.
    let mut factors: [Matrix; 2] = [[[0.0; N]; N]; 2];
    for (matrix, (element, first)) in factors.iter_mut().zip(wmma.factors) {
        let mut rows = matrix.iter_mut();
        for half in 0..=usize::from(wmma.rdna4) {
            for lanes in &wave.v[first..first + wmma.factor_registers] {
                for (shift, row) in (0..32).step_by(element.bits()).zip(&mut rows) {
                    element.read(half_wave(lanes, half), shift, row);
                }
            }
        }
    }
    let mut addends = [[0; N]; N];
    let mut sums: Matrix = [[0.0; N]; N];
    for row in 0..N {
        let (register, half, shift) = wmma.locate(row);
        addends[row] = match wmma.addend {
            Addend::Registers(first) => *half_wave(&wave.v[first + register], half),
            Addend::Constant(bits) => [bits; N],
        };
        if wmma.result != Element::I32 {
            wmma.result.read(&addends[row], shift, &mut sums[row]);
        }
    }
    for (k, b) in factors[1].iter().enumerate() {
        for (sums, a) in sums.iter_mut().zip(&factors[0][k]) {
            for column in 0..N {
                sums[column] = a.mul_add(b[column], sums[column]);
            }
        }
    }
    for row in 0..N {
        let (register, half, shift) = wmma.locate(row);
        let words = &mut wave.v[wmma.into + register][N * half..][..N];
        let cells = words.iter_mut().zip(sums[row]).zip(addends[row]);
        let insert = |word: u32, bits: u16| word & !(0xffff << shift) | u32::from(bits) << shift;
        match wmma.result {
            Element::F16 => cells.for_each(|((w, sum), _)| *w = insert(*w, narrow_f16(sum))),
            Element::Bf16 => cells.for_each(|((w, sum), _)| *w = insert(*w, narrow_bf16(sum))),
            Element::I32 if wmma.saturates => {
                cells.for_each(|((w, sum), c)| *w = (c as i32).saturating_add(sum as i32) as u32);
            }
            Element::I32 => cells.for_each(|((w, sum), c)| *w = c.wrapping_add_signed(sum as i32)),
            _ => cells.for_each(|((word, sum), _)| *word = sum.to_bits()),
        }
    }
}
