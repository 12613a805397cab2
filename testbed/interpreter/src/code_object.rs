//! An `.hsaco` file: its target, each kernel's metadata, and its loadable image.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian as LE, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind,
};
use rmpv::ValueRef;

use crate::Processor;
use crate::fault::{Fault, Result, fault};
use crate::memory::IMAGE_BASE;

const NT_AMDGPU_METADATA: u32 = 32;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
/// Far above any real code object; stops a damaged header from exhausting memory.
const MAX_IMAGE_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct CodeObject {
    target: Processor,
    kernels: Vec<Kernel>,
    /// The place of each kernel in `kernels`, by its name.
    index: HashMap<String, usize>,
    /// Where each exported function or variable lies in the image.
    symbols: HashMap<String, Range<u64>>,
    /// The loadable segments, laid out by virtual address.
    pub(crate) image: Vec<u8>,
    /// The executable one among them.
    code: Range<u64>,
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
    /// Where its instructions end.
    pub(crate) code_end: u64,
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
    pub(crate) fn is_wave64(&self) -> bool {
        self.wave_size == 64
    }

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
        let file = open(bytes)?;
        let notes = metadata(&file).collect::<Result<Vec<_>>>()?;
        let target = target(&file, notes.first())?;
        let (image, code) = load_image(&file)?;
        let symbols = symbols(&file, &image, &code);
        let entries = notes.iter().flat_map(|note| list(note, "amdhsa.kernels"));
        let kernels = entries.map(|entry| read_kernel(entry, &symbols));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        if let Some(kernel) = kernels.iter().find(|k| k.descriptor > image.len() as u64) {
            return Err(malformed(format_args!("{} has no descriptor", kernel.name)));
        }
        let index = kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect();
        Ok(Self { target, kernels, index, symbols, image, code })
    }

    /// Reads only the target, which is much quicker for a library of thousands of kernels.
    pub fn target_of(bytes: &[u8]) -> Result<Processor> {
        let file = open(bytes)?;
        target(&file, metadata(&file).next().transpose()?.as_ref())
    }

    /// The length of the code object that starts with these 64 bytes, for callers that, like
    /// `hipModuleLoadData`, get only a pointer. lld puts the section headers last.
    pub fn length_from_header(header: &[u8; 64]) -> Option<usize> {
        let header = elf::FileHeader64::<LE>::parse(&header[..]).ok()?;
        let table = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
        usize::try_from(header.e_shoff(LE).checked_add(table)?).ok()
    }

    pub fn target(&self) -> &Processor {
        &self.target
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.index_of(name).map(|index| &self.kernels[index])
    }

    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.index.get(name).copied()
    }

    /// The value of a `__device__` or `__constant__` variable. Kernels cannot change it here.
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        let extent = self.symbols.get(name)?;
        self.image.get(extent.start as usize..extent.end as usize)
    }

    pub(crate) fn bytes_from(&self, address: u64) -> &[u8] {
        self.image.get(address as usize..).unwrap_or_default()
    }

    pub(crate) fn require_code(&self, address: u64) -> Result<()> {
        let nowhere = || fault!(Trap, "jump to {address:#x}, where no instruction starts");
        self.code.contains(&address).then_some(()).ok_or_else(nowhere)
    }
}

fn malformed(reason: impl std::fmt::Display) -> Fault {
    fault!(Malformed, "not a usable AMD GPU code object: {reason}")
}

fn open(bytes: &[u8]) -> Result<ElfFile64<'_, LE>> {
    let file = ElfFile64::<LE>::parse(bytes).map_err(malformed)?;
    if file.elf_header().e_machine(LE) != elf::EM_AMDGPU {
        return Err(malformed("it is an ELF file for another machine"));
    }
    Ok(file)
}

