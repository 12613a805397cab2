//! A code object together with its listing, ready to launch.

use std::sync::OnceLock;

use crate::decode::{Action, decode};
use crate::dispatch::{self, Descriptor};
use crate::fault::{Result, fault};
use crate::listing::{Line, Listing};
use crate::machine::Machine;
use crate::machine::lds::Lds;
use crate::machine::waits::{RegisterSet, Use};
use crate::workgroup::Workgroup;
use crate::{CodeObject, Generation, Kernel, Memory, Profile, Site};

/// Kernels are decoded when first launched. A `Program` can be shared between threads.
pub struct Program {
    object: CodeObject,
    listing: Listing,
    /// One for each function of the listing.
    decoded: Vec<OnceLock<Result<Vec<Instruction>>>>,
}

pub(crate) struct Instruction {
    pub action: Action,
    pub touched: RegisterSet,
    pub uses: Vec<Use>,
    pub address: u64,
}

/// An instruction, by its function in the listing and its place there.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub function: usize,
    pub index: usize,
}

/// One launch, in HIP's terms.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// In workgroups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    /// The explicit arguments, at the offsets in [`Kernel::args`](crate::Kernel::args). The
    /// interpreter fills in the hidden ones.
    pub args: &'a [u8],
    pub dynamic_lds_bytes: u32,
    /// A wave that executes more instructions than this is taken to be stuck.
    pub wave_step_limit: u64,
}

impl<'a> Launch<'a> {
    pub fn new(grid: [u32; 3], block: [u32; 3], args: &'a [u8]) -> Self {
        Self { grid, block, args, dynamic_lds_bytes: 0, wave_step_limit: 1 << 31 }
    }
}

/// What a finished launch did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Instructions executed, each counted once for its whole wave.
    pub instructions: u64,
}

impl Program {
    /// `listing` is the output of `llvm-objdump -d` for `object`.
    pub fn new(object: CodeObject, listing: String) -> Self {
        let listing = Listing::new(listing);
        let decoded = (0..listing.function_count()).map(|_| OnceLock::new()).collect();
        Self { object, listing, decoded }
    }

    pub fn object(&self) -> &CodeObject {
        &self.object
    }

    /// Decodes a kernel without running it, and returns its number of instructions.
    pub fn check(&self, kernel: &str) -> Result<usize> {
        let (_, _, entry) = self.prepare(kernel)?;
        Ok(self.code(entry.function)?.len())
    }

    /// A kernel's static figures. This works for any target, executable here or not.
    pub fn profile(&self, kernel: &str) -> Result<Profile> {
        let kernel = self.kernel(kernel)?;
        let function = self.function_of(kernel)?;
        let lines: Vec<_> = self.listing.lines(function).collect();
        Ok(Profile::new(self.object.target(), kernel, &lines))
    }

    /// Runs a kernel to its end, one workgroup after another.
    pub fn launch(
        &self,
        kernel: &str,
        launch: &Launch<'_>,
        memory: &mut dyn Memory,
    ) -> Result<Stats> {
        let (kernel, descriptor, entry) = self.prepare(kernel)?;
        dispatch::check_launch(kernel, launch)?;
        let machine = Machine {
            memory,
            image: &self.object.image,
            kernarg: dispatch::kernarg(kernel, launch)?,
            packet: dispatch::packet(kernel, launch),
            lds: Lds::new((kernel.lds_bytes + launch.dynamic_lds_bytes) as usize),
        };
        let mut workgroup = Workgroup::new(self, machine, kernel, descriptor, launch)?;
        let mut stats = Stats::default();
        for z in 0..launch.grid[2] {
            for y in 0..launch.grid[1] {
                for x in 0..launch.grid[0] {
                    stats.instructions += workgroup.run([x, y, z], entry)?;
                }
            }
        }
        Ok(stats)
    }

    fn kernel(&self, name: &str) -> Result<&Kernel> {
        let target = self.object.target();
        let missing = || fault!(BadLaunch, "the code object for {target} has no kernel {name}");
        self.object.kernel(name).ok_or_else(missing)
    }

    fn function_of(&self, kernel: &Kernel) -> Result<usize> {
        let entry = Descriptor::read(kernel, &self.object.image)?.entry;
        let starts_there = |&function: &usize| {
            self.listing.lines(function).next().is_some_and(|line| line.address == entry)
        };
        self.listing.function_at(entry).filter(starts_there).ok_or_else(|| {
            fault!(Malformed, "the listing lacks {}; is it of another code object?", kernel.name)
        })
    }

    fn prepare(&self, name: &str) -> Result<(&Kernel, Descriptor, Position)> {
        let kernel = self.kernel(name)?;
        self.generation()?;
        let descriptor = Descriptor::read(kernel, &self.object.image)?;
        descriptor.check_modelled(kernel)?;
        Ok((kernel, descriptor, Position { function: self.function_of(kernel)?, index: 0 }))
    }

    pub(crate) fn generation(&self) -> Result<Generation> {
        let target = self.object.target();
        target.generation().ok_or_else(|| {
            fault!(Unsupported, "the interpreter executes RDNA1 to RDNA4, which {target} is not")
        })
    }

    pub(crate) fn code(&self, function: usize) -> Result<&[Instruction]> {
        let decoded = self.decoded[function].get_or_init(|| self.decode_function(function));
        decoded.as_deref().map_err(Clone::clone)
    }

    /// The instruction at `address`, which a call or a return has jumped to.
    pub(crate) fn position(&self, address: u64) -> Result<Position> {
        let nowhere = || fault!(Trap, "jump to {address:#x}, where no instruction starts");
        let function = self.listing.function_at(address).ok_or_else(nowhere)?;
        let found = self.code(function)?.binary_search_by_key(&address, |i| i.address);
        Ok(Position { function, index: found.map_err(|_| nowhere())? })
    }

    pub(crate) fn site(&self, at: Position, wave: Option<([u32; 3], usize)>) -> Site {
        let line = self.listing.lines(at.function).take(at.index + 1).last();
        let (address, text) = line.map_or((0, ""), |line| (line.address, line.text));
        let kernel = self.listing.name(at.function).to_owned();
        Site { kernel, address, instruction: text.to_owned(), wave }
    }

    fn decode_function(&self, function: usize) -> Result<Vec<Instruction>> {
        let lines: Vec<_> = self.listing.lines(function).collect();
        let decode = |(index, &line)| {
            let locate =
                |fault: crate::Fault| fault.at(self.site(Position { function, index }, None));
            self.decode_line(line, &lines).map_err(locate)
        };
        lines.iter().enumerate().map(decode).collect()
    }

    fn decode_line(&self, line: Line<'_>, lines: &[Line<'_>]) -> Result<Instruction> {
        if !line.matches(&self.object.image) {
            return Err(fault!(Malformed, "the listing is of another code object"));
        }
        let (mut action, uses) = decode(line, self.generation()?)?;
        if let (Action::Branch { target, .. }, Some(address)) = (&mut action, line.branch_target())
        {
            let found = lines.binary_search_by_key(&address, |line| line.address);
            *target = found.map_err(|_| fault!(Unsupported, "a branch leaves its function"))?;
        }
        let mut touched = RegisterSet::default();
        uses.iter().for_each(|used| touched.insert(used.span));
        Ok(Instruction { action, touched, uses, address: line.address })
    }
}
