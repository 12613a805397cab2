//! Decides which folders of an application get what, so that the stack's libraries are the ones
//! that load.
//!
//! Every copy of a library that a client loads is replaced where it lies. A library with no copy
//! goes beside its client. Something then has to apply the start record before the first CUDA call:
//! a `.pth` file in Python, and else the start library.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::error::usage;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::owned::Content;
use shimforge_base::{files, paths};
use shimforge_model::driver;
use shimforge_model::layout::{Platform, START_LIBRARY};
use shimforge_rocm::installed::{self, Record};

use super::demand::{Demand, home_of, is_plain};
use super::edit::Edit;
use super::supply::{Order, Supply};
use super::{Delivery, Payload, Site, record};
use crate::app::{Application, Client, Layout, Part, Scan, fork, lower_name, only_under_run};
use crate::hooks;

#[derive(Default)]
pub struct Plan {
    pub(super) sites: BTreeMap<PathBuf, Delivery>,
    /// The `.pth` files for each `site-packages`, by name.
    pub(super) hooks: BTreeMap<PathBuf, BTreeMap<&'static str, String>>,
    /// The folder that gets the driver.
    pub home: PathBuf,
    pub warnings: Vec<Finding>,
}

struct Planner<'a> {
    supply: &'a Supply,
    machine: &'a Record,
    blocks_unsigned: bool,
    orders: BTreeMap<PathBuf, Order>,
    records: BTreeMap<PathBuf, Record>,
    plan: Plan,
}

impl Plan {
    /// The plan that removes what `install` did to this application. A folder inside it that was
    /// installed into by name is left to the user.
    pub fn removal(scan: &Scan) -> Result<Self> {
        let mut plan = Self { home: scan.root.clone(), ..Self::default() };
        for root in &scan.installed {
            let site = Site { root: root.clone() };
            if site.is_torch() {
                plan.home.clone_from(root);
            }
            let is_named = site.was_named()?;
            if [&scan.root, &scan.named].contains(&root) || site.is_torch() || !is_named {
                plan.sites.insert(root.clone(), Delivery { is_named, ..Delivery::default() });
            }
        }
        plan.hooks.extend(scan.hooked.iter().map(|packages| (packages.clone(), BTreeMap::new())));
        Ok(plan)
    }

    pub fn covers(&self, folder: &Path) -> bool {
        self.sites.contains_key(folder)
    }

    /// `machine` is from [`record::of_machine`].
    pub fn new(
        application: &Application,
        supply: &Supply,
        machine: &Record,
        blocks_unsigned: bool,
    ) -> Result<Self> {
        let (orders, records) = Default::default();
        let plan = Self::removal(&application.scan)?;
        let mut planner = Planner { supply, machine, blocks_unsigned, orders, records, plan };
        let mut homes = Vec::new();
        for part in &application.parts {
            refuse_leftovers(application, part, supply)?;
            if let Some(demand) = Demand::of(part, &application.scan, supply)? {
                planner.part(&demand)?;
                homes.push(demand.home);
            }
        }
        let unfit = application.parts.iter().flat_map(|part| &part.unfit);
        let Some(home) = homes.into_iter().next() else {
            return Err(match unfit.into_iter().next() {
                Some(fault) => usage(&fault.message, &fault.next),
                None => no_client(&application.scan),
            });
        };
        planner.plan.warnings.extend(unfit.cloned());
        planner.finish(home, &application.scan.root)
    }
}

fn no_client(scan: &Scan) -> anyhow::Error {
    match scan.packages.first().or(scan.frozen.first()) {
        Some(packages) => usage(
            format!("no package in {} uses CUDA", packages.display()),
            "install the CUDA build of torch, CTranslate2, ONNX Runtime, CuPy or another client \
             first",
        ),
        None => usage(
            format!("{} has Python scripts, but no Python environment", scan.root.display()),
            "name the environment that they run in, or start the application once if it makes its \
             own",
        ),
    }
}

