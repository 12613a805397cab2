//! Unpacks Windows Installer packages by reading their tables, since `msiexec /a` can ask for
//! elevation.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use msi::{Package, Select};

use super::{cabinet, msi_strings};
use crate::limits::Tally;
use crate::{Unpacker, member_name};

type Database = Package<BufReader<File>>;

pub(super) fn unpack(
    path: &Path,
    unpacker: &Unpacker,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    let tally = &unpacker.tally;
    msi_strings::check(path, tally)?;
    let mut package = Package::open(BufReader::new(File::open(path)?))?;
    let mut members = installed_paths(&mut package, tally)?;
    members.retain(|_, path| place(path).map(|member| *path = member).is_some());
    let beside = path.parent().unwrap_or(Path::new("."));
    for [name] in rows(&mut package, tally, "Media", ["Cabinet"])? {
        let unpacked = match name.strip_prefix('#') {
            Some(stream) => {
                cabinet::unpack(&mut package.read_stream(stream)?, &mut members, unpacker)
            }
            None if name.is_empty() => Ok(()),
            None => {
                let file = File::open(beside.join(member_name(&name)?))
                    .with_context(|| format!("its cabinet {name} is not beside it"))?;
                unpacker.tally.credit(file.metadata()?.len());
                cabinet::unpack(&mut BufReader::new(file), &mut members, unpacker)
            }
        };
        unpacked.with_context(|| format!("cannot read the cabinet {name}"))?;
    }
    match members.values().min() {
        Some(missing) => bail!("{missing} is in none of its cabinets"),
        None => Ok(()),
    }
}

/// Each file's key, which is its name in a cabinet, and the path that it would be installed at.
fn installed_paths(package: &mut Database, tally: &Tally) -> Result<HashMap<String, String>> {
    let folders: HashMap<String, (String, String)> =
        rows(package, tally, "Directory", ["Directory", "Directory_Parent", "DefaultDir"])?
            .into_iter()
            .map(|[key, parent, name]| (key, (parent, name)))
            .collect();
    let components: HashMap<String, String> =
        rows(package, tally, "Component", ["Component", "Directory_"])?
            .into_iter()
            .map(|[key, folder]| (key, folder))
            .collect();
    let mut paths = HashMap::new();
    for [key, component, name] in rows(package, tally, "File", ["File", "Component_", "FileName"])?
    {
        let mut parts = vec![long_name(&name)];
        let mut folder = components.get(&component).context("a file has no component")?;
        for depth in 0.. {
            let (parent, name) = folders.get(folder).context("a component has no folder")?;
            if parent.is_empty() || parent == folder {
                break;
            } else if depth > 100 {
                bail!("its folders contain each other");
            }
            // `target:source`, where a target of `.` adds no level.
            parts.push(long_name(name.split(':').next().unwrap_or_default()));
            folder = parent;
        }
        parts.retain(|part| *part != ".");
        parts.reverse();
        parts.iter().try_for_each(|part| tally.count_name(part))?;
        paths.insert(key, parts.join("/"));
    }
    Ok(paths)
}

/// The long half of `SHORT~1|Long name`.
fn long_name(name: &str) -> &str {
    name.rsplit('|').next().unwrap_or(name)
}

/// Text columns of a table. A null is empty, and a table that is absent has no rows.
fn rows<const N: usize>(
    package: &mut Database,
    tally: &Tally,
    table: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>> {
    if !package.has_table(table) {
        return Ok(Vec::new());
    }
    let rows = package.select_rows(Select::table(table).columns(&columns))?;
    // Every row may refer to the same long string, so each copy counts against the limit.
    let texts = |row: msi::Row| {
        let texts: [String; N] = std::array::from_fn(|at| row[at].as_str().unwrap_or("").into());
        texts.iter().try_for_each(|text| tally.count_name(text)).map(|()| texts)
    };
    rows.map(texts).collect()
}
