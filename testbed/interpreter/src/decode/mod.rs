//! Turns a line of assembly into an [`Action`].
//!
//! A decoder takes operands and modifiers from a [`Statement`] one by one. Any that it does not
//! take cause an error, so nothing that changes an instruction's meaning can be overlooked.

mod atomic;
mod buffer;
mod control;
mod global;
mod local;
mod scalar;
mod scalar_ops;
pub(crate) mod syntax;
mod transfer;
mod vector;

use crate::Generation;
use crate::disassembly::Line;
use crate::fault::{Fault, Result, fault};
use crate::machine::Machine;
use crate::machine::waits::{Queue, Span, Use};
use crate::machine::wave::{DISCARD, Wave};
use crate::number::Type;
pub(crate) use scalar::Scalar;
use syntax::{Operand, Place};

pub(crate) type Step = Box<dyn Fn(&mut Wave, &mut Machine<'_>) -> Result<()> + Send + Sync>;

/// What the meaning of an instruction depends on, besides its text.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub generation: Generation,
    pub wave64: bool,
}

impl Mode {
    pub(crate) fn lanes(self) -> u32 {
        if self.wave64 { 64 } else { 32 }
    }
}

pub(crate) enum Action {
    Nothing,
    Run(Step),
    Branch {
        taken: fn(&Wave) -> bool,
        target: u64,
    },
    /// A jump to the address in the register pair `to`, which leaves the return address in `link`.
    Jump {
        to: usize,
        link: usize,
    },
    /// RDNA4's announcement that this wave has reached the barrier.
    Signal,
    Barrier,
    End,
}

impl Action {
    pub(crate) fn run(
        step: impl Fn(&mut Wave, &mut Machine<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::Run(Box::new(step))
    }

    /// For instructions that touch only registers, and so cannot fail.
    pub(crate) fn compute(step: impl Fn(&mut Wave) + Send + Sync + 'static) -> Self {
        Self::run(move |wave, _| {
            step(wave);
            Ok(())
        })
    }

    /// Runs a 32-lane step on each half of a wave of 64.
    fn on_both_halves(self) -> Self {
        let Self::Run(step) = self else { return self };
        Self::run(move |wave, machine| {
            (0..2).try_for_each(|_| step(wave, machine).map(|()| wave.switch_half()))
        })
    }
}

#[derive(Clone)]
pub(crate) struct Statement<'a> {
    pub line: &'a Line,
    pub generation: Generation,
    pub wave64: bool,
    /// Set by the decoder of a vector instruction whose step sees the whole wave at once.
    pub whole_wave: bool,
    pub mnemonic: &'a str,
    operands: std::vec::IntoIter<&'a str>,
    modifiers: Vec<(&'a str, &'a str)>,
    pub uses: Vec<Use>,
}

/// Returns the action, and the registers that no pending load may target when it runs.
pub(crate) fn decode(line: &Line, mode: Mode) -> Result<(Action, Vec<Use>)> {
    if let Some((x, y)) = line.text.split_once(" :: ") {
        let [mut x, mut y] = [x, y].map(|text| Statement::new(line, text, mode));
        let action = vector::decode_dual(&mut x, &mut y)?;
        return Ok((action, [x.finish()?, y.finish()?].concat()));
    }
    let mut statement = Statement::new(line, &line.text, mode);
    let s = &mut statement;
    let action = match control::decode(s)? {
        Some(action) => action,
        None => match s.mnemonic.split_once('_').ok_or_else(|| s.unknown())? {
            ("s", name) if name.starts_with("load_") => global::decode_scalar_load(s, name)?,
            ("s", name) if name.starts_with("buffer_load_") => buffer::decode_scalar_load(s, name)?,
            ("s", name) => scalar::decode(s, name)?,
            ("v", name) if name.starts_with("s_") => scalar::decode(s, &name[2..])?,
            (unit, name) => {
                let action = match unit {
                    "v" => vector::decode(s, name)?,
                    "ds" => local::decode(s, name)?,
                    "buffer" => buffer::decode(s, name)?,
                    segment => global::decode(s, segment, name)?,
                };
                if s.wave64 && !s.whole_wave { action.on_both_halves() } else { action }
            }
        },
    };
    Ok((action, statement.finish()?))
}

impl<'a> Statement<'a> {
    fn new(line: &'a Line, text: &'a str, Mode { generation, wave64 }: Mode) -> Self {
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (operands, modifiers) = syntax::split(rest);
        let operands = operands.into_iter();
        let (whole_wave, uses) = (false, Vec::new());
        Self { line, generation, wave64, whole_wave, mnemonic, operands, modifiers, uses }
    }

    /// How many scalar registers a mask with one bit for each lane takes.
    pub(crate) fn mask_registers(&self) -> usize {
        1 + usize::from(self.wave64)
    }

    fn finish(mut self) -> Result<Vec<Use>> {
        if let Some(extra) = self.operands.next() {
            return Err(self.refuse(&format!("the operand {extra}")));
        }
        match self.modifiers.first() {
            Some((key, _)) => Err(self.refuse(&format!("the modifier {key}"))),
            None => Ok(self.uses),
        }
    }

