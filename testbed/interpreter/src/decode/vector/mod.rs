//! Vector ALU instructions in all their encodings.

mod cross_lane;
mod dpp;
mod float_ops;
mod integer_ops;
mod op;
mod packed;
mod source;
mod unit;
mod wmma;

use crate::Generation;
use crate::decode::syntax::{Operand, Place};
use crate::decode::{Action, Statement};
use crate::fault::Result;
use crate::machine::waits::Span;
use crate::machine::wave::{EXEC, VCC};
use crate::number::Type;
use dpp::Dpp;
use op::Op;
use source::{Part, Source};
use unit::{Destination, Rest, Unit};

/// `name` is the mnemonic without `v_`.
pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Action> {
    let suffixes = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"];
    let name = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    if let Some(shape) = name.strip_prefix("wmma_") {
        return wmma::decode(s, shape);
    }
    if let Some(action) = cross_lane::decode(s, name)? {
        return Ok(action);
    }
    if let Some(action) = packed::decode(s, name)? {
        return Ok(action);
    }
    Ok(decode_unit(s, name)?.into_action())
}

/// VOPD: two operations in one instruction.
pub(super) fn decode_dual(x: &mut Statement<'_>, y: &mut Statement<'_>) -> Result<Action> {
    let half = |s: &mut Statement<'_>| {
        let name = s.mnemonic.strip_prefix("v_dual_").ok_or_else(|| s.unknown())?;
        decode_unit(s, name)
    };
    Ok(half(x)?.beside(half(y)?))
}

/// The operation, and whether `clamp` is still to be applied to its result.
fn find(s: &mut Statement<'_>, name: &str) -> Result<(Op, bool)> {
    let op = match name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpx_")) {
        Some(comparison) => float_ops::comparison(comparison),
        None => integer_ops::find(name).or_else(|| float_ops::find(name)),
    };
    let op = op.ok_or_else(|| s.unknown())?;
    if !s.flag("clamp") {
        Ok((op, false))
    } else if op.result.is_some_and(Type::is_float) {
        Ok((op, true))
    } else {
        Ok((integer_ops::find_saturating(name).ok_or_else(|| s.refuse("clamp"))?, false))
    }
}

/// The general form of a compact instruction, and whether it adds into its destination.
fn general_form(name: &str) -> (&str, bool) {
    match name {
        "fmac_f32" => ("fma_f32", true),
        "fmac_f16" => ("fma_f16", true),
        "mac_f32" => ("mad_f32", true),
        "dot2c_f32_f16" | "dot2acc_f32_f16" => ("dot2_f32_f16", true),
        "dot2acc_f32_bf16" => ("dot2_f32_bf16", true),
        "dot4c_i32_i8" => ("dot4_i32_i8", true),
        // The constant is printed in its place among the sources.
        "fmaak_f32" | "fmamk_f32" => ("fma_f32", false),
        "fmaak_f16" | "fmamk_f16" => ("fma_f16", false),
        "madak_f32" | "madmk_f32" => ("mad_f32", false),
        _ => (name, false),
    }
}

fn decode_unit(s: &mut Statement<'_>, name: &str) -> Result<Unit> {
    let (name, accumulates) = general_form(name);
    let (op, clamp) = find(s, name)?;
    // One switch per source, then one for the destination.
    let op_sel = s.list("op_sel")?.unwrap_or_default();
    let (destination_high, source_high) = match op_sel.split_last() {
        Some((&last, rest)) if op.result.is_some() => (last != 0, rest),
        _ => (false, &op_sel[..]),
    };
    let mut destination = None;
    if let Some(ty) = op.result {
        let place = s.place()?;
        let (place, part) = select_half(s, place, ty, destination_high)?;
        let (part, rest) = sdwa_destination(s)?.unwrap_or((part, Rest::Kept));
        destination = Some(Destination { rest, clamp, ..destination_at(s, place, ty, part)? });
    }
    let flags = match op.flag {
        true if name.starts_with("cmpx_") => Some(EXEC),
        true => Some(s.scalar_destination(s.mask_registers())?),
        false => None,
    };
    let mut sources = Vec::new();
    for (index, &ty) in op.sources.iter().enumerate() {
        let source = match destination {
            Some(Destination { register, part, .. }) if accumulates && index == 2 => {
                let place = Place::Vector { first: register, count: 1, half: None };
                Source::new(s, Operand::plain(place), ty, part)?
            }
            _ if ty == Type::Mask && s.remaining_operands() == 0 => {
                let vcc = Operand::plain(Place::Scalar { first: VCC, count: s.mask_registers() });
                Source::new(s, vcc, ty, Part::Whole)?
            }
            _ => source(s, index, ty, source_high.get(index).is_some_and(|&bit| bit != 0))?,
        };
        sources.push(source);
    }
    if s.mnemonic.ends_with("_dpp") {
        sources[0].dpp = Some(Box::new(Dpp::decode(s)?));
    }
    Ok(Unit::new(op, sources, destination, flags))
}

fn source(s: &mut Statement<'_>, index: usize, ty: Type, high: bool) -> Result<Source> {
    let operand = s.operand()?;
    let (place, mut part) = select_half(s, operand.place, ty, high)?;
    if let Some(selector) = ["src0_sel", "src1_sel"].get(index).and_then(|key| s.modifier(key)) {
        part = Part::parse(selector).ok_or_else(|| s.refuse(selector))?;
    }
    if let Some(byte @ 0..4) = s.number("byte_sel")? {
        part = Part::Field { shift: 8 * byte as u32, width: 8 };
    }
    Source::new(s, Operand { place, ..operand }, ty, part)
}

/// Which half of a register a 16-bit operand means. The disassembly marks the high half in one of
/// three ways.
fn select_half(s: &Statement<'_>, place: Place, ty: Type, op_sel: bool) -> Result<(Place, Part)> {
    let compact = s.mnemonic.ends_with("_e32") && s.generation >= Generation::Rdna3;
    match place {
        Place::Vector { half: Some(_), .. } if ty.bits() != 16 => Err(s.refuse("half a register")),
        _ if ty.bits() != 16 && op_sel => Err(s.refuse("op_sel on a whole register")),
        _ if ty.bits() != 16 => Ok((place, Part::Whole)),
        Place::Vector { half: Some(high), .. } => Ok((place, Part::half(high))),
        // In the compact encoding, the top bit of the register number selects the half.
        Place::Vector { first: first @ 128.., count, half: None } if compact => {
            Ok((Place::Vector { first: first - 128, count, half: None }, Part::half(true)))
        }
        _ => Ok((place, Part::half(op_sel))),
    }
}

fn sdwa_destination(s: &mut Statement<'_>) -> Result<Option<(Part, Rest)>> {
    let Some(selector) = s.modifier("dst_sel") else { return Ok(None) };
    let rest = match s.modifier("dst_unused") {
        Some("UNUSED_PAD") => Rest::Zeroed,
        Some("UNUSED_SEXT") => Rest::SignExtended,
        Some("UNUSED_PRESERVE") => Rest::Kept,
        _ => return Err(s.refuse("this dst_unused")),
    };
    Ok(Some((Part::parse(selector).ok_or_else(|| s.refuse(selector))?, rest)))
}

fn destination_at(s: &mut Statement<'_>, at: Place, ty: Type, part: Part) -> Result<Destination> {
    match at {
        Place::Vector { first, count, .. } if count == ty.registers() => {
            s.touch(Span::vector(first, count, part.bits()));
            Ok(Destination { register: first, ty, part, rest: Rest::Kept, clamp: false })
        }
        _ => Err(s.refuse("this destination")),
    }
}