/// A fork's copy of a library that we do not replace would stay, and break the application.
fn refuse_leftovers(application: &Application, part: &Part, supply: &Supply) -> Result<()> {
    let is_leftover = |file: &&PathBuf| fork::is_leftover(file, supply.catalogue);
    let leftovers = Vec::from_iter(part.files.iter().filter(is_leftover).cloned());
    let stays = leftovers.iter().any(|file| !supply.replaces(&lower_name(file)));
    match fork::finding(&leftovers, &application.install_command()) {
        Some(fault) if stays && !part.clients.is_empty() => Err(fault.into_error()),
        _ => Ok(()),
    }
}

/// Where each library of a part ends up, by its name in lower case. The first place is loaded.
type Places = BTreeMap<String, Vec<PathBuf>>;

impl Planner<'_> {
    fn order(&mut self, folder: &Path) -> &mut Order {
        self.orders.entry(folder.to_owned()).or_default()
    }

    fn place(&mut self, places: &mut Places, library: &str, folder: &Path) {
        self.order(folder).libraries.insert(library.to_owned());
        places.entry(library.to_owned()).or_default().push(folder.to_owned());
    }

    fn part(&mut self, demand: &Demand) -> Result<()> {
        let Demand { part, clients, home, .. } = demand;
        let places = self.libraries(demand);
        let homes = clients.iter().map(|client| home_of(part, client).to_owned());
        let mut sites = BTreeSet::from_iter(homes.chain([home.clone()]));
        sites.extend(places.values().flatten().filter(|it| self.has_library(it)).cloned());
        if !part.runs_hooks() && self.supply.get(START_LIBRARY).is_some() {
            for client in clients {
                sites.extend(self.start(part, client, home_of(part, client)));
            }
        }
        let has_hook = matches!(part.layout, Layout::Python(_));
        sites.retain(|site| self.supply.reads_records() || has_hook && site == home);
        let folders = demand.folders_to_search(self.supply);
        for site in sites {
            let record = self.record(part, &site, &places, &folders);
            self.records.entry(site).or_insert(record);
        }
        self.hooks(part, clients, home)
    }

    fn libraries(&mut self, demand: &Demand) -> Places {
        let Demand { part, clients, needed, copies, home, is_blind } = demand;
        let (supply, mut places) = (self.supply, Places::new());
        // A program's plug-ins may load any library, and so may torch's extensions.
        self.order(home).is_whole |= is_plain(part) || *is_blind;
        for client in clients {
            let order = self.order(home_of(part, client));
            order.is_whole |= is_plain(part) || client.known.is_some_and(|known| known.whole);
            order.is_all_loaded |= client.loads_home;
        }
        // torch loads the copies in its own folder by their paths, so those must come first.
        let is_whole = self.order(home).is_whole;
        let loaded = needed.iter().chain(copies.iter().map(|(name, _)| name)).map(String::as_str);
        let driver = supply.driver().filter(|_| *is_blind || needed.contains(driver::DLL));
        for name in loaded.filter(|name| is_whole && supply.replaces(name)).chain(driver) {
            self.place(&mut places, name, home);
        }
        for (name, folder) in copies {
            match supply.wraps(name) && !needed.contains(name) {
                // Every folder's order includes the wrappers.
                true => drop(self.order(folder)),
                false => self.place(&mut places, name, folder),
            }
        }
        for client in clients {
            let linked = client.needs(supply.catalogue).into_iter().filter(|need| need.is_linked);
            let linked = BTreeSet::from_iter(linked.map(|need| need.dll));
            for name in client.libraries(supply.catalogue).iter().filter(|it| supply.replaces(it)) {
                // Imports are bound before the start library runs. A second driver in a folder that
                // is all loaded would have its own contexts and memory.
                let must_be_beside = !part.runs_hooks()
                    && linked.contains(name)
                    && !(client.loads_home && name == driver::DLL);
                if must_be_beside || !places.contains_key(name) {
                    self.place(&mut places, name, &client.home);
                }
            }
        }
        places
    }

    fn has_library(&self, folder: &Path) -> bool {
        self.orders[folder].libraries.iter().any(|name| !self.supply.wraps(name))
    }

    /// Has the start library loaded with a client. Returns the folders that get that library.
    fn start(&mut self, part: &Part, client: &Client, home: &Path) -> Vec<PathBuf> {
        let is_frozen = part.packages().is_some();
        let mut edited = BTreeSet::new();
        let binaries = client.binaries.iter().filter(|_| !client.loads_home);
        for binary in binaries.filter(|it| it.needs_driver() || is_frozen && !it.named.is_empty()) {
            edited.extend(part.starters(binary));
        }
        let mut folders = Vec::from_iter(client.loads_home.then(|| client.home.clone()));
        for file in edited {
            let folder = file.parent().unwrap_or(file);
            match only_under_run(file, self.blocks_unsigned)
                .filter(|_| !Edit::LoadStart.is_in(file))
            {
                Some(warning) => self.plan.warnings.push(warning),
                None => {
                    self.edit(file, Edit::LoadStart);
                    // A DLL's imports are looked for beside it or beside the program, depending on
                    // how it is loaded.
                    folders.extend(
                        [folder.to_owned()]
                            .into_iter()
                            .chain((!is_frozen).then(|| home.to_owned())),
                    );
                }
            }
        }
        folders.iter().for_each(|folder| self.order(folder).has_start_library = true);
        folders
    }

    fn edit(&mut self, file: &Path, edit: Edit) {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let folder = file.parent().unwrap_or(file);
        self.order(folder);
        self.plan.sites.entry(folder.to_owned()).or_default().edits.insert(name, edit);
    }

    fn record(&self, part: &Part, site: &Path, places: &Places, folders: &[PathBuf]) -> Record {
        let load = |(name, folders): (&String, &Vec<PathBuf>)| {
            // Of several programs in one application, each loads its own copies.
            let is_near = |folder: &&PathBuf| part.packages().is_none() && site.starts_with(folder);
            let whole =
                self.orders.iter().filter(|(_, order)| order.is_whole && !self.supply.wraps(name));
            let near = folders.iter().chain(whole.map(|(folder, _)| folder)).filter(is_near).max();
            let folder = near.unwrap_or(&folders[0]);
            let spelled = self.supply.get(name).map_or(name, |file| &file.name);
            paths::relative(site, &folder.join(spelled))
        };
        let mut record = self.machine.clone();
        record.settings.extend(record::settings_for(part));
        record.folders = folders.iter().map(|folder| paths::relative(site, folder)).collect();
        record.libraries = places.iter().map(load).collect();
        record
    }

    fn hooks(&mut self, part: &Part, clients: &[&Client], home: &Path) -> Result<()> {
        let Layout::Python(environment) = &part.layout else { return Ok(()) };
        let record = paths::relative(&environment.packages, &home.join(installed::FILE));
        let mut files = BTreeMap::from([(hooks::INSTALLED_PTH, hooks::installed_pth(&record))]);
        if clients.iter().any(|client| client.name == "torch") {
            files.insert(hooks::ATTENTION_PTH, hooks::attention_pth());
        }
        self.plan.hooks.insert(environment.packages.clone(), files);
        let path_file = shimforge_model::python::path_file(&environment.root);
        if let Some(file) = path_file.filter(|file| file.starts_with(&part.root))
            && (!Edit::ImportSite.is_in(&file)
                || (Site { root: environment.root.clone() }).has_changed(&file)?)
        {
            self.edit(&file, Edit::ImportSite);
        }
        Ok(())
    }

    fn finish(mut self, home: PathBuf, root: &Path) -> Result<Plan> {
        for (folder, order) in &self.orders {
            let site = Site { root: folder.clone() };
            let mut sources = self.supply.fill(order);
            if let Some(record) = self.records.get(folder) {
                let content = Content::Bytes(files::to_json(record)?.into());
                sources.push(Payload { name: installed::FILE.into(), content, wraps: false });
            }
            let is_planned = self.plan.sites.contains_key(folder);
            // A folder that the user has installed into by name is theirs, unless it needs more.
            if is_planned || !sources.iter().all(|source| source.wraps) || !site.was_named()? {
                let delivery = self.plan.sites.entry(folder.clone()).or_default();
                (delivery.sources, delivery.is_named) =
                    (sources, folder == root || site.is_torch());
            }
        }
        if self.supply.target == Platform::Windows && !self.supply.reads_records() {
            self.plan.warnings.push(Severity::Warning.finding(
                "old-stack",
                "this stack is from an earlier release, so a program needs HIP_PATH to name the \
                 SDK",
                "build the stack again, or unpack a newer release, and run this again",
            ));
        }
        Ok(Plan { home, ..self.plan })
    }
}