    pub(crate) fn unknown(&self) -> Fault {
        fault!(
            UnknownInstruction,
            "the interpreter does not know the instruction {}",
            self.mnemonic
        )
    }

    pub(crate) fn refuse(&self, what: &str) -> Fault {
        fault!(UnknownInstruction, "the interpreter does not know {} with {what}", self.mnemonic)
    }

    /// For instructions whose arguments are hints, or are read from the encoding.
    pub(crate) fn ignore_arguments(&mut self) {
        self.operands = Vec::new().into_iter();
        self.modifiers.clear();
    }

    pub(crate) fn remaining_operands(&self) -> usize {
        self.operands.len()
    }

    pub(crate) fn word(&mut self) -> Result<&'a str> {
        self.operands.next().ok_or_else(|| self.refuse("so few operands"))
    }

    pub(crate) fn operand(&mut self) -> Result<Operand> {
        let text = self.word()?;
        Operand::parse(text).ok_or_else(|| self.refuse(&format!("the operand {text}")))
    }

    /// An operand that may not be negated or otherwise modified.
    pub(crate) fn place(&mut self) -> Result<Place> {
        let operand = self.operand()?;
        if operand.is_plain() { Ok(operand.place) } else { Err(self.refuse("a modified operand")) }
    }

    pub(crate) fn modifier(&mut self, key: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|&(candidate, _)| candidate == key)?;
        Some(self.modifiers.remove(index).1)
    }

    pub(crate) fn flag(&mut self, key: &str) -> bool {
        self.modifier(key).is_some()
    }

    pub(crate) fn number(&mut self, key: &str) -> Result<Option<i64>> {
        let parse = |(s, text): (&Self, _)| syntax::integer(text).ok_or_else(|| s.refuse(text));
        self.modifier(key).map(|text| parse((self, text))).transpose()
    }

    pub(crate) fn list(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        let Some(text) = self.modifier(key) else { return Ok(None) };
        syntax::list(text).map(Some).ok_or_else(|| self.refuse(text))
    }

    /// A list such as `neg_lo:[1,0,1]`, or `default` throughout if it is absent.
    pub(crate) fn switches(&mut self, key: &str, default: bool) -> Result<[bool; 4]> {
        let list = self.list(key)?.unwrap_or_default();
        Ok(std::array::from_fn(|index| list.get(index).map_or(default, |&item| item != 0)))
    }

    pub(crate) fn touch(&mut self, span: Span) {
        self.uses.push(Use { span, ordered_after: None });
    }

    /// Notes the destination of a load that goes through `queue`.
    pub(crate) fn load_into(&mut self, span: Span, queue: Queue) {
        // RDNA4 counts vector loads in order, but may write their results in any.
        let in_order = match queue {
            Queue::Vector => self.generation < Generation::Rdna4,
            Queue::Lds => true,
            Queue::Scalar => false,
        };
        self.uses.push(Use { span, ordered_after: in_order.then_some(queue) });
    }

    /// Checks that `place` is `count` vector registers, without noting a use.
    pub(crate) fn as_vgprs(&self, place: Place, count: usize) -> Result<usize> {
        match place {
            Place::Vector { first, count: found, half: None } if found == count => Ok(first),
            _ => Err(self.refuse(&format!("anything but {count} vector registers here"))),
        }
    }

    pub(crate) fn use_vgprs(&mut self, place: Place, count: usize) -> Result<usize> {
        let first = self.as_vgprs(place, count)?;
        self.touch(Span::vector(first, count, u32::MAX));
        Ok(first)
    }

    pub(crate) fn vgprs(&mut self, count: usize) -> Result<usize> {
        let place = self.place()?;
        self.use_vgprs(place, count)
    }

    pub(crate) fn use_sgprs(&mut self, place: Place, count: usize) -> Result<usize> {
        match place {
            Place::Scalar { first, count: found } if found == count => {
                self.touch(Span::scalar(first, count));
                Ok(first)
            }
            _ => Err(self.refuse(&format!("anything but {count} scalar registers here"))),
        }
    }

    pub(crate) fn sgprs(&mut self, count: usize) -> Result<usize> {
        let place = self.place()?;
        self.use_sgprs(place, count)
    }

    pub(crate) fn scalar_destination(&mut self, count: usize) -> Result<usize> {
        match self.place()? {
            Place::Null => Ok(DISCARD),
            place => self.use_sgprs(place, count),
        }
    }

    pub(crate) fn use_scalar(&mut self, place: Place, ty: Type) -> Result<Scalar> {
        Ok(match place {
            Place::Constant(constant) => Scalar::Constant(constant.bits(ty)),
            Place::Null | Place::Off => Scalar::Constant(0),
            Place::Scc => Scalar::Scc,
            _ if ty.bits() == 64 || (ty == Type::Mask && self.wave64) => {
                Scalar::Pair(self.use_sgprs(place, 2)?)
            }
            _ => Scalar::Register(self.use_sgprs(place, 1)?),
        })
    }

    pub(crate) fn scalar(&mut self, ty: Type) -> Result<Scalar> {
        let place = self.place()?;
        self.use_scalar(place, ty)
    }
}
