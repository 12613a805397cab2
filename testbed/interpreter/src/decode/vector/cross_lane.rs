//! Vector instructions that reach across lanes or across registers.

use super::op::{Op, unary};
use super::source::{Part, Source};
use super::unit::Unit;
use super::{destination_at, select_half};
use crate::decode::syntax::Operand;
use crate::decode::{Action, Statement};
use crate::fault::{Result, fault};
use crate::machine::waits::{Span, Use};
use crate::machine::wave::{EXEC, LANES, M0, VGPRS, Wave, blend, join, lanes_of};
use crate::number::Type;

/// `None` if this is some other kind of instruction.
pub(super) fn decode(s: &mut Statement<'_>, name: &str) -> Result<Option<Action>> {
    Ok(Some(match name {
        "readfirstlane_b32" => {
            let (into, from) = (s.scalar_destination(1)?, s.vgprs(1)?);
            on_whole_wave(s, move |wave| {
                // With no active lane this is 64, which selects lane 0.
                let (registers, lane) =
                    wave.registers_of(wave.mask(EXEC).trailing_zeros() as usize);
                wave.s[into] = registers[from][lane];
            })
        }
        "readlane_b32" => {
            let (into, from, lane) = (s.scalar_destination(1)?, s.vgprs(1)?, s.scalar(Type::U32)?);
            on_whole_wave(s, move |wave| {
                let (registers, lane) = wave.registers_of(lane.get(wave) as usize);
                wave.s[into] = registers[from][lane];
            })
        }
        "writelane_b32" => {
            let (into, value, lane) = (s.vgprs(1)?, s.scalar(Type::U32)?, s.scalar(Type::U32)?);
            on_whole_wave(s, move |wave| {
                let value = value.get(wave) as u32;
                let (registers, lane) = wave.registers_of(lane.get(wave) as usize);
                registers[into][lane] = value;
            })
        }
        "permlane64_b32" if s.wave64 => {
            let (into, from) = (s.vgprs(1)?, s.vgprs(1)?);
            on_whole_wave(s, move |wave| {
                for values in [LANES, 0].map(|lane| wave.registers_of(lane).0[from]) {
                    let exec = wave.exec();
                    blend(&mut wave.v[into], &values, exec);
                    wave.switch_half();
                }
            })
        }
        "permlane16_b32" => permute_rows(s, 0)?,
        "permlanex16_b32" => permute_rows(s, 16)?,
        "mbcnt_lo_u32_b32" => count_lower_lanes(s, 0)?,
        "mbcnt_hi_u32_b32" => count_lower_lanes(s, LANES)?,
        "swap_b32" => swap(s, || unary(|a: u32| a))?,
        "swap_b16" => swap(s, || unary(|a: u16| a))?,
        "movrels_b32" => indexed_move(s, true)?,
        "movreld_b32" => indexed_move(s, false)?,
        _ => return Ok(None),
    }))
}

fn on_whole_wave(
    s: &mut Statement<'_>,
    step: impl Fn(&mut Wave) + Send + Sync + 'static,
) -> Action {
    s.whole_wave = true;
    Action::compute(step)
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

/// `v_mbcnt`: counts the set bits of a mask that belong to lanes below this one. Bit 0 of the mask
/// is for lane `base`.
fn count_lower_lanes(s: &mut Statement<'_>, base: usize) -> Result<Action> {
    let (into, mask, addend) = (s.vgprs(1)?, word_source(s)?, word_source(s)?);
    Ok(Action::compute(move |wave| {
        mask.stage(wave, VGPRS);
        addend.stage(wave, VGPRS + 2);
        for lane in lanes_of(wave.exec()) {
            let below = ((1_u64 << (wave.first_lane() + lane)) - 1) >> base;
            let count = (wave.v[VGPRS][lane] & below as u32).count_ones();
            wave.v[into][lane] = wave.v[VGPRS + 2][lane].wrapping_add(count);
        }
    }))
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
