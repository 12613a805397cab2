//! Divides an application's files into parts, and each part's into clients.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shimforge_base::finding::{Finding, Severity};
use shimforge_base::{parallel, paths};
use shimforge_binary::constants::Constants;
use shimforge_binary::dll_vendor::Maker;
use shimforge_model::catalogue::Catalogue;
use shimforge_model::clients::{self, Known};
use shimforge_model::libraries::{self, Cuda};
use shimforge_model::python::Environment;

use super::{Binary, Client, Layout, Part, Scan, builds, is_cuda_library, is_program, lower_name};

struct Finder<'a> {
    scan: &'a Scan,
    catalogue: &'a Catalogue,
    binaries: BTreeMap<PathBuf, Binary>,
}

pub(super) fn find(scan: &Scan, catalogue: &Catalogue) -> Result<Vec<Part>> {
    let read = |path: &PathBuf| {
        let is_library = is_cuda_library(catalogue, &lower_name(path));
        let binary = (!is_library).then(|| Binary::read(path, catalogue)).flatten();
        Ok(binary.filter(|_| Maker::of(path) != Maker::Shimforge).map(|it| (path.clone(), it)))
    };
    let binaries = parallel::try_map(&scan.images, read)?.into_iter().flatten().collect();
    let finder = Finder { scan, catalogue, binaries };
    let mut parts = Vec::from_iter(scan.packages.iter().map(|it| finder.python(it)));
    parts.extend(scan.frozen.iter().map(|packages| finder.frozen(packages)));
    let mut plain = finder.plain(&parts);
    // What no program can load belongs to Python, as an extension of ComfyUI's does.
    if let Some(owner) = parts.iter_mut().min_by_key(|part| part.clients.is_empty()) {
        let clients = std::mem::take(&mut plain.clients).into_iter();
        let (loaded, loose): (Vec<_>, Vec<_>) =
            clients.partition(|client| plain.programs_for(&client.files[0]).is_some());
        plain.clients = loaded;
        owner.clients.extend(loose.into_iter().filter(|it| it.binaries[0].is_certain(catalogue)));
    }
    let has_own_program = plain.programs().any(|program| program.parent() == Some(&plain.root));
    let is_idle = parts.iter().all(Part::is_idle);
    let is_certain = plain.clients.iter().any(|it| it.binaries[0].is_certain(catalogue));
    if parts.is_empty() || is_certain || is_idle && has_own_program {
        parts.push(plain);
    }
    Ok(parts)
}

