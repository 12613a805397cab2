//! What the runtime and the hardware set up before a kernel's first instruction, as LLVM's
//! AMDGPU user guide describes it for the `amdhsa` system.

use crate::decode::Mode;
use crate::fault::{Result, fault};
use crate::float::Denormals;
use crate::machine::wave::{EXEC, TTMP, VGPRS, Wave};
use crate::machine::{KERNARG_BASE, PACKET_BASE, SCRATCH_DESCRIPTOR_MARK};
use crate::{Checks, Generation, Kernel, Launch};

const MAX_LDS_BYTES: u64 = 64 << 10;
/// On RDNA4, workgroup numbers in y and z have 16 bits. Strict checks hold every GPU to that.
const MAX_GRID_YZ: u32 = 1 << 16;
/// For kernels whose stack depth the compiler could not bound.
const DYNAMIC_STACK_BYTES: u32 = 4096;

/// The fields of a kernel descriptor that decide how it starts.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    pub entry: u64,
    rsrc1: u32,
    rsrc2: u32,
    properties: u32,
}

impl Descriptor {
    pub(crate) fn read(kernel: &Kernel, image: &[u8]) -> Result<Self> {
        let bytes = image.get(kernel.descriptor as usize..).and_then(<[u8]>::first_chunk::<64>);
        let bytes = bytes.ok_or_else(|| fault!(Malformed, "{} has no descriptor", kernel.name))?;
        let word = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
        let entry = kernel.descriptor.wrapping_add_signed((word(16) as i32).into());
        Ok(Self { entry, rsrc1: word(48), rsrc2: word(52), properties: word(56) })
    }

    pub(crate) fn check_modelled(&self, kernel: &Kernel) -> Result<()> {
        let problem = if self.rsrc1 >> 12 & 0xf != 0 {
            "does not round to nearest"
        } else if self.properties >> 16 != 0 {
            "preloads its arguments"
        } else {
            return Ok(());
        };
        Err(fault!(Unsupported, "{} {problem}, which the interpreter does not model", kernel.name))
    }

    pub(crate) fn allocated_vgprs(&self) -> usize {
        (8 * ((self.rsrc1 & 63) as usize + 1)).min(VGPRS)
    }

    pub(crate) fn scratch_bytes(&self, kernel: &Kernel) -> usize {
        let dynamic = if self.properties >> 11 & 1 != 0 { DYNAMIC_STACK_BYTES } else { 0 };
        kernel.scratch_bytes as usize + dynamic as usize
    }

