//! The scalar unit: how its instructions take operands and set SCC.

use super::scalar_ops::{self, Flag};
use super::{Action, Statement};
use crate::fault::{Result, fault};
use crate::float::{self, FloatOp};
use crate::machine::waits::{Span, Use};
use crate::machine::wave::{DISCARD, EXEC, M0, SGPRS, Wave};
use crate::number::Type;

/// A value that is the same for the whole wave.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Register(usize),
    Pair(usize),
    Constant(u64),
    Scc,
}

impl Scalar {
    #[inline]
    pub(crate) fn get(self, wave: &Wave) -> u64 {
        match self {
            Self::Register(index) => wave.s[index].into(),
            Self::Pair(first) => wave.scalar_pair(first),
            Self::Constant(bits) => bits,
            Self::Scc => wave.scc.into(),
        }
    }
}

pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    if let Some(rest) = name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpk_")) {
        return compare(s, rest, name.starts_with("cmpk"));
    }
    if let Some((operation, suffix)) = name.split_once("_saveexec_") {
        return save_exec(s, operation, suffix);
    }
    match name {
        "movrels_b32" | "movreld_b32" => return indexed_move(s, name == "movrels_b32"),
        "fmac_f32" | "fmac_f16" => return float_op(s, &name.replace("fmac", "fma"), true),
        "fmaak_f32" | "fmamk_f32" => return float_op(s, "fma_f32", false),
        _ => {}
    }
    let Some(op) = scalar_ops::find(name) else { return float_op(s, name, false) };
    let into = match op.result {
        Some(ty) => s.scalar_destination(ty.registers())?,
        None => DISCARD,
    };
    let wide = op.result.is_some_and(|ty| ty.bits() == 64);
    let mut sources = [(Scalar::Constant(0), Type::U64); 2];
    for (index, &ty) in op.sources.iter().enumerate() {
        sources[index].1 = ty;
        sources[index].0 = match (index == 0 && op.reads_destination, wide) {
            (true, true) => Scalar::Pair(into),
            (true, false) => Scalar::Register(into),
            (false, _) => s.scalar(ty)?,
        };
    }
    let (function, flag) = (op.function, op.flag);
    Ok(Action::compute(move |wave| {
        let [(a, a_type), (b, b_type)] = sources;
        let (a, b) = (a_type.extend(a.get(wave)), b_type.extend(b.get(wave)));
        let exact = function(a, b, wave.scc);
        let stored = if wide { exact } else { (exact as u32).into() };
        if wide {
            wave.set_scalar_pair(into, stored);
        } else {
            wave.s[into] = stored as u32;
        }
        wave.scc = match flag {
            Flag::Unchanged => wave.scc,
            Flag::NonZero => stored != 0,
            Flag::Carry => exact != stored,
            Flag::Overflow => exact != Type::I32.extend(exact),
            Flag::Less => (a as i64) < b as i64,
            Flag::NotLess => a as i64 >= b as i64,
        };
    }))
}

fn compare(s: &mut Statement<'_>, name: &str, short_constant: bool) -> Result<Action> {
    let (condition, suffix) = name.split_once('_').ok_or_else(|| s.unknown())?;
    let accepted = float::accepted_outcomes(condition).ok_or_else(|| s.unknown())?;
    let ty = Type::parse(suffix).ok_or_else(|| s.unknown())?;
    let second = if short_constant && ty.is_signed() { Type::I16 } else { ty };
    let (a, b) = (s.scalar(ty)?, s.scalar(second)?);
    Ok(Action::compute(move |wave| {
        let (a, b) = (ty.extend(a.get(wave)), second.extend(b.get(wave)));
        wave.scc = if ty.is_float() {
            float::satisfies(accepted, ty.to_number(a), ty.to_number(b))
        } else if ty.is_signed() {
            float::satisfies(accepted, a as i64, b as i64)
        } else {
            float::satisfies(accepted, a, b)
        };
    }))
}

fn save_exec(s: &mut Statement<'_>, operation: &str, suffix: &str) -> Result<Action> {
    let combine = scalar_ops::bitwise(operation).ok_or_else(|| s.unknown())?;
    let ty = Type::parse(suffix).ok_or_else(|| s.unknown())?;
    let (saved, source) = (s.scalar_destination(ty.registers())?, s.scalar(ty)?);
    Ok(Action::compute(move |wave| {
        let old = wave.scalar_pair(EXEC);
        let new = ty.extend(combine(source.get(wave), old, false));
        for index in 0..ty.registers() {
            wave.s[saved + index] = (old >> (32 * index)) as u32;
            wave.s[EXEC + index] = (new >> (32 * index)) as u32;
        }
        wave.scc = new != 0;
    }))
}

fn float_op(s: &mut Statement<'_>, name: &str, accumulates: bool) -> Result<Action> {
    let op = FloatOp::find(name).filter(|op| op.result.bits() < 64).ok_or_else(|| s.unknown())?;
    let into = s.scalar_destination(1)?;
    // Each source with the bits to clear and to flip: `v_s_rcp_f32` and its kin take modifiers.
    let mut sources = [(Scalar::Register(into), 0, 0); 3];
    let written = op.sources.len() - usize::from(accumulates);
    for (source, &ty) in sources.iter_mut().zip(&op.sources[..written]) {
        let operand = s.operand()?;
        let sign = |set: bool| u64::from(set) << (ty.bits() - 1);
        *source = (s.use_scalar(operand.place, ty)?, sign(operand.absolute), sign(operand.negate));
    }
    Ok(Action::compute(move |wave| {
        let mut bits = sources.map(|(source, clear, flip)| source.get(wave) & !clear ^ flip);
        for (bits, &ty) in bits.iter_mut().zip(&op.sources) {
            *bits = wave.denormals.input(ty, *bits);
        }
        wave.s[into] = wave.denormals.output(op.result, op.apply(bits)) as u32;
    }))
}

/// A move whose source or destination is offset by M0.
fn indexed_move(s: &mut Statement<'_>, indexes_source: bool) -> Result<Action> {
    let (into, from) = (s.sgprs(1)?, s.scalar(Type::U32)?);
    let base = match from {
        Scalar::Register(base) if indexes_source => base,
        _ if indexes_source => return Err(s.refuse("a constant source")),
        _ => into,
    };
    let generation = s.generation;
    Ok(Action::run(move |wave, _| {
        let index = base + wave.s[M0] as usize;
        if index >= SGPRS {
            return Err(fault!(OutOfBounds, "M0 selects s{index}"));
        }
        wave.waits
            .check(&[Use { span: Span::scalar(index, 1), ordered_after: None }], generation)?;
        if indexes_source {
            wave.s[into] = wave.s[index];
        } else {
            wave.s[index] = from.get(wave) as u32;
        }
        Ok(())
    }))
}
