//! Tar streams.

use std::io::Read;

use anyhow::{Context, Result, bail};
use tar::EntryType;

use crate::Unpacker;

pub(super) fn unpack(stream: &mut dyn Read, unpacker: &Unpacker) -> Result<()> {
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target =
            entry.link_name_bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let target = || target.with_context(|| format!("the link {name:?} has no target"));
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => {
                let executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
                unpacker.file(&name, entry.size(), executable, &mut entry)?;
            }
            EntryType::Directory => unpacker.folder(&name)?,
            EntryType::Symlink => unpacker.symbolic_link(&name, &target()?)?,
            EntryType::Link => unpacker.hard_link(&name, &target()?)?,
            EntryType::XGlobalHeader => unpacker.count(1, 0)?,
            other => bail!("the member {name:?} is a {other:?}, not a file, folder or link"),
        }
    }
    Ok(())
}
