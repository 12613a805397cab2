//! Reads PE files, ELF files and CUDA's fat binaries, and works out what Windows' loader would do.

pub mod add_import;
pub mod constants;
pub mod dll_vendor;
pub mod fat_binary;
pub mod linkage;
pub mod loader;
mod mapped;
pub mod pe;
pub mod resource;
