//! Runs a workgroup: each wave in turn up to the next barrier, until all have ended.

use crate::decode::Action;
use crate::dispatch::Descriptor;
use crate::fault::{Result, fault};
use crate::machine::waits::Queue;
use crate::machine::wave::{LANES, Wave};
use crate::machine::{IMAGE_BASE, Machine};
use crate::program::Position;
use crate::{Generation, Kernel, Launch, Program};

/// Reused for every workgroup of a launch.
pub struct Workgroup<'a> {
    program: &'a Program,
    machine: Machine<'a>,
    descriptor: Descriptor,
    generation: Generation,
    block: [u32; 3],
    step_limit: u64,
    waves: Vec<Wave>,
}

/// How far a wave has come.
#[derive(Clone, Copy)]
struct Progress {
    at: Position,
    steps: u64,
    ended: bool,
}

impl<'a> Workgroup<'a> {
    pub fn new(
        program: &'a Program,
        machine: Machine<'a>,
        kernel: &Kernel,
        descriptor: Descriptor,
        launch: &Launch<'_>,
    ) -> Result<Self> {
        let count = (launch.block.iter().product::<u32>() as usize).div_ceil(LANES);
        let waves = (0..count).map(|_| Wave::new(descriptor.scratch_bytes(kernel))).collect();
        let (block, step_limit) = (launch.block, launch.wave_step_limit);
        let generation = program.generation()?;
        Ok(Self { program, machine, descriptor, generation, block, step_limit, waves })
    }

    /// Returns the number of instructions executed.
    pub fn run(&mut self, group: [u32; 3], entry: Position) -> Result<u64> {
        self.machine.lds.start_workgroup();
        for (index, wave) in self.waves.iter_mut().enumerate() {
            self.descriptor.start(wave, self.generation, self.block, group, index);
        }
        let mut all = vec![Progress { at: entry, steps: 0, ended: false }; self.waves.len()];
        loop {
            for (index, progress) in all.iter_mut().enumerate().filter(|(_, wave)| !wave.ended) {
                self.machine.lds.switch_wave();
                self.advance(index, progress).map_err(|fault| match fault.site() {
                    Some(_) => fault,
                    None => fault.at(self.program.site(progress.at, Some((group, index)))),
                })?;
            }
            if all.iter().all(|wave| wave.ended) {
                return Ok(all.iter().map(|wave| wave.steps).sum());
            }
            // As in the hardware, a barrier does not wait for waves that have ended.
            self.machine.lds.pass_barrier();
        }
    }

    /// Runs one wave past its next barrier, or to its end. On a fault, `progress` is left at the
    /// instruction that caused it.
    fn advance(&mut self, index: usize, progress: &mut Progress) -> Result<()> {
        let (generation, alone) = (self.generation, self.waves.len() == 1);
        let (wave, machine) = (&mut self.waves[index], &mut self.machine);
        let mut code = self.program.code(progress.at.function)?;
        loop {
            let Some(instruction) = code.get(progress.at.index) else {
                return Err(fault!(Trap, "execution ran past the end of the function"));
            };
            if wave.waits.may_conflict(&instruction.touched) {
                wave.waits.check(&instruction.uses, generation)?;
            }
            progress.steps += 1;
            match instruction.action {
                Action::Run(ref step) => step(wave, machine)?,
                Action::Nothing => {}
                Action::Branch { .. } | Action::Jump { .. } if progress.steps > self.step_limit => {
                    let limit = self.step_limit;
                    return Err(fault!(Runaway, "a wave has not ended after {limit} instructions"));
                }
                Action::Branch { taken, target } => {
                    if taken(wave) {
                        progress.at.index = target;
                        continue;
                    }
                }
                Action::Jump { to, link, return_address } => {
                    let address = wave.scalar_pair(to).wrapping_sub(IMAGE_BASE);
                    wave.set_scalar_pair(link, return_address);
                    progress.at = self.program.position(address)?;
                    code = self.program.code(progress.at.function)?;
                    continue;
                }
                Action::Signal => arrive(wave, generation, alone)?,
                Action::Barrier => {
                    if generation < Generation::Rdna4 {
                        arrive(wave, generation, alone)?;
                    }
                    if !std::mem::take(&mut wave.signalled) {
                        return Err(fault!(
                            Trap,
                            "a wave waits at a barrier that it did not signal"
                        ));
                    }
                    progress.at.index += 1;
                    return Ok(());
                }
                Action::End => {
                    progress.ended = true;
                    return Ok(());
                }
            }
            progress.at.index += 1;
        }
    }
}

/// On RDNA a barrier does not wait for the wave's own stores; a fence before it does.
fn arrive(wave: &mut Wave, generation: Generation, alone: bool) -> Result<()> {
    if wave.waits.has_lds_stores() && !alone {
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
