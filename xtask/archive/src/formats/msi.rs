//! Windows Installer packages, read as data: `msiexec /a` can ask for elevation.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use msi::{Package, Select};

use super::cabinet;
use crate::{Unpacker, member_name};

type Database = Package<BufReader<File>>;

pub(super) fn unpack(
    path: &Path,
    unpacker: &Unpacker,
    place: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    let mut package = Package::open(BufReader::new(File::open(path)?))?;
    let mut members = installed_paths(&mut package)?;
    members.retain(|_, path| place(path).map(|member| *path = member).is_some());
    let beside = path.parent().unwrap_or(Path::new("."));
    for [name] in rows(&mut package, "Media", ["Cabinet"])? {
        let unpacked = match name.strip_prefix('#') {
            Some(stream) => {
                cabinet::unpack(&mut package.read_stream(stream)?, &mut members, unpacker)
            }
            None if name.is_empty() => Ok(()),
            None => {
                let file = File::open(beside.join(member_name(&name)?))
                    .with_context(|| format!("its cabinet {name} is not beside it"))?;
                unpacker.credit(file.metadata()?.len());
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
fn installed_paths(package: &mut Database) -> Result<HashMap<String, String>> {
    let folders: HashMap<String, (String, String)> =
        rows(package, "Directory", ["Directory", "Directory_Parent", "DefaultDir"])?
            .into_iter()
            .map(|[key, parent, name]| (key, (parent, name)))
            .collect();
    let components: HashMap<String, String> =
        rows(package, "Component", ["Component", "Directory_"])?
            .into_iter()
            .map(|[key, folder]| (key, folder))
            .collect();
    let mut paths = HashMap::new();
    for [key, component, name] in rows(package, "File", ["File", "Component_", "FileName"])? {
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
    table: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>> {
    if !package.has_table(table) {
        return Ok(Vec::new());
    }
    let rows = package.select_rows(Select::table(table).columns(&columns))?;
    Ok(rows
        .map(|row| std::array::from_fn(|at| row[at].as_str().unwrap_or("").to_owned()))
        .collect())
}
