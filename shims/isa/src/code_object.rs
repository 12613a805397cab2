//! An `.hsaco` file: its target, each kernel's metadata, and its loadable image.

use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol};
use rmpv::ValueRef;

use crate::Target;
use crate::fault::{Fault, Result, fault};

const NT_AMDGPU_METADATA: u32 = 32;
/// Far above any real code object; stops a damaged header from exhausting memory.
const MAX_IMAGE_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct CodeObject {
    target: Target,
    kernels: Vec<Kernel>,
    /// The loadable segments, laid out by virtual address.
    pub(crate) image: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    /// In order of offset, with the hidden ones last.
    pub args: Vec<Arg>,
    /// Size of all arguments, the hidden ones included.
    pub kernarg_bytes: u32,
    pub vgprs: u32,
    pub sgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    /// Static LDS per workgroup.
    pub lds_bytes: u32,
    /// Private memory per work-item.
    pub scratch_bytes: u32,
    pub wave_size: u32,
    pub max_workgroup_size: u32,
    /// Set where the kernel takes only one block shape.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Address of the kernel descriptor.
    pub(crate) descriptor: u64,
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub offset: u32,
    pub size: u32,
    /// The metadata's `value_kind`: `by_value`, `global_buffer`, `hidden_block_count_x`, ...
    pub kind: String,
}

impl Arg {
    /// Hidden arguments come from the runtime, not from the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

impl Kernel {
    /// The arguments that the caller supplies: one for each entry of HIP's `kernelParams`.
    pub fn explicit_args(&self) -> impl Iterator<Item = &Arg> {
        self.args.iter().filter(|arg| !arg.is_hidden())
    }

    /// Where the last explicit argument ends.
    pub fn explicit_bytes(&self) -> usize {
        self.explicit_args().map(|arg| (arg.offset + arg.size) as usize).max().unwrap_or(0)
    }
}

impl CodeObject {
    /// Reads a code object for any AMD GPU, executable here or not.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (file, metadata) = open(bytes)?;
        let target = Target::new(text(&metadata, "amdhsa.target")?);
        let image = load_image(&file)?;
        let kernels = list(&metadata, "amdhsa.kernels")
            .iter()
            .map(|entry| read_kernel(entry, &file))
            .collect::<Result<Vec<_>>>()?;
        if let Some(kernel) = kernels.iter().find(|k| k.descriptor > image.len() as u64) {
            return Err(malformed(format_args!("{} has no descriptor", kernel.name)));
        }
        Ok(Self { target, kernels, image })
    }

    /// Reads only the target, which is much quicker for a library of thousands of kernels.
    pub fn target_of(bytes: &[u8]) -> Result<Target> {
        text(&open(bytes)?.1, "amdhsa.target").map(Target::new)
    }

    /// The length of the code object that starts with these 64 bytes, for callers that, like
    /// `hipModuleLoadData`, get only a pointer. lld puts the section headers last.
    pub fn length_from_header(header: &[u8; 64]) -> Option<usize> {
        let header = elf::FileHeader64::<LE>::parse(&header[..]).ok()?;
        let table = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
        usize::try_from(header.e_shoff(LE).checked_add(table)?).ok()
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }
}

fn malformed(reason: impl std::fmt::Display) -> Fault {
    fault!(Malformed, "not a usable AMD GPU code object: {reason}")
}

fn open(bytes: &[u8]) -> Result<(ElfFile64<'_, LE>, ValueRef<'_>)> {
    let file = ElfFile64::<LE>::parse(bytes).map_err(malformed)?;
    if file.elf_header().e_machine(LE) != elf::EM_AMDGPU {
        return Err(malformed("it is an ELF file for another machine"));
    }
    let mut note = metadata_note(&file)?;
    Ok((file, rmpv::decode::read_value_ref(&mut note).map_err(malformed)?))
}

