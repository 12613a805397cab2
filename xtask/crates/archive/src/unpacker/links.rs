//! Turns an archive's links into hard links or copies of what they point to.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Unpacker;

/// The longest chain of links, as in Linux's path resolution.
const MAX_DEPTH: usize = 40;

/// `pending` maps each link to its target, both as members' names.
pub(super) fn make_all(mut pending: BTreeMap<String, String>, unpacker: &Unpacker) -> Result<()> {
    while let Some(link) = pending.keys().next().cloned() {
        make(&link, &mut pending, unpacker, 0)?;
    }
    Ok(())
}

fn make(
    link: &str,
    pending: &mut BTreeMap<String, String>,
    unpacker: &Unpacker,
    depth: usize,
) -> Result<()> {
    let target = pending[link].clone();
    ensure!(depth < MAX_DEPTH && !target.is_empty(), "the link {link:?} leads back to itself");
    // A link stays pending until it is made, so a cycle runs into the depth limit.
    while let Some(first) = needed_by(&target, pending) {
        make(&first, pending, unpacker, depth + 1)?;
    }
    let inside = format!("{target}/");
    let file = unpacker.files().get(&target).copied();
    if let Some(content) = file {
        unpacker.link_or_copy(&unpacker.root.join(&target), link, content)?;
    } else {
        ensure!(
            unpacker.root.join(&target).is_dir(),
            "the link {link:?} points to {target:?}, which is missing from the archives"
        );
        unpacker.create_folders(&unpacker.root.join(link))?;
        let held: Vec<_> = under(&unpacker.files(), &inside)
            .map(|(name, content)| (name.clone(), *content))
            .collect();
        unpacker.tally.count(held.len() as u64, 0)?;
        for (name, content) in held {
            let twin = format!("{link}/{}", &name[inside.len()..]);
            unpacker.link_or_copy(&unpacker.root.join(&name), &twin, content)?;
        }
    }
    pending.remove(link);
    Ok(())
}

/// A pending link that lies on the way to `target`, is `target`, or lies inside it.
fn needed_by(target: &str, pending: &BTreeMap<String, String>) -> Option<String> {
    let above = target.match_indices('/').map(|(at, _)| &target[..at]);
    let on_the_way = above.chain([target]).find(|name| pending.contains_key(*name));
    let inside = || under(pending, &format!("{target}/")).next().map(|(name, _)| name.clone());
    on_the_way.map(str::to_owned).or_else(inside)
}

fn under<'a, T>(
    map: &'a BTreeMap<String, T>,
    prefix: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    map.range(prefix.to_owned()..).take_while(move |(name, _)| name.starts_with(prefix))
}
