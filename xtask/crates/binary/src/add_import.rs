//! Makes a copy of a program or DLL that also imports one more DLL, before all its others.
//!
//! The copy gets a new section at its end, with a longer import table. No code or data moves. Its
//! Authenticode signature is dropped, since the change would make that invalid.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::read::pe::{ImageNtHeaders, PeFile64};
use object::{LittleEndian as LE, pe};

use crate::mapped;

const SECTION_NAME: &[u8; 8] = b".sfstart";
/// It ends with the offset of the PE signature.
const DOS_HEADER: usize = size_of::<pe::ImageDosHeader>();
const SECTION_HEADER: usize = size_of::<pe::ImageSectionHeader>();
const DESCRIPTOR: usize = size_of::<pe::ImageImportDescriptor>();
/// Offsets from the PE signature.
const SECTION_COUNT: usize = 6;
const IMAGE_SIZE: usize = 80;
const CHECKSUM: usize = 88;
const DIRECTORIES: usize = 136;

/// Writes `to`, which imports ordinal 1 of `library`. The same inputs give the same bytes.
pub fn copy(from: &Path, library: &str, to: &Path) -> Result<()> {
    let file = mapped::map(from)?;
    let Parts { headers, body_end, addition } = plan(&file, library)?;
    let mut copy = File::create(to)?;
    [&headers, &file[headers.len()..body_end], &addition]
        .iter()
        .try_for_each(|part| copy.write_all(part))
        .with_context(|| format!("cannot write {}", to.display()))
}

/// Why [`copy`] would refuse this file, if it would.
pub fn obstacle(path: &Path) -> Option<anyhow::Error> {
    mapped::map(path).and_then(|file| plan(&file, "").map(drop)).err()
}

struct Parts {
    headers: Vec<u8>,
    body_end: usize,
    addition: Vec<u8>,
}

fn plan(file: &[u8], library: &str) -> Result<Parts> {
    let image = PeFile64::parse(file)?;
    let (optional, sections) = (image.nt_headers().optional_header(), image.section_table());
    let page = optional.section_alignment.get(LE) as usize;
    let block = optional.file_alignment.get(LE) as usize;
    let is_usual = |size: usize| size.is_power_of_two() && size <= 1 << 21;
    ensure!(
        is_usual(page) && is_usual(block) && page >= 4096 && image.data_directories().len() == 16,
        "its header is unusual"
    );
    ensure!(
        image.data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_none(),
        "it is a .NET assembly"
    );
    ensure!(
        optional.dll_characteristics.get(LE) & pe::IMAGE_DLLCHARACTERISTICS_FORCE_INTEGRITY == 0,
        "Windows loads it only with its signature"
    );
    let (mut headers, start) = headers_with_room(&image)?;
    let slot = headers.len() - SECTION_HEADER;
    let body_end = body_end(&image)?;
    ensure!(body_end >= headers.len(), "its header is damaged");

    let address = (optional.size_of_image.get(LE) as usize).next_multiple_of(page);
    let offset = body_end.next_multiple_of(block);
    let (table, table_size) = import_table(&image, address, library)?;
    let stored = table.len().next_multiple_of(block);
    let end = (address + table.len()).next_multiple_of(page);
    ensure!(end.max(offset + stored) < 1 << 31, "it is too large");

    let mut set = |at: usize, bytes: &[u8]| headers[at..at + bytes.len()].copy_from_slice(bytes);
    let directory = |index: usize| start + DIRECTORIES + 8 * index;
    let count = u16::try_from(sections.len() + 1).context("it has too many sections")?;
    set(start + SECTION_COUNT, &count.to_le_bytes());
    set(start + IMAGE_SIZE, &words(&[end]));
    set(start + CHECKSUM, &words(&[0]));
    set(directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT), &words(&[address + 32, table_size]));
    set(directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY), &words(&[0, 0]));
    set(directory(pe::IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT), &words(&[0, 0]));
    // The loader writes the function's address into this section.
    let flags =
        pe::IMAGE_SCN_CNT_INITIALIZED_DATA | pe::IMAGE_SCN_MEM_READ | pe::IMAGE_SCN_MEM_WRITE;
    set(slot, SECTION_NAME);
    set(slot + 8, &words(&[table.len(), address, stored, offset, 0, 0, 0, flags as usize]));

    let mut addition = [vec![0; offset - body_end], table].concat();
    addition.resize(offset - body_end + stored, 0);
    Ok(Parts { headers, body_end, addition })
}