fn metadata_note<'a>(file: &ElfFile64<'a, LE>) -> Result<&'a [u8]> {
    for segment in file.elf_program_headers() {
        let Some(mut notes) = segment.notes(LE, file.data()).map_err(malformed)? else { continue };
        while let Some(note) = notes.next().map_err(malformed)? {
            if note.name() == b"AMDGPU" && note.n_type(LE) == NT_AMDGPU_METADATA {
                return Ok(note.desc());
            }
        }
    }
    Err(malformed("it has no AMDGPU metadata note"))
}

fn load_image(file: &ElfFile64<'_, LE>) -> Result<Vec<u8>> {
    let mut image = Vec::new();
    for segment in file.elf_program_headers().iter().filter(|s| s.p_type(LE) == elf::PT_LOAD) {
        let data = segment.data(LE, file.data()).map_err(|()| malformed("it is cut short"))?;
        let start = segment.p_vaddr(LE);
        let end = start.saturating_add(segment.p_memsz(LE).max(data.len() as u64));
        if end > MAX_IMAGE_BYTES {
            return Err(malformed(format_args!("a segment ends at {end:#x}")));
        }
        image.resize(image.len().max(end as usize), 0);
        image[start as usize..][..data.len()].copy_from_slice(data);
    }
    Ok(image)
}

fn read_kernel(entry: &ValueRef<'_>, file: &ElfFile64<'_, LE>) -> Result<Kernel> {
    let symbol = text(entry, ".symbol")?;
    let descriptor = file
        .dynamic_symbols()
        .find(|candidate| candidate.name_bytes() == Ok(symbol.as_bytes()))
        .ok_or_else(|| malformed(format_args!("the symbol {symbol} is missing")))?;
    let kernarg_bytes = number(entry, ".kernarg_segment_size")?;
    let read_arg = |arg| {
        let (offset, size) = (number(arg, ".offset")?, number(arg, ".size")?);
        if offset.checked_add(size).is_none_or(|end| end > kernarg_bytes) {
            return Err(malformed(format_args!("an argument of {symbol} is outside its segment")));
        }
        Ok(Arg { offset, size, kind: text(arg, ".value_kind")?.to_owned() })
    };
    let required: Vec<u32> = list(entry, ".reqd_workgroup_size").iter().flat_map(as_u32).collect();
    Ok(Kernel {
        name: text(entry, ".name")?.to_owned(),
        args: list(entry, ".args").iter().map(read_arg).collect::<Result<_>>()?,
        kernarg_bytes,
        vgprs: number(entry, ".vgpr_count")?,
        sgprs: number(entry, ".sgpr_count")?,
        vgpr_spills: number(entry, ".vgpr_spill_count").unwrap_or(0),
        sgpr_spills: number(entry, ".sgpr_spill_count").unwrap_or(0),
        lds_bytes: number(entry, ".group_segment_fixed_size")?,
        scratch_bytes: number(entry, ".private_segment_fixed_size")?,
        wave_size: number(entry, ".wavefront_size")?,
        max_workgroup_size: number(entry, ".max_flat_workgroup_size")?,
        required_workgroup_size: required.try_into().ok(),
        descriptor: descriptor.address(),
    })
}

fn field<'a, 'b>(map: &'a ValueRef<'b>, key: &str) -> Option<&'a ValueRef<'b>> {
    let ValueRef::Map(entries) = map else { return None };
    entries.iter().find(|(name, _)| as_str(name) == Some(key)).map(|(_, value)| value)
}

fn as_str<'a>(value: &'a ValueRef<'_>) -> Option<&'a str> {
    if let ValueRef::String(string) = value { string.as_str() } else { None }
}

fn as_u32(value: &ValueRef<'_>) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn text<'a>(map: &'a ValueRef<'_>, key: &str) -> Result<&'a str> {
    field(map, key).and_then(as_str).ok_or_else(|| malformed(format_args!("it lacks {key}")))
}

fn number(map: &ValueRef<'_>, key: &str) -> Result<u32> {
    field(map, key).and_then(as_u32).ok_or_else(|| malformed(format_args!("it lacks {key}")))
}

fn list<'a>(map: &'a ValueRef<'_>, key: &str) -> &'a [ValueRef<'a>] {
    field(map, key).and_then(ValueRef::as_array).map_or(&[], Vec::as_slice)
}