impl Finder<'_> {
    fn under(&self, folder: &Path) -> Vec<PathBuf> {
        self.scan.images.iter().filter(|file| file.starts_with(folder)).cloned().collect()
    }

    /// `folder`, or the application's if that lies inside it.
    fn clamped(&self, folder: &Path) -> PathBuf {
        if folder.starts_with(&self.scan.root) { folder } else { &self.scan.root }.to_owned()
    }

    fn python(&self, packages: &Path) -> Part {
        let environment = Environment::with_packages(packages);
        let root = self.clamped(&environment.root);
        let is_elsewhere = |file: &PathBuf| {
            self.scan.packages.iter().any(|other| other != packages && file.starts_with(other))
        };
        let mut files = self.under(&root);
        files.retain(|file| !is_elsewhere(file));
        self.with_packages(Layout::Python(environment), root, files, packages)
    }

    fn frozen(&self, packages: &Path) -> Part {
        let has_program =
            self.scan.images.iter().any(|it| is_program(it) && it.parent() == Some(packages));
        let root = self.clamped(packages.parent().filter(|_| !has_program).unwrap_or(packages));
        let mut files = self.under(&root);
        files.retain(|file| file.starts_with(packages) || file.parent() == Some(&root));
        self.with_packages(Layout::Frozen(packages.to_owned()), root, files, packages)
    }

    fn with_packages(
        &self,
        layout: Layout,
        root: PathBuf,
        files: Vec<PathBuf>,
        packages: &Path,
    ) -> Part {
        let mut groups = BTreeMap::<String, Vec<PathBuf>>::new();
        // A torch may have no library that can be listed.
        groups.extend(
            packages.join("torch").join("lib").is_dir().then(|| ("torch".into(), Vec::new())),
        );
        for file in &files {
            let Some(top) = file.strip_prefix(packages).ok().and_then(|it| it.iter().next()) else {
                continue;
            };
            let top = top.to_string_lossy().to_lowercase();
            let name = Known::by_package(&top).map_or(top, |known| known.packages[0].clone());
            groups.entry(name).or_default().push(file.clone());
        }
        groups.remove("nvidia");
        let mut part = Part::new(layout, root, files);
        for (name, files) in groups {
            let folder = packages.join(&name);
            if self.scan.links.contains(&folder) {
                continue;
            }
            let Some(client) = self.package(name, &folder, files) else { continue };
            match client.known.and_then(|known| builds::without_cuda(&folder, known)) {
                Some(fault) => part.unfit.push(fault),
                None => part.clients.push(client),
            }
        }
        let links = self.scan.links.iter().filter(|link| link.parent() == Some(packages));
        part.unfit.extend(links.map(|link| linked(link)));
        if part.clients.iter().any(|client| !clients::is_binding(&client.name)) {
            part.clients.retain(|client| !clients::is_binding(&client.name));
        }
        let rank = |client: &Client| Known::all().iter().position(|it| Some(it) == client.known);
        part.clients.sort_by_key(|client| rank(client).unwrap_or(usize::MAX));
        drop_other_builds(&mut part);
        part
    }

    fn package(&self, name: String, folder: &Path, mut files: Vec<PathBuf>) -> Option<Client> {
        let known = Known::by_package(&name);
        files.retain(|file| known.is_none_or(|known| !known.ignores(&lower_name(file))));
        let binaries = files.iter().filter_map(|file| self.binaries.get(file));
        let binaries = Vec::from_iter(binaries.filter(|it| it.is_certain(self.catalogue)).cloned());
        // A package for Linux is known by its names alone.
        let is_unreadable = |file: &PathBuf| {
            Known::by_file(&lower_name(file)) == known && Constants::read(file).is_none()
        };
        let home = match known {
            Some(known)
                if known.whole || !binaries.is_empty() || files.iter().any(is_unreadable) =>
            {
                let home = Some(folder.join(&known.home).components().collect::<PathBuf>());
                home.filter(|home| home.is_dir())
                    .or_else(|| Some(files.first()?.parent()?.into()))?
            }
            _ => binaries.first()?.path.parent()?.to_owned(),
        };
        let loads_home = known.is_some_and(|known| known.loads_home);
        Some(Client { name, known, home, loads_home, binaries, files })
    }

    /// All that lies outside the packages of `others`. Each file is a client of its own.
    fn plain(&self, others: &[Part]) -> Part {
        let is_taken = |file: &&PathBuf| {
            let is_frozens =
                |part: &Part| matches!(part.layout, Layout::Frozen(_)) && part.files.contains(file);
            others.iter().any(|part| {
                part.packages().is_some_and(|packages| file.starts_with(packages))
                    || is_frozens(part) && !self.binaries.contains_key(*file)
            }) || is_program(file) && lower_name(file).starts_with("python")
        };
        let files = Vec::from_iter(self.scan.images.iter().filter(|file| !is_taken(file)).cloned());
        let mut binaries = Vec::from_iter(files.iter().filter_map(|file| self.binaries.get(file)));
        if binaries.iter().any(|binary| binary.is_certain(self.catalogue)) {
            binaries.retain(|binary| binary.is_certain(self.catalogue));
        }
        let known =
            Vec::from_iter(binaries.iter().filter_map(|it| Known::by_file(&it.lower_name())));
        let is_ignored = |name: &str| known.iter().any(|known| known.ignores(name));
        let client = |binary: &&Binary| Client {
            name: binary.name(),
            known: Known::by_file(&binary.lower_name()),
            home: binary.path.parent().unwrap_or(&binary.path).to_owned(),
            loads_home: false,
            binaries: vec![(*binary).clone()],
            files: vec![binary.path.clone()],
        };
        let clients =
            Vec::from_iter(binaries.iter().filter(|it| !is_ignored(&it.lower_name())).map(client));
        let programs = files.iter().filter(|file| clients.is_empty() && is_program(file));
        let unfit = programs.filter_map(|program| packed(program)).collect();
        Part { clients, unfit, ..Part::new(Layout::Plain, self.scan.root.clone(), files) }
    }
}

fn linked(package: &Path) -> Finding {
    let message = format!("{} is a link to a folder outside the application", package.display());
    let next = format!(
        "run `shimforge install {}`, which also changes it for all that share it",
        paths::quoted(package)
    );
    Severity::Fault.finding("linked-package", message, next)
}

/// A warning, if a program unpacks its whole application elsewhere each time that it starts.
fn packed(program: &Path) -> Option<Finding> {
    Constants::read(program).filter(Constants::has_packed_python)?;
    let message = format!(
        "{} has its libraries packed inside it, where they can be neither judged nor replaced",
        program.display()
    );
    let next = format!(
        "start it with `shimforge run -- {}`, or get a build that comes as a folder",
        paths::quoted(program)
    );
    Some(Severity::Warning.finding("packed-program", message, next))
}

/// A package such as bitsandbytes has a build for each version of CUDA, and loads one: that of the
/// first known client, else that of the runtime which is installed, else its newest.
fn drop_other_builds(part: &mut Part) {
    let runtimes = part.files.iter().map(|file| lower_name(file));
    let runtimes = Vec::from_iter(runtimes.filter(|name| libraries::is_runtime(name)));
    let known = part.clients.first().filter(|client| client.known.is_some());
    let wanted = known.and_then(Client::cuda).or_else(|| Cuda::of(runtimes.iter()));
    for client in part.clients.iter_mut().filter(|client| client.known.is_none()) {
        let builds = client.binaries.iter().filter_map(Binary::cuda);
        let chosen = builds.max_by_key(|&cuda| (Some(cuda) == wanted, cuda.major));
        client.binaries.retain(|binary| binary.cuda().is_none_or(|own| Some(own) == chosen));
    }
}
