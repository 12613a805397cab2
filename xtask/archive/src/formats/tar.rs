//! Tar streams.

use std::io::Read;

use anyhow::{Context, Result, bail};
use tar::EntryType;

use crate::{Unpacker, name};

pub(super) fn unpack(stream: &mut dyn Read, unpacker: &Unpacker) -> Result<()> {
    unpack_to(stream, unpacker, &|name| Some(name.to_owned()))
}

/// `place` gives each member its name in the folder, or leaves it out. A link goes with its target.
pub(super) fn unpack_to(
    stream: &mut dyn Read,
    unpacker: &Unpacker,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            unpacker.count(1, 0)?;
            continue;
        }
        let stored = name::member_name(&String::from_utf8_lossy(&entry.path_bytes()))?;
        let Some(name) = place(&stored) else { continue };
        let target =
            entry.link_name_bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let target = || target.with_context(|| format!("the link {name:?} has no target"));
        let link = |to: String| place(&to).map_or(Ok(()), |to| unpacker.hard_link(&name, &to));
        match kind {
            EntryType::Regular | EntryType::Continuous => {
                let executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
                unpacker.file(&name, entry.size(), executable, &mut entry)?;
            }
            EntryType::Directory => unpacker.folder(&name)?,
            EntryType::Symlink => link(name::link_target(&stored, &target()?)?)?,
            EntryType::Link => link(name::member_name(&target()?)?)?,
            other => bail!("the member {name:?} is a {other:?}, not a file, folder or link"),
        }
    }
    Ok(())
}