/// The file's headers, with room for one more section's at their end, and where the PE signature is
/// in them. If the padding is too short, the room is taken from the stub that MS-DOS would run.
fn headers_with_room(image: &PeFile64<'_>) -> Result<(Vec<u8>, usize)> {
    let (file, start) = (image.data(), image.dos_header().nt_headers_offset() as usize);
    let optional = usize::from(image.nt_headers().file_header().size_of_optional_header.get(LE));
    let end = start + 24 + optional + SECTION_HEADER * image.section_table().len();
    let size = image.nt_headers().optional_header().size_of_headers.get(LE) as usize;
    let padding = file.get(end..size).context("its header is damaged")?;
    let mut headers = [&file[..end], &[0; SECTION_HEADER]].concat();
    if padding.starts_with(&[0; SECTION_HEADER]) {
        return Ok((headers, start));
    }
    let moved = start.checked_sub(SECTION_HEADER).filter(|&moved| moved >= DOS_HEADER);
    let moved = moved.context("its header has no room for another section")?;
    headers.drain(moved..start);
    headers[DOS_HEADER - 4..DOS_HEADER].copy_from_slice(&words(&[moved]));
    Ok((headers, moved))
}

/// Where the file ends, without its signature. It fails if the file has other data after its
/// sections, which its code may look for at the end of the file.
fn body_end(image: &PeFile64<'_>) -> Result<usize> {
    let (file, header) = (image.data(), image.nt_headers().file_header());
    // This directory has a file offset, where the others have an address.
    let signature = image.data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY);
    let end = signature.map_or(file.len(), |it| it.virtual_address.get(LE) as usize);
    let mut known = usize::try_from(image.section_table().max_section_file_offset())?;
    // MinGW and Go leave a symbol table there, and then its strings, which start with their size.
    let symbols = header.pointer_to_symbol_table.get(LE) as usize;
    let strings = symbols + pe::IMAGE_SIZEOF_SYMBOL * header.number_of_symbols.get(LE) as usize;
    if let Some(size) = file.get(strings..).and_then(<[u8]>::first_chunk).filter(|_| symbols > 0) {
        known = known.max(strings + u32::from_le_bytes(*size) as usize);
    }
    let rest = file.get(known..end).context("it is cut short")?;
    ensure!(rest.iter().all(|&byte| byte == 0), "it has data appended to it");
    Ok(end)
}

/// The new section for this address, and the size of its table of descriptors. It holds a lookup
/// table and an address table of 16 bytes each, the descriptors, and the library's name.
fn import_table(image: &PeFile64<'_>, address: usize, library: &str) -> Result<(Vec<u8>, usize)> {
    let mut old = Vec::new();
    if let Some(table) = image.import_table()? {
        let mut descriptors = table.descriptors()?;
        while let Some(descriptor) = descriptors.next()? {
            old.extend(object::bytes_of(descriptor));
        }
    }
    let size = old.len() + 2 * DESCRIPTOR;
    let ordinal_one = words(&[1, 1 << 31, 0, 0]);
    let ours = words(&[address, 0, 0, address + 32 + size, address + 16]);
    let parts =
        [&ordinal_one, &ordinal_one, &ours, &old, &[0; DESCRIPTOR][..], library.as_bytes(), &[0]];
    Ok((parts.concat(), size))
}

/// Each value's low 32 bits.
fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u32).to_le_bytes()).collect()
}
