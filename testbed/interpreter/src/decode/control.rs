//! Branches, barriers, waits, and instructions that affect only timing.

use super::{Action, Statement, syntax};
use crate::Generation;
use crate::fault::{Result, fault};
use crate::float::Denormals;
use crate::machine::waits::{Queue, Span};
use crate::machine::wave::{DISCARD, EXEC, VCC, Wave};
use crate::memory::IMAGE_BASE;

/// Scheduling hints, cache control, and waits for counters on which no register depends.
const WITHOUT_EFFECT: &[&str] = &[
    "s_delay_alu",
    "s_wait_alu",
    "s_clause",
    "s_nop",
    "v_nop",
    "s_sleep",
    "s_setprio",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_singleuse_vdst",
    "s_waitcnt_depctr",
    "s_waitcnt_vscnt",
    "s_wait_storecnt",
    "s_wait_expcnt",
    "s_wait_samplecnt",
    "s_wait_bvhcnt",
    "s_dcache_inv",
    "s_gl1_inv",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "global_wb",
];

/// `None` if this is some other kind of instruction.
pub(super) fn decode(s: &mut Statement<'_>) -> Result<Option<Action>> {
    if WITHOUT_EFFECT.contains(&s.mnemonic) {
        s.ignore_arguments();
        return Ok(Some(Action::Nothing));
    }
    let rdna4 = s.generation == Generation::Rdna4;
    Ok(Some(match s.mnemonic {
        "s_endpgm" => Action::End,
        "s_branch" => branch(s, |_| true),
        "s_cbranch_scc0" => branch(s, |wave| !wave.scc),
        "s_cbranch_scc1" => branch(s, |wave| wave.scc),
        "s_cbranch_vccz" => branch(s, |wave| wave.mask(VCC) == 0),
        "s_cbranch_vccnz" => branch(s, |wave| wave.mask(VCC) != 0),
        "s_cbranch_execz" => branch(s, |wave| wave.mask(EXEC) == 0),
        "s_cbranch_execnz" => branch(s, |wave| wave.mask(EXEC) != 0),
        "s_getpc_b64" => {
            let (address, into) = (IMAGE_BASE + s.line.next, s.sgprs(2)?);
            Action::compute(move |wave| wave.set_scalar_pair(into, address))
        }
        "s_setpc_b64" => Action::Jump { to: s.sgprs(2)?, link: DISCARD },
        "s_swappc_b64" => {
            let link = s.scalar_destination(2)?;
            Action::Jump { to: s.sgprs(2)?, link }
        }
        "s_barrier" if !rdna4 => Action::Barrier,
        "s_barrier_signal" => only_with(s, &["-1"], Action::Signal)?,
        "s_barrier_wait" => only_with(s, &["-1", "0xffff"], Action::Barrier)?,
        "s_sendmsg" => match s.word()? {
            "sendmsg(MSG_DEALLOC_VGPRS)" => Action::Nothing,
            "sendmsg(MSG_INTERRUPT)" => trap(),
            other => return Err(s.refuse(other)),
        },
        "s_setreg_b32" => {
            // Scratch is addressed by lane here, so its base address does not matter.
            let bases = ["hwreg(HW_REG_FLAT_SCR_LO)", "hwreg(HW_REG_FLAT_SCR_HI)"];
            let action = only_with(s, &bases, Action::Nothing)?;
            s.sgprs(1)?;
            action
        }
        "s_denorm_mode" => {
            let denormals = Denormals::from_mode(count(s)? as u32);
            Action::compute(move |wave| wave.denormals = denormals)
        }
        "s_round_mode" => only_with(s, &["0x0"], Action::Nothing)?,
        "s_trap" | "s_sethalt" | "s_code_end" | "s_sendmsg_rtn_b32" => {
            s.ignore_arguments();
            trap()
        }
        "global_inv" => {
            // The instruction counts as a load, and the compiler's later waits assume that it does.
            s.ignore_arguments();
            Action::compute(|wave| wave.waits.issue(Queue::Vector, Span::NONE, false))
        }
        "s_waitcnt" if !rdna4 => combined_wait(s)?,
        "s_waitcnt_vmcnt" => only_with(s, &["null"], ())
            .and_then(|()| count(s))
            .map(|count| wait(vec![(Queue::Vector, count)]))?,
        "s_waitcnt_lgkmcnt" => {
            let count = only_with(s, &["null"], ()).and_then(|()| count(s))?;
            wait(vec![(Queue::Lds, count), (Queue::Scalar, count)])
        }
        "s_wait_idle" => Action::compute(|wave| wave.waits.clear()),
        "s_wait_loadcnt" => wait(vec![(Queue::Vector, count(s)?)]),
        "s_wait_dscnt" => wait(vec![(Queue::Lds, count(s)?)]),
        "s_wait_kmcnt" => wait(vec![(Queue::Scalar, count(s)?)]),
        "s_wait_storecnt_dscnt" => wait(vec![(Queue::Lds, count(s)? & 63)]),
        "s_wait_loadcnt_dscnt" => {
            let both = count(s)?;
            wait(vec![(Queue::Vector, both >> 8 & 63), (Queue::Lds, both & 63)])
        }
        _ => return Ok(None),
    }))
}

fn branch(s: &mut Statement<'_>, taken: fn(&Wave) -> bool) -> Action {
    if s.mnemonic.starts_with("s_cbranch_vcc") {
        s.touch(Span::scalar(VCC, s.mask_registers()));
    }
    s.ignore_arguments();
    Action::Branch { taken, target: s.line.branch_target().unwrap_or(s.line.next) }
}

/// On RDNA3 a trap is a sequence of several instructions. Here any of them ends the launch.
fn trap() -> Action {
    Action::run(|_, _| Err(fault!(Trap, "the kernel trapped or ran past its end")))
}

fn only_with<T>(s: &mut Statement<'_>, known: &[&str], action: T) -> Result<T> {
    let word = s.word()?;
    if known.contains(&word) { Ok(action) } else { Err(s.refuse(word)) }
}

fn count(s: &mut Statement<'_>) -> Result<usize> {
    let word = s.word()?;
    syntax::integer(word).and_then(|count| count.try_into().ok()).ok_or_else(|| s.refuse(word))
}

/// `s_waitcnt vmcnt(1) lgkmcnt(0)`
fn combined_wait(s: &mut Statement<'_>) -> Result<Action> {
    let mut limits = Vec::new();
    for word in s.line.text.split_ascii_whitespace().skip(1) {
        let parts = word.strip_suffix(')').and_then(|word| word.split_once('('));
        match parts.map(|(counter, count)| (counter, count.parse())) {
            Some(("vmcnt", Ok(count))) => limits.push((Queue::Vector, count)),
            Some(("lgkmcnt", Ok(count))) => {
                limits.extend([(Queue::Lds, count), (Queue::Scalar, count)]);
            }
            Some(("expcnt", Ok(_))) => {}
            _ => return Err(s.refuse(word)),
        }
    }
    s.ignore_arguments();
    Ok(wait(limits))
}

fn wait(limits: Vec<(Queue, usize)>) -> Action {
    Action::compute(move |wave| {
        for &(queue, allowed) in &limits {
            wave.waits.wait(queue, allowed);
        }
    })
}
