//! What one part of an application asks of the stack.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Site, Supply};
use crate::app::{Client, Layout, Part, Scan, lower_name};

pub(super) struct Demand<'a> {
    pub part: &'a Part,
    /// Without those that pip has removed.
    pub clients: Vec<&'a Client>,
    /// The libraries that they load, in lower case.
    pub needed: BTreeSet<String>,
    /// Whether no client could be read, so that any library may be loaded.
    pub is_blind: bool,
    /// The application's own libraries that are to be replaced or wrapped, each with its folder.
    pub copies: Vec<(String, PathBuf)>,
    /// The folder that gets the driver.
    pub home: PathBuf,
}

impl<'a> Demand<'a> {
    /// `None` if there is nothing to do for this part.
    pub(super) fn of(part: &'a Part, scan: &Scan, supply: &Supply) -> Result<Option<Self>> {
        let mut clients = Vec::new();
        for client in &part.clients {
            let is_removed = Site { root: client.home.clone() }.is_left_over()?;
            clients.extend((!is_removed).then_some(client));
        }
        let needed =
            BTreeSet::from_iter(clients.iter().flat_map(|it| it.libraries(supply.catalogue)));
        let is_blind = clients.iter().all(|client| client.binaries.is_empty());
        let mut copies = Vec::new();
        for file in &part.files {
            let (name, site) =
                (lower_name(file), Site { root: file.parent().unwrap_or(file).to_owned() });
            let is_loaded =
                || is_blind || needed.contains(&name) || clients.iter().any(|it| it.sweeps(file));
            if (supply.wraps(&name) || supply.replaces(&name) && is_loaded())
                && !site.has_added(file)?
            {
                copies.push((name, site.root));
            }
        }
        let is_only_scripts = part.files.is_empty() && scan.has_python_source;
        let home = match (clients.first(), copies.first()) {
            (Some(first), _) => home_of(part, first),
            _ if !part.unfit.is_empty() => return Ok(None),
            _ if is_plain(part) && !is_only_scripts => &part.root,
            (None, Some((_, folder))) => folder,
            (None, None) => return Ok(None),
        };
        let home = home.to_owned();
        Ok(Some(Self { part, clients, needed, is_blind, copies, home }))
    }

    /// The folders for the start record to put on the search path: the home, and those of the
    /// libraries that stay NVIDIA's. Some clients do not look in NVIDIA's wheels by themselves.
    pub(super) fn folders_to_search(&self, supply: &Supply) -> Vec<PathBuf> {
        let folder_of = |name: &String| {
            let copies = self.part.files.iter().filter(|file| lower_name(file) == *name);
            let folders = Vec::from_iter(copies.filter_map(|file| file.parent()));
            folders.first().filter(|_| !folders.contains(&&*self.home)).map(|it| it.to_path_buf())
        };
        let others = self.needed.iter().filter(|name| !supply.replaces(name));
        [self.home.clone()]
            .into_iter()
            .chain(BTreeSet::from_iter(others.filter_map(folder_of)))
            .collect()
    }
}

pub(super) fn is_plain(part: &Part) -> bool {
    matches!(part.layout, Layout::Plain)
}

/// A package's own folder, or that of the programs which load a plug-in.
pub(super) fn home_of<'a>(part: &'a Part, client: &'a Client) -> &'a Path {
    let programs =
        client.files.first().filter(|_| is_plain(part)).and_then(|it| part.programs_for(it));
    programs.unwrap_or(&client.home)
}
