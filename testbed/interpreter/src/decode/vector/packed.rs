//! VOP3P: packed 16-bit arithmetic, mixed precision and dot products. Each gives its own meaning
//! to the `op_sel`, `op_sel_hi`, `neg_lo` and `neg_hi` lists.

use super::source::{Part, Source};
use super::unit::{Destination, Unit};
use super::{destination_at, find, float_ops, general_form, integer_ops};
use crate::decode::syntax::Operand;
use crate::decode::{Action, Statement};
use crate::fault::Result;
use crate::number::Type;

/// `None` if this is some other kind of instruction.
pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Option<Action>> {
    Ok(Some(match name {
        "fma_mix_f32" => mixed(s, Part::Whole)?,
        "fma_mixlo_f16" => mixed(s, Part::half(false))?,
        "fma_mixhi_f16" => mixed(s, Part::half(true))?,
        "dot2_f32_f16" | "dot2_f32_bf16" => dot2(s, name)?,
        "dot4_i32_iu8" => dot4(s)?,
        _ => match name.strip_prefix("pk_") {
            Some(name) => both_halves(s, name)?,
            None => return Ok(None),
        },
    }))
}

/// A packed instruction runs the 16-bit instruction of the same name on each half.
fn both_halves(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let mut second = s.clone();
    let (low, high) = (one_half(s, name, false)?, one_half(&mut second, name, true)?);
    s.uses.append(&mut second.uses);
    Ok(low.beside(high))
}

fn one_half(s: &mut Statement<'_>, name: &str, high: bool) -> Result<Unit> {
    let (name, accumulates) = general_form(name);
    let (op, clamp) = find(s, name)?;
    let ty = op.result.filter(|ty| ty.bits() == 16).ok_or_else(|| s.unknown())?;
    let selects = [s.switches("op_sel", false)?, s.switches("op_sel_hi", true)?][usize::from(high)];
    let negates = [s.switches("neg_lo", false)?, s.switches("neg_hi", false)?][usize::from(high)];
    let into = s.place()?;
    let destination = Destination { clamp, ..destination_at(s, into, ty, Part::half(high))? };
    let mut sources = Vec::new();
    for (index, &ty) in op.sources.iter().enumerate() {
        let place = if accumulates && index == 2 { into } else { s.place()? };
        let operand = Operand { negate: negates[index], ..Operand::plain(place) };
        sources.push(Source::new(s, operand, ty, Part::half(selects[index]))?);
    }
    Ok(Unit::new(op, sources, Some(destination), None))
}

/// `op_sel_hi` says which sources are f16, and `op_sel` which half holds each.
fn mixed(s: &mut Statement<'_>, result: Part) -> Result<Action> {
    let (full, clamp) = find(s, "fma_f32")?;
    let (op, ty) = match result {
        Part::Whole => (full, Type::F32),
        _ => (float_ops::narrowing_fma(), Type::F16),
    };
    let (high, narrow) = (s.switches("op_sel", false)?, s.switches("op_sel_hi", false)?);
    let into = s.place()?;
    let destination = Destination { clamp, ..destination_at(s, into, ty, result)? };
    let mut sources = Vec::new();
    for index in 0..3 {
        let part = if narrow[index] { Part::Widened { high: high[index] } } else { Part::Whole };
        let operand = s.operand()?;
        sources.push(Source::new(s, operand, Type::F32, part)?);
    }
    Ok(Unit::new(op, sources, Some(destination), None).into_action())
}

fn dot2(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let (op, clamp) = find(s, name)?;
    let (first, second) = (s.switches("op_sel", false)?, s.switches("op_sel_hi", true)?);
    let (neg_low, neg_high) = (s.switches("neg_lo", false)?, s.switches("neg_hi", false)?);
    if first[2] || neg_high[2] {
        return Err(s.refuse("such modifiers on the addend"));
    }
    let into = s.place()?;
    let destination = Destination { clamp, ..destination_at(s, into, Type::F32, Part::Whole)? };
    let mut sources = Vec::new();
    for index in 0..2 {
        let (operand, part) = (s.operand()?, Part::Halves([first[index], second[index]]));
        let mut source = Source::new(s, operand, Type::Pair, part)?;
        source.flip = u32::from(neg_low[index]) << 15 | u32::from(neg_high[index]) << 31;
        sources.push(source);
    }
    let addend = Operand { negate: neg_low[2], ..Operand::plain(s.place()?) };
    sources.push(Source::new(s, addend, Type::F32, Part::Whole)?);
    Ok(Unit::new(op, sources, Some(destination), None).into_action())
}

/// `neg_lo` says which factors are signed.
fn dot4(s: &mut Statement<'_>) -> Result<Action> {
    let [a_signed, b_signed, ..] = s.switches("neg_lo", false)?;
    let into = s.place()?;
    let destination = destination_at(s, into, Type::I32, Part::Whole)?;
    let mut sources = Vec::new();
    for _ in 0..3 {
        let operand = Operand::plain(s.place()?);
        sources.push(Source::new(s, operand, Type::U32, Part::Whole)?);
    }
    let op = if s.flag("clamp") { integer_ops::saturating_dot4 } else { integer_ops::mixed_dot4 };
    let op = op([a_signed, b_signed]);
    Ok(Unit::new(op, sources, Some(destination), None).into_action())
}
