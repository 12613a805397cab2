//! Vector instructions that reach across lanes or across registers.

use super::op::{Op, unary};
use super::source::{Part, Source};
use super::unit::Unit;
use super::{destination_at, select_half};
use crate::decode::syntax::Operand;
use crate::decode::{Action, Statement};
use crate::fault::{Result, fault};
use crate::machine::waits::{Span, Use};
use crate::machine::wave::{LANES, M0, VGPRS, blend, join, lanes_of};
use crate::number::Type;

/// `None` if this is some other kind of instruction.
pub fn decode(s: &mut Statement<'_>, name: &str) -> Result<Option<Action>> {
    Ok(Some(match name {
        "readfirstlane_b32" => {
            let (into, from) = (s.scalar_destination(1)?, s.vgprs(1)?);
            Action::compute(move |wave| {
                wave.s[into] = wave.v[from][lanes_of(wave.exec()).next().unwrap_or(0)];
            })
        }
        "readlane_b32" => {
            let (into, from, lane) = (s.scalar_destination(1)?, s.vgprs(1)?, s.scalar(Type::U32)?);
            Action::compute(move |wave| {
                wave.s[into] = wave.v[from][lane.get(wave) as usize % LANES]
            })
        }
        "writelane_b32" => {
            let (into, value, lane) = (s.vgprs(1)?, s.scalar(Type::U32)?, s.scalar(Type::U32)?);
            Action::compute(move |wave| {
                wave.v[into][lane.get(wave) as usize % LANES] = value.get(wave) as u32;
            })
        }
        "permlane16_b32" => permute_rows(s, 0)?,
        "permlanex16_b32" => permute_rows(s, 16)?,
        "mbcnt_lo_u32_b32" => count_lower_lanes(s, u32::MAX)?,
        // Lanes 32 to 63 are below no lane of a wave32.
        "mbcnt_hi_u32_b32" => count_lower_lanes(s, 0)?,
        "swap_b32" => swap(s, || unary(|a: u32| a))?,
        "swap_b16" => swap(s, || unary(|a: u16| a))?,
        "movrels_b32" => indexed_move(s, true)?,
        "movreld_b32" => indexed_move(s, false)?,
        _ => return Ok(None),
    }))
}

/// Each lane reads from its own row of 16, or from the other, as a nibble of two scalars says.
fn permute_rows(s: &mut Statement<'_>, other_row: usize) -> Result<Action> {
    let (into, from) = (s.vgprs(1)?, s.vgprs(1)?);
    let (low, high) = (s.scalar(Type::U32)?, s.scalar(Type::U32)?);
    let [reads_inactive, zero_fill, ..] = s.switches("op_sel", false)?;
    Ok(Action::compute(move |wave| {
        let selectors = join(low.get(wave) as u32, high.get(wave) as u32);
        let (values, exec) = (wave.v[from], wave.exec());
        for lane in lanes_of(exec) {
            let source = (lane & 16 ^ other_row) | (selectors >> (4 * (lane % 16)) & 15) as usize;
            if reads_inactive || exec >> source & 1 != 0 {
                wave.v[into][lane] = values[source];
            } else if zero_fill {
                wave.v[into][lane] = 0;
            }
        }
    }))
}

fn count_lower_lanes(s: &mut Statement<'_>, counted: u32) -> Result<Action> {
    let into = s.place()?;
    let destination = destination_at(s, into, Type::U32, Part::Whole)?;
    let sources = vec![word_source(s)?, word_source(s)?];
    let op = Op {
        result: Some(Type::U32),
        flag: false,
        sources: vec![Type::U32; 2],
        kernel: Box::new(move |file, slots, results| {
            for (lane, result) in results.low.iter_mut().enumerate() {
                let below = file[slots[0]][lane] & counted & ((1 << lane) - 1);
                *result = file[slots[1]][lane].wrapping_add(below.count_ones());
            }
        }),
    };
    Ok(Unit::new(op, sources, Some(destination), None).into_action())
}

fn word_source(s: &mut Statement<'_>) -> Result<Source> {
    let operand = Operand::plain(s.place()?);
    Source::new(s, operand, Type::U32, Part::Whole)
}

fn swap(s: &mut Statement<'_>, copy: fn() -> Op) -> Result<Action> {
    let ty = copy().sources[0];
    let (a, b) = (s.place()?, s.place()?);
    let (a, b) = (select_half(s, a, ty, false)?, select_half(s, b, ty, false)?);
    let mut unit = |(to, to_part), (from, from_part)| -> Result<Unit> {
        let source = Source::new(s, Operand::plain(from), ty, from_part)?;
        Ok(Unit::new(copy(), vec![source], Some(destination_at(s, to, ty, to_part)?), None))
    };
    Ok(unit(a, b)?.beside(unit(b, a)?))
}

/// A move whose source or destination is offset by M0.
fn indexed_move(s: &mut Statement<'_>, indexes_source: bool) -> Result<Action> {
    let (into, source) = (s.vgprs(1)?, word_source(s)?);
    let base = match source.direct() {
        Some(base) if indexes_source => base,
        None if indexes_source => return Err(s.refuse("this source")),
        _ => into,
    };
    let generation = s.generation;
    Ok(Action::run(move |wave, _| {
        let (index, exec) = (base + wave.s[M0] as usize, wave.exec());
        if index >= VGPRS {
            return Err(fault!(OutOfBounds, "M0 selects v{index}"));
        }
        let span = Span::vector(index, 1, u32::MAX);
        wave.waits.check(&[Use { span, ordered_after: None }], generation)?;
        source.stage(wave, VGPRS);
        let (to, from) = if indexes_source { (into, index) } else { (index, VGPRS) };
        let values = wave.v[from];
        blend(&mut wave.v[to], &values, exec);
        Ok(())
    }))
}