    /// Prepares wave number `index` of workgroup `group`.
    pub(crate) fn start(
        &self,
        wave: &mut Wave,
        mode: Mode,
        block: [u32; 3],
        group: [u32; 3],
        index: usize,
    ) {
        wave.reset(self.allocated_vgprs());
        wave.denormals = Denormals::from_mode(self.rsrc1 >> 16);
        self.start_scalars(wave, mode.generation, group, index);
        let first = index as u32 * mode.lanes();
        let active = (block.iter().product::<u32>() - first).min(mode.lanes());
        wave.set_scalar_pair(EXEC, u64::MAX >> (64 - active));
        let dimensions = (self.rsrc2 >> 11 & 3).min(2) as usize + 1;
        let mut id = [first % block[0], first / block[0] % block[1], first / block[0] / block[1]];
        for lane in 0..active as usize {
            let (registers, lane) = wave.registers_of(lane);
            if mode.generation >= Generation::Rdna3 {
                registers[0][lane] = id[0] | id[1] << 10 | id[2] << 20;
            } else {
                (0..dimensions).for_each(|axis| registers[axis][lane] = id[axis]);
            }
            id = match id {
                [x, y, z] if x + 1 < block[0] => [x + 1, y, z],
                [_, y, z] if y + 1 < block[1] => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
    }

    fn start_scalars(
        &self,
        wave: &mut Wave,
        generation: Generation,
        group: [u32; 3],
        index: usize,
    ) {
        let halves = |address: u64| [address as u32, (address >> 32) as u32];
        // In the order of their enable bits: scratch descriptor, dispatch packet, queue, kernel
        // arguments, dispatch id, flat scratch, and scratch size.
        let user: [&[u32]; 7] = [
            &[0, 0, 0, SCRATCH_DESCRIPTOR_MARK],
            &halves(PACKET_BASE),
            &[0, 0],
            &halves(KERNARG_BASE),
            &[0, 0],
            &[0, 0],
            &[wave.scratch_bytes_per_lane() as u32],
        ];
        let mut next = 0;
        for (bit, words) in user.into_iter().enumerate() {
            if self.properties >> bit & 1 != 0 {
                wave.s[next..][..words.len()].copy_from_slice(words);
                next += words.len();
            }
        }
        if generation == Generation::Rdna4 {
            wave.s[TTMP + 7] = group[1] | group[2] << 16;
            wave.s[TTMP + 8] = (index as u32) << 25;
            wave.s[TTMP + 9] = group[0];
            return;
        }
        // The workgroup's numbers, its info word, and the wave's offset into scratch.
        let system =
            [(7, group[0]), (8, group[1]), (9, group[2]), (10, (index as u32) << 20), (0, 0)];
        let enabled = system.into_iter().filter(|(bit, _)| self.rsrc2 >> bit & 1 != 0);
        for (register, (_, value)) in
            wave.s[(self.rsrc2 >> 1 & 31) as usize..].iter_mut().zip(enabled)
        {
            *register = value;
        }
    }
}

pub(crate) fn check_launch(
    kernel: &Kernel,
    launch: &Launch<'_>,
    generation: Generation,
) -> Result<()> {
    let narrow_grid = launch.checks == Checks::Strict || generation == Generation::Rdna4;
    let Launch { grid, block, args, .. } = *launch;
    let items: u128 = block.iter().map(|&size| u128::from(size)).product();
    let lds = u64::from(kernel.lds_bytes) + u64::from(launch.dynamic_lds_bytes);
    let problem = if grid.contains(&0) || block.contains(&0) {
        "a dimension is zero".to_owned()
    } else if items > kernel.max_workgroup_size.into() {
        format!("it takes at most {} work-items per workgroup", kernel.max_workgroup_size)
    } else if let Some(shape) = kernel.required_workgroup_size.filter(|&shape| shape != block) {
        format!("it takes only the block {shape:?}")
    } else if (0..3).any(|axis| grid[axis].checked_mul(block[axis]).is_none())
        || (narrow_grid && grid[1].max(grid[2]) > MAX_GRID_YZ)
    {
        format!("the limits are 2^32 - 1 work-items in x, and {MAX_GRID_YZ} workgroups in y and z")
    } else if lds > MAX_LDS_BYTES {
        format!("that needs {lds} bytes of LDS, of {MAX_LDS_BYTES}")
    } else if !(kernel.explicit_bytes()..=kernel.kernarg_bytes as usize).contains(&args.len()) {
        format!("its arguments take {} bytes, not {}", kernel.explicit_bytes(), args.len())
    } else {
        return Ok(());
    };
    let name = &kernel.name;
    Err(fault!(BadLaunch, "cannot launch {name} with grid {grid:?} and block {block:?}: {problem}"))
}

/// The whole argument segment, with the hidden arguments filled in.
pub(crate) fn kernarg(kernel: &Kernel, launch: &Launch<'_>) -> Result<Vec<u8>> {
    let mut bytes = launch.args.to_vec();
    // The compiler may widen a scalar load up to the end of the cache line.
    bytes.resize((kernel.kernarg_bytes as usize).next_multiple_of(64), 0);
    for arg in &kernel.args {
        let Some(kind) = arg.kind.strip_prefix("hidden_") else { continue };
        let axis = ["_x", "_y", "_z"].iter().position(|axis| kind.ends_with(axis));
        let value = match axis.map_or((kind, 0), |axis| (&kind[..kind.len() - 2], axis)) {
            ("block_count", axis) => launch.grid[axis],
            ("group_size", axis) => launch.block[axis],
            ("grid_dims", _) => dimensions(launch),
            ("dynamic_lds_size", _) => launch.dynamic_lds_bytes,
            // Remainders and global offsets are zero in HIP. Host services, such as the printf
            // buffer and the heap, are null, so that using one faults.
            _ => 0,
        };
        let value = u64::from(value).to_le_bytes();
        let value = value.get(..arg.size as usize);
        let value =
            value.ok_or_else(|| fault!(Malformed, "{} has {} bytes", arg.kind, arg.size))?;
        bytes[arg.offset as usize..][..value.len()].copy_from_slice(value);
    }
    Ok(bytes)
}

/// The HSA kernel dispatch packet, as far as kernels read it.
pub(crate) fn packet(kernel: &Kernel, launch: &Launch<'_>) -> [u8; 64] {
    let Launch { grid, block, .. } = *launch;
    let words = [
        dimensions(launch) << 16,
        block[0] | block[1] << 16,
        block[2],
        grid[0] * block[0],
        grid[1] * block[1],
        grid[2] * block[2],
        kernel.scratch_bytes,
        kernel.lds_bytes + launch.dynamic_lds_bytes,
    ];
    let mut packet = [0; 64];
    packet[..32].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    packet[40..48].copy_from_slice(&KERNARG_BASE.to_le_bytes());
    packet
}

fn dimensions(launch: &Launch<'_>) -> u32 {
    let last = (0..3).rfind(|&axis| launch.grid[axis] > 1 || launch.block[axis] > 1);
    last.unwrap_or(0) as u32 + 1
}
