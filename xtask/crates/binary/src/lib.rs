//! Reads PE and ELF files, and works out what Windows' loader would do with them.

pub mod dll_vendor;
pub mod linkage;
pub mod loader;
pub mod pe;
pub mod resource;
