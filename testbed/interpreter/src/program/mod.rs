//! A code object together with its disassembler, ready to launch.

mod workgroup;

use std::sync::OnceLock;

use self::workgroup::Workgroup;
use crate::decode::{Action, Mode, decode};
use crate::disassembly::{Disassembler, Line, Listing};
use crate::dispatch::{self, Descriptor};
use crate::fault::{Result, fault};
use crate::machine::Machine;
use crate::machine::lds::Lds;
use crate::machine::waits::{RegisterSet, Use};
use crate::{Checks, CodeObject, Kernel, Launch, Memory, Profile, Site, Stats};

const PAGE_WORDS: usize = 256;
type Page = [OnceLock<Box<Instruction>>; PAGE_WORDS];

/// An instruction is decoded when it is first needed. A `Program` can be shared between threads.
pub struct Program {
    object: CodeObject,
    disassembler: Box<dyn Disassembler>,
    /// The cache of decoded instructions, with a slot for each word of the image.
    decoded: Vec<OnceLock<Box<Page>>>,
    /// What [`Program::check`] found in each kernel.
    checked: Vec<OnceLock<Result<usize>>>,
}

pub(crate) struct Instruction {
    pub action: Action,
    pub touched: RegisterSet,
    pub uses: Vec<Use>,
    /// The address of the instruction after it.
    pub next: u64,
}

impl Program {
    /// `listing` is the output of `llvm-objdump -d` for `object`.
    pub fn new(object: CodeObject, listing: String) -> Self {
        Self::with_disassembler(object, Box::new(Listing::new(listing)))
    }

    pub fn with_disassembler(object: CodeObject, disassembler: Box<dyn Disassembler>) -> Self {
        let pages = object.image.len().div_ceil(4 * PAGE_WORDS);
        let decoded = (0..pages).map(|_| OnceLock::new()).collect();
        let checked = object.kernels().iter().map(|_| OnceLock::new()).collect();
        Self { object, disassembler, decoded, checked }
    }

    pub fn object(&self) -> &CodeObject {
        &self.object
    }

    /// Decodes all of a kernel without running it, and returns its number of instructions.
    pub fn check(&self, kernel: &str) -> Result<usize> {
        let (index, kernel) = self.kernel(kernel)?;
        let decode_all = || {
            let (descriptor, mode) = self.prepare(kernel)?;
            let (mut address, mut count) = (descriptor.entry, 0);
            while address < kernel.code_end {
                let instruction = self.instruction(address, mode);
                let locate = |fault: crate::Fault| fault.at(self.site(kernel, address, None));
                address = instruction.map_err(locate)?.next;
                count += 1;
            }
            Ok(count)
        };
        self.checked[index].get_or_init(decode_all).clone()
    }

    /// A kernel's static figures. With a listing this works for any target, executable here or not.
    pub fn profile(&self, kernel: &str) -> Result<Profile> {
        let (_, kernel) = self.kernel(kernel)?;
        let mut lines: Vec<Line> = Vec::new();
        let mut address = Descriptor::read(kernel, &self.object.image)?.entry;
        while address < kernel.code_end {
            let line = self.line(address, kernel.is_wave64())?;
            address = line.next;
            lines.push(line);
        }
        Ok(Profile::new(self.object.target(), kernel, &lines))
    }

    /// Runs a kernel to its end, one workgroup after another.
    pub fn launch(
        &self,
        kernel: &str,
        launch: &Launch<'_>,
        memory: &mut dyn Memory,
    ) -> Result<Stats> {
        if launch.checks == Checks::Strict {
            self.check(kernel)?;
        }
        let (_, kernel) = self.kernel(kernel)?;
        let (descriptor, mode) = self.prepare(kernel)?;
        dispatch::check_launch(kernel, launch, mode.generation)?;
        let machine = Machine {
            memory,
            image: &self.object.image,
            kernarg: dispatch::kernarg(kernel, launch)?,
            packet: dispatch::packet(kernel, launch),
            lds: Lds::new((kernel.lds_bytes + launch.dynamic_lds_bytes) as usize, launch.checks),
        };
        let mut workgroup = Workgroup::new(self, machine, kernel, descriptor, mode, launch);
        let mut stats = Stats::default();
        for z in 0..launch.grid[2] {
            for y in 0..launch.grid[1] {
                for x in 0..launch.grid[0] {
                    stats.instructions += workgroup.run([x, y, z])?;
                }
            }
        }
        Ok(stats)
    }

    fn kernel(&self, name: &str) -> Result<(usize, &Kernel)> {
        let target = self.object.target();
        let missing = || fault!(BadLaunch, "the code object for {target} has no kernel {name}");
        let index = self.object.index_of(name).ok_or_else(missing)?;
        Ok((index, &self.object.kernels()[index]))
    }

    fn prepare(&self, kernel: &Kernel) -> Result<(Descriptor, Mode)> {
        let generation = self.object.target().require_generation()?;
        let descriptor = Descriptor::read(kernel, &self.object.image)?;
        descriptor.check_modelled(kernel)?;
        Ok((descriptor, Mode { generation, wave64: kernel.is_wave64() }))
    }

    #[inline]
    pub(crate) fn instruction(&self, address: u64, mode: Mode) -> Result<&Instruction> {
        let word = (address / 4) as usize;
        let page = self.decoded.get(word / PAGE_WORDS).filter(|_| address.is_multiple_of(4));
        let page = page.ok_or_else(|| fault!(Trap, "jump to {address:#x}, where no code is"))?;
        let place =
            &page.get_or_init(|| Box::new([const { OnceLock::new() }; _]))[word % PAGE_WORDS];
        match place.get() {
            Some(instruction) => Ok(instruction),
            None => self.decode(address, mode).map(|decoded| &**place.get_or_init(|| decoded)),
        }
    }

    #[cold]
    fn decode(&self, address: u64, mode: Mode) -> Result<Box<Instruction>> {
        let line = self.line(address, mode.wave64)?;
        let (action, uses) = decode(&line, mode)?;
        let mut touched = RegisterSet::default();
        uses.iter().for_each(|used| touched.insert(used.span));
        Ok(Box::new(Instruction { action, touched, uses, next: line.next }))
    }

    fn line(&self, address: u64, wave64: bool) -> Result<Line> {
        let (text, length) = self.disassembler.instruction(&self.object, address, wave64)?;
        let immediate = self.object.bytes_from(address).first_chunk().copied().unwrap_or_default();
        Ok(Line { text, address, next: address + length, immediate: u16::from_le_bytes(immediate) })
    }

    pub(crate) fn site(
        &self,
        kernel: &Kernel,
        address: u64,
        wave: Option<([u32; 3], usize)>,
    ) -> Site {
        let line = self.line(address, kernel.is_wave64());
        let instruction = line.map(|line| line.text).unwrap_or_default();
        Site { kernel: kernel.name.clone(), address, instruction, wave }
    }
}