/// A compiler writes one note for all kernels. Tensile links many objects, each with its own.
fn metadata<'a>(file: &ElfFile64<'a, LE>) -> impl Iterator<Item = Result<ValueRef<'a>>> {
    let segments = file.elf_program_headers().iter();
    let notes = segments.filter_map(|segment| segment.notes(LE, file.data()).ok()?).flatten();
    notes.filter_map(|note| match note {
        Ok(note) if note.name() != b"AMDGPU" || note.n_type(LE) != NT_AMDGPU_METADATA => None,
        Ok(note) => Some(rmpv::decode::read_value_ref(&mut note.desc()).map_err(malformed)),
        Err(error) => Some(Err(malformed(error))),
    })
}

fn target(file: &ElfFile64<'_, LE>, note: Option<&ValueRef<'_>>) -> Result<Processor> {
    let note = note.ok_or_else(|| malformed("it has no AMDGPU metadata note"))?;
    let from_flags = |fault| Processor::from_elf_flags(file.elf_header().e_flags(LE)).ok_or(fault);
    text(note, "amdhsa.target").map(Processor::new).or_else(from_flags)
}

/// The image, relocated to [`IMAGE_BASE`], and the part of it that holds instructions.
fn load_image(file: &ElfFile64<'_, LE>) -> Result<(Vec<u8>, Range<u64>)> {
    let (mut image, mut code) = (Vec::new(), 0..0);
    for segment in file.elf_program_headers().iter().filter(|s| s.p_type(LE) == elf::PT_LOAD) {
        let data = segment.data(LE, file.data()).map_err(|()| malformed("it is cut short"))?;
        let start = segment.p_vaddr(LE);
        let end = start.saturating_add(segment.p_memsz(LE).max(data.len() as u64));
        if end > MAX_IMAGE_BYTES {
            return Err(malformed(format_args!("a segment ends at {end:#x}")));
        }
        image.resize(image.len().max(end as usize), 0);
        image[start as usize..][..data.len()].copy_from_slice(data);
        if segment.p_flags(LE) & elf::PF_X != 0 {
            code = start..end;
        }
    }
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let symbol =
            |index| Some(file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.address());
        let base = match (relocation.flags(), relocation.target()) {
            (RelocationFlags::Elf { r_type: R_AMDGPU_RELATIVE64 }, _) => Some(0),
            (RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 }, RelocationTarget::Symbol(index)) => {
                symbol(index)
            }
            _ => None,
        };
        let place = image.get_mut(offset as usize..).and_then(<[u8]>::first_chunk_mut);
        let (base, place) = base.zip(place).ok_or_else(|| {
            malformed(format_args!("the relocation at {offset:#x} is not understood"))
        })?;
        *place =
            IMAGE_BASE.wrapping_add(base).wrapping_add_signed(relocation.addend()).to_le_bytes();
    }
    Ok((image, code))
}

/// A function that was written in assembly has no size in the symbol table. It is taken to extend
/// to the next one, less the zeros that pad it.
fn symbols(
    file: &ElfFile64<'_, LE>,
    image: &[u8],
    code: &Range<u64>,
) -> HashMap<String, Range<u64>> {
    let functions = file.dynamic_symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let starts: BTreeSet<u64> = functions.map(|symbol| symbol.address()).collect();
    let unsized_end = |start: u64| {
        let next = starts.range(start + 1..code.end.max(start + 1)).next().unwrap_or(&code.end);
        let words = image[start as usize..*next as usize].as_chunks::<4>().0;
        start + 4 * words.iter().rposition(|word| *word != [0; 4]).map_or(0, |last| last as u64 + 1)
    };
    let extent = |start: u64, size: u64| match size {
        0 if code.contains(&start) => start..unsized_end(start),
        _ => start..start.saturating_add(size),
    };
    (file.dynamic_symbols())
        .filter_map(|it| Some((it.name().ok()?.to_owned(), extent(it.address(), it.size()))))
        .collect()
}

fn read_kernel(entry: &ValueRef<'_>, symbols: &HashMap<String, Range<u64>>) -> Result<Kernel> {
    let symbol = text(entry, ".symbol")?;
    let find = |name: &str| {
        symbols.get(name).ok_or_else(|| malformed(format_args!("the symbol {name} is missing")))
    };
    let (descriptor, code) = (find(symbol)?, find(symbol.trim_end_matches(".kd"))?);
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
        descriptor: descriptor.start,
        code_end: code.end,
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
