//! Runs a workgroup: each wave in turn up to the next barrier, until all have ended.

use crate::decode::{Action, Mode};
use crate::dispatch::Descriptor;
use crate::fault::{Result, fault};
use crate::machine::Machine;
use crate::machine::waits::Queue;
use crate::machine::wave::Wave;
use crate::memory::IMAGE_BASE;
use crate::{Checks, Generation, Kernel, Launch, Program};

/// With relaxed checks, a wave yields after this many instructions, because it may be spinning on a
/// value that another wave has yet to write.
const TURN: u64 = 1 << 16;

/// Reused for every workgroup of a launch.
pub(super) struct Workgroup<'a> {
    program: &'a Program,
    machine: Machine<'a>,
    kernel: &'a Kernel,
    descriptor: Descriptor,
    mode: Mode,
    block: [u32; 3],
    step_limit: u64,
    strict: bool,
    waves: Vec<Wave>,
}

/// How far a wave has come.
#[derive(Clone, Copy)]
struct Progress {
    address: u64,
    steps: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    AtBarrier,
    Ended,
}

impl<'a> Workgroup<'a> {
    pub(super) fn new(
        program: &'a Program,
        machine: Machine<'a>,
        kernel: &'a Kernel,
        descriptor: Descriptor,
        mode: Mode,
        launch: &Launch<'_>,
    ) -> Self {
        let count = launch.block.iter().product::<u32>().div_ceil(mode.lanes());
        let wave = |_| Wave::new(descriptor.scratch_bytes(kernel), mode.wave64);
        let (block, step_limit) = (launch.block, launch.wave_step_limit);
        let (strict, waves) = (launch.checks == Checks::Strict, (0..count).map(wave).collect());
        Self { program, machine, kernel, descriptor, mode, block, step_limit, strict, waves }
    }

    /// Returns the number of instructions executed.
    pub(super) fn run(&mut self, group: [u32; 3]) -> Result<u64> {
        self.machine.lds.start_workgroup();
        for (index, wave) in self.waves.iter_mut().enumerate() {
            self.descriptor.start(wave, self.mode, self.block, group, index);
        }
        let count = self.waves.len();
        let start = Progress { address: self.descriptor.entry, steps: 0, state: State::Ready };
        let mut all = vec![start; count];
        loop {
            for turn in 0..count {
                // With relaxed checks, the waves run from last to first. In the usual race, every
                // wave reads a value that the first wave then overwrites. On a GPU the readers get
                // there first, and this order gives the same result.
                let index = if self.strict { turn } else { count - 1 - turn };
                let progress = &mut all[index];
                if progress.state == State::Ready {
                    self.machine.lds.switch_wave();
                    progress.state = self.advance(index, progress).map_err(|fault| {
                        let wave = Some((group, index));
                        fault.at(self.program.site(self.kernel, progress.address, wave))
                    })?;
                }
            }
            if all.iter().all(|wave| wave.state == State::Ended) {
                return Ok(all.iter().map(|wave| wave.steps).sum());
            }
            // As in the hardware, a barrier does not wait for waves that have ended.
            if all.iter().all(|wave| wave.state != State::Ready) {
                let waiting = all.iter_mut().filter(|wave| wave.state == State::AtBarrier);
                waiting.for_each(|wave| wave.state = State::Ready);
                self.machine.lds.pass_barrier();
            }
        }
    }

    /// Gives one wave its turn. On a fault, `progress` is left at the instruction that caused it.
    fn advance(&mut self, index: usize, progress: &mut Progress) -> Result<State> {
        let (mode, strict, limit) = (self.mode, self.strict, self.step_limit);
        let others_watch = strict && self.waves.len() > 1;
        let (wave, machine) = (&mut self.waves[index], &mut self.machine);
        let end_of_turn = if strict { u64::MAX } else { progress.steps + TURN };
        loop {
            let instruction = self.program.instruction(progress.address, mode)?;
            if strict && wave.waits.may_conflict(&instruction.touched) {
                wave.waits.check(&instruction.uses, mode.generation)?;
            }
            progress.steps += 1;
            let mut next = instruction.next;
            match instruction.action {
                Action::Run(ref step) => step(wave, machine)?,
                Action::Nothing => {}
                Action::Branch { .. } | Action::Jump { .. } if progress.steps > limit => {
                    return Err(fault!(Runaway, "a wave has not ended after {limit} instructions"));
                }
                Action::Branch { .. } if progress.steps > end_of_turn => return Ok(State::Ready),
                Action::Branch { taken, target } => {
                    if taken(wave) {
                        next = target;
                    }
                }
                Action::Jump { to, link } => {
                    next = wave.scalar_pair(to).wrapping_sub(IMAGE_BASE);
                    wave.set_scalar_pair(link, IMAGE_BASE + instruction.next);
                    self.program.object().require_code(next)?;
                }
                Action::Signal => arrive(wave, mode.generation, others_watch)?,
                Action::Barrier => {
                    if mode.generation < Generation::Rdna4 {
                        arrive(wave, mode.generation, others_watch)?;
                    }
                    if !std::mem::take(&mut wave.signalled) {
                        return Err(fault!(
                            Trap,
                            "a wave waits at a barrier that it did not signal"
                        ));
                    }
                    progress.address = next;
                    return Ok(State::AtBarrier);
                }
                Action::End => return Ok(State::Ended),
            }
            progress.address = next;
        }
    }
}

/// On RDNA a barrier does not wait for the wave's own stores; a fence before it does.
fn arrive(wave: &mut Wave, generation: Generation, others_watch: bool) -> Result<()> {
    if others_watch && wave.waits.has_lds_stores() {
        let counter = Queue::Lds.counter(generation);
        return Err(fault!(
            MissingWait,
            "a wave reaches a barrier with LDS stores in flight, which other waves may not see; \
             that needs a wait on {counter}, from a release fence"
        ));
    }
    wave.signalled = true;
    Ok(())
}
