//! Unpacks untrusted archives into one folder, within stated limits.
//!
//! No symbolic link is ever created: links become hard links, or copies, once every file is in
//! place. So nothing can be written through a link, and no privilege is needed on Windows.
//!
//! This is a crate of its own so that the decompressors, which are generic, are optimised even
//! when `cargo xtask` compiles the tool without optimisation.

mod formats;
mod inventory;
mod limits;
mod name;
mod unpacker;

pub use inventory::Inventory;
pub use limits::Limits;
pub use name::{link_target, member_name};
pub use unpacker::Unpacker;

/// Unpacks a zip, 7z, tar, tar.gz or tar.xz archive into `root`, within the default limits.
pub fn unpack(archive: &std::path::Path, root: &std::path::Path) -> anyhow::Result<Inventory> {
    let unpacker = Unpacker::new(root, Limits::default());
    unpacker.archive(archive)?;
    unpacker.finish()
}
