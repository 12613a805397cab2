//! What `doctor APP` prints before its findings, and the same as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use shimforge_base::finding::Finding;
use shimforge_base::ui;
use shimforge_binary::loader::Place;

use super::{Attempt, Order, Verdict, kernels};

/// A table longer than this lists only the files that do not load.
const MAX_ROWS: usize = 12;

#[derive(Serialize)]
pub struct Report {
    pub(super) subject: PathBuf,
    pub(super) clients: Vec<kernels::Row>,
    pub(super) files: Vec<FileRow>,
    /// Every file that the loads bring in, apart from Windows' own.
    pub(super) modules: Vec<ModuleRow>,
    /// Those of them that the stack has a library for, and whether each is that library.
    #[serde(skip)]
    pub(super) replaceable: Vec<(PathBuf, bool)>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub(super) struct FileRow {
    pub path: PathBuf,
    pub orders: BTreeMap<Order, Load>,
}

#[derive(Serialize)]
pub(super) struct Load {
    loads: bool,
    /// What `GetLastError` would give.
    error: Option<u32>,
    /// The folders that were searched, if the file does not load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    searched: Vec<Place>,
}

#[derive(Serialize)]
pub(super) struct ModuleRow {
    pub path: PathBuf,
    /// Whether it carries a signature. Only Windows can say whether it trusts one.
    pub signed: bool,
    pub hides: Vec<PathBuf>,
}

impl Load {
    pub(super) fn of(attempt: &Attempt) -> Self {
        let error = attempt.closure.blocker().map(|problem| problem.cause.code());
        let searched = error.map(|_| attempt.search.places.clone()).unwrap_or_default();
        Self { loads: error.is_none(), error, searched }
    }
}

impl Report {
    /// How many of the libraries that load are the stack's, and the paths of those that should be.
    pub fn libraries_of_the_stack(&self) -> (usize, Vec<String>) {
        let (ours, others): (Vec<_>, Vec<_>) =
            self.replaceable.iter().partition(|(_, is_ours)| *is_ours);
        (ours.len(), others.iter().map(|(path, _)| path.display().to_string()).collect())
    }

    fn write_clients(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |client: &kernels::Row| {
            let (with, total) = (client.sum(|it| it.with_ptx), client.sum(|it| it.fat_binaries));
            let cuda = client.cuda.map_or("-".into(), |major| major.to_string());
            let ptx = if total == 0 { "-".into() } else { format!("{with} of {total}") };
            vec![client.title.clone(), client.layout.into(), cuda, ptx]
        };
        let header = ["CUDA client", "In a", "CUDA", "Fat binaries with PTX"].map(String::from);
        let rows = Vec::from_iter([header.into()].into_iter().chain(self.clients.iter().map(row)));
        if self.clients.is_empty() { Ok(()) } else { writeln!(f, "\n{}", ui::table(&rows)) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let orders = [Order::Plain, Order::Python, Order::Run]
            .into_iter()
            .filter(|order| self.files.iter().any(|file| file.orders.contains_key(order)));
        let base = if self.subject.is_dir() { Some(&*self.subject) } else { self.subject.parent() };
        let name = |path: &Path| {
            base.and_then(|base| path.strip_prefix(base).ok()).unwrap_or(path).display().to_string()
        };
        let cell = |load: Option<&Load>| match load.map(|load| load.error) {
            None => "-".to_owned(),
            Some(None) => "loads".to_owned(),
            Some(Some(code)) => format!("error {code}"),
        };
        let fails = |file: &&FileRow| {
            file.orders
                .get(&Order::Python)
                .or(file.orders.get(&Order::Plain))
                .is_some_and(|v| !v.loads)
        };
        let few = self.files.len() <= MAX_ROWS;
        let shown: Vec<_> =
            self.files.iter().filter(|file| few || fails(file)).take(MAX_ROWS).collect();
        let header = ["File".to_owned()].into_iter().chain(orders.clone().map(|o| o.to_string()));
        let row = |file: &&FileRow| {
            let cells = orders.clone().map(|order| cell(file.orders.get(&order)));
            [name(&file.path)].into_iter().chain(cells).collect()
        };
        let rows: Vec<Vec<String>> =
            [header.collect()].into_iter().chain(shown.iter().map(row)).collect();
        writeln!(f, "{}", self.subject.display())?;
        self.write_clients(f)?;
        if !shown.is_empty() {
            writeln!(f, "\n{}", ui::table(&rows))?;
        }
        if !few {
            let failing = self.files.iter().filter(fails).count();
            writeln!(
                f,
                "\n{failing} of {} files do not load; --json lists them all",
                self.files.len()
            )?;
        } else if (1..=3 * MAX_ROWS).contains(&self.modules.len()) {
            let row = |module: &ModuleRow| {
                vec![
                    name(&module.path),
                    if module.signed { "signed" } else { "unsigned" }.to_owned(),
                ]
            };
            let header = vec!["Loads".to_owned(), "Authenticode".to_owned()];
            let rows: Vec<_> = [header].into_iter().chain(self.modules.iter().map(row)).collect();
            writeln!(f, "\n{}", ui::table(&rows))?;
        }
        Ok(())
    }
}
